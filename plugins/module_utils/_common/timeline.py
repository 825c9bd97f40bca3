"""How many things happened when: exact counts, in bounded space."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from typing import TypedDict

from .times import format_seconds, parse_stamp

_HOUR, _DAY = 3600, 86400
# Each divides the next, so counts move to a longer step without being split. The last covers any time in MOST_STEPS.
STEPS = (60, 300, 900, 1800, _HOUR, 3 * _HOUR, 6 * _HOUR, _DAY, 7 * _DAY, 28 * _DAY, 364 * _DAY, 128 * 364 * _DAY)
MOST_STEPS = 180  # Only those in which something happened count, so one old item does not blur a recent outage.
_LATEST = 2e11  # Beyond this, and before 1970, a stamp is a mistake.


class Timeline(TypedDict):
    first: str
    last: str
    step: int  # Seconds.
    counts: list[list[int]]  # Pairs of a step's start, in seconds since 1970, and its count. Oldest first.


class Tally:
    """Makes a timeline from times that come in any order."""

    def __init__(self) -> None:
        self._step = STEPS[0]
        self._counts: Counter[int] = Counter()
        self._first, self._last = math.inf, -math.inf

    def add(self, seconds: float, count: int = 1) -> None:
        self.reach(seconds)
        self.count(seconds, count)

    def reach(self, seconds: float) -> None:
        """Note a time that may be the first or the last, and count nothing."""
        if 0 <= seconds < _LATEST:
            self._first, self._last = min(self._first, seconds), max(self._last, seconds)

    def count(self, seconds: float, count: int) -> None:
        """For a time that is known only to the minute."""
        if 0 <= seconds < _LATEST:
            self._counts[int(seconds) // self._step * self._step] += count
            while len(self._counts) > MOST_STEPS:
                self._lengthen(STEPS[STEPS.index(self._step) + 1])

    def add_timeline(self, other: Timeline) -> None:
        first, last = (parse_stamp(stamp).timestamp() for stamp in (other["first"], other["last"]))
        self.add_counts(first, last, other["step"], other["counts"])

    def add_counts(self, first: float, last: float, step: int, counts: list[list[int]]) -> None:
        self._lengthen(step)
        self.reach(first)
        self.reach(last)
        for start, count in counts:
            self.count(start, count)

    def timeline(self) -> Timeline | None:
        if not self._counts:
            return None
        counts = [[start, count] for start, count in sorted(self._counts.items())]
        return Timeline(
            first=format_seconds(self._first), last=format_seconds(self._last), step=self._step, counts=counts
        )

    def _lengthen(self, step: int) -> None:
        if step > self._step:
            self._step, self._counts = step, in_steps(self._counts.items(), step)


def in_steps(counts: Iterable[Iterable[int]], step: int) -> Counter[int]:
    found: Counter[int] = Counter()
    for start, count in counts:
        found[start // step * step] += count
    return found


def added(timelines: Iterable[Timeline | None]) -> Timeline | None:
    """Of different items."""
    tally = Tally()
    for timeline in filter(None, timelines):
        tally.add_timeline(timeline)
    return tally.timeline()


def overlaid(earlier: Timeline | None, later: Timeline | None) -> Timeline | None:
    """Of two looks at one store. Each step gets the higher count, so that what both saw is counted once."""
    if not earlier or not later:
        return earlier or later
    step = max(earlier["step"], later["step"])
    counts = in_steps(earlier["counts"], step) | in_steps(later["counts"], step)
    first, last = min(earlier["first"], later["first"]), max(earlier["last"], later["last"])
    return added([Timeline(first=first, last=last, step=step, counts=[list(pair) for pair in counts.items()])])
