"""A quick look at lines that a run has no time to parse."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import BinaryIO

from ..formats.documents import read_objects
from ..formats.lines import LINE_LIMIT
from .files import JournalFile
from .names import holds_lines


def skim(file: JournalFile, stream: BinaryIO, start: int = 0, stop: float = math.inf) -> Iterator[list[bytes]]:
    """The lines that are not blank, stripped, in batches. Each is taken for one entry."""
    if not holds_lines(file.origin):
        objects = read_objects(stream, sys.maxsize)
        yield from ([item] for offset, item in objects if offset >= start and isinstance(item, bytes))
        return
    stream.seek(start)
    rest = b""
    while chunk := stream.read(int(min(1 << 20, stop - stream.tell()))):
        *lines, rest = (rest[:LINE_LIMIT] + chunk).split(b"\n")
        yield list(filter(None, map(bytes.strip, lines)))
    yield [rest.strip()] if rest.strip() else []
