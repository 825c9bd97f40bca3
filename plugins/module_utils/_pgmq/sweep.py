"""Take a selection out of the archives, batch by batch. What becomes of the rows is up to the caller.

A batch holds whole jobs, and is all or nothing: if one of its rows is gone, or one of its jobs has a new row,
StaleBatch rolls the transaction back, and the next batch leaves those jobs out.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from .._common.errors import RecoveryError
from .._postgres.connection import Database
from .arrivals import Arrivals
from .queues import Queue
from .scope import Scope
from .selection import Rows, Selection, Size

_LOOKAHEAD = 2000
_MOST_STALE_BATCHES = 20
_SCANS = ("seqscan", "indexscan", "bitmapscan", "hashjoin", "mergejoin")


class StaleBatch(Exception):
    """The archive is no longer as it was selected. Roll back and ask for the next batch."""


class Batch(NamedTuple):
    size: Size
    keys: tuple[bytes, ...]
    latest: Rows  # One for each job, in the original order.
    earlier: list[Rows]


class Sweep:
    """At all times `found` = `taken` + `on_queue` + `gone` + `remaining`."""

    def __init__(self, database: Database, scope: Scope) -> None:
        self.taken = Size()
        self.on_queue = Size()
        self.gone = Size()
        self.remaining = Size()
        self.selection = Selection(scope)
        self._database = database
        self._scope = scope
        self._queues = {queue.number: queue for queue in scope.related}
        self._arrivals: Arrivals | None = None
        self._held: list[bytes] = []  # Read from the selection, and not taken yet.
        self._careful = False
        self._stale_batches = 0

    @property
    def found(self) -> Size:
        return self.taken.plus(self.on_queue).plus(self.gone).plus(self.remaining)

    def close(self) -> None:
        self.selection.close()

    def select(self, count_only: bool, leaving: Mapping[Queue, str] | None = None) -> None:
        """For `leaving`, see `jobs_sql`."""
        self.close()
        self.selection = Selection(self._scope)
        with self._database.transaction():
            self.selection.load(self._database, count_only, leaving)
        self.remaining, self.on_queue = self.selection.size, self.selection.on_queue
        self._held, self._careful = [], False

    def begin(self) -> None:
        """Before the first batch. The first looks for arrivals read whole queues, so they get no turn."""
        if self._scope.per_job and self.remaining.jobs:
            self._arrivals = Arrivals(self._database, self._scope.related, self.selection)
            with self._database.transaction():
                self._arrivals.look()
                self._arrivals.look()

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
        unaccounted = found.minus(self.taken).minus(self.on_queue).minus(self.remaining)
        self.gone = Size(max(0, unaccounted.jobs), max(0, unaccounted.messages))
        self.begin()
        return bool(self.remaining.jobs)

    def next_queue(self) -> Queue | None:
        """Where the latest attempts of the next batch are. None at the end of the selection."""
        self._held = self._held or self.selection.read(_LOOKAHEAD)
        return self._queues[int(self._held[0].split(None, 2)[1])] if self._held else None

    def next_batch(self, most: int) -> Batch | None:
        """Inside the transaction that will take it, after `next_queue`. None if all that was next has dropped out."""
        queue = self.next_queue()
        if queue and len(self._held) < most:
            self._held += self.selection.read(most - len(self._held), queue)
        if self._careful:
            self._drop_gone()
        arrived = self._arrivals.keys if self._arrivals else set()
        while self._held:
            keys, latest, earlier = _split(self._held[:most])
            if arrived.isdisjoint(keys):
                size = Size.of(self._held[:most])
                return Batch(size, keys, Rows.by_queue(latest, self._queues)[0], Rows.by_queue(earlier, self._queues))
            self._drop_gone()
            self.on_queue = self.on_queue.plus(self._drop([line.partition(b"\t")[0] in arrived for line in self._held]))
        return None

    @contextmanager
    def taking(self, batch: Batch) -> Iterator[None]:
        """Around the statements that delete the batch's rows. Pass each count to `require`."""
        with self._by_address():
            yield
        if self._arrivals:
            self._arrivals.look()
            if not self._arrivals.keys.isdisjoint(batch.keys):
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

    def _drop_gone(self) -> None:
        addresses = [line.rstrip().split(b"\t")[1:] for line in self._held]
        present = set()
        with self._by_address():
            for rows in Rows.by_queue((address for job in addresses for address in job), self._queues):
                statement = f"SELECT nth FROM {rows.queue.archive.sql} stored, {rows.WANTED} WHERE {rows.condition}"
                for (nth,) in self._database.rows(statement, rows.parameters):
                    fields = (
                        b"%d" % rows.queue.number,
                        rows.ctids[nth - 1],
                        rows.msg_ids[nth - 1],
                        rows.seconds[nth - 1],
                    )
                    present.add(b" ".join(fields))
        dropped = self._drop([not present.issuperset(job) for job in addresses])
        self.gone = self.gone.plus(dropped)
        if dropped.jobs:
            self._careful, self._stale_batches = True, 0

    def _drop(self, verdicts: list[bool]) -> Size:
        dropped = Size.of([line for line, drop in zip(self._held, verdicts) if drop])
        self._held = [line for line, drop in zip(self._held, verdicts) if not drop]
        self.remaining = self.remaining.minus(dropped)
        return dropped

    @contextmanager
    def _by_address(self) -> Iterator[None]:
        """Leave the planner only the ctid. With stale statistics it would scan the archive once for every batch."""
        self._database.execute("; ".join(f"SET LOCAL enable_{scan} = off" for scan in _SCANS))
        yield
        self._database.execute("; ".join(f"SET LOCAL enable_{scan} TO DEFAULT" for scan in _SCANS))


def _split(lines: list[bytes]) -> tuple[tuple[bytes, ...], tuple[bytes, ...], tuple[bytes, ...]]:
    """The keys, the addresses of the latest attempts, and those of the earlier ones."""
    keys, latest, earlier = zip(*[(line + b"\t").split(b"\t", 2) for line in lines])
    return keys, latest, earlier
