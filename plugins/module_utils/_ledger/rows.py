"""The rows of a state file, sorted by key, in little more memory than the file has bytes."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice

from .codec import compose, to_bytes, to_text


class Rows:
    """A key is held unescaped. Its value is the rest of the line, exactly as in the file.

    Each row is one `bytes`: the key, a NUL and the value. No key holds a NUL, so these sort as their keys do.
    """

    def __init__(self) -> None:
        self._sorted: list[bytes] = []
        self._pending: dict[bytes, bytes | None] = {}  # Added or removed. One by one, each would move the whole list.
        self._spellings: dict[bytes, bytes] = {}  # Keys that the file escapes in another way than we would.

    def __len__(self) -> int:
        return len(self._merged())

    def load(self, key: bytes, value: bytes, spelling: bytes | None = None) -> None:
        """Add a row of the file. Call `finish_loading` after the last."""
        self._sorted.append(b"%b\0%b" % (key, value))
        if spelling and spelling != _escaped(key):
            self._spellings[key] = spelling

    def finish_loading(self) -> bytes | None:
        """Returns a key that occurs twice, if any does."""
        self._sorted.sort()
        previous = None
        for row in self._sorted:
            key = row.partition(b"\0")[0]
            if key == previous:
                return key
            previous = key
        return None

    def get(self, key: bytes) -> bytes | None:
        return self._value(key, self._find(key))

    def put(self, key: bytes, value: bytes | None) -> bytes | None:
        """Set a row, or with None remove it. Returns the value that it had."""
        self._spellings.pop(key, None)
        index = self._find(key)
        old = self._value(key, index)
        if index is None or value is None:
            self._pending[key] = value
        else:
            self._pending.pop(key, None)
            self._sorted[index] = b"%b\0%b" % (key, value)
        return old

    def select(self, key_start: bytes, value_start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """The keys and values that start so."""
        rows, sign = self._merged(), b"\0" + value_start
        for row in islice(rows, bisect_left(rows, key_start), None):
            if row.find(sign) >= 0:
                key, dummy, value = row.partition(b"\0")
                if not key.startswith(key_start):
                    return
                if value.startswith(value_start):
                    yield key, value

    def as_written(self) -> Iterator[tuple[bytes, bytes, bytes]]:
        """Each row's key, that key as the file has it, and its value."""
        for row in self._merged():
            key, dummy, value = row.partition(b"\0")
            yield key, self._spellings.get(key) or _escaped(key), value

    def _find(self, key: bytes) -> int | None:
        start = key + b"\0"
        index = bisect_left(self._sorted, start)
        found = index < len(self._sorted) and self._sorted[index].startswith(start)
        return index if found and 0 not in key else None

    def _value(self, key: bytes, index: int | None) -> bytes | None:
        return self._pending.get(key, None if index is None else self._sorted[index][len(key) + 1 :])

    def _merged(self) -> list[bytes]:
        if self._pending:
            self._sorted = [row for row in self._sorted if row.partition(b"\0")[0] not in self._pending]
            self._sorted += (b"%b\0%b" % (key, value) for key, value in self._pending.items() if value is not None)
            self._sorted.sort()
            self._pending.clear()
        return self._sorted


def _escaped(key: bytes) -> bytes:
    plain = len(key.translate(None, b"%|\n\r")) == len(key)
    return key if plain else to_bytes(compose(to_text(key)))
