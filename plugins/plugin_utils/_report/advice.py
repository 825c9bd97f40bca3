"""The commands to run next, the most pressing first."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence

from ...module_utils._common.route_marker import JOURNAL as JOURNAL_DIRECTORY
from ...module_utils._common.text import some
from .._fleet.notebook import HOLDER, ROUTE, Page
from .commands import Commands
from .model import Data
from .text import few

Advice = tuple[str, list[str]]


def advise(report: Data, pages: Sequence[Page], commands: Commands) -> list[Data]:
    stores = [(row["hosts"][0], store) for row in report["hosts"] + report["databases"] for store in row["stores"]]
    known = [(host, store) for host, store in stores if store["now"]]
    advice = [
        (f"Undo the flush of {store['name']}", [commands.undo(host, store["undo_run_id"])])
        for host, store in stores
        if store["undo_run_id"]
    ]
    if report["playbook"] != "flush":
        advice += _recover(report, pages, known, commands)
    lost = [page.host for page in pages if page.unreachable]
    if lost:
        advice.append((f"See whether {few(lost)} can be reached", [commands.module(lost, "ansible.builtin.ping")]))
    unread = [row["hosts"][0] for row in report["hosts"] if row["status"] == "unknown" and row["name"] not in lost]
    if unread:
        again = commands.playbook("survey", limit=",".join(unread))
        advice.append((f"Mend what is unknown on {few(unread)}, and look again", [again]))
    if report["playbook"] != "flush":
        for find in (_resolve, _release, _start_hookd, _quarantine):
            advice += [one for host, store in known for one in find(host, store, commands, report)]
    return [{"why": why, "commands": lines} for why, lines in advice]


def _recover(
    report: Data, pages: Sequence[Page], known: list[tuple[str, Data]], commands: Commands
) -> Iterator[Advice]:
    states = [(store["kind"], store["now"]) for dummy, store in known]
    rehearsal = report["playbook"] == "recover" and report["check_mode"]
    if rehearsal:
        yield "Carry out this plan: the same command without --check" if report["ok"] else "Mend what failed first", []
    elif any(HOLDER in now["held_by"] or now["stopped_by_recover"] for dummy, now in states):
        yield "Unless a recover is running, finish the one that was interrupted", [commands.playbook("recover")]
    elif any(page.failed or page.stopped_by for page in pages):
        yield "Mend what failed, and run again", [commands.playbook("recover")]
    elif not (report["playbook"] != "survey" and report["ok"]) and any(_movable(*state) for state in states):
        yield "See the plan, then recover", [commands.playbook("recover", "--check"), commands.playbook("recover")]
    for first in {page.stopped_by for page in pages if page.stopped_by}:
        yield (
            f"If the fault is only {first}'s, go on without it",
            [commands.without("recover", first, *(["--check"] if rehearsal else []))],
        )


def _movable(kind: str, now: Data) -> bool:
    stuck = now["uncertain"] or now["held_by"] or (kind == ROUTE and not now["served"])
    return bool(now["backlog"] or now["damaged"]) and not stuck


def _resolve(host: str, store: Data, commands: Commands, report: Data) -> Iterator[Advice]:
    blocked_by, entry = store["now"]["blocked_by"], {"host": host, "path": store["path"]}
    if not blocked_by or (store["account"] and not store["account"]["uncertain"]):
        return
    arrived = [{**entry, "ids": list(blocked_by), "resolution": "delivered"}]
    lost = [
        {
            **entry,
            "ids": [name for name in blocked_by if blocked_by[name] == attempt],
            "resolution": "requeue",
            "expected_attempt": attempt,
        }
        for attempt in sorted(set(blocked_by.values()))
    ]
    yield (
        f"Find out whether {some(list(blocked_by), 3)} from {host} arrived. "
        "The first command is for ids that did, the second for ids that did not",
        [commands.playbook("recover", limit=host, recovery_resolve=entries) for entries in (arrived, lost)],
    )


def _release(host: str, store: Data, commands: Commands, report: Data) -> Iterator[Advice]:
    for owner in store["now"]["held_by"]:
        if owner != HOLDER:
            route = {"state_dir": store["path"].rsplit("/", 2)[0], "name": store["name"], "owner": owner}
            release = commands.module([host], "outage.recovery.hookd_route", **route, state="running")
            yield f"If {owner!r} agrees, release the route {store['name']} on {host}", [release]


def _start_hookd(host: str, store: Data, commands: Commands, report: Data) -> Iterator[Advice]:
    if store["kind"] == ROUTE and store["now"]["backlog"] and not store["now"]["served"]:
        install = commands.playbook("install_hook_daemon", limit=host)
        yield f"Get hookd running with the route {store['name']} on {host}", [install]


def _quarantine(host: str, store: Data, commands: Commands, report: Data) -> Iterator[Advice]:
    if store["now"]["quarantined"]:
        path = store["path"]
        path = posixpath.join(posixpath.dirname(path), JOURNAL_DIRECTORY) if store["kind"] == ROUTE else path
        put_back = commands.module([host], "outage.recovery.journal_quarantine", path=path, state="absent")
        yield f"Read {path}/quarantine on {host}. If its entries can work now, put them back", [put_back]
