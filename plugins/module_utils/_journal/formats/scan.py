"""Read a file's entries, without parsing the lines that repeat an earlier one but for its time."""

from __future__ import annotations

import json
import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Callable, NamedTuple

from .entry import Entry, stamp_seconds
from .lines import CLOCK, Line
from .parsing import Damage, parse_line

# Bounds on the memory spent on recognising repeats. Beyond them a line is simply parsed.
_MOST_LINE_GROUPS = 10_000
_LONGEST_GROUPED_LINE = 1024
Minutes = dict[bytes, int]  # Counts by a clock without its seconds. A missing one must read as 0.


class LineGroup(NamedTuple):
    """Lines of one file that are the same bytes but for their time. Often there is just one."""

    entry: Entry  # The last of them.
    offsets: Sequence[int]
    oldest: float | None
    newest: float | None


class _OpenLineGroup:
    __slots__ = ("last_line", "minutes", "newest_clock", "offsets", "oldest_clock", "zone")

    def __init__(self, offset: int, line: bytes, clock: bytes, zone: str, minutes: Minutes | None) -> None:
        self.offsets = array("I" if offset < 1 << 32 else "Q", [offset])  # Half the memory, for all but huge files.
        self.last_line = line
        self.oldest_clock = self.newest_clock = clock
        self.zone = zone
        self.minutes = minutes

    def finish(self) -> LineGroup:
        raw = self.last_line.rstrip()
        entry = Entry(self.offsets[-1], raw, json.loads(raw), None)
        oldest, newest = (stamp_seconds(clock.decode() + self.zone) for clock in (self.oldest_clock, self.newest_clock))
        return LineGroup(entry, self.offsets, oldest, newest)


def scan(
    lines: Iterable[Line],
    may_group: Callable[[Entry], bool],
    most: float = math.inf,
    count_in: Callable[[Entry, str], Minutes | None] | None = None,
) -> Iterator[LineGroup | Damage]:
    """A file's line groups and damage, in no particular order. It stops reading after `most` line groups.

    `count_in` gets a line group's first entry and time zone, and says where to count all of its lines but the last.
    """
    growing: dict[bytes, _OpenLineGroup] = {}
    find_clock = CLOCK.search
    for offset, line in lines:
        if not isinstance(line, bytes):
            yield line
            continue
        found = find_clock(line)
        if found:
            # This branch runs once a line in a journal of millions, so `without_clock` is spelled out.
            start, end = found.span(1)
            key = line[:start] + line[end:]
            line_group = growing.get(key)
            if line_group:
                try:
                    line_group.offsets.append(offset)
                except OverflowError:
                    line_group.offsets = array("Q", [*line_group.offsets, offset])
                if line_group.minutes is not None:
                    line_group.minutes[line_group.last_line[start : start + 16]] += 1
                line_group.last_line = line
                clock = line[start:end]
                if clock >= line_group.newest_clock:
                    line_group.newest_clock = clock
                elif clock < line_group.oldest_clock:
                    line_group.oldest_clock = clock
                continue
        if most <= 0:
            break
        for piece in parse_line(offset, line):
            if isinstance(piece, Damage):
                yield piece
                continue
            most -= 1
            if found and len(growing) < _MOST_LINE_GROUPS and _is_plain(piece, line, found[1]) and may_group(piece):
                zone = piece.fields["ts"][end - start :]
                growing[key] = _OpenLineGroup(offset, line, found[1], zone, count_in(piece, zone) if count_in else None)
            else:
                time = piece.time
                yield LineGroup(piece, (piece.offset,), time, time)
    for line_group in growing.values():
        yield line_group.finish()


def _is_plain(entry: Entry, line: bytes, clock: bytes) -> bool:
    """Whether the line is this entry alone, and the clock that was found in it is the entry's own."""
    stamp = entry.fields.get("ts")
    return (
        entry.envelope is None
        and line.endswith(b"\n")  # An object of a JSON document does not, and takes no delivered mark.
        and len(line) <= _LONGEST_GROUPED_LINE
        and line.rstrip() == entry.raw
        and line.count(b'"ts"') == 1
        and isinstance(stamp, str)
        and stamp.startswith(clock.decode())
    )
