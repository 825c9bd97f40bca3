"""A journal file's lines, read in bounded memory, and the marks that stand for many delivered lines.

A delivered entry is overwritten with spaces, which takes no room on a full disk and reads as a blank line to
the journal's owner. One send can settle thousands of lines that differ only in their time. Then only the last
of them in each file is changed: its first byte becomes a *delivered mark*, which covers it and every such line
before it. Marks exist only in our claims, which the owner never reads, and become spaces before a file is given back.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO, Union

from .entry import Entry
from .parsing import Damage, parse_line

LINE_LIMIT = 4 << 20
DELIVERED_MARK = b"\x06"
# The zone is left in the rest of the line, so the clocks of otherwise equal lines compare as bytes.
CLOCK = re.compile(rb'"ts": ?"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?)')


Line = tuple[int, Union[bytes, Damage]]  # With its offset.


def read_lines(stream: BinaryIO, end: float, start: int = 0) -> Iterator[Line]:
    """The offset and bytes of each line that starts before `end`. A line over the limit comes as Damage."""
    offset = stream.seek(start)
    for line in iter(partial(stream.readline, LINE_LIMIT + 2), b""):
        if offset >= end:
            return
        length = len(line)
        if length <= LINE_LIMIT or len(line.rstrip(b"\r\n")) <= LINE_LIMIT < length <= LINE_LIMIT + 2 * _ends(line):
            yield offset, line
        elif line.startswith(b" ") or b"\0" in line:
            # No entry holds a NUL or starts with a space, so what is behind these is measured by itself.
            length = line.rfind(b"\0") + 1 or length - len(line.lstrip(b" "))
            stream.seek(offset + length)
            yield offset, line[:length]
        else:
            while line and not _ends(line):
                line = stream.readline(1 << 16)
                length += len(line)
            yield offset, Damage(offset, length - _ends(line), f"longer than {LINE_LIMIT >> 20} MiB")
        offset += length


def _ends(line: bytes) -> bool:
    return line.endswith(b"\n")


def first_stamp(line: bytes) -> str | None:
    """A line's `ts`, without parsing the line."""
    found = CLOCK.search(line)
    return line[found.start(1) :].partition(b'"')[0].decode(errors="replace") if found else None


def without_clock(line: bytes) -> bytes | None:
    """The line without its clock."""
    found = CLOCK.search(line)
    return line[: found.start(1)] + line[found.end(1) :] if found else None


class DeliveredMarks:
    """The delivered marks of one file."""

    def __init__(self, stream: BinaryIO, end: int) -> None:
        self._last: dict[bytes, int] = {}
        self.end = stream.seek(0)  # No delivered mark is at or after this offset.
        for chunk in iter(partial(stream.read, 1 << 20), b""):
            if DELIVERED_MARK in chunk:
                self.end = min(end, stream.tell() - len(chunk) + chunk.rindex(DELIVERED_MARK) + 1)
        for offset, line in read_lines(stream, self.end):
            if isinstance(line, bytes) and line.startswith(DELIVERED_MARK):
                whole = b"{" + line[1:]
                key, pieces = without_clock(whole), parse_line(offset, whole)
                if key and len(pieces) == 1 and isinstance(pieces[0], Entry):
                    self._last[key] = offset

    def __bool__(self) -> bool:
        return bool(self._last)

    def cover(self, offset: int, line: bytes | Damage) -> bool:
        if not isinstance(line, bytes) or line.isspace():
            return False
        key = without_clock(b"{" + line[1:] if line.startswith(DELIVERED_MARK) else line)
        return key is not None and offset <= self._last.get(key, -1)

    def covered_runs(self, stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
        """The offset and bytes of the covered lines, with neighbours joined."""
        start, run = 0, bytearray()
        for offset, line in read_lines(stream, self.end):
            if isinstance(line, bytes) and self.cover(offset, line):
                if offset != start + len(run) or len(run) > 1 << 16:
                    yield from [(start, bytes(run))] if run else ()
                    start, run = offset, bytearray()
                run += line
        yield from [(start, bytes(run))] if run else ()


def waiting_lines(stream: BinaryIO, end: int, may_have_marks: bool) -> Iterator[Line]:
    marks = may_have_marks and DeliveredMarks(stream, end)
    lines = read_lines(stream, end)
    return ((offset, line) for offset, line in lines if not marks.cover(offset, line)) if marks else lines
