"""Move the rows of a default partition into proper partitions, while workers run.

PostgreSQL makes no partition while the default one holds a row of its range. So a step locks the table, takes those
rows out, makes the partitions and puts the rows back, in one transaction: no session ever misses a message.
"""

from __future__ import annotations

import math
import time
from collections import Counter

from ..._common.errors import RecoveryError
from ..._delivery.pacing import Budget
from ..._postgres.connection import Database, identifier
from ..._postgres.errors import LOCK_NOT_AVAILABLE, TIMED_OUT, DatabaseError
from ..._postgres.exclusive import exclusive_transaction
from ..jobs.remoulade import JOB
from ..server.queues import Queue, Table
from .partitions import Partitions, Settings, Span

ROWS_A_SECOND = 25_000  # What a step may attempt. It is several times below what a small server moves.
_PARTITIONS_A_STEP = 8
_PARTITIONS_AHEAD = 2
_MOST_PASSES = 10
_LOCK_SHARE = 0.25  # Of max_pause. Workers wait behind a request for the lock too.


class Spill:
    """One partitioned table of a queue. Made inside a transaction."""

    def __init__(self, database: Database, queue: Queue, table: Table, max_pause: float) -> None:
        self._database = database
        self._queue = queue
        self._table = table
        self._max_pause = max_pause
        self._partitions = Partitions(database, table)
        self._settings = self._partitions.settings

    def obstacle(self, allow_expiry: bool) -> str | None:
        """Inside a transaction: why `mend` must not start."""
        owner, temporary = self._database.row(
            """SELECT pg_has_role(relowner, 'USAGE'), has_database_privilege(current_database(), 'TEMPORARY')
            FROM pg_class WHERE oid = %(oid)s::oid""",
            {"oid": self._table.oid},
        )
        if not owner or not temporary:
            return f"Run this as the owner of {self._table}, with the right to make temporary tables."
        if not self._settings or not self._partitions.spans:
            return (
                f"pg_partman does not manage {self._table}, or this role may not read its part_config. "
                "Restore that row, or grant the right."
            )
        largest = max(self._wanted(self._settings).values(), default=0)
        if largest > self._max_pause * ROWS_A_SECOND:
            return (
                f"{largest} rows of {self._table} must move at once, which can stop its workers for longer than "
                f"max_pause ({self._max_pause:g} s). Allow that with `max_pause: {math.ceil(largest / ROWS_A_SECOND)}`."
            )
        if self._table == self._queue.live and not allow_expiry and (expired := self.past_retention()):
            return (
                f"{expired} waiting messages are past the retention of {self._table}, so pg_partman would drop them "
                "once its maintenance works again. Let workers take them, raise the retention in part_config, "
                "or pass `allow_expiry: true`."
            )
        unfinished = f"coalesce({self._table.status} = 'Failure', {JOB} IS NOT NULL)"
        if self._table != self._queue.live and not allow_expiry and (expired := self.past_retention(unfinished)):
            return (
                f"{expired} messages of {self._table} failed or may have, and are past its retention, so pg_partman "
                "would drop them once its maintenance works again. Export them, or raise the retention in "
                "part_config. To let them go, pass `allow_expiry: true`."
            )
        return None

    def past_retention(self, condition: str = "true") -> int:
        """Inside a transaction: the rows whose partition pg_partman's next maintenance will drop."""
        start, table = self._partitions.retained_from(), self._table
        statement = f"SELECT count(*) FROM {table.sql} WHERE {table.partitioned_by} < %(start)s AND {condition}"
        return 0 if start is None else int(self._database.value(statement, {"start": start}))

    def mend(self, budget: Budget) -> bool:
        """Outside a transaction. Returns whether it got to the end before the deadline."""
        settings = self._settings
        if not settings:
            return True
        for dummy in range(_MOST_PASSES):  # Producers may spill more during a pass.
            with self._database.transaction():
                spilled = self._partitions.default_rows()
                wanted = self._wanted(settings)
            while wanted:
                if budget.exhausted():
                    return False
                self._step(self._next_spans(wanted), settings)
                budget.spend()
            if not spilled:
                return True
        raise RecoveryError(
            f"The default partition of {self._table} still holds rows. Either producers fill partitions faster than "
            "they are made, or the bounds of the partitions do not fit the interval in pg_partman's part_config."
        )

    def _wanted(self, settings: Settings) -> dict[Span, int]:
        """The partitions to make, each with the rows that wait for it in the default partition."""
        partitions, live = self._partitions, self._queue.live
        partitions.refresh()
        position = f"{live.last_id} + 1" if partitions.by_id else "now()"
        first, last = self._database.row(
            f"SELECT {position}, {position} + {_PARTITIONS_AHEAD} * %(step)s::{partitions.step_type}",
            {"step": settings.interval},
        )
        keys = f"SELECT {self._table.partitioned_by} AS key, 1 AS moves FROM {partitions.default_sql}"
        if partitions.by_id and self._table != live:  # Where the waiting messages will be archived.
            keys += f" UNION ALL SELECT msg_id, 0 FROM {live.sql}"
        wanted = Counter(dict.fromkeys(partitions.missing(first, last, settings), 0))
        low, high = self._database.row(f"SELECT min(key), max(key) FROM ({keys}) keys")
        spans = [] if low is None else partitions.missing(low, high, settings)
        if spans:
            statement = f"""
                SELECT nth, sum(moves)::bigint FROM (
                    SELECT width_bucket(key, %(starts)s::{partitions.type}[]) AS nth, key, moves FROM ({keys}) keys
                ) placed GROUP BY nth HAVING min(key) < (%(ends)s::{partitions.type}[])[nth]"""
            for nth, rows in self._database.rows(statement, _bounds(spans)):
                wanted[spans[nth - 1]] += rows
        return dict(wanted)

    def _next_spans(self, wanted: dict[Span, int]) -> list[Span]:
        """Takes one step's share out of `wanted`. The newest go first, so that producers stop spilling."""
        spans: list[Span] = []
        room = self._max_pause * ROWS_A_SECOND / 10
        for span in sorted(wanted, reverse=True)[:_PARTITIONS_A_STEP]:
            room -= wanted[span]
            if spans and room < 0:
                break
            del wanted[span]
            spans.insert(0, span)
        return spans

    def _step(self, spans: list[Span], settings: Settings) -> None:
        give_up = time.monotonic() + self._database.lock_timeout
        while True:
            try:
                with exclusive_transaction(self._database):
                    self._move(spans, settings)
                return
            except DatabaseError as error:
                if error.sqlstate not in (LOCK_NOT_AVAILABLE, TIMED_OUT) and "timeout" not in error.reason:
                    raise
                if time.monotonic() > give_up:
                    raise RecoveryError(
                        f"{self._table} could not be locked and mended within max_pause ({self._max_pause:g} s), so "
                        "that step was undone. Workers that poll with read_with_poll hold the table while they wait: "
                        "raise max_pause to four times their poll, or stop them for a moment."
                    ) from None
                time.sleep(self._max_pause * _LOCK_SHARE)

    def _move(self, spans: list[Span], settings: Settings) -> None:
        database, partitions, table = self._database, self._partitions, self._table
        end = time.monotonic() + self._max_pause

        def allow_time_left() -> None:
            database.execute(f"SET LOCAL statement_timeout = {max(1, int((end - time.monotonic()) * 1000))}")

        columns, key = ", ".join(map(identifier, table.columns)), table.partitioned_by
        database.execute(f"CREATE TEMPORARY TABLE spilled (LIKE {table.sql}) ON COMMIT DROP")
        database.set_lock_timeout(self._max_pause * _LOCK_SHARE)
        database.execute(f"LOCK TABLE ONLY {table.sql}")
        allow_time_left()
        taken = database.execute(
            f"""WITH taken AS (
                DELETE FROM {partitions.default_sql}
                WHERE {key} < (%(ends)s::{partitions.type}[])[width_bucket({key}, %(starts)s::{partitions.type}[])]
                RETURNING {columns}
            ) INSERT INTO pg_temp.spilled SELECT * FROM taken""",
            _bounds(spans),
        )
        allow_time_left()
        partitions.create(spans, settings)
        partitions.refresh()
        allow_time_left()
        database.execute("SET CONSTRAINTS ALL IMMEDIATE")  # The commit has no time limit, so leave no trigger to it.
        put = database.execute(
            f"INSERT INTO {table.sql} ({columns}) OVERRIDING SYSTEM VALUE SELECT * FROM pg_temp.spilled"
        )
        if put != taken or not set(spans) <= set(partitions.spans):
            raise RecoveryError(
                f"The rows did not arrive in the partitions of {table} that pg_partman's settings describe, so that "
                "step was undone. Look at the table's triggers, and at the bounds of its partitions."
            )


def _bounds(spans: list[Span]) -> dict[str, list[object]]:
    return {"starts": [span.start for span in spans], "ends": [span.end for span in spans]}
