"""Accepting comes before delivering: a hook that is not accepted in time can be lost, and one that is stored cannot."""

from __future__ import annotations

import threading
import time
from typing import NamedTuple

WORK_SLICE_SECONDS = 0.02  # How long delivery works before it asks again.
_BUSY = 1 / 3  # Of a core, spent on accepting.
_DELIVERY_SHARE = 0.08  # Of a core, which delivery keeps then.
_LONGEST_PAUSE = 0.5
_RESTS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.3, 0.5)  # The hooks first catch up on what a slice has held up.


class _Clocks(NamedTuple):
    wall: float
    accepting: float
    delivering: float


class Precedence:
    """Both share one interpreter. While hooks keep it busy, all routes' delivery pauses between short slices.

    Only processor time counts, so waiting for a slow receiver earns no pause.
    """

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._accepting: list[int] = []
        self._last = self._read_clocks()
        self._resumes = self._last.wall

    def count_as_accepting(self) -> None:
        """The calling thread, which must live as long as hookd does."""
        self._accepting.append(time.pthread_getcpuclockid(threading.get_ident()))

    def delay(self) -> float:
        """Seconds until delivery may go on. Every pause is followed by a whole slice of work."""
        with self._guard:
            if time.monotonic() >= self._resumes + WORK_SLICE_SECONDS:
                last, now = self._last, self._read_clocks()
                busy = now.accepting - last.accepting > _BUSY * (now.wall - last.wall)
                owed = (now.delivering - last.delivering) / _DELIVERY_SHARE - (now.wall - self._resumes)
                self._last, self._resumes = now, now.wall + (min(max(owed, 0), _LONGEST_PAUSE) if busy else 0)
            return max(0.0, self._resumes - time.monotonic())

    def accepting_seconds(self) -> float:
        return sum(map(time.clock_gettime, self._accepting))

    def _read_clocks(self) -> _Clocks:
        accepting = self.accepting_seconds()
        return _Clocks(time.monotonic(), accepting, time.process_time() - accepting)


class NoSpareTime(Exception):
    """The hooks have kept hookd busy for a second."""


class SpareTime:
    """For work that can wait until the hooks have calmed down."""

    def __init__(self, precedence: Precedence) -> None:
        self._precedence = precedence
        self._slice_ends = 0.0

    def give_way(self) -> None:
        """Call it between small steps. Hooks are measured while the work rests, since it slows them while it runs."""
        if time.monotonic() >= self._slice_ends:
            if all(map(self._is_busy_during, _RESTS)):
                raise NoSpareTime
            self._slice_ends = time.monotonic() + WORK_SLICE_SECONDS

    def _is_busy_during(self, seconds: float) -> bool:
        before = self._precedence.accepting_seconds()
        time.sleep(seconds)
        return self._precedence.accepting_seconds() - before > _BUSY * seconds
