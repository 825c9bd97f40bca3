"""The selected messages of one scope, which a replay moves and a flush removes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable

from ..._postgres.connection import Database
from ..jobs.exclusions import Exclusions
from ..jobs.scope import Scope
from ..server.queues import Queue, Table
from .enqueue import Delivery, Enqueued, Picked

Remove = Callable[[Picked], int]  # Deletes those rows, and says how many there were.


class StaleBatch(Exception):
    """The table is no longer as it was selected. Roll back and ask for the next batch."""


class Source(ABC):
    """It counts jobs for a replay, and messages for a flush."""

    def __init__(self, database: Database, scope: Scope, exclusions: Exclusions) -> None:
        self.scope = scope
        self.exclusions = exclusions
        self.taken = self.remaining = 0
        self.excluded: Counter[str] = Counter()
        self.jobs_by_queue: Counter[Queue] = Counter()  # By the queue of the latest attempt.
        self.tables: list[Table] = []  # That hold a selected row.
        self.group_members = 0  # The selected jobs that are members of a Remoulade group.
        self.check_each_batch = False  # Set once someone else is known to take rows too.
        self._database = database

    @abstractmethod
    def select(self, count_only: bool) -> None:
        """Choose the jobs, once."""

    @abstractmethod
    def next_rows(self, most: int) -> Picked:
        """The latest attempts of the next few jobs, to look at. Only while some remain, and not after `count_only`."""

    @abstractmethod
    def move(self, most: int, delivery: Delivery) -> Enqueued:
        """In an exclusive transaction. Raises StaleBatch."""

    @abstractmethod
    def delete(self, most: int, remove: Remove) -> int:
        """Likewise."""

    @abstractmethod
    def committed(self) -> None:
        """The last `move` or `delete` was committed."""

    def begin(self) -> None:
        """Before a batch, outside its transaction."""
        return

    def select_again(self) -> bool:
        """Count afresh, if there is cause to. Returns whether there is more to take."""
        return False

    def count_as_taken(self, count: int) -> None:
        self.taken, self.remaining = self.taken + count, self.remaining - count

    def count_as_excluded(self, reason: str, count: int) -> None:
        self.excluded[reason] += count
        self.remaining -= count
