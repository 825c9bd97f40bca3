"""Where each line group of a plan is, in 30 bytes each, so that millions of them fit in a small host's memory."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

KEY_SIZE = 12
_LONG = 0xFFFF


class Place(NamedTuple):
    """Where a line group is. The entries themselves stay on disk until they are sent."""

    file: int
    offsets: Sequence[int]
    length: int  # Of the last entry.


class _Unusual(NamedTuple):
    offsets: Sequence[int]
    length: int
    newest: float


class LineGroupTable:
    """A row for each line group, kept as columns of numbers. What does not fit the columns is rare, and kept aside."""

    def __init__(self) -> None:
        self._keys = bytearray()
        self._oldest = array("d")
        self._offsets = array("I")
        self._lengths = array("H")
        self._directories = array("I")
        self._file_starts: list[int] = []
        self._aside: dict[int, _Unusual] = {}

    def __len__(self) -> int:
        return len(self._oldest)

    @property
    def has_line_groups(self) -> bool:
        """False only if every row is a single line."""
        return bool(self._aside)

    def start_file(self) -> None:
        self._file_starts.append(len(self))

    def add(
        self, key: bytes, offsets: Sequence[int], length: int, oldest: float, newest: float, directory: int
    ) -> None:
        fits = len(offsets) == 1 and offsets[0] < 1 << 32 and length <= _LONG
        if not fits:
            self._aside[len(self)] = _Unusual(offsets, length, newest)
        self._keys += key
        self._oldest.append(oldest)
        self._offsets.append(offsets[0] if fits else 0)
        self._lengths.append(length if fits else 0)
        self._directories.append(directory)

    def key(self, row: int) -> bytes:
        return bytes(self._keys[row * KEY_SIZE : (row + 1) * KEY_SIZE])

    def oldest(self, row: int) -> float:
        return self._oldest[row]

    def newest(self, row: int) -> float:
        return self._aside[row].newest if row in self._aside else self._oldest[row]

    def directory(self, row: int) -> int:
        return self._directories[row]

    def end(self, row: int) -> tuple[float, int, int]:
        """The time, file and offset of its last line."""
        place = self.place(row)
        return self.newest(row), place.file, place.offsets[-1]

    def start(self, row: int) -> tuple[int, int]:
        """The file and offset of its first line."""
        offset = self._aside[row].offsets[0] if row in self._aside else self._offsets[row]
        return bisect_right(self._file_starts, row) - 1, offset

    def place(self, row: int) -> Place:
        file, offset = self.start(row)
        if row in self._aside:
            return Place(file, self._aside[row].offsets, self._aside[row].length)
        return Place(file, (offset,), self._lengths[row])

    def equal_rows(self) -> Iterator[tuple[int, int]]:
        """Each row whose key an earlier row has, after the first such row."""
        initials = self._keys[::KEY_SIZE]
        for initial in set(initials):  # One dictionary of all keys would be larger than the table.
            firsts: dict[bytes, int] = {}
            row = -1
            while (row := initials.find(initial, row + 1)) >= 0:
                first = firsts.setdefault(self.key(row), row)
                if first != row:
                    yield first, row

    def rows_by_directory(self) -> Iterator[list[int]]:
        """The rows of each mined directory that has several."""
        initials = bytes(memoryview(self._directories).cast("B")[:: self._directories.itemsize])
        for initial in set(initials):
            groups: dict[int, list[int]] = {}
            row = -1
            while (row := initials.find(initial, row + 1)) >= 0:
                if self._directories[row]:
                    groups.setdefault(self._directories[row], []).append(row)
            yield from (rows for rows in groups.values() if len(rows) > 1)


class DistinctKeys:
    """Counts different digests in a tenth of the memory of a set."""

    def __init__(self) -> None:
        self._shares = [bytearray() for dummy in range(256)]

    def add(self, digest: bytes) -> None:
        self._shares[digest[-1]] += digest[:KEY_SIZE]

    def __len__(self) -> int:
        shares = map(bytes, self._shares)
        return sum(len({share[at : at + KEY_SIZE] for at in range(0, len(share), KEY_SIZE)}) for share in shares)
