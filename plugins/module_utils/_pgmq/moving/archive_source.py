"""Jobs in the archives: a replay enqueues the latest attempt, and all of the job's archive rows go.

A batch holds whole jobs, and is all or nothing: if one of its rows is gone, or one of its jobs has a new row,
StaleBatch rolls the transaction back, and the next batch leaves those jobs out.
"""

from __future__ import annotations

import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

from ..._common.errors import RecoveryError
from ..._postgres.connection import Database
from ..jobs.exclusions import Exclusions
from ..jobs.fields import time_text
from ..jobs.jobs import prepare_for_scan
from ..jobs.remoulade import JOB
from ..jobs.scope import Scope
from ..jobs.tracking import first_failed_at, replays
from ..server.queues import Queue
from .addresses import address_column, by_address, pick, pick_by_queue
from .concurrent_enqueues import ConcurrentEnqueues
from .enqueue import Delivery, Enqueued, Picked, enqueue
from .source import Remove, Source, StaleBatch
from .spool import Spool

_PAGE = 4096
_LOOKAHEAD = 2000
_MOST_STALE_BATCHES = 20


class _Batch(NamedTuple):
    keys: list[bytes]
    latest: Picked  # One for each job, in the original order.
    earlier: list[Picked]
    is_sorted: bool  # Joining to the list of ids is slower, and only retries put them out of order.


