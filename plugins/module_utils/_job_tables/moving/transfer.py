"""What a replay, a flush and a restore share: one transaction for each batch, and going round a job that is refused."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..._postgres.connection import Database
from ..._postgres.errors import LOCK_NOT_AVAILABLE, DatabaseError
from ..._postgres.exclusive import exclusive_transaction
from ..._queues.runs.run import Run
from ..._queues.runs.transfer import Counts, Transfer
from ..tables import Found, JobTable
from .selection import Batch, Selection

_ROW_WAIT = 0.1  # Seconds. While a batch waits for one row, a producer may be waiting for another of its rows.
_LARGEST_BATCH = 1 << 20
_MOST_WAITS = 50  # So many in a row mean that more than some rows is locked.
_UNIQUE_VIOLATION = "23505"
# By SQLSTATE, or by its class: the reason for a job that the server refuses.
_REFUSALS = {
    "22": "refused",
    "23": "refused",
    "P0": "refused",
    "40P01": "locked",
    LOCK_NOT_AVAILABLE: "locked",
}


class Session(NamedTuple):
    database: Database
    found: Found
    selection: Selection
    seconds_left: Callable[[], float]


class Outcome(NamedTuple):
    """Of one batch. Its other jobs are no longer what was selected: someone else has retried or deleted them."""

    moved: int
    excluded: Counter[str]


@contextmanager
def until_deadline(database: Database, seconds: float) -> Iterator[None]:
    """Afterwards the connection works again, to record a canary's verdict."""
    database.stop_after(seconds)
    try:
        yield
    finally:
        database.stop_after(math.inf)


class TableTransfer(Transfer):
    conflict = "twin_waiting"  # The reason for a job that a unique index refuses.

    def __init__(self, session: Session, run: Run, check_mode: bool) -> None:
        super().__init__(run)
        self.database, self.found, self.selection, self._seconds_left = session
        self.check_mode = check_mode
        self.was_refused = False
        self._most = _LARGEST_BATCH
        self._waits = 0

    @abstractmethod
    def select(self) -> None:
        """Fill the selection, and count what is excluded."""

    @abstractmethod
    def apply(self, batch: Batch) -> Outcome:
        """In an exclusive transaction."""

    def refresh(self) -> None:
        """First thing in an exclusive transaction: learn what other tasks have done."""

    def room_for(self, batch: Batch) -> int:
        """Raises NoRoom."""
        return len(batch.ids)

    def plan(self, exactly: Callable[[int], bool]) -> None:
        self.selection.clear()
        self.counts, self.edit_samples = Counts(), []
        with until_deadline(self.database, self._seconds_left()):
            self.select()
        self.selection.seal()
        self.counts.remaining = self.selection.size

    def has_more(self) -> bool:
        return self.selection.size > 0

    def finish(self, stopped: str | None) -> None:
        """Each batch has been recorded in its own transaction."""

    def move(self, allowed: Callable[[], int]) -> None:
        batch = None
        try:
            with until_deadline(self.database, self._seconds_left()), exclusive_transaction(self.database):
                self.refresh()
                if not (most := min(allowed(), self._most)):
                    return
                head = self.selection.peek(most)
                head = head._replace(ids=head.ids[: self.room_for(head)])
                if table := self.table_of(head):
                    self._prepare(table)
                batch = head
                outcome = self.apply(batch)
            self._most, self._waits = min(2 * self._most, _LARGEST_BATCH), 0
            self.run.add(outcome.moved)
        except DatabaseError as error:
            reason = _REFUSALS.get(error.sqlstate) or _REFUSALS.get(error.sqlstate[:2])
            reason = self.conflict if error.sqlstate == _UNIQUE_VIOLATION else reason
            self._waits += reason == "locked"
            if batch is None or reason is None or self._waits > _MOST_WAITS:
                raise
            # The batch is halved until the job is alone. Savepoints would slow every other session's reads.
            self.was_refused, self._most = True, max(1, len(batch.ids) // 2)
            if len(batch.ids) > 1:
                return
            outcome = Outcome(0, Counter([reason]))
            if reason == "refused" and not self.counts.excluded[reason]:
                self.warnings.append(f"PostgreSQL refused a job of the queue {batch.queue!r}: {error.reason}.")
        self.selection.drop(batch)
        self.counts.moved += outcome.moved
        self.counts.excluded += outcome.excluded
        self.counts.remaining = self.selection.size

    def table_of(self, batch: Batch) -> JobTable | None:
        return self.found.at(batch.place)

    def _prepare(self, table: JobTable) -> None:
        """A migration's lock on the table is waited for as long as usual, and is not blamed on a job."""
        table.enter(self.database)
        self.database.execute(f"LOCK TABLE ONLY {table.sql} IN ROW EXCLUSIVE MODE; SET LOCAL enable_seqscan = off")
        self.database.set_lock_timeout(_ROW_WAIT)
