"""The first few jobs of a replay, and the verdict on them."""

from __future__ import annotations

import sys
import time
from dataclasses import replace
from typing import NamedTuple

from .._common.text import some
from .._postgres.connection import Database
from .follow_up import Fates, find_fates
from .server.queues import Catalog
from .storage.receipt import Receipt, Sent, Span, Trail
from .storage.runs import Canary

PENDING, PASSED, FAILED, WAIVED = "pending", "passed", "failed", "waived"

# A consumer may delete a message first, and send it to the dead letters in a second transaction.
_DEAD_LETTER_TIME = 1.0


class Finding(NamedTuple):
    verdict: str
    detail: str
    worth_waiting: bool = False


def wanted(current: Canary | None, size: int | None) -> Canary | None:
    """What a run's canary becomes when a task passes `canary: size`. Only 0 changes one that exists."""
    if current is None:
        return {"size": size, "jobs": [], "verdict": PENDING, "detail": ""} if size else None
    return {**current, "verdict": WAIVED} if size == 0 and current["verdict"] != PASSED else current


def places_left(canary: Canary | None) -> int:
    """How many more jobs may be replayed before there has to be a verdict."""
    if canary is None or canary["verdict"] in (PASSED, WAIVED):
        return sys.maxsize
    return canary["size"] - len(canary["jobs"]) if canary["verdict"] == PENDING else 0


def is_due(canary: Canary | None, more_jobs: bool) -> bool:
    """Whether it waits for a verdict, and has all the jobs that it will get."""
    if canary is None or canary["verdict"] != PENDING or not canary["jobs"]:
        return False
    return not (more_jobs and places_left(canary))


def enlist(canary: Canary, sent: Sent) -> None:
    canary["jobs"] += [[sent.queue, msg_id, job] for msg_id, job in zip(sent.msg_ids, sent.jobs)]
    if sent.plain_fingerprints:
        canary.setdefault("fingerprints", {}).setdefault(sent.queue, []).extend(sent.plain_fingerprints)


def await_finding(database: Database, catalog: Catalog, canary: Canary, blank: Receipt, seconds: float) -> Finding:
    """Watch the canary until there is nothing more to wait for, or for `seconds`. `blank` says where to look."""
    receipt = replace(blank, trails=_trails(canary))
    end, pause = time.monotonic() + seconds, 0.05
    settled = not any(trail.plain for trail in receipt.trails.values())
    while True:
        with database.transaction(snapshot=True):
            finding = _judge(find_fates(database, catalog, receipt, {}), len(canary["jobs"]))
        if finding.verdict == PASSED and not settled:
            settled = True
            time.sleep(_DEAD_LETTER_TIME)
            continue
        if not finding.worth_waiting or time.monotonic() >= end:
            return finding
        time.sleep(max(0.0, min(pause, end - time.monotonic())))
        pause = min(2.0, pause * 1.5)


def explain(verdict: str, detail: str, run_id: str | None) -> str:
    onward = "pass `canary: 0` with the same run_id" if run_id else "run again without `canary`"
    if verdict == FAILED:
        return f"The canary failed: {detail}. No further job was replayed. Mend the cause, then {onward} to go on."
    again = "Run again to judge the same jobs, or" if run_id else "Check on them. To go on,"
    return f"The canary cannot be judged: {detail}. No further job was replayed. {again} {onward}."


def _trails(canary: Canary) -> dict[str, Trail]:
    trails: dict[str, Trail] = {}
    for name, msg_id, job in canary["jobs"]:
        trail = trails.setdefault(name, Trail(fingerprints=canary.get("fingerprints", {}).get(name, [])))
        trail.spans.append(Span(msg_id, msg_id, None))
        if job:
            trail.remoulade += 1
            trail.jobs[msg_id] = job
        else:
            trail.plain += 1
    return trails


def _judge(fates: Fates, size: int) -> Finding:
    of_all = f"of {size} canary jobs"
    if fates.failed:
        return Finding(FAILED, f"{fates.failed} {of_all} failed again ({some(fates.failures, 5)})")
    if unknown := fates.vanished + sum(fates.no_status.values()):
        return Finding(
            PENDING,
            f"the outcome of {unknown} {of_all} is unknown: they were removed, or archived with no `status` header. "
            "Remoulade writes it only with its PostgreSQL state backend, and only for an actor that the worker knows",
        )
    if fates.unread == size:
        return Finding(PENDING, f"no worker has read any {of_all}", worth_waiting=True)
    if fates.unread or fates.read or fates.retrying:
        counts = {"are still waiting": fates.unread + fates.read, "failed again and wait for a retry": fates.retrying}
        detail = ", and ".join(f"{count} {of_all} {what}" for what, count in counts.items() if count)
        return Finding(PENDING, detail, worth_waiting=True)
    if not fates.consumed:
        return Finding(PASSED, f"all {size} canary jobs succeeded")
    consumed = "were consumed: workers took them, and they have not come back"
    if not fates.succeeded:
        return Finding(PASSED, f"all {size} canary jobs {consumed}")
    return Finding(PASSED, f"{fates.succeeded} {of_all} succeeded, and {fates.consumed} {consumed}")
