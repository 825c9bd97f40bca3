"""Where a replay takes its jobs from. The pace, the canary and the run are the same for every source."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from ..server.queues import Queue, Table
from .enqueue import Delivery, Enqueued, Picked


class Counts(NamedTuple):
    """In jobs."""

    taken: int
    remaining: int
    excluded: Mapping[str, int]

    @property
    def found(self) -> int:
        return self.taken + self.remaining + sum(self.excluded.values())


class Source(ABC):
    @property
    @abstractmethod
    def counts(self) -> Counts:
        """So far."""

    @abstractmethod
    def select(self, count_only: bool) -> Mapping[Queue, int]:
        """Choose the jobs, once. Returns how many there are to take from each queue."""

    @abstractmethod
    def needs(self) -> list[tuple[str, Table]]:
        """The rights that taking them needs."""

    @abstractmethod
    def first_rows(self, most: int) -> Picked | None:
        """The first few, to look at. Not after `count_only`."""

    @abstractmethod
    def next_queue(self) -> Queue | None:
        """Where the next batch is. None at the end of the selection."""

    @abstractmethod
    def move(self, most: int, delivery: Delivery) -> Enqueued:
        """In a turn, after `next_queue`. Raises StaleBatch to have the turn rolled back and tried again."""

    @abstractmethod
    def committed(self) -> None:
        """The turn of the last `move` was committed."""

    @abstractmethod
    def count_as_taken(self, jobs: int) -> None:
        """For check mode."""

    @abstractmethod
    def expect_rivals(self) -> None:
        """Someone else is taking jobs too."""

    @abstractmethod
    def concede(self) -> None:
        """Another host has finished the run, so what is left here is gone."""

    def warnings(self) -> list[str]:
        """What the operator should know about the selection."""
        return []

    def begin(self) -> None:
        """Before the first batch."""
        return

    def select_again(self) -> bool:
        """Count afresh, if there is cause to. Returns whether there is more to take."""
        return False

    def close(self) -> None:
        """Let go of the selection."""
        return
