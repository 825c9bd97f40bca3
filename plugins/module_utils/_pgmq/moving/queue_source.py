"""`source: queue`: live messages move to another queue, or become visible in place, while workers keep reading.

The ids are chosen once. A batch is first tried whole, in one statement that leaves any row that a worker has touched.
If it does leave one, it is rolled back, and from then on each batch locks and judges its rows before it moves them.
"""

from __future__ import annotations

import json
from array import array
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from ..._common.errors import RecoveryError
from ..._postgres.connection import Database
from ..jobs.exclusions import Exclusions, fifo_group
from ..jobs.jobs import prepare_for_scan
from ..jobs.scope import Scope
from ..server.queues import Queue, Table
from .archive_batches import StaleBatch
from .enqueue import Delivery, Enqueued, Picked, enqueue, release
from .source import Counts, Source

_PAGE = 10_000


class _Page(NamedTuple):
    """Ids in rising order, and the times between which they were enqueued."""

    queue: Queue
    ids: Sequence[int]
    first: datetime
    last: datetime


class QueueSource(Source):
    def __init__(self, database: Database, scope: Scope, exclusions: Exclusions) -> None:
        self._database = database
        self._scope = scope
        self._exclusions = exclusions
        self._in_place = exclusions.changes.in_place
        self._parameters = {**scope.parameters, **exclusions.parameters}
        self._pages: deque[_Page] = deque()
        self._by_queue: Counter[Queue] = Counter()
        self._taken = self._remaining = 0
        self._excluded: Counter[str] = Counter()
        self._careful = self._in_place
        self._held_groups: dict[tuple[Queue, str], int] = {}  # The msg_id that the rest of a FIFO group waits for.
        self._moved = 0  # By the last `move`,
        self._left: Counter[str] = Counter()  # and what it left, by reason.

    @property
    def counts(self) -> Counts:
        return Counts(self._taken, self._remaining, self._excluded)

    def select(self, count_only: bool) -> Mapping[Queue, int]:
        if not self._scope.queues:
            return {}
        database, queues = self._database, self._scope.by_number
        ids = "NULL" if count_only else "(array_agg(msg_id) FILTER (WHERE excluded IS NULL))::text"
        with database.transaction():
            statement = f"""{self._exclusions.sql(database, self._scope, lambda queue: {})}
                SELECT queue, excluded, count(*), min(archived_at), max(archived_at), {ids}
                FROM judged GROUP BY queue, msg_id / {_PAGE}, excluded ORDER BY queue, msg_id / {_PAGE}"""
            prepare_for_scan(database)
            with database.stream(statement, self._parameters) as pages:
                for number, excluded, count, first, last, listed in pages:
                    if excluded:
                        self._excluded[excluded] += count
                        continue
                    self._by_queue[queues[number]] += count
                    self._remaining += count
                    if listed:
                        in_order = array("q", sorted(json.loads(f"[{listed[1:-1]}]")))
                        self._pages.append(_Page(queues[number], in_order, first, last))
        return self._by_queue

    def needs(self) -> list[tuple[str, Table]]:
        """Locking a row takes the right to update it."""
        rights = ["UPDATE"] if self._in_place else ["DELETE", "UPDATE"]
        return [(right, queue.live) for queue in self._by_queue for right in rights]

    def first_rows(self, most: int) -> Picked | None:
        return self._pick(self._next(most)) if self._pages else None

    def next_queue(self) -> Queue | None:
        return self._pages[0].queue if self._pages else None

    def move(self, most: int, delivery: Delivery) -> Enqueued:
        batch = self._next(most)
        self._moved, self._left = 0, Counter()
        # A queue's statistics are often far out, and would have each batch scan the whole table.
        self._database.execute("SET LOCAL enable_seqscan = off; SET LOCAL work_mem = '64MB'")
        if self._careful:
            batch = batch._replace(ids=self._lock(batch))
            if not batch.ids:
                return Enqueued()
            picked = self._pick(batch)
        else:
            # A worker that reads inside a transaction holds only a row lock, which shows in xmax.
            picked = self._pick(batch, f"xmax = 0 AND {self._reason(batch.queue)} IS NULL")
        moved = (release if self._in_place else enqueue)(self._database, picked, delivery)
        if moved.messages != len(batch.ids):
            if self._careful:
                raise RecoveryError(
                    f"Of {len(batch.ids)} locked messages of {picked.table}, {moved.messages} were moved. A trigger or "
                    "a rule seems to interfere: look at those on the queues' tables. That batch was rolled back."
                )
            self._careful = True
            raise StaleBatch
        self._moved = moved.messages
        return moved

    def committed(self) -> None:
        done = self._moved + sum(self._left.values())
        self._taken += self._moved
        self._excluded.update(self._left)
        self._remaining -= done
        while done:
            page = self._pages.popleft()
            if len(page.ids) > done:
                self._pages.appendleft(page._replace(ids=page.ids[done:]))
            done -= min(done, len(page.ids))

    def count_as_taken(self, jobs: int) -> None:
        self._taken += jobs
        self._remaining -= jobs

    def expect_rivals(self) -> None:
        self._careful = True

    def concede(self) -> None:
        self._excluded["gone"] += self._remaining
        self._remaining = 0
        self._pages.clear()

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
        return Picked(batch.queue, batch.queue.live, f"{condition} AND {also}", parameters)

    def _reason(self, queue: Queue) -> str:
        """Why a selected row is not to be taken after all."""
        reason = self._exclusions.reason(self._scope, queue.live)
        return f"CASE WHEN {self._scope.matches(queue.live)} THEN {reason} ELSE 'gone' END"

    def _lock(self, batch: _Page) -> list[int]:
        """Lock the rows that nobody else has locked. Returns the ids to take, and counts the others."""
        queue, picked = batch.queue, self._pick(batch)
        rows = f"FROM {queue.live.sql} WHERE {picked.condition}"
        locking = f"SELECT msg_id, {self._reason(queue)} {rows} FOR UPDATE SKIP LOCKED"
        reasons: dict[int, str | None] = dict(self._database.rows(locking, picked.parameters))
        present = f"SELECT msg_id, {fifo_group(queue.live)} {rows}"
        groups: dict[int, str] = dict(self._database.rows(present, picked.parameters))
        free = []
        for msg_id in batch.ids:
            reason = reasons.get(msg_id, "in_flight") if msg_id in groups else "gone"
            if groups.get(msg_id) is not None and self._exclusions.keep_order and not self._in_place:
                group = (queue, groups[msg_id])
                if reason == "in_flight":
                    self._held_groups.setdefault(group, msg_id)
                elif not reason and self._held_groups.get(group, msg_id) < msg_id:
                    reason = "behind_in_flight"
            if reason:
                self._left[reason] += 1
            else:
                free.append(msg_id)
        return free
