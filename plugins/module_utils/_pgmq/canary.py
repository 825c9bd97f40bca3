"""The first few jobs of a replay, and the verdict on them.

A run keeps its canary as `{size, jobs, verdict, detail}`, where a job is `[queue, msg_id, message_id]`.
"""

from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from .._common.text import some
from .._postgres.connection import Database
from .jobs import JOB, LATEST_FIRST, RETRIES
from .queues import Queue

PENDING, PASSED, FAILED, WAIVED = "pending", "passed", "failed", "waived"


class Finding(NamedTuple):
    verdict: str
    detail: str
    worth_waiting: bool = False


def wanted(current: dict[str, Any] | None, size: int | None) -> dict[str, Any] | None:
    """What a run's canary becomes when a task passes `canary: size`. Only 0 changes one that exists."""
    if current is None:
        return {"size": size, "jobs": [], "verdict": PENDING, "detail": ""} if size else None
    return {**current, "verdict": WAIVED} if size == 0 and current["verdict"] != PASSED else current


def places_left(canary: Mapping[str, Any] | None) -> int:
    """How many more jobs may be replayed before there has to be a verdict."""
    if canary is None or canary["verdict"] in (PASSED, WAIVED):
        return sys.maxsize
    return int(canary["size"]) - len(canary["jobs"]) if canary["verdict"] == PENDING else 0


def is_due(canary: Mapping[str, Any] | None, more_jobs: bool) -> bool:
    """Whether it waits for a verdict, and has all the jobs that it will get."""
    if canary is None or canary["verdict"] != PENDING or not canary["jobs"]:
        return False
    return not (more_jobs and places_left(canary))


def await_finding(
    database: Database, canary: Mapping[str, Any], queues: list[Queue], since: datetime, seconds: float
) -> Finding:
    """Watch the canary until there is nothing more to wait for, or for `seconds`."""
    end, pause = time.monotonic() + seconds, 0.05
    while True:
        with database.transaction():
            finding = _examine(database, canary, queues, since)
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


def _examine(database: Database, canary: Mapping[str, Any], queues: list[Queue], since: datetime) -> Finding:
    """Follow each canary job through its retries, in any of `queues`."""
    jobs = canary["jobs"]
    states: dict[object, str] = {}
    for name, msg_id, job, state in database.rows(*_attempts(jobs, queues, since)):
        states.setdefault(job or (name, msg_id), state)
    outcomes = {job or f"{name}/{msg_id}": states.get(job or (name, msg_id), "vanished") for name, msg_id, job in jobs}
    count = Counter(outcomes.values())
    of_all = f"of {len(outcomes)} canary jobs"
    bad = [
        f"{job}: {state[7:]}"
        for job, state in outcomes.items()
        if state.startswith("status ") and state != "status Success"
    ]
    if bad:
        return Finding(FAILED, f"{len(bad)} {of_all} did not succeed ({some(bad, 5)})")
    if count["no status"] or count["vanished"]:
        return Finding(
            PENDING,
            f"{count['no status'] + count['vanished']} {of_all} were deleted, or archived with no `status` header, "
            "which Remoulade writes only with its PostgreSQL state backend",
        )
    if count["unread"] == len(outcomes):
        return Finding(PENDING, f"no worker has read any {of_all}", worth_waiting=True)
    if count["unread"] or count["read"]:
        return Finding(PENDING, f"{count['unread'] + count['read']} {of_all} are still on a queue", worth_waiting=True)
    return Finding(PASSED, f"all {len(outcomes)} canary jobs succeeded")


def _attempts(jobs: list[list[Any]], queues: list[Queue], since: datetime) -> tuple[str, dict[str, Any]]:
    """The rows of the canary jobs: live ones first, then the latest first."""
    parameters: dict[str, Any] = {"jobs": [job[2] for job in jobs if job[2]], "since": since}
    scans = []
    for queue in queues:
        parameters[f"name_{queue.number}"] = queue.name
        parameters[f"ids_{queue.number}"] = [msg_id for name, msg_id, dummy in jobs if name == queue.name]
        ours = f"msg_id = ANY(%(ids_{queue.number})s::bigint[])"
        common = f"%(name_{queue.number})s::text AS queue, msg_id, {JOB} AS job, enqueued_at, {RETRIES} AS retries"
        where = f"WHERE enqueued_at >= %(since)s AND ({ours} OR {JOB} = ANY(%(jobs)s::text[]))"
        scans += [
            f"""SELECT {common}, NULL::timestamptz AS archived_at,
                CASE WHEN read_ct = 0 AND {ours} THEN 'unread' ELSE 'read' END AS state
                FROM {queue.live.sql} {where}""",
            f"""SELECT {common}, archived_at, coalesce('status ' || ({queue.archive.headers} ->> 'status'), 'no status')
                FROM {queue.archive.sql} {where} AND archived_at >= %(since)s - interval '1 hour'""",
        ]
    order = f"archived_at IS NOT NULL, {LATEST_FIRST}"
    return f"SELECT queue, msg_id, job, state FROM ({' UNION ALL '.join(scans)}) attempt ORDER BY {order}", parameters
