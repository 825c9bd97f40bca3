"""The rows that an import's lines were exported from, which it moves into the run's backup."""

from __future__ import annotations

from collections import defaultdict

from ..._common.errors import RecoveryError
from ..._postgres.connection import Database, Params
from ..jobs.fifo import HeldGroups, fifo_group
from ..jobs.jobs import IN_FLIGHT, jobs_sql, prepare_for_scan
from ..jobs.remoulade import JOB, RETRIES
from ..jobs.request import Resolved
from ..jobs.scope import Scope
from ..jobs.statuses import has_succeeded
from ..server.queues import Catalog, Queue, Table
from ..storage import backup
from .export_file import Line, Original

GONE, IN_FLIGHT_NOW, NEWER_ATTEMPT, ID_CHANGED = "gone", "in_flight", "newer_attempt", "id_changed"
BEHIND_IN_FLIGHT, SUCCEEDED = "behind_in_flight", "succeeded"
_PAGE = 4096
_LISTED = """
    unnest(%(nths)s::int[], %(ids)s::bigint[], %(enqueued)s::timestamptz[], %(jobs)s::text[], %(latest)s::boolean[])
    listed (nth, id, enqueued, job, latest)"""


class IdSet:
    """Ids of several tables, at about one bit each where they are dense."""

    def __init__(self) -> None:
        self._pages: dict[tuple[int, int], int] = {}

    def add(self, table: int, msg_id: int) -> None:
        page, bit = divmod(msg_id, _PAGE)
        self._pages[table, page] = self._pages.get((table, page), 0) | 1 << bit

    def has(self, table: int, msg_id: int) -> bool:
        page, bit = divmod(msg_id, _PAGE)
        return bool(self._pages.get((table, page), 0) >> bit & 1)


class Originals:
    def __init__(self, database: Database, catalog: Catalog, keep_order: bool, include_successes: bool) -> None:
        self._include_successes = include_successes
        self._keep_order = keep_order
        self._held_groups = HeldGroups()
        self._database = database
        self._catalog = catalog
        self._named = IdSet()
        self._latest = IdSet()  # By queue: the archived rows that are the last word on their job.
        self.tables: dict[Table, Queue] = {}

    def note(self, original: Original) -> bool:
        """While the file is checked. False if an earlier line named the same row."""
        queue, tables = self._place(original)
        if self._named.has(tables[0].oid, original.msg_id):
            return False
        self._named.add(tables[0].oid, original.msg_id)
        self.tables.update(dict.fromkeys(tables, queue))
        return True

    def judge_jobs(self, related_queues: list[str] | None) -> None:
        """Once all are noted, inside a transaction."""
        names = [queue.name for table, queue in self.tables.items() if table == queue.archive]
        if not names:
            return
        request = Resolved(queues=names, related_queues=related_queues, filters={}, per="job")
        scope = Scope.of(request, self._catalog, cutoff=None)
        statement = f"""{jobs_sql(scope, lambda queue: {"its_queue": str(queue.owner)})}
            SELECT its_queue, array_agg(msg_id) FROM job WHERE NOT on_queue GROUP BY its_queue, msg_id / {_PAGE}"""
        prepare_for_scan(self._database)
        with self._database.stream(statement, scope.parameters) as pages:
            for number, ids in pages:
                for msg_id in ids:
                    self._latest.add(number, msg_id)

    def take(self, lines: list[Line], place: Params | None) -> list[str | None]:
        """For each line, why its original cannot be replaced, or None.

        With `place`, a backup's `run_id` and `batch`, it moves the others there, in an exclusive transaction.
        """
        verdicts: list[str | None] = [GONE if line.original else None for line in lines]
        by_table: dict[Table, dict[int, Original]] = defaultdict(dict)
        for nth, line in enumerate(lines):
            if line.original:
                for table in self._place(line.original)[1]:
                    by_table[table][nth] = line.original
        for table, originals in by_table.items():
            for nth, verdict in self._take_from(table, originals, lines, place):
                verdicts[nth] = verdict
        return verdicts

    def _take_from(
        self, table: Table, originals: dict[int, Original], lines: list[Line], place: Params | None
    ) -> list[tuple[int, str | None]]:
        queue, rows = self.tables[table], originals.values()
        live = table == queue.live
        parameters = {
            "nths": list(originals),
            "ids": [row.msg_id for row in rows],
            "enqueued": [row.enqueued_at for row in rows],
            "jobs": [lines[nth].job for nth in originals],
            "latest": [live or self._latest.has(queue.number, row.msg_id) for row in rows],
            "stamps": list({row.archived_at or row.enqueued_at for row in rows}),
        }
        # A table that is partitioned by time has no index on msg_id, but one on that time.
        stamp = "enqueued_at" if live else "archived_at"
        indexed = "msg_id = ANY(%(ids)s::bigint[])" if table.has_id_index else f"{stamp} = ANY(%(stamps)s)"
        same_row = f"{indexed} AND msg_id = listed.id AND enqueued_at = listed.enqueued"
        # Under another message_id, the job's earlier attempts would look like a job that is still to be replayed.
        verdict = f"""CASE WHEN {IN_FLIGHT if live else "false"} THEN '{IN_FLIGHT_NOW}'
            WHEN msg_id = ANY(%(behind)s::bigint[]) THEN '{BEHIND_IN_FLIGHT}'
            WHEN NOT listed.latest THEN '{NEWER_ATTEMPT}'
            WHEN {"false" if live or self._include_successes else has_succeeded(table)} THEN '{SUCCEEDED}'
            WHEN {RETRIES} <> '0' AND {JOB} <> coalesce(listed.job, '') THEN '{ID_CHANGED}' END"""
        look = f"SELECT listed.nth, {verdict} FROM {table.sql}, {_LISTED} WHERE {same_row}"
        prepare_for_scan(self._database)
        parameters["behind"] = self._behind(table, same_row, parameters) if live and self._keep_order else []
        if place is None:
            return self._database.rows(look, parameters)
        deletion = f"DELETE FROM {table.sql} stored USING {_LISTED} WHERE {same_row} AND {verdict} IS NULL"
        statement = f"{backup.with_backup(deletion, table)} RETURNING msg_id"
        taken = {row[0] for row in self._database.rows(statement, {**parameters, **place, "queue": queue.name})}
        # A row that is still there and has no verdict was held by a worker a moment ago.
        left = self._database.rows(look, parameters) if len(taken) < len(originals) else []
        return [
            *((nth, reason or IN_FLIGHT_NOW) for nth, reason in left),
            *((nth, None) for nth, row in originals.items() if row.msg_id in taken),
        ]

    def _behind(self, table: Table, same_row: str, parameters: Params) -> list[int]:
        """The originals that would overtake the original of an earlier line, which a worker holds."""
        statement = f"SELECT msg_id, {fifo_group(table)}, {IN_FLIGHT} FROM {table.sql}, {_LISTED} WHERE {same_row}"
        rows = self._database.rows(f"{statement} ORDER BY msg_id", parameters)
        return [msg_id for msg_id, group, held in rows if self._held_groups.must_wait(table, group, msg_id, held)]

    def _place(self, original: Original) -> tuple[Queue, list[Table]]:
        try:
            queue = self._catalog.find(original.queue)
        except RecoveryError as error:
            raise RecoveryError(f"{error} For a file from another database, pass `originals: keep`") from None
        return queue, [queue.live] if original.archived_at is None else queue.archives
