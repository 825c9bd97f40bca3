"""Read a state file, and refuse what its owner would refuse."""

from __future__ import annotations

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import BinaryIO

from .._common.errors import RecoveryError
from .._common.text import printable
from .codec import decompose, to_bytes, to_text
from .record import STATES, Record, is_stamp
from .rows import Rows

# With the file's size, these two bound the memory.
MOST_ROWS = 8_000_000
MOST_ROW_BYTES = 16 << 20  # The owner reads no longer line either.
# A record whose key needs no unescaping, which is nearly every row. Groups: key, value, state, the stamp's day.
_USUAL_RECORD = (
    rb"([^|%%\0\r]+)\|((%b)%%7C(\d{4}-\d\d-\d\d)T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\dZ(?:%%7C[^|]*)?)"
    % "|".join(STATES).encode()
)


def read_rows(path: str, prefix: str, stream: BinaryIO) -> tuple[Rows, Counter[str]]:
    """The rows, and how many records are in each state."""
    _refuse_too_many(path, stream)
    rows = Rows()
    states: Counter[bytes] = Counter()
    usual = re.compile(b"(?=%b)%b" % (re.escape(to_bytes(prefix)), _USUAL_RECORD)).fullmatch
    days: set[bytes] = set()  # Those that the calendar has.
    for number, line in _lines(path, stream):
        found = usual(line)
        if found:
            key, value, state, day = found.groups()
            if day in days or is_stamp(f"{day.decode()}T00:00:00Z"):
                days.add(day)
                rows.load(key, value)
                states[state] += 1
                continue
        try:
            key, record = _checked(line, prefix)
        except ValueError as error:
            raise _bad_line(path, number, str(error)) from error
        spelling, dummy, value = line.partition(b"|")
        rows.load(key, value, spelling)
        if record:
            states[record.state.encode()] += 1
    repeated = rows.finish_loading()
    if repeated is not None:
        name = to_text(repeated)
        numbers = (number for number, line in _lines(path, stream) if _key_of(line) == name)
        first = next(numbers, 1)
        raise _bad_line(path, next(numbers, first), f"the key {printable(name, 200)!r} occurs twice")
    return rows, Counter({state.decode(): count for state, count in states.items()})


@lru_cache(maxsize=256)  # Records that were written together are alike.
def parse_record(value: bytes) -> Record:
    """From the rest of a line after its key. Raises ValueError."""
    # A carriage return in a field is escaped, so a bare one is an editor's line ending.
    return Record.parse(decompose(to_text(value.rstrip(b"\r")))[0].rstrip())


def _refuse_too_many(path: str, stream: BinaryIO) -> None:
    """Before any parsing, so that the refusal is quick."""
    line_ends = sum(block.count(b"\n") for block in iter(lambda: stream.read(1 << 20), b""))
    if line_ends >= MOST_ROWS and any(islice(_lines(path, stream), MOST_ROWS, None)):
        raise RecoveryError(f"{path} is over the limit of {MOST_ROWS:,} rows. Is it the state file?")


def _lines(path: str, stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank, with their numbers."""
    stream.seek(0)
    if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        stream.seek(0)
    for number, line in enumerate(stream, 1):
        if len(line) > MOST_ROW_BYTES:
            raise _bad_line(path, number, f"it is over the limit of {MOST_ROW_BYTES >> 20} MiB")
        if line.strip():
            yield number, line.rstrip(b"\n")


def _key_of(line: bytes) -> str:
    return decompose(to_text(line.partition(b"|")[0]))[0]


def _checked(line: bytes, prefix: str) -> tuple[bytes, Record | None]:
    """A row's key, and its record if it is one. Raises ValueError."""
    key, fields = _key_of(line), line.count(b"|") + 1
    ours = key.startswith(prefix)
    if "\0" in key:
        raise ValueError("its key holds NUL bytes, so the file is damaged or was saved as UTF-16")
    if line.startswith(codecs.BOM_UTF8):
        raise ValueError("it starts with a byte-order mark, as where two files were joined")
    if fields not in ((2,) if ours else (2, 4)):
        cause = ", as when lines end in CR instead of LF" if b"\r" in line.rstrip() else ""
        raise ValueError(f"it has {fields} fields instead of {2 if ours else '2 or 4'}{cause}")
    if not key:
        raise ValueError("its key is empty")
    if key.lstrip().startswith(prefix) and not ours:
        raise ValueError("it starts with white space, which would hide its record")
    return to_bytes(key), parse_record(line.partition(b"|")[2]) if ours else None


def _bad_line(path: str, number: int, problem: str) -> RecoveryError:
    return RecoveryError(
        f"{path}, line {number}: {problem}. The file was left as it is. Correct that line and run again."
    )