class ArchiveSource(Source):
    def __init__(
        self, database: Database, scope: Scope, exclusions: Exclusions, leaving: Mapping[Queue, str] | None = None
    ) -> None:
        """For `leaving`, see `jobs_sql`. Those rows are gone before the first batch."""
        super().__init__(database, scope, exclusions)
        self._leaving = leaving
        self._spool = Spool()
        self._enqueues: ConcurrentEnqueues | None = None
        self._begun = False
        self._held: list[bytes] = []  # Read from the spool, and not taken yet.
        self._under_way = self._stale_batches = 0

    def select(self, count_only: bool) -> None:
        """If it is interrupted, the counts so far stand."""
        database, scope, queues = self._database, self.scope, self.scope.by_number
        if not scope.queues:
            return
        spool, members = Spool(), 0
        by_queue: Counter[Queue] = Counter()
        sizes: Counter[str] = Counter()  # By the reason to leave them out.
        touched: set[int] = set()
        line = "coalesce(key::text, '-') || chr(9) || listing || chr(10)"
        taken = f"FILTER (WHERE excluded IS NULL AND NOT {count_only})"
        with database.transaction(snapshot=True):
            now = database.value("SELECT now()")
            statement = f"""
                {self.exclusions.sql(database, scope, address_column, self._leaving, listing="address")}
                SELECT queue, excluded, count(*), sum(attempts)::bigint, count(*) FILTER (WHERE in_group),
                    json_agg(queues) FILTER (WHERE queue <> ANY(queues)),
                    json_agg(place) {taken}, string_agg({line}, '') {taken}
                FROM judged GROUP BY queue, place / {_PAGE}, excluded ORDER BY queue, place / {_PAGE}"""
            prepare_for_scan(database)
            with database.stream(statement, {**scope.parameters, **self.exclusions.parameters}) as pages:
                for number, excluded, jobs, messages, in_groups, spread, places, text in pages:
                    sizes[excluded or ""] += jobs if self.exclusions.for_replay else messages
                    if not excluded:
                        members += in_groups
                        touched.update([number], *(spread or []))
                        by_queue[queues[number]] += jobs
                        if places:  # Sorting a page here takes a fraction of the time that it takes in an aggregate.
                            in_order = sorted(zip(places, text.splitlines(keepends=True)))
                            spool.add(queues[number], "".join([one for place, one in in_order]))
        self.remaining, self.excluded = sizes.pop("", 0), sizes
        self.jobs_by_queue, self.group_members = by_queue, members
        self.tables = [queue.archive for number, queue in queues.items() if number in touched]
        self._spool, self._held, self._begun, self.check_each_batch = spool, [], False, False
        self._enqueues = ConcurrentEnqueues(database, scope.related, spool, now) if scope.per_job else None

    def select_again(self) -> bool:
        """A row also loses its address to an UPDATE or a VACUUM FULL, and is then found again here."""
        if not self.check_each_batch:
            return False
        before = self.remaining + sum(self.excluded.values())
        self.select(count_only=False)
        self.excluded["gone"] = max(0, before - self.remaining - sum(self.excluded.values()))
        return bool(self.remaining)

    def begin(self) -> None:
        """The first looks for concurrent enqueues read whole queues, so other runs do not wait for them."""
        if self._enqueues and not self._begun:
            with self._database.transaction():
                self._enqueues.read_backlog()
        self._begun, self._leaving = True, None

    def next_rows(self, most: int) -> Picked:
        self._held = self._held or self._spool.read(_LOOKAHEAD)
        return self._parse(self._held[:most]).latest

    def move(self, most: int, delivery: Delivery) -> Enqueued:
        database, batch = self._database, self._next_batch(most)
        if not batch:
            return Enqueued()
        earlier: dict[str, tuple[int, str]] = {}
        with self._taking(batch):
            for rows in batch.earlier:
                if delivery.changes.track:
                    self._require(rows, _delete_tracked(database, rows, earlier))
                else:
                    self._require(rows, database.execute(rows.deletion, rows.parameters))
            moved = enqueue(database, batch.latest, delivery, json.dumps(earlier), batch.is_sorted)
            self._require(batch.latest, moved.messages)
        return moved

    def delete(self, most: int, remove: Remove) -> int:
        batch = self._next_batch(most)
        if not batch:
            return 0
        with self._taking(batch):
            for rows in (batch.latest, *batch.earlier):
                self._require(rows, remove(rows))
        return sum(rows.size for rows in (batch.latest, *batch.earlier))

    def committed(self) -> None:
        self.count_as_taken(self._size(self._held[: self._under_way]))
        del self._held[: self._under_way]
        self._stale_batches = 0

    def _size(self, lines: list[bytes]) -> int:
        return len(lines) if self.exclusions.for_replay else b"".join(lines).count(b"\t")

    def _next_batch(self, most: int) -> _Batch | None:
        """None if all that was next has dropped out."""
        self._under_way = 0
        queue = self.next_rows(1).queue
        self._held += self._spool.read(max(0, most - len(self._held)), queue)
        if self.check_each_batch:
            self._drop_gone()
        arrived = self._enqueues.keys if self._enqueues else set()
        while self._held:
            lines = self._held[:most]
            if self._size(lines) > most:  # The job that reaches that many messages is the last.
                del lines[bisect_left(list(accumulate(line.count(b"\t") for line in lines)), most) + 1 :]
            batch = self._parse(lines)
            if not arrived or arrived.isdisjoint(batch.keys):
                self._under_way = len(lines)
                return batch
            self._drop_gone()
            self._drop("on_queue", [line.partition(b"\t")[0] in arrived for line in self._held])
        return None

    @contextmanager
    def _taking(self, batch: _Batch) -> Iterator[None]:
        with by_address(self._database):
            yield
        if self._enqueues:
            self._enqueues.look()
            if self._enqueues.keys and not self._enqueues.keys.isdisjoint(batch.keys):
                raise StaleBatch

    def _require(self, rows: Picked, moved: int) -> None:
        if moved != rows.size:
            self.check_each_batch = True
            self._stale_batches += 1
            if self._stale_batches > _MOST_STALE_BATCHES:
                raise RecoveryError(
                    f"Moving {rows.size} messages out of {rows.table} keeps moving {moved}. A trigger or a "
                    "rule seems to interfere: look at those on the queue's tables. That batch was rolled back."
                )
            raise StaleBatch

    def _parse(self, lines: list[bytes]) -> _Batch:
        queues, earlier = self.scope.by_number, []
        fields = b" ".join(lines).split()
        if len(fields) > 5 * len(lines):
            parts = [line.split(b"\t", 2) for line in lines]
            fields = b" ".join(b" ".join(part[:2]) for part in parts).split()
            earlier = pick_by_queue((part[2] for part in parts if len(part) > 2), queues)
        ids = list(map(int, fields[3::5])) if earlier else []
        return _Batch(fields[0::5], pick(queues[int(fields[1])], fields, 5), earlier, ids == sorted(ids))

    def _drop_gone(self) -> None:
        jobs = [line.split(b"\t")[1:] for line in self._held]
        present: set[bytes] = set()
        with by_address(self._database):
            for rows in pick_by_queue((address for job in jobs for address in job), self.scope.by_number):
                address = address_column(rows.queue)["address"]
                statement = f"SELECT {address} FROM {rows.table.sql} WHERE {rows.condition}"
                present.update(found.encode() for (found,) in self._database.rows(statement, rows.parameters))
        self._drop("gone", [not present.issuperset(map(bytes.rstrip, job)) for job in jobs])
        if len(self._held) < len(jobs):
            self.check_each_batch, self._stale_batches = True, 0

    def _drop(self, reason: str, verdicts: list[bool]) -> None:
        self.count_as_excluded(reason, self._size([line for line, drop in zip(self._held, verdicts) if drop]))
        self._held = [line for line, drop in zip(self._held, verdicts) if not drop]


def _delete_tracked(database: Database, rows: Picked, earlier: dict[str, tuple[int, str]]) -> int:
    """Returns how many were deleted. `earlier` gets each job's most replays, and the time of its first failure."""
    headers, deleted = rows.table.headers, 0
    statement = f"""
        WITH taken AS (
            {rows.deletion} RETURNING {JOB} AS job, {replays(headers)} AS replays,
                least({first_failed_at(headers)}, {time_text("archived_at")}) AS failed_at
        )
        SELECT job, count(*), max(replays), min(failed_at) FROM taken GROUP BY job"""
    for job, count, most, first in database.rows(statement, rows.parameters):
        known = earlier.get(job, (0, first))
        earlier[job] = (max(int(most), known[0]), min(first, known[1]))
        deleted += count
    return deleted
