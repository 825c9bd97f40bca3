"""Live messages, which move to another queue, become visible in place or are flushed, while workers keep reading.

The ids are chosen once. A batch is first tried whole, in one statement that leaves any row that a worker has touched.
If it does leave one, it is rolled back, and from then on each batch locks and judges its rows before it moves them.
The further messages of a job that moves are deleted in the same transaction, or a later run would replay it again.
"""

from __future__ import annotations

import json
from array import array
from collections import Counter, deque
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ..._common.errors import RecoveryError
from ..._postgres.connection import Database
from ..jobs.exclusions import Exclusions
from ..jobs.fifo import HeldGroups, fifo_group
from ..jobs.jobs import prepare_for_scan
from ..jobs.scope import Scope
from ..server.queues import Queue
from .enqueue import Delivery, Enqueued, Picked, enqueue, release
from .source import Remove, Source, StaleBatch

_PAGE = 10_000
_FURTHER = "msg_id = ANY(%(further)s::bigint[])"


class _Page(NamedTuple):
    """Ids in rising order, and the times between which they were enqueued."""

    queue: Queue
    ids: Sequence[int]
    first: datetime
    last: datetime


class QueueSource(Source):
    def __init__(self, database: Database, scope: Scope, exclusions: Exclusions) -> None:
        super().__init__(database, scope, exclusions)
        self._in_place = self.check_each_batch = exclusions.changes.in_place
        self._parameters = {**scope.parameters, **exclusions.parameters}
        self._pages: deque[_Page] = deque()
        self._duplicates: dict[tuple[Queue, int], set[int]] = {}  # By the message that moves in their place.
        self._held_groups = HeldGroups()
        self._moved = 0  # By the last batch,
        self._left: Counter[str] = Counter()  # and what it left, by reason.

    def select(self, count_only: bool) -> None:
        if not self.scope.queues:
            return
        database, queues = self._database, self.scope.by_number
        taken = f"FILTER (WHERE excluded IS NULL AND NOT {count_only})"
        with database.transaction():
            statement = f"""{self.exclusions.sql(database, self.scope, lambda queue: {})}
                SELECT queue, excluded, count(*), min(archived_at), max(archived_at), (array_agg(msg_id) {taken})::text,
                    json_object_agg(msg_id, duplicates) FILTER (WHERE cardinality(duplicates) > 1)
                FROM judged GROUP BY queue, msg_id / {_PAGE}, excluded ORDER BY queue, msg_id / {_PAGE}"""
            prepare_for_scan(database)
            with database.stream(statement, self._parameters) as pages:
                for number, excluded, count, first, last, listed, duplicates in pages:
                    if excluded:
                        self.excluded[excluded] += count
                        continue
                    self.jobs_by_queue[queues[number]] += count
                    self.remaining += count
                    for msg_id, ids in (duplicates or {}).items():
                        self._duplicates[queues[number], int(msg_id)] = set(ids) - {int(msg_id)}
                        self.check_each_batch = True
                    if listed:
                        in_order = array("q", sorted(json.loads(f"[{listed[1:-1]}]")))
                        self._pages.append(_Page(queues[number], in_order, first, last))
        self.tables = [queue.live for queue in self.jobs_by_queue]

    def next_rows(self, most: int) -> Picked:
        return self._pick(self._next(most))

    def delete(self, most: int, remove: Remove) -> int:
        """It waits for a row that is locked, and then judges it again."""
        batch = self._start_batch(most)
        self._moved = remove(self._pick(batch, self.still_selected(batch.queue)))
        self._left["gone"] = len(batch.ids) - self._moved
        return self._moved

    def move(self, most: int, delivery: Delivery) -> Enqueued:
        batch = self._start_batch(most)
        if self.check_each_batch:
            batch = batch._replace(ids=self._lock(batch))
            if not batch.ids:
                return Enqueued()
            picked = self._pick(batch)
        else:
            # A worker that reads inside a transaction holds only a row lock, which shows in xmax.
            picked = self._pick(batch, f"xmax = 0 AND {self.still_selected(batch.queue)}")
        moved = (release if self._in_place else enqueue)(self._database, picked, delivery)
        if moved.messages != len(batch.ids):
            if self.check_each_batch:
                raise RecoveryError(
                    f"Of {len(batch.ids)} locked messages of {picked.table}, {moved.messages} were moved. A trigger or "
                    "a rule seems to interfere: look at those on the queues' tables. That batch was rolled back."
                )
            self.check_each_batch = True
            raise StaleBatch
        if further := self._duplicates_of(batch):
            self._database.execute(f"DELETE FROM {picked.table.sql} WHERE {_FURTHER}", {"further": further})
        self._moved = moved.messages
        return moved

    def committed(self) -> None:
        done = self._moved + sum(self._left.values())
        self.count_as_taken(self._moved)
        for reason, count in self._left.items():
            self.count_as_excluded(reason, count)
        while done:
            page = self._pages.popleft()
            if len(page.ids) > done:
                self._pages.appendleft(page._replace(ids=page.ids[done:]))
            done -= min(done, len(page.ids))

    def still_selected(self, queue: Queue) -> str:
        return f"{self._reason(queue)} IS NULL"

    def _start_batch(self, most: int) -> _Page:
        self._moved, self._left = 0, Counter()
        # A queue's statistics are often far out, and would have each batch scan the whole table.
        self._database.execute("SET LOCAL enable_seqscan = off; SET LOCAL work_mem = '64MB'")
        return self._next(most)

    def _next(self, most: int) -> _Page:
        """The next ids, all of one queue."""
        queue, dummy, first, last = self._pages[0]
        ids: list[int] = []
        for page in self._pages:
            if page.queue != queue or len(ids) == most:
                break
            ids += page.ids[: most - len(ids)]
            first, last = min(first, page.first), max(last, page.last)
        return _Page(queue, ids, first, last)

    def _pick(self, batch: _Page, also: str = "true") -> Picked:
        """A queue that is partitioned by time has no index on msg_id, but one on enqueued_at."""
        low, high = batch.ids[0], batch.ids[-1]
        parameters = {**self._parameters, "low": low, "high": high, "first": batch.first, "last": batch.last}
        condition = "msg_id BETWEEN %(low)s AND %(high)s AND enqueued_at BETWEEN %(first)s AND %(last)s"
        if high - low >= len(batch.ids):
            condition += " AND msg_id = ANY(%(ids)s::bigint[])"
            parameters["ids"] = "{" + ",".join(map(str, batch.ids)) + "}"
        return Picked(batch.queue, batch.queue.live, f"{condition} AND {also}", parameters, len(batch.ids))

    def _reason(self, queue: Queue) -> str:
        """Why a selected row is not to be taken after all."""
        reason = self.exclusions.reason(self.scope, queue.live)
        return f"CASE WHEN {self.scope.matches(queue.live)} THEN {reason} ELSE 'gone' END"

    def _lock(self, batch: _Page) -> list[int]:
        """Lock the rows that nobody else has locked. Returns the ids to take, and counts the others."""
        queue, picked = batch.queue, self._pick(batch)
        rows = f"FROM {queue.live.sql} WHERE {picked.condition}"
        locking = f"SELECT msg_id, {self._reason(queue)} {rows} FOR UPDATE SKIP LOCKED"
        reasons: dict[int, str | None] = dict(self._database.rows(locking, picked.parameters))
        present = f"SELECT msg_id, {fifo_group(queue.live)} {rows}"
        groups: dict[int, str] = dict(self._database.rows(present, picked.parameters))
        free, held = [], self._lock_duplicates(batch)
        for msg_id in batch.ids:
            reason = reasons.get(msg_id, "in_flight") if msg_id in groups else "gone"
            if not reason and not held.isdisjoint(self._duplicates.get((queue, msg_id), ())):
                reason = "in_flight"
            group = groups.get(msg_id) if self.exclusions.keep_order and not self._in_place else None
            if self._held_groups.must_wait(queue.live, group, msg_id, reason == "in_flight"):
                reason = reason or "behind_in_flight"
            if reason:
                self._left[reason] += 1
            else:
                free.append(msg_id)
        return free

    def _duplicates_of(self, batch: _Page) -> list[int]:
        ids = batch.ids if self._duplicates else ()
        return [other for msg_id in ids for other in self._duplicates.get((batch.queue, msg_id), ())]

    def _lock_duplicates(self, batch: _Page) -> set[int]:
        """Returns those that a worker has taken since the selection."""
        live, further = batch.queue.live, self._duplicates_of(batch)
        rows = f"SELECT msg_id FROM {live.sql} WHERE {_FURTHER}"
        free = f"{rows} AND {self.exclusions.reason(self.scope, live)} IS NULL FOR UPDATE SKIP LOCKED"
        statement, parameters = f"{rows} AND msg_id NOT IN ({free})", {**self._parameters, "further": further}
        return {msg_id for (msg_id,) in self._database.rows(statement, parameters)} if further else set()
