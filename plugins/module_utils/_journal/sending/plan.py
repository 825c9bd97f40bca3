"""What a replay is going to send: the entries that are selected and not held back."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from ..formats.entry import Entry
from ..formats.lines import Line
from ..formats.parsing import Damage
from ..formats.scan import LineGroup, scan
from ..selecting.held_back import Reason
from ..selecting.selection import Selection
from ..storage.failures import Failures
from .line_group_table import LineGroupTable
from .planned_sends import PlannedSend, PlannedSends, lone_key, merging_key

Source = TypeVar("Source")  # A claim. Check mode claims nothing, and passes None.


class Plan(Generic[Source]):
    """With a `window`, reading stops after about that many line groups, and the rest waits for the next plan."""

    def __init__(self, selection: Selection, dedupe_by: Sequence[str] | None, window: float = math.inf) -> None:
        self._selection = selection
        self._dedupe_by = dedupe_by
        self._room = window
        self.table = LineGroupTable()
        self.sources: list[Source] = []
        self.found = 0
        self.excluded = 0
        self.held_back: Counter[Reason] = Counter()

    @property
    def full(self) -> bool:
        return self._room <= 0

    @property
    def planned_sends(self) -> list[PlannedSend]:
        """All at once, which only a plan with a window can afford. So is `in_order`."""
        return list(PlannedSends(self.table))

    def in_order(self, failures: Failures) -> list[PlannedSend]:
        return list(PlannedSends(self.table, failures))

    def as_written(self) -> list[PlannedSend]:
        """In the order of the files and their lines, whatever the clock did. Only for a plan that merges nothing."""
        return self.planned_sends

    def read(self, source: Source, lines: Iterable[Line], file_time: float) -> Iterator[Damage]:
        """Add one file's entries, and yield its damage."""
        self.sources.append(source)
        self.table.start_file()
        for item in scan(lines, self._may_group, self._room):
            if isinstance(item, Damage):
                yield item
            else:
                self._room -= 1
                self._add(item, file_time)

    def start_over(self) -> None:
        """Forget the entries that were read, and keep their counts."""
        self.table, self.sources = LineGroupTable(), []

    def _may_group(self, entry: Entry) -> bool:
        if self._selection.tells_times_apart or "ts" in (self._dedupe_by or ()):
            return False
        return entry.is_mergeable(self._dedupe_by)

    def _add(self, line_group: LineGroup, file_time: float) -> None:
        entry, oldest = line_group.entry, line_group.oldest or file_time
        self.found += len(line_group.offsets)
        if not self._selection.takes(entry, oldest):
            self.excluded += len(line_group.offsets)
        elif reason := self._selection.holds_back(entry):
            self.held_back[reason] += len(line_group.offsets)
        else:
            key = entry.merge_key(self._dedupe_by)
            newest = oldest if len(line_group.offsets) == 1 else entry.time or file_time
            table_key = merging_key(key) if key else lone_key(entry.raw)
            self.table.add(table_key, line_group.offsets, entry.length, oldest, newest, entry.mined_directory)
