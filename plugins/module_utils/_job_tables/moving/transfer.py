"""What a replay, a flush and a restore share: one transaction for each batch, and going round a job that is refused."""

from __future__ import annotations

import math
import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..._postgres.connection import Database
from ..._postgres.errors import LOCK_NOT_AVAILABLE, DatabaseError, OutOfTime
from ..._postgres.turns import turn
from ..._queues.runs.run import Run
from ..._queues.runs.transfer import Stopped, Transfer
from ..tables import Found, JobTable
from .selection import Batch, Selection

_ROW_WAIT = 0.1  # Seconds. While a batch waits for one row, a producer may be waiting for another of its rows.
# By SQLSTATE, or by its class: the reason for a job that the server refuses.
_REFUSALS = {
    "23505": "twin_waiting",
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


class TableTransfer(Transfer):
    def __init__(self, session: Session, run: Run, check_mode: bool) -> None:
        super().__init__(run)
        self.database, self.found, self.selection, self._seconds_left = session
        self.check_mode = check_mode
        self.was_refused = False
        self._most = math.inf

    @abstractmethod
    def select(self) -> None:
        """Fill the selection, and count what is excluded."""

    @abstractmethod
    def apply(self, batch: Batch) -> Outcome:
        """In a turn."""

    def refresh(self) -> None:
        """First thing in a turn: learn what other tasks have done."""

    def room_for(self, batch: Batch) -> int:
        """Raises NoRoom."""
        return len(batch.ids)

    def on_moved(self, batch: Batch, count: int) -> None:
        """After the commit."""
        self.run.moved += count

    def plan(self, exactly: Callable[[int], bool]) -> None:
        with self.until_deadline():
            self.select()
        self.selection.seal()
        self.counts.remaining = self.selection.size

    def pretend(self, count: int) -> None:
        self.counts.moved += count
        self.counts.remaining -= count
        self.run.moved += count

    def has_more(self) -> bool:
        return self.selection.size > 0

    def sleep(self, seconds: float) -> None:
        if seconds:
            time.sleep(seconds)

    def finish(self, stopped: str | None) -> None:
        """Each batch has been recorded in its own transaction."""

    def move(self, allowed: Callable[[], int]) -> None:
        batch = None
        try:
            with self.until_deadline(), turn(self.database):
                self.refresh()
                if not (most := int(min(allowed(), self._most))):
                    return
                head = self.selection.peek(most)
                head = head._replace(ids=head.ids[: self.room_for(head)])
                if table := self.table_of(head):
                    self._prepare(table)
                batch = head
                outcome = self.apply(batch)
            self._most *= 2
            self.on_moved(batch, outcome.moved)
        except DatabaseError as error:
            reason = _REFUSALS.get(error.sqlstate) or _REFUSALS.get(error.sqlstate[:2])
            if batch is None or reason is None:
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

    @contextmanager
    def until_deadline(self) -> Iterator[None]:
        self.database.stop_after(self._seconds_left())
        try:
            yield
        except OutOfTime:
            raise Stopped("deadline") from None
        finally:
            self.database.stop_after(math.inf)

    def _prepare(self, table: JobTable) -> None:
        """A migration's lock on the table is waited for as long as usual, and is not blamed on a job."""
        table.enter(self.database)
        self.database.execute(f"LOCK TABLE ONLY {table.sql} IN ROW EXCLUSIVE MODE; SET LOCAL enable_seqscan = off")
        self.database.set_lock_timeout(_ROW_WAIT)
