"""The messages that a flush will take from the queues themselves. Workers update those rows, so they go by msg_id."""

from __future__ import annotations

import zlib
from datetime import datetime
from typing import Any, NamedTuple

from ..._postgres.connection import Database
from ..jobs.jobs import IN_FLIGHT
from ..jobs.scope import Scope
from ..server.queues import Queue


class Chunk(NamedTuple):
    queue: Queue
    size: int
    packed_ids: bytes
    first: datetime
    last: datetime
    dead: bool  # Whether they go as dead letters.


class LiveSelection:
    """Empty until it is loaded."""

    def __init__(self) -> None:
        self.size = 0
        self.in_flight = 0  # Matching, but spared.
        self.chunks: list[Chunk] = []
        self.conditions: dict[Queue, str] = {}

    def load(self, database: Database, scope: Scope, keep_in_flight: bool, chunk_size: int, dead: bool) -> None:
        """Adds the messages of `scope.queues`."""
        spared = IN_FLIGHT if keep_in_flight else "false"
        for queue in scope.queues:
            self.conditions[queue] = f"{scope.matches(queue.live)} AND NOT {spared}"
            statement = f"""
                SELECT spared, count(*), array_agg(msg_id)::text, min(enqueued_at), max(enqueued_at)
                FROM (
                    SELECT msg_id, enqueued_at, {spared} AS spared, row_number() OVER (ORDER BY msg_id) - 1 AS nth
                    FROM {queue.live.sql} WHERE {scope.matches(queue.live)}
                ) matching GROUP BY nth / {chunk_size}, spared ORDER BY nth / {chunk_size}"""
            with database.transaction(), database.stream(statement, scope.parameters) as chunks:
                for in_flight, count, ids, first, last in chunks:
                    if in_flight:
                        self.in_flight += count
                    else:
                        self.size += count
                        self.chunks.append(Chunk(queue, count, zlib.compress(ids.encode(), 1), first, last, dead))

    def deletion(self, chunk: Chunk) -> tuple[str, dict[str, Any]]:
        """It tests the conditions again, as a worker may have read a message by now. Add the scope's parameters."""
        # A time-partitioned queue has no index on msg_id, but one on enqueued_at.
        statement = f"""
            DELETE FROM {chunk.queue.live.sql} stored
            WHERE msg_id = ANY(%(ids)s::bigint[]) AND enqueued_at BETWEEN %(first)s AND %(last)s
                AND {self.conditions[chunk.queue]}"""
        return statement, {"ids": zlib.decompress(chunk.packed_ids).decode(), "first": chunk.first, "last": chunk.last}
