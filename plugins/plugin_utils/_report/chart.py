"""Lay timelines out on one axis of time. Positions and heights are percentages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import accumulate
from typing import NamedTuple

from ...module_utils._common.timeline import STEPS, Timeline, in_steps

_MOST_BARS = 120
_FEWEST_BARS = 20
_MOST_TICKS = 5
_STRAGGLERS = 0.05  # The share of the items that may lie before the axis, if that makes it much shorter.
_LEAST_HEIGHT = 6  # So that one failure shows beside a thousand.
_DAY = 86400


class Bar(NamedTuple):
    left: float
    width: float
    height: float
    start: int
    items: int


class Lane(NamedTuple):
    bars: list[Bar]
    step: int
    peak: int
    outside: int  # Items that are not on the axis.


@dataclass(frozen=True)
class Axis:
    start: int
    end: int
    step: int
    now: float

    @classmethod
    def covering(cls, timelines: Sequence[Timeline], now: float) -> Axis:
        """It goes on after the last item, up to now unless that would crush the rest, so that an end is visible."""
        counts: Counter[int] = Counter()
        for timeline in timelines:
            counts.update({start: count for start, count in timeline["counts"] if start <= now})
        starts = sorted(counts) or [int(now)]
        spared = _STRAGGLERS * sum(counts.values())
        passed = accumulate(counts[start] for start in starts)
        bulk = next((start for start, count in zip(starts, passed) if count > spared), starts[0])
        ends = [start + one["step"] for one in timelines for start, dummy in one["counts"] if start <= now]
        last = min(now, max(ends, default=now))
        first = next(start for start in starts if bulk - start <= max(last - bulk, STEPS[0] * _FEWEST_BARS))
        length = max(last - first, STEPS[0] * _FEWEST_BARS)
        end = now if now - last <= 3 * length else last + length / 2
        start = min(first - (end - first) / 12, end - STEPS[0] * _FEWEST_BARS)
        step = next((step for step in STEPS if (end - start) / step <= _MOST_BARS), STEPS[-1])
        return cls(int(start // step * step), int(end // step * step + step), step, now)

    @property
    def reaches_now(self) -> bool:
        return self.now <= self.end

    def place(self, seconds: float) -> float:
        return round(100 * (seconds - self.start) / (self.end - self.start), 2)

    def ticks(self) -> list[tuple[float, str]]:
        spacings = sorted(step * times for step in STEPS for times in (1, 2))
        every = next((one for one in spacings if (self.end - self.start) / one <= _MOST_TICKS), spacings[-1])
        shape = "%H:%M" if every < 6 * 3600 else "%a %H:%M" if every < _DAY else "%b %d" if every < 99 * _DAY else "%Y"
        moments = range(self.start + -self.start % every, self.end, every)
        ticks = [(self.place(at), format(datetime.fromtimestamp(at, timezone.utc), shape)) for at in moments]
        return [tick for tick in ticks if 5 <= tick[0] <= 88]  # The others would stick out, or touch "now".

    def lane(self, timeline: Timeline) -> Lane:
        step = max(self.step, timeline["step"])
        counts = in_steps(timeline["counts"], step)
        inside = {start: count for start, count in counts.items() if self.start < start + step and start < self.end}
        peak, bars = max(inside.values(), default=0), []
        for start, count in inside.items():
            left, right = self.place(max(start, self.start)), self.place(min(start + step, self.end))
            bars.append(Bar(left, round(right - left, 2), max(_LEAST_HEIGHT, round(100 * count / peak)), start, count))
        return Lane(bars, step, peak, sum(counts.values()) - sum(inside.values()))
