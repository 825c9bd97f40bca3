"""When a route may send: its rate, its back-off, its holds, hooks that are arriving, and the daemon's shutdown."""

from __future__ import annotations

import logging
import random
import threading
from collections import Counter

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._delivery.outcome import Attempt, Attempts, Outcome
from ..plugins.module_utils._delivery.pacing import Budget
from ..plugins.module_utils._hookd.state import holders
from .config import Route
from .precedence import Precedence

_LONGEST_RETRY_AFTER = 3600


class Backoff:
    """Doubles from a second. The jitter keeps a fleet from returning to a receiver all at once."""

    def __init__(self, longest: float) -> None:
        self._longest = longest
        self.step = 0.0

    def next(self) -> float:
        self.step = min(2 * self.step or 1, self._longest)
        return random.uniform(self.step / 2, self.step)

    def reset(self) -> None:
        self.step = 0.0


class Pace(Budget):
    def __init__(self, route: Route, precedence: Precedence, stopping: threading.Event) -> None:
        super().__init__(rate=route.rate)
        self.backoff = Backoff(route.backoff_max)
        self._directory = route.directory
        self._precedence = precedence
        self._stopping = stopping

    def delay(self) -> float:
        return max(super().delay(), self._precedence.delay())

    def exhausted(self) -> str | None:
        if self._stopping.is_set():
            return "stopping"
        with Directory.make(self._directory) as directory:
            return "held" if holders(directory) else None

    def wait_until_allowed(self) -> str | None:
        while not (stopped := self.exhausted()) and self.delay():
            self._stopping.wait(min(self.delay(), 0.2))
        return stopped

    def postpone(self, seconds: float) -> None:
        """A receiver gives a whole fleet the same Retry-After, so this has jitter too."""
        super().postpone(min(seconds, _LONGEST_RETRY_AFTER) * random.uniform(1, 1.2))

    def back_off(self) -> None:
        super().postpone(self.backoff.next())


class Round(Attempts):
    """The attempts of one round of delivery, which also go into the log and the route's totals."""

    def __init__(self, name: str, totals: Counter[Outcome], pace: Pace) -> None:
        super().__init__(max_consecutive_failures=3)
        self._name = name
        self._totals = totals
        self._pace = pace
        self.last: Attempt | None = None
        self.problems: list[str] = []  # What the round had to leave undone.

    def add(self, attempt: Attempt) -> None:
        if attempt.outcome is Outcome.ACCEPTED:
            self._pace.backoff.reset()
        elif attempt != self.last:
            logging.warning("%s: %s: %s", self._name, attempt.outcome.value, attempt)
        self._totals[attempt.outcome] += 1
        self.last = attempt
        if attempt.outcome is Outcome.REJECTED:
            self.streak = 0  # The receiver is up. Bad requests are no reason to keep good ones waiting.
        else:
            super().add(attempt)
