"""jobs_flush: delete failed jobs, in the transaction that writes their backup."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..._common.errors import RecoveryError
from ..._jobs_options import JobsFlush
from ..._queues.jobs.filters import Filters
from .. import storage
from ..failed_job import job_columns
from ..failures import PLAN_FOR_MANY_ROWS, Failures, Scope
from ..tables import JobTable
from .rows_as_text import packed
from .run_transfer import RunTransfer, is_as_selected
from .selection import Batch
from .transfer import Session

# Tables whose rows a deletion would delete or change.
_CASCADES = """SELECT DISTINCT conrelid::regclass::text FROM pg_constraint
WHERE contype = 'f' AND confrelid = %(table)s::regclass AND confdeltype IN ('c', 'n', 'd') AND conparentid = 0
    AND conrelid IS DISTINCT FROM to_regclass(%(known)s) ORDER BY 1"""


class Flush(RunTransfer):
    kind, right = "flush", "DELETE"

    def __init__(self, session: Session, options: JobsFlush, check_mode: bool) -> None:
        super().__init__(session, options, check_mode, [])
        self._options = options
        self._had_backup = False

    @property
    def backup(self) -> str | None:
        return "kept" if self._had_backup or (self._options.backup and self.counts.moved) else None

    def needs_record(self) -> bool:
        return self._options.backup

    def select_in(self, table: JobTable, scope: Scope, filters: Filters) -> None:
        before, dependants = self.selection.size, table.layout.dependants
        self._had_backup = scope.run_id is not None and scope.run_id in storage.backups(self.database)
        self.add_selected(table, Failures(self.database, table, scope), filters, reads_all=False)
        if self._options.backup and self.selection.size > before:
            names = {"table": table.name, "known": dependants and dependants.table}
            if others := [name for (name,) in self.database.rows(_CASCADES, names)]:
                raise RecoveryError(
                    f"Deleting jobs from {table} would also delete or change rows of {', '.join(others)}, which a "
                    "backup could not bring back. So nothing was changed. `backup: false` goes ahead."
                )

    def change(self, table: JobTable, batch: Batch, params: dict[str, Any]) -> tuple[list[str], Counter[str]]:
        database, dependants = self.database, table.layout.dependants
        jobs = f"{table.sql} j WHERE {is_as_selected(table)}"
        ids = [one for (one,) in database.rows(f"SELECT j.id::text FROM {jobs} FOR UPDATE SKIP LOCKED", params)]
        locked = 0 if len(ids) == len(batch.ids) else database.value(f"SELECT count(*) FROM {jobs}", params) - len(ids)
        params = {**params, **batch._replace(ids=ids).params}
        belongings = "SELECT NULL AS id, NULL::jsonb AS content"
        theirs = dependants and dependants.one_each(table.sql, table.in_batch)
        if dependants:
            content = packed(table, dependants.table, "d")
            belongings = f"SELECT j.id::text AS id, {content} AS content FROM {dependants.table} d, {table.sql} j"
            belongings += f" WHERE {theirs}"
            if dependants.are_copies:  # So that no worker takes one between the backup and the deletion.
                database.execute(PLAN_FOR_MANY_ROWS)
                database.execute(f"SELECT FROM ({belongings} FOR UPDATE OF d) copies", params)
        if self._options.backup:
            self._back_up(table, belongings, params)
        if dependants and dependants.are_copies:
            database.execute(f"DELETE FROM {dependants.table} d USING {table.sql} j WHERE {theirs}", params)
        if database.execute(f"DELETE FROM {table.sql} j WHERE {table.in_batch}", params) != len(ids):
            raise RecoveryError(f"A trigger or rule on {table} keeps jobs from being deleted, so they all stay.")
        return ids, Counter({"locked": locked})

    def _back_up(self, table: JobTable, belongings: str, params: dict[str, Any]) -> None:
        """A job that has outlived its time of deletion shows that the time does not apply."""
        layout = table.layout
        self.database.execute(
            f"""INSERT INTO outage_recovery.job_backups
                (run_id, framework, schema, queue, job, deleted_at, content, dependants, refers)
            SELECT %(run_id)s, %(framework)s, %(schema)s, %(queue)s, jsonb_build_array({job_columns(layout)}),
                nullif(greatest(({layout.deleted_at})::timestamptz, now()), now()), {packed(table, table.name, "j")},
                own.rows, ({layout.references})::jsonb
            FROM {table.sql} j LEFT JOIN (SELECT id, jsonb_agg(content) AS rows FROM ({belongings}) d GROUP BY id) own
                ON own.id = j.id::text
            WHERE {table.in_batch} ORDER BY {layout.order}""",
            params,
        )
