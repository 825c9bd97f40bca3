"""What a replay is going to send: the selected entries, merged into bundles, in their order."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from .entry import Entry, digest
from .failures import Failures
from .held_back import Reason
from .parsing import Damage
from .scan import Stack, scan
from .selection import Selection

Source = TypeVar("Source")  # A claim. Check mode claims nothing, and passes None.


class Place(NamedTuple):
    """Where a stack is. The entries themselves stay on disk until they are sent."""

    file: int
    offsets: Sequence[int]
    length: int  # Of the last entry.


class Bundle:
    """The entries that one send settles. The newest of them is the one that is sent."""

    __slots__ = ("key", "newest", "oldest", "places", "twin")

    def __init__(self, key: bytes) -> None:
        self.key = key
        self.twin = 0  # How many later bundles are the very same bytes. Sending in order leaves this unchanged.
        self.places: list[Place] = []  # The one with the newest entry is last.
        self.oldest = math.inf
        self.newest = -math.inf

    @property
    def entries(self) -> int:
        return sum(len(place.offsets) for place in self.places)

    def add(self, place: Place, oldest: float, newest: float) -> None:
        self.places.append(place)
        if newest < self.newest:
            self.places[-2:] = self.places[:-3:-1]
        self.oldest, self.newest = min(self.oldest, oldest), max(self.newest, newest)


class Plan(Generic[Source]):
    """With a `window`, reading stops after about that many stacks, and the rest waits for the next plan."""

    def __init__(self, selection: Selection, dedupe_by: Sequence[str] | None, window: float = math.inf) -> None:
        self._selection = selection
        self._dedupe_by = dedupe_by
        self._room = window
        self._merged: dict[bytes, Bundle] = {}
        self.sources: list[Source] = []
        self.bundles: list[Bundle] = []
        self.found = 0
        self.excluded = 0
        self.held_back: Counter[Reason] = Counter()

    @property
    def full(self) -> bool:
        return self._room <= 0

    def read(self, source: Source, lines: Iterable[tuple[int, bytes | Damage]], file_time: float) -> Iterator[Damage]:
        """Add one file's entries, and yield its damage."""
        self.sources.append(source)
        for item in scan(lines, self._may_stack, self._room):
            if isinstance(item, Damage):
                yield item
            else:
                self._room -= 1
                self._add(item, file_time)

    def in_order(self, failures: Failures) -> list[Bundle]:
        """Oldest first. Those that failed before come last, and take turns: the longest untried is first."""

        def turn(bundle: Bundle) -> tuple[float, float, int, int]:
            first = min((place.file, place.offsets[0]) for place in bundle.places)
            return failures.last(bundle.key), bundle.oldest, *first

        return _with_twins_counted(sorted(self.bundles, key=turn))

    def as_written(self) -> list[Bundle]:
        """In the order of the files and their lines, whatever the clock did. Only for a plan that merges nothing."""
        return _with_twins_counted(self.bundles)

    def _may_stack(self, entry: Entry) -> bool:
        if self._selection.tells_times_apart or "ts" in (self._dedupe_by or ()):
            return False
        return entry.is_mergeable(self._dedupe_by)

    def _add(self, stack: Stack, file_time: float) -> None:
        entry, oldest = stack.entry, stack.oldest or file_time
        self.found += len(stack.offsets)
        if not self._selection.takes(entry, oldest):
            self.excluded += len(stack.offsets)
            return
        if reason := self._selection.holds_back(entry):
            self.held_back[reason] += len(stack.offsets)
            return
        key = entry.merge_key(self._dedupe_by)
        bundle = self._merged.get(key) if key else None
        if bundle is None:
            bundle = Bundle(key or digest(entry.raw))
            self.bundles.append(bundle)
            if key:
                self._merged[key] = bundle
        newest = oldest if len(stack.offsets) == 1 else entry.time or file_time
        bundle.add(Place(len(self.sources) - 1, stack.offsets, entry.length), oldest, newest)


def _with_twins_counted(ordered: list[Bundle]) -> list[Bundle]:
    later: Counter[bytes] = Counter()
    for bundle in reversed(ordered):
        bundle.twin = later[bundle.key]
        later[bundle.key] += 1
    return ordered
