"""jobs_replay: do to failed jobs what their framework's own retry does."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..._common.errors import RecoveryError
from ..._jobs_options import JobsReplay
from ..._queues.jobs.changes import Changes
from ..._queues.jobs.exclusions import Exclusions
from ..._queues.jobs.filters import Filters
from ..._queues.messages import json_text
from ..._queues.runs.follow_up import Fates
from ..._queues.runs.transfer import NoRoom
from .. import storage
from ..failed_job import FailedJob, job_columns
from ..failures import PLAN_FOR_MANY_ROWS, Failure, Failures, Scope, is_plain
from ..follow_up import Receipt, follow_up
from ..tables import JobTable
from .run_transfer import RunTransfer, is_as_selected
from .selection import Batch
from .transfer import Session

_MOST_PATCHED = 500  # In one batch, as their payloads are in memory.
_SPARSEST_RANGE = 3  # Ids in it for each job of the batch.


class Replay(RunTransfer):
    kind, right = "replay", "UPDATE"

    def __init__(self, session: Session, options: JobsReplay, check_mode: bool) -> None:
        super().__init__(session, options, check_mode, [options.include_superseded])
        self._options = options
        self._exclusions = Exclusions(options)
        self._changes = Changes(options, None)

    def needs_record(self) -> bool:
        return bool(self._options.canary or self._options.max_replays)

    def select_in(self, table: JobTable, scope: Scope, filters: Filters) -> None:
        options = self._options
        counts_replays = options.max_replays is not None and storage.exists(self.database)
        scope = scope._replace(
            for_replay=True, include_superseded=options.include_superseded, counts_replays=counts_replays
        )
        self.add_selected(
            table, Failures(self.database, table, scope), filters, counts_replays or options.patch is not None
        )

    def judge(self, failure: Failure) -> str | None:
        job = failure.job
        reason = failure.obstacle or self._exclusions.reason(job)
        if not reason and self._options.patch is not None and self.wants_edit_sample:
            after = self._changes.apply(job, failure.queue, {})
            self.add_edit_sample(json_text.dumps(job.payload), json_text.dumps(after.payload))
        return reason

    def room_for(self, batch: Batch) -> int:
        most, table = self._options.max_queue_depth, self.planned[batch.place].table
        fits = len(batch.ids) if self._options.patch is None else _MOST_PATCHED
        if most is None:
            return fits
        layout = table.layout
        table.enter(self.database)
        depth: int = self.database.value(
            f"""SELECT count(*) FROM (SELECT FROM {table.sql} j WHERE {layout.queue} = %(queue)s AND {layout.waiting}
                AND {layout.due_at} <= clock_timestamp() LIMIT %(most)s) due""",
            {"queue": batch.queue, "most": most},
        )
        if depth >= most:
            raise NoRoom
        return min(fits, most - depth)

    def change(self, table: JobTable, batch: Batch, params: dict[str, Any]) -> tuple[list[str], Counter[str]]:
        """One statement does for plain jobs. The others are locked and judged once more."""
        moved: list[str] = []
        if self._options.patch is None and not self.was_refused:
            selected = is_as_selected(table, _as_a_range(table, batch))
            moved = self._retry(table, f"{selected} AND coalesce({is_plain(table)}, false)", params)
        if len(moved) == len(batch.ids):
            return moved, Counter()
        params = {**params, "include_superseded": self._options.include_superseded}
        reasons = self._lock(table, params)
        ready = [job_id for job_id, reason in reasons.items() if reason is None]
        if ready:
            params = {**params, **batch._replace(ids=ready).params}
            if (copies := table.layout.dependants) and copies.are_copies:
                theirs = copies.one_each(table.sql, table.in_batch)
                self.database.execute(f"DELETE FROM {copies.table} d USING {table.sql} j WHERE {theirs}", params)
            if self._options.patch is not None:
                self._patch(table, batch.queue, params)
            moved += self._retry(table, table.in_batch, params)
        return moved, Counter(filter(None, reasons.values()))

    def canary_fates(self) -> Fates:
        sent = self.run.canary.sent if self.run.canary else 0
        return follow_up(self.database, self.found, Receipt(self.run.id, None, sent))

    def receipt(self) -> dict[str, Any]:
        return Receipt(self.run.id, self.task, self.counts.moved)._asdict()

    def _retry(self, table: JobTable, condition: str, params: dict[str, Any]) -> list[str]:
        layout = table.layout
        renews = self._options.refresh_timestamp and layout.renewal
        ids = self.database.value(
            f"""WITH retried AS (
                UPDATE {table.sql} j SET {layout.retry}{f", {layout.renewal}" if renews else ""}
                WHERE {condition} RETURNING j.id
            ) SELECT string_agg(id::text, ',') FROM retried""",
            params,
        )
        return ids.split(",") if ids else []

    def _lock(self, table: JobTable, params: dict[str, Any]) -> dict[str, str | None]:
        """The batch's jobs that are still failed, each with the reason why it now has to stay."""
        database, layout = self.database, table.layout
        jobs = f"{table.sql} j WHERE {is_as_selected(table)}"
        locked = {one for (one,) in database.rows(f"SELECT j.id::text FROM {jobs} FOR UPDATE SKIP LOCKED", params)}
        if layout.obstacle_joins:
            database.execute(PLAN_FOR_MANY_ROWS)
        if (copies := layout.dependants) and copies.are_copies:
            database.execute(f"SELECT FROM {copies.table} d, {jobs} AND {copies.link} FOR UPDATE OF d", params)
        has_new_twin = "false"
        if layout.unique_key:
            newer = f"SELECT {layout.unique_key} FROM {table.sql} j WHERE {layout.order} > %(newest)s"
            has_new_twin = f"{layout.unique_key} IS NOT NULL AND {layout.unique_key} IN ({newer})"
        rows = database.rows(
            f"""SELECT j.id::text, coalesce({layout.obstacle}, CASE WHEN {has_new_twin} THEN 'twin_waiting' END)
            FROM {table.sql} j {layout.obstacle_joins} WHERE {is_as_selected(table)}""",
            params,
        )
        return {job_id: reason if job_id in locked else "locked" for job_id, reason in rows}

    def _patch(self, table: JobTable, queue: str, params: dict[str, Any]) -> None:
        layout = table.layout
        rows = self.database.rows(f"SELECT {job_columns(layout)} FROM {table.sql} j WHERE {table.in_batch}", params)
        jobs = list(map(FailedJob, rows))
        if not all(isinstance(job.payload, dict) for job in jobs):
            raise RecoveryError("Someone changed a payload while this task ran. Run it again.")
        bodies = [self._changes.apply(job, queue, {}).body.decode() for job in jobs]
        kind = table.catalog.tables[table.name][layout.payload].type
        self.database.execute(
            f"""UPDATE {table.sql} j SET {layout.payload} = new.body::{kind}
            FROM unnest(%(patched)s::text[], %(bodies)s::text[]) new (id, body)
            WHERE {table.in_batch} AND j.id = new.id::{table.id_type}""",
            {**params, "patched": [job.id for job in jobs], "bodies": bodies},
        )


def _as_a_range(table: JobTable, batch: Batch) -> str | None:
    """In place of `in_batch`, where the ids lie close together. One walk along the index spares a search for each."""
    if table.id_type not in ("bigint", "integer"):
        return None
    ids = set(map(int, batch.ids))
    low, high = min(ids), max(ids)
    if high - low >= _SPARSEST_RANGE * len(ids):
        return None
    return f"j.id BETWEEN {low} AND {high}" + f" AND coalesce({table.in_batch}, false)" * (high - low >= len(ids))
