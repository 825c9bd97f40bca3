"""A table's line groups, merged into planned sends and put in order. Each becomes an object only when it is next."""

from __future__ import annotations

import heapq
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from ..formats.entry import digest
from ..storage.failures import FAILURE_KEY_SIZE, Failures
from .line_group_table import KEY_SIZE, LineGroupTable, Place

_SORTED_AT_ONCE = 8192


class PlannedSend(NamedTuple):
    """The entries that one send settles. The newest of them is the one that is sent."""

    key: bytes
    places: list[Place]  # The one with the newest entry is last.
    later_copies: int  # How many later planned sends are the very same bytes. Sending in order leaves this unchanged.
    directory: int  # See `Entry.mined_directory`.
    position: int  # In the order of its `PlannedSends`.

    @property
    def entries(self) -> int:
        return sum(len(place.offsets) for place in self.places)


def merging_key(merge_key: bytes) -> bytes:
    """The table's key for an entry that is merged with its equals. Its last bit is 0."""
    return merge_key[: KEY_SIZE - 1] + bytes([merge_key[KEY_SIZE - 1] & 0xFE])


def lone_key(raw: bytes) -> bytes:
    """The key for one that is not. It ends in an odd checksum, which finds a copy much quicker than the digest."""
    return digest(raw)[:FAILURE_KEY_SIZE] + (crc32(raw) | 1).to_bytes(KEY_SIZE - FAILURE_KEY_SIZE, "big")


class PlannedSends:
    """In the order in which their line groups were added, or with `failures` in the order to send them.

    That is oldest first. Those that failed before come last, the longest untried of them first.

    But the mines of one directory keep their order, since a `convos` mine erases what a `session` mine wrote. There
    a merged planned send stands where its newest entry does, so that the last mine is the one that was asked for last.
    """

    def __init__(self, table: LineGroupTable, failures: Failures | None = None) -> None:
        self._table = table
        self._failures = failures
        self._later_copies: Counter[bytes] = Counter()  # For each key, how many more there are than one.
        self._next_merged = array("I")  # Chains the rows of a planned send from its first. Empty while none are merged.
        self._is_merged = bytearray()
        self._merge()
        self._waits_for: dict[int, tuple[int, int]] = {}  # A row that comes after a younger one, and how far after.
        if failures is not None and (failures or self._is_merged or table.has_line_groups):
            self._keep_directories_in_order(failures)
        self.failed_before = sum(bool(failures.last(key)) for key in self.keys()) if failures else 0
        starts = range(0, len(table), _SORTED_AT_ONCE) if failures is not None else ()
        self._runs = {start: self._sorted_run(start) for start in starts}

    def __len__(self) -> int:
        return len(self._table) - self._is_merged.count(1)

    def __iter__(self) -> Iterator[PlannedSend]:
        table, later_copies = self._table, self._later_copies.copy()
        runs = (map(start.__add__, run) for start, run in self._runs.items())
        firsts = self._first_rows() if self._failures is None else heapq.merge(*runs, key=self._sending_order)
        for position, first in enumerate(firsts):
            key, rows = table.key(first), self._rows(first)
            rows.sort(key=table.newest)
            places = [table.place(row) for row in rows]
            yield PlannedSend(key[:FAILURE_KEY_SIZE], places, later_copies[key], table.directory(first), position)
            if later_copies[key]:
                later_copies[key] -= 1

    def keys(self) -> Iterator[bytes]:
        return map(self._failure_key, self._first_rows())

    def failed_directories(self) -> set[int]:
        """The mined directories of the planned sends that have failed, and have not been settled since."""
        failures = self._failures
        rows = (row for row in self._first_rows() if failures.last(self._failure_key(row))) if failures else ()
        return set(map(self._table.directory, rows)) - {0}

    def count_copies_in(self, other_lines: Iterable[list[bytes]]) -> None:
        """Count entries that are not in the table as later copies, so that no two get one Idempotency-Key."""
        keys = map(self._table.key, range(len(self._table)))
        checksums = {int.from_bytes(key[FAILURE_KEY_SIZE:], "big") for key in keys if key[-1] & 1}
        for lines in other_lines if checksums else ():
            for line, count in Counter([line for line in lines if crc32(line) | 1 in checksums]).items():
                self._later_copies[lone_key(line)] += count

    def _merge(self) -> None:
        for first, row in self._table.equal_rows():
            key = self._table.key(row)
            if key[-1] & 1:
                self._later_copies[key] += 1
                continue
            if not self._is_merged:
                self._is_merged, self._next_merged = bytearray(len(self._table)), array("I", [0]) * len(self._table)
            self._is_merged[row] = 1
            self._next_merged[row], self._next_merged[first] = self._next_merged[first], row

    def _keep_directories_in_order(self, failures: Failures) -> None:
        for rows in self._table.rows_by_directory():
            firsts = [row for row in rows if not (self._is_merged and self._is_merged[row])]
            firsts.sort(key=lambda first: max(map(self._table.end, self._rows(first))))
            for earlier, row in zip(firsts, firsts[1:]):
                failures.put_behind(self._failure_key(row), self._failure_key(earlier))
                youngest, distance = self._waits_for.get(earlier, (earlier, 0))
                if self._age(row) < self._age(youngest):
                    self._waits_for[row] = youngest, distance + 1

    def _failure_key(self, row: int) -> bytes:
        return self._table.key(row)[:FAILURE_KEY_SIZE]

    def _sorted_run(self, start: int) -> Sequence[int]:
        """The rows are counted from `start`, so that each takes two bytes."""
        rows = sorted(self._first_rows(slice(start, start + _SORTED_AT_ONCE)), key=self._sending_order)
        return array("H", [row - start for row in rows])

    def _first_rows(self, part: slice | None = None) -> Iterator[int]:
        rows = range(len(self._table))[part or slice(None)]
        return (row for row in rows if not self._is_merged[row]) if self._is_merged else iter(rows)

    def _rows(self, first: int) -> list[int]:
        rows = [first]
        while self._is_merged and self._next_merged[rows[-1]]:
            rows.append(self._next_merged[rows[-1]])
        return sorted(rows)

    def _sending_order(self, first: int) -> tuple[float, tuple[float, tuple[int, int]], int]:
        failed = self._failures.last(self._failure_key(first)) if self._failures else 0.0
        youngest, distance = self._waits_for.get(first, (first, 0))
        return failed, self._age(youngest), distance

    def _age(self, first: int) -> tuple[float, tuple[int, int]]:
        table = self._table
        if not self._is_merged or not self._next_merged[first]:
            return table.oldest(first), table.start(first)
        rows = self._rows(first)
        return min(map(table.oldest, rows)), min(map(table.start, rows))


def with_directories_in_order(planned_sends: list[PlannedSend]) -> list[PlannedSend]:
    """For sends that a caller has rearranged. A directory keeps its places in the list, and fills them in order."""
    by_directory = defaultdict(list)
    for planned_send in sorted(planned_sends, key=lambda planned_send: -planned_send.position):
        by_directory[planned_send.directory].append(planned_send)
    return [
        by_directory[planned_send.directory].pop() if planned_send.directory else planned_send
        for planned_send in planned_sends
    ]
