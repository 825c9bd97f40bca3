"""What the engine needs of a driver in order to replay, flush or restore."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..._common.text import printable
from .follow_up import Fates
from .run import Run

_EDIT_SAMPLES, _MOST_OF_A_SAMPLE = 3, 10_000


class NoRoom(Exception):
    """Nothing could move, as a queue is too long. `queue` is set if that is by the queue's own limit."""

    def __init__(self, queue: str | None = None) -> None:
        super().__init__(queue)
        self.queue = queue


@dataclass
class Counts:
    """Of one task."""

    moved: int = 0
    moved_active: int = 0  # The part of a flush that was on live queues.
    remaining: int = 0
    excluded: Counter[str] = field(default_factory=Counter)


class Transfer(ABC):
    """One task's work on one server. The engine calls `plan`, and then either `count_as_moved` or the rest."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.counts = Counts()
        self.warnings: list[str] = []
        self.edit_samples: list[tuple[str, str]] = []  # A few payloads before and after a patch, for the diff.
        self.settle_seconds = 0.0  # How long a job that has left its queue can take to turn up among the failures.
        self.delay_seconds = 0.0  # How long a replayed job stays hidden from workers.

    @property
    def backup(self) -> str | None:
        """`kept` if the run has one."""
        return None

    @property
    def wants_edit_sample(self) -> bool:
        return len(self.edit_samples) < _EDIT_SAMPLES

    def add_edit_sample(self, before: str, after: str) -> None:
        self.edit_samples.append((printable(before, _MOST_OF_A_SAMPLE), printable(after, _MOST_OF_A_SAMPLE)))

    def own_result(self) -> dict[str, Any]:
        """The keys of the result that only this store has. They win over the engine's."""
        return {}

    def receipt(self) -> dict[str, Any] | None:
        """What `Driver.follow_up` needs to find the jobs that this task has replayed."""
        return None

    @abstractmethod
    def plan(self, exactly: Callable[[int], bool]) -> None:
        """Read the run, and count what remains. An upper bound will do, unless `exactly` says otherwise of it."""

    def count_as_moved(self, count: int) -> None:
        """Count the first `count` of the remaining jobs as moved."""
        self.counts.moved += count
        self.counts.remaining -= count
        self.run.moved += count

    def start(self) -> bool:
        """Before the first batch. False if another host has started the run meanwhile, so that `plan` is repeated."""
        self.save_run()
        return True

    @abstractmethod
    def save_run(self) -> None: ...

    @abstractmethod
    def has_more(self) -> bool: ...

    @abstractmethod
    def move(self, allowed: Callable[[], int]) -> None:
        """Move one batch, so that a kill loses and repeats nothing, and count it here and in the run.

        Ask `allowed` for its largest size when no other task can change the run. Raises NoRoom.
        """

    @abstractmethod
    def finish(self, stopped: str | None) -> None:
        """After the last batch, unless one has failed."""

    def sleep(self, seconds: float) -> None:
        if seconds:
            time.sleep(seconds)

    def go_on_without(self, queue: str) -> bool:
        """That queue stays full. True if there may be jobs for other queues, and the driver will leave this one's."""
        return False

    def canary_fates(self) -> Fates:
        raise NotImplementedError
