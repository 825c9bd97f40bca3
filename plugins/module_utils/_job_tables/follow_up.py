"""What has become of replayed jobs, as their rows show."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from .._common.text import printable
from .._postgres.connection import Database
from .._queues.jobs.causes import gist
from .._queues.runs.follow_up import RETRYING, Fates
from . import storage
from .failures import PLAN_FOR_MANY_ROWS
from .tables import Found, JobTable, Place

_BATCHES = "r.run_id = %(run_id)s AND coalesce(r.task = %(task)s, r.is_canary)"
_FLUSHES = "r.run_id IN (SELECT run_id FROM outage_recovery.job_runs WHERE kind = 'flush')"


class Receipt(NamedTuple):
    run_id: str | None  # None if the run was not recorded.
    task: str | None  # None means the run's canary.
    jobs: int


def follow_up(database: Database, found: Found, receipt: Receipt) -> Fates:
    counts: Counter[str] = Counter()
    error = ""
    with database.transaction(snapshot=True):
        places = f"SELECT DISTINCT framework, schema FROM outage_recovery.job_batches r WHERE {_BATCHES}"
        for place in database.rows(places, receipt._asdict()) if receipt.run_id and storage.exists(database) else ():
            if table := found.at(Place(*place)):
                table.enter(database)
                if receipt.task:  # A canary's few jobs are quicker to look up one by one.
                    database.execute(PLAN_FOR_MANY_ROWS)
                for fate, count, sample in database.rows(_fates(table), {**receipt._asdict(), **table.place._asdict()}):
                    counts[fate] += count
                    error = error or sample or ""
    why_unknown = "were cancelled, or deleted with their outcome" if receipt.run_id else "were not recorded"
    return Fates.of(receipt.jobs, counts, why_unknown, printable(gist(error), 200))


def _fates(table: JobTable) -> str:
    layout = table.layout
    in_queue = f"AND {layout.queue} = sent.queue" * layout.ids_are_per_queue
    return f"""
        SELECT CASE WHEN j.id IS NULL AND flushed.at > replayed_at THEN 'failed_again'
                WHEN j.id IS NULL THEN '{layout.when_gone}'
                WHEN {layout.succeeded} THEN 'succeeded'
                WHEN {layout.dead} THEN 'failed_again'
                WHEN {layout.waiting} AND {layout.retrying} THEN '{RETRYING}'
                WHEN {layout.waiting} OR {layout.running} THEN 'waiting'
                ELSE 'unknown' END,
            count(*), min(({layout.error})::text) FILTER (WHERE {layout.dead})
        FROM {storage.ids_in_runs(table, _BATCHES)} sent (queue, id, replayed_at)
        LEFT JOIN {table.with_archive} j ON j.id = sent.id {in_queue}
        LEFT JOIN (SELECT queue, id, max(moved_at) FROM {storage.ids_in_runs(table, _FLUSHES)} taken GROUP BY 1, 2)
            flushed (queue, id, at) ON (flushed.queue, flushed.id) = (sent.queue, sent.id)
        GROUP BY 1"""
