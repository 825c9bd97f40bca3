"""Whether a queue's partitions have room for new messages, so that none lands in a default partition."""

from __future__ import annotations

from datetime import timedelta
from functools import cached_property
from typing import Any

from ..._common.errors import RecoveryError
from ..._postgres.connection import Database
from ..server.queues import Queue
from .partitions import Partitions


def room_on(database: Database, queue: Queue, wanted: int, depth: int | None, only_visible: bool = False) -> int:
    """How many of `wanted` messages keep the queue within max_queue_depth."""
    if depth is None:
        return wanted
    rows = f"{queue.live.sql} WHERE vt <= statement_timestamp()" if only_visible else queue.live.sql
    return min(wanted, depth - int(database.value(f"SELECT count(*) FROM (SELECT FROM {rows} LIMIT {depth}) waiting")))


class NoCapacity(Exception):
    """Roll back, and have `capacity` add partitions for `wanted` messages."""

    def __init__(self, capacity: PartitionCapacity, wanted: int) -> None:
        super().__init__()
        self.capacity = capacity
        self.wanted = wanted


class PartitionCapacity:
    """Covers the archive too, since that is where a worker will put each message. Made inside a transaction."""

    def __init__(self, database: Database, queue: Queue) -> None:
        self.queue = queue
        self._database = database
        self._tables = [Partitions(database, table) for table in (queue.live, queue.archive) if table.partitioned_by]
        self._can_grow = True
        self._by_id = any(partitions.by_id for partitions in self._tables)

    @cached_property
    def _retained_ids(self) -> int | None:
        """pg_partman drops id partitions by their distance from the highest id, whether or not they were read."""
        for partitions in self._tables:
            if partitions.by_id and partitions.table == self.queue.live:
                if partitions.settings_are_hidden:
                    raise RecoveryError(
                        f"{partitions.table} is partitioned by msg_id, and this role may not read its retention, so "
                        "new messages could push unread ones out. Nothing was enqueued. Grant it USAGE on "
                        "pg_partman's schema, and SELECT on part_config."
                    )
                return partitions.retention if isinstance(partitions.retention, int) else None
        return None

    def claim(self, wanted: int, depth: int | None) -> int:
        """How many of `wanted` messages to enqueue in this transaction. Raises NoCapacity to ask for partitions."""
        wanted = self._within_retention(room_on(self._database, self.queue, wanted, depth))
        fitting = self._fitting(wanted) if wanted else 0
        if fitting < wanted and (self._can_grow or not fitting):
            raise NoCapacity(self, wanted)
        return fitting

    def _fitting(self, wanted: int) -> int:
        for partitions, first, reserve in self._positions():
            gap = partitions.first_gap(first)
            if gap is not None:
                wanted = min(wanted, max(0, gap - first - reserve)) if partitions.by_id else wanted * (gap > first)
        return wanted

    def grow(self, wanted: int) -> None:
        """Outside a transaction. Raises if not even one message will fit."""
        with self._database.transaction():
            positions = self._positions()
        try:
            for partitions, first, reserve in positions:
                partitions.extend(first, first + reserve + (wanted if partitions.by_id else timedelta()))
        except RecoveryError:
            with self._database.transaction():
                if self._fitting(1):
                    self._can_grow = False
                    return
            raise

    def _within_retention(self, wanted: int) -> int:
        """How many of `wanted` messages can be added now. Half of the retained ids are left to producers."""
        if self._retained_ids is None:
            return wanted
        live = self.queue.live
        spread = self._database.value(f"SELECT coalesce({live.last_id} - min(msg_id) + 1, 0) FROM {live.sql}")
        return max(0, min(wanted, max(1, self._retained_ids // 2) - int(spread)))

    def retention_warnings(self, adding: int) -> list[str]:
        if self._within_retention(adding) == adding:
            return []
        return [
            f"Queue {self.queue.name!r} keeps only its last {self._retained_ids} ids, read or not. So the task stays "
            "within half of that from the oldest waiting message, and goes on only as workers make room."
        ]

    def _positions(self) -> list[tuple[Partitions, Any, Any]]:
        """For each table, the next value of its partition key, and how much beyond it to leave for producers."""
        if not self._tables:
            return []
        next_id = f"{self.queue.live.last_id} + 1" if self._by_id else "NULL"
        now, first = self._database.row(f"SELECT now(), {next_id}")
        return [(each, first, _width(each)) if each.by_id else (each, now, timedelta()) for each in self._tables]


def _width(partitions: Partitions) -> int:
    return next((span.end - span.start for span in reversed(partitions.spans) if None not in span), 0)
