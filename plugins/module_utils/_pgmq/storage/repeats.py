"""The jobs of a flush's backup that have been enqueued again since.

Flushing a waiting retry makes its job look failed, so someone may replay it: on any queue, and also during the restore.
What is there at the start is found once, and each batch then looks at what has a higher msg_id than that.
"""

from __future__ import annotations

from ..._postgres.connection import Database
from ..jobs.jobs import prepare_for_scan
from ..jobs.remoulade import JOB
from ..server.queues import Queue
from ..server.scans import union
from .backup import OF_RUN
from .runs import StoredRun

_READABLE = """
SELECT oid::bigint FROM pg_class
WHERE oid = ANY(%(oids)s::oid[]) AND has_table_privilege(oid, 'SELECT') AND NOT row_security_active(oid)
    AND NOT (relpersistence = 'u' AND pg_is_in_recovery())"""


class Repeats:
    """Made, and used, inside transactions."""

    def __init__(self, database: Database, run: StoredRun, queues: list[Queue], flushed: list[Queue]) -> None:
        """Looks in the `flushed` queues, and in those of the others that this role may read."""
        self._database = database
        oids = [table.oid for queue in queues for table in (queue.live, queue.archive)]
        readable = {oid for (oid,) in database.rows(_READABLE, {"oids": oids})}
        self._queues = [each for each in queues if each in flushed or {each.live.oid, each.archive.oid} <= readable]
        self._parameters: dict[str, object] = {"run_id": run.id, "cutoff": run.cutoff}
        for queue in self._queues:
            self._parameters[f"id_{queue.number}"] = database.value(
                f"""SELECT greatest(0, (SELECT max(msg_id) FROM {queue.live.sql}),
                    (SELECT max(msg_id) FROM {queue.archive.sql}),
                    (SELECT max(msg_id) {OF_RUN} AND queue = %(queue)s))""",
                {"run_id": run.id, "queue": queue.name},
            )

    def at_start(self) -> set[str]:
        return self._find("<=", "true", {})

    def since_start(self, batch: int) -> set[str]:
        return self._find(">", "batch = %(batch)s", {"batch": batch})

    def _find(self, comparison: str, rows: str, parameters: dict[str, object]) -> set[str]:
        enqueued = union(
            f"SELECT {JOB} FROM {table.sql} WHERE msg_id {comparison} %(id_{queue.number})s "
            f"AND enqueued_at > %(cutoff)s{' AND archived_at > %(cutoff)s' if table is queue.archive else ''}"
            for queue in self._queues
            for table in (queue.live, queue.archive)
        )
        prepare_for_scan(self._database)
        statement = f"SELECT DISTINCT {JOB} {OF_RUN} AND {rows} AND {JOB} IN ({enqueued})"
        return {job for (job,) in self._database.rows(statement, {**self._parameters, **parameters})}
