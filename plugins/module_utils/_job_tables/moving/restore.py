"""jobs_restore: make the jobs of a backup failed jobs again, or discard them."""

from __future__ import annotations

from collections import Counter

from ..._common.errors import RecoveryError
from ..._jobs_options import JobsRestore
from ..._queues.jobs.filters import Filters
from ..._queues.runs.run import Run
from .. import storage
from ..failed_job import FailedJob
from ..tables import JobTable, Place
from .rights import check_rights
from .rows_as_text import insert
from .selection import Batch
from .transfer import Outcome, Session, TableTransfer

_IN_BATCH = "outage_recovery.job_backups b WHERE b.run_id = %(run_id)s AND b.number = ANY(%(ids)s::bigint[])"
_WITH_BATCH = f"WITH batch AS (SELECT * FROM {_IN_BATCH})"
_DEPENDANTS = "batch b, jsonb_array_elements(b.dependants) d"


class Restore(TableTransfer):
    """It is no run of its own: what is left in the backup is what remains to do."""

    conflict = "key_in_use"

    def __init__(self, session: Session, options: JobsRestore, check_mode: bool) -> None:
        super().__init__(session, Run(None), check_mode)
        self._options, self._filters = options, Filters(options)
        self._discards = options.state == "discarded"

    def select(self) -> None:
        database, options, filters = self.database, self._options, self._filters
        tables: dict[Place, JobTable] = {}
        with database.transaction():
            record = storage.read_run(database, Run(options.run_id)) if storage.exists(database) else None
            if record is None or record.kind != "flush":
                return self._refuse(record)
            statement = f"""
                SELECT framework, schema, queue, number::text, deleted_at < now(), {"job" if filters else "NULL"}
                FROM outage_recovery.job_backups b WHERE run_id = %(run_id)s
                    AND framework = coalesce(%(framework)s, framework) AND schema = coalesce(%(schema)s, schema)
                ORDER BY b.number"""
            params = {"run_id": options.run_id, "framework": options.framework, "schema": options.schema}
            with database.stream(statement, params) as rows:
                for framework, schema, queue, number, is_expired, job in rows:
                    if filters and not filters.accept(FailedJob(job)):
                        continue
                    place = Place(framework, schema)
                    if not self._discards:
                        if not (table := tables.get(place) or self.found.at(place)):
                            self.counts.excluded["no_table"] += 1
                            continue
                        tables[place] = table
                        if is_expired and not options.include_expired:
                            self.counts.excluded["would_be_pruned"] += 1
                            continue
                    self.selection.add(place, queue, [number])
            lacks_record = not storage.may_write(database)
        if self.selection.size:
            self.warnings += check_rights(database, tables.values(), "INSERT", lacks_record, self.check_mode)
        return None

    def save_run(self) -> None:
        """There is none."""

    def table_of(self, batch: Batch) -> JobTable | None:
        return None if self._discards else self.found.at(batch.place)

    def apply(self, batch: Batch) -> Outcome:
        params = {**batch.params, "run_id": self._options.run_id}
        table = self.table_of(batch)
        restored = self._put_back(table, params) if table else None
        removed = self.database.execute(f"DELETE FROM {_IN_BATCH}", params)
        if restored not in (None, removed):
            raise RecoveryError(
                f"A trigger or rule on {table} drops the jobs that are restored. They stay in the backup."
            )
        return Outcome(removed, Counter())

    def _put_back(self, table: JobTable, params: dict[str, str]) -> int:
        database, layout = self.database, table.layout

        def stored(source: str, row: str) -> list[str]:
            statement = f"{_WITH_BATCH} SELECT DISTINCT jsonb_object_keys({row}) FROM {source}"
            return [column for (column,) in database.rows(statement, params)]

        if not (columns := stored("batch b", "b.content")):
            return 0
        for statement in layout.before_restore:
            database.execute(f"{_WITH_BATCH} {statement}", params)
        statement = insert(table, table.name, "batch b", "b.content", columns, layout.restored)
        restored = database.execute(f"{_WITH_BATCH} {statement}", params)
        if layout.dependants and (columns := stored(_DEPENDANTS, "d")):
            statement = insert(table, layout.dependants.table, _DEPENDANTS, "d", columns, {})
            database.execute(f"{_WITH_BATCH} {statement} ON CONFLICT DO NOTHING", params)
        return restored

    def _refuse(self, record: storage.Record | None) -> None:
        if not self._discards:
            what = "was a replay, which keeps no backup" if record else "is not known. Check the run_id"
            raise RecoveryError(
                f"{self.database.where}: the run {self._options.run_id!r} {what}. jobs_info lists the backups."
            )
