"""Take a selection out of the archives, batch by batch. What becomes of the rows is up to the caller.

A batch holds whole jobs, and is all or nothing: if one of its rows is gone, or one of its jobs has a new row,
StaleBatch rolls the transaction back, and the next batch leaves those jobs out.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from ..._common.errors import RecoveryError
from ..._postgres.connection import Database
from ..jobs.exclusions import Exclusions
from ..jobs.scope import Scope
from ..server.queues import Queue
from .addresses import Rows, address_column, by_address
from .concurrent_enqueues import ConcurrentEnqueues
from .selection import Selection, Size

_LOOKAHEAD = 2000
_MOST_STALE_BATCHES = 20


class StaleBatch(Exception):
    """The table is no longer as it was selected. Roll back and ask for the next batch."""


class Batch(NamedTuple):
    size: Size
    keys: list[bytes]
    latest: Rows  # One for each job, in the original order.
    earlier: list[Rows]


class ArchiveBatches:
    """At all times `found` = `taken` + `on_queue` + `gone` + `remaining` + the selection's `excluded`."""

    def __init__(self, database: Database, scope: Scope, exclusions: Exclusions) -> None:
        self.taken = Size()
        self.on_queue = Size()
        self.gone = Size()
        self.remaining = Size()
        self.selection = Selection(scope, exclusions)
        self._database = database
        self._scope = scope
        self._exclusions = exclusions
        self._queues = scope.by_number
        self._enqueues: ConcurrentEnqueues | None = None
        self._held: list[bytes] = []  # Read from the selection, and not taken yet.
        self._careful = False
        self._stale_batches = 0

    @property
    def found(self) -> Size:
        excluded = Size(sum(self.selection.excluded.values()))
        return self.taken.plus(self.on_queue).plus(self.gone).plus(self.remaining).plus(excluded)

    def close(self) -> None:
        self.selection.close()

    def select(self, count_only: bool, leaving: Mapping[Queue, str] | None = None) -> None:
        """For `leaving`, see `jobs_sql`."""
        unwanted = fresh = Selection(self._scope, self._exclusions)
        try:
            with self._database.transaction():
                fresh.load(self._database, count_only, leaving)
            unwanted, self.selection = self.selection, fresh
        finally:  # If it is interrupted, the counts so far must stand.
            unwanted.close()
        self.remaining, self.on_queue = self.selection.size, self.selection.on_queue
        self._held, self._careful = [], False

    def begin(self) -> None:
        """Before the first batch. The first looks for concurrent enqueues read whole queues, so they get no turn."""
        if self._scope.per_job and self.remaining.jobs:
            self._enqueues = ConcurrentEnqueues(self._database, self._scope.related, self.selection)
            with self._database.transaction():
                self._enqueues.look()
                self._enqueues.look()

    def count_as_taken(self, size: Size) -> None:
        self.taken, self.remaining = self.taken.plus(size), self.remaining.minus(size)

    def concede(self) -> None:
        """Another host has finished the run, so what is left here is gone."""
        self.gone, self.remaining = self.gone.plus(self.remaining), Size()

    def expect_rivals(self) -> None:
        """Someone else is taking rows too, so check each batch before trying it."""
        self._careful = True

    def select_again(self) -> bool:
        """If rows were found missing, count afresh. Returns whether there is more to take.

        A row also loses its address to an UPDATE or a VACUUM FULL, and is then found again here.
        """
        if not self._careful:
            return False
        found = self.found
        self.select(count_only=False)
        unaccounted = found.minus(self.found).plus(self.gone)
        self.gone = Size(max(0, unaccounted.jobs), max(0, unaccounted.messages))
        self.begin()
        return bool(self.remaining.jobs)

    def next_queue(self) -> Queue | None:
        """Where the latest attempts of the next batch are. None at the end of the selection."""
        self._held = self._held or self.selection.read(_LOOKAHEAD)
        return self._queues[int(self._held[0].split(None, 2)[1])] if self._held else None

    def first_rows(self, most: int) -> Rows | None:
        """The latest attempts of the next few jobs, to look at."""
        return self._parse(self._held[:most]).latest if self.next_queue() else None

    def next_batch(self, most: int) -> Batch | None:
        """Inside the transaction that will take it, after `next_queue`. None if all that was next has dropped out."""
        queue = self.next_queue()
        if queue and len(self._held) < most:
            self._held += self.selection.read(most - len(self._held), queue)
        if self._careful:
            self._drop_gone()
        arrived = self._enqueues.keys if self._enqueues else set()
        while self._held:
            batch = self._parse(self._held[:most])
            if not arrived or arrived.isdisjoint(batch.keys):
                return batch
            self._drop_gone()
            self.on_queue = self.on_queue.plus(self._drop([line.partition(b"\t")[0] in arrived for line in self._held]))
        return None

    @contextmanager
    def taking(self, batch: Batch) -> Iterator[None]:
        """Around the statements that delete the batch's rows. Pass each count to `require`."""
        with by_address(self._database):
            yield
        if self._enqueues:
            self._enqueues.look()
            if self._enqueues.keys and not self._enqueues.keys.isdisjoint(batch.keys):
                raise StaleBatch

    def require(self, rows: Rows, moved: int) -> None:
        if moved != len(rows):
            self._careful = True
            self._stale_batches += 1
            if self._stale_batches > _MOST_STALE_BATCHES:
                raise RecoveryError(
                    f"Moving {len(rows)} messages out of {rows.queue.archive} keeps moving {moved}. A trigger or a "
                    "rule seems to interfere: look at those on the queue's tables. That batch was rolled back."
                )
            raise StaleBatch

    def committed(self, batch: Batch) -> None:
        del self._held[: batch.size.jobs]
        self._stale_batches = 0
        self.count_as_taken(batch.size)

    def _parse(self, lines: list[bytes]) -> Batch:
        size, earlier = Size.of(lines), []
        if size.messages > size.jobs:
            parts = [line.split(b"\t", 2) for line in lines]
            lines = [b" ".join(part[:2]) for part in parts]
            earlier = Rows.by_queue((part[2] for part in parts if len(part) > 2), self._queues)
        fields = b" ".join(lines).split()
        latest = Rows(self._queues[int(fields[1])], fields[2::5], fields[3::5], fields[4::5])
        return Batch(size, fields[0::5], latest, earlier)

    def _drop_gone(self) -> None:
        jobs = [line.split(b"\t")[1:] for line in self._held]
        present: set[bytes] = set()
        with by_address(self._database):
            for rows in Rows.by_queue((address for job in jobs for address in job), self._queues):
                address = address_column(rows.queue)["address"]
                statement = f"SELECT {address} FROM {rows.queue.archive.sql} WHERE {rows.condition}"
                present.update(found.encode() for (found,) in self._database.rows(statement, rows.parameters))
        dropped = self._drop([not present.issuperset(map(bytes.rstrip, job)) for job in jobs])
        self.gone = self.gone.plus(dropped)
        if dropped.jobs:
            self._careful, self._stale_batches = True, 0

    def _drop(self, verdicts: list[bool]) -> Size:
        dropped = Size.of([line for line, drop in zip(self._held, verdicts) if drop])
        self._held = [line for line, drop in zip(self._held, verdicts) if not drop]
        self.remaining = self.remaining.minus(dropped)
        return dropped
