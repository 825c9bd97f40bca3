"""The words that every form of the report has in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timezone
from typing import NamedTuple

from ...module_utils._common.times import parse_stamp
from ...module_utils._survey.queues import FollowUp
from .._text import counted, few, span
from .model import Counts, Report, Row

_STATUS_ORDER = ("unknown", "failed", "ok")
_FATES = {"succeeded": "succeeded", "consumed": "consumed", "failed_again": "failed again"}


class Finding(NamedTuple):
    text: str
    store: str | None = None  # Its kind and name. None if it is about the whole row.

    def __str__(self) -> str:
        return f"{self.store}: {self.text}" if self.store else self.text


def headline(report: Report) -> str:
    totals = report.totals
    scope = [counted(len(report.hosts), "host")]
    for kind in report.kinds:
        rows = [row for row in report.shared.get(kind.section or "", ()) if row.stores[0].kind == kind.name]
        scope += [counted(len(rows), kind.noun or kind.name)] if rows else []
    scope += [f"{totals.unknown} unknown"] if totals.unknown else []
    scope += [f"{len(report.not_reached)} not reached"] if report.not_reached else []
    scope += (
        [f"{counted(len(report.unparsed_sources), 'inventory source')} not read"] if report.unparsed_sources else []
    )
    caveats = [f"{totals.now.backlog} in the backlog"] if totals.now and totals.now.backlog else []
    if totals.now and totals.now.expires_in is not None:
        caveats.append(f"the oldest expires in {span(totals.now.expires_in)}")
    for name, word in _FATES.items():
        caveats += [f"{getattr(totals.follow_up, name)} {word}"] if getattr(totals.follow_up, name, 0) else []
    if totals.follow_up and totals.follow_up.waiting:
        caveats.append(f"{counted(totals.follow_up.waiting, 'replayed job')} not run yet")
    elif totals.now and totals.now.waiting:
        caveats.append(f"{counted(totals.now.waiting, 'message')} on live queues")
    for name in ("stalled", "poison", "unrecognised", "quarantined"):
        caveats += [f"{getattr(totals.now, name)} {name}"] if getattr(totals.now, name, 0) else []
    return f"{report.playbook}: {report.verdict} ({', '.join(scope)})" + (f", {', '.join(caveats)}" if caveats else "")


def scope_sentences(report: Report) -> list[str]:
    parts = "; ".join(f"{what}: {value}" for what, value in report.only.items())
    return [f"This run looked at a part only ({parts})."] if parts else []


def clock(moment: str | int) -> str:
    """A stamp, or seconds since 1970, to the minute and in UTC. What is no time stays as it is."""
    try:
        time = parse_stamp(moment) if isinstance(moment, str) else datetime.fromtimestamp(moment, timezone.utc)
        return f"{time.astimezone(timezone.utc):%b %d %H:%M}"
    except (ValueError, OverflowError):
        return str(moment)


def period(first: str, last: str) -> str:
    if first[:4] != last[:4]:
        return f"{first[:4]} {clock(first)} to {last[:4]} {clock(last)}"
    if first[:16] == last[:16]:
        return clock(first)
    return f"{clock(first)} to {last[11:16] if first[:10] == last[:10] else clock(last)}"


def follow_up_sentence(jobs: FollowUp) -> str:
    waiting = "1 waits" if jobs.waiting == 1 else f"{jobs.waiting} wait"
    text = f"Of the replayed jobs, {jobs.succeeded} succeeded, {jobs.failed_again} failed again and {waiting}."
    if jobs.consumed == 1:
        text += " 1 was consumed: a worker took it, and it has not come back."
    elif jobs.consumed:
        text += f" {jobs.consumed} were consumed: a worker took them, and they have not come back."
    if jobs.unknown:
        text += f" Nothing says how {jobs.unknown} ended."
    if jobs.waiting and jobs.seconds_left is None:
        return f"{text} None is known to have run yet. If that lasts, check their workers."
    return f"{text} At {jobs.rate:g} a second, they need {span(jobs.seconds_left or 0)} more." if jobs.waiting else text


def notes(report: Report, with_warnings: bool = True) -> list[str]:
    """About the run as a whole."""
    lines = [
        f"The inventory source {name} did not parse, so its hosts were not read." for name in report.unparsed_sources
    ]
    if report.without_stores:
        lines.append(f"No store is listed for {few(report.without_stores, 10)}, so nothing was read there.")
    return lines + (report.warnings if with_warnings else [])


def worst_first(rows: Iterable[Row]) -> list[Row]:
    def rank(row: Row) -> tuple[int, bool, int]:
        return _STATUS_ORDER.index(row.status), not flags(row), -(row.before.backlog if row.before else 0)

    return sorted(rows, key=rank)


def findings(row: Row) -> list[Finding]:
    """Problems before remarks."""
    found = [Finding(text) for text in row.problems]
    for name in ("problems", "remarks"):
        for store in row.stores:
            texts = (text for text in getattr(store, name) if text not in row.problems)
            found += [Finding(text, f"{store.kind} {store.name}") for text in texts]
    return found


def actions(row: Row, of_failed_only: bool = False) -> list[Finding]:
    stores = [store for store in row.stores if store.actions and (store.problems or not of_failed_only)]
    return [Finding(", ".join(store.actions), f"{store.kind} {store.name}") for store in stores]


def said_once(rows: Sequence[Row], find: Callable[[Row], list[Finding]]) -> list[str]:
    """One line for each thing that is said, with all the places where it holds."""
    places: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for row in rows:
        for finding in find(row):
            names, stores = places.setdefault(finding.text, ({}, {}))
            if finding.store:
                stores[finding.store] = None
            if not finding.store or row.hosts == [row.name]:  # A shared store is its own row.
                names[row.name] = None
    return [
        ": ".join(filter(None, (few(list(names)), few(list(stores), 2), text)))
        for text, (names, stores) in places.items()
    ]


def is_eventful(row: Row) -> bool:
    has_counts = any(counts and any(vars(counts).values()) for counts in (row.before, row.now))
    return row.status != "ok" or has_counts or any((row.account or {}).values()) or bool(findings(row) or actions(row))


def flags(row: Row) -> list[str]:
    """What keeps its work from moving."""
    known = [(store, store.now) for store in row.stores if store.now]
    raised = {
        "blocked": any(store.account.get("uncertain") if store.account else now.uncertain for store, now in known),
        "held": any(now.is_held for dummy, now in known),
        **{name: any(getattr(now, name) for dummy, now in known) for name in ("stalled", "poison", "unrecognised")},
        "faulty": any(now.faults for dummy, now in known),
    }
    return [name for name, is_raised in raised.items() if is_raised]


def state_of(row: Row) -> str:
    words = ([row.status.upper()] if row.status != "ok" else []) + flags(row)
    if row.stores and all(store.now and store.now.absent for store in row.stores):
        words.append("absent")
    return ", ".join(words or (["waiting"] if is_waiting(row) else set_aside(row))) or "ok"


def is_clear(row: Row) -> bool:
    """Whatever limits the gate allows."""
    return not (flags(row) or set_aside(row) or (row.now and row.now.backlog))


def set_aside(row: Row) -> list[str]:
    return [name for name in ("quarantined", "damaged") if getattr(row.now, name, 0)]


def is_waiting(row: Row) -> bool:
    if row.account:
        return bool(row.follow_up and row.follow_up.waiting)
    return bool((row.now or Counts()).backlog)


def match_sentences(report: Report) -> list[str]:
    if "search" in report.only and not report.matches and not report.outcomes:
        return [
            "Nothing that could be read has this text." if report.totals.unknown else "Nothing stuck has this text."
        ]
    lines = []
    for match in report.matches:
        where = ": ".join(dict.fromkeys((match.where, match.store, match.place)))
        since = f" since {clock(match.time)}" if match.time else ""
        which = f"The id {match.id}" if match.id else "A match"  # A bare number would read as a count.
        lines.append(f"{which} in {where}{since}: {match.why}" + f" ({match.cause_id})" * bool(match.cause_id))
    return lines
