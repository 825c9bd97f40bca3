"""Read the file that pgmq_export writes, also after an editor or jq has saved it.

It is a series of JSON objects, however they are spread over lines, or arrays of them. Each is passed on as the text
that it is, so no number is ever converted here.
"""

from __future__ import annotations

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any, NamedTuple, NoReturn

from ..._common.errors import RecoveryError
from ..._common.text import printable, some
from ..._common.times import parse_stamp

LONGEST_LINE = 64_000_000  # Characters.
_KEYS = frozenset(["queue", "msg_id", "message", "headers", "read_ct", "enqueued_at", "archived_at", "sql_null"])
_CHUNK = 1 << 20
_BETWEEN = re.compile("[ \t\n,\ufeff\x1e]*")  # Joined files have byte-order marks inside. `jq --seq` writes \x1e.
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_MSG_ID = re.compile(r"([0-9]{1,19})(?:\.0+)?")  # Some tools write it as 7.0 or "7".
_LONGEST_TOKEN = 16  # A parser that fails this near to the end of its text may only need more of it.
_FORM = 'Each line is an object such as {"queue": "jobs", "message": {...}, "headers": {...}}'


class Original(NamedTuple):
    """The row that a line was exported from. Its time tells it from a later row that got the same id."""

    queue: str
    msg_id: int
    enqueued_at: datetime
    archived_at: datetime | None


class Line(NamedTuple):
    number: int  # Where it starts, for one that is spread over several.
    text: str
    queue: str | None
    original: Original | None
    job: str | None  # The message_id of a Remoulade message.
    has_headers: bool  # Other than a `status` that is an outcome, which is not sent.
    exported: bool  # Whether it has any of the keys that name an original, apart from `queue`.


class BadLine(RecoveryError):
    def __init__(self, path: str, number: int, problem: str) -> None:
        super().__init__(printable(f"{path}, line {number}: {problem}. Mend that and run again; nothing was sent."))


class _Invalid(Exception):
    """What is wrong with one line."""


def read_lines(stream: IO[bytes], path: str, chunk: int = _CHUNK) -> Iterator[Line]:
    """Raises BadLine. It closes `stream`."""
    with io.TextIOWrapper(stream, encoding="utf-8", errors="surrogateescape") as text:
        yield from _Reader(text, path, chunk).lines()


class _Reader:
    def __init__(self, stream: IO[str], path: str, chunk: int) -> None:
        self._stream = stream
        self._path = path
        self._chunk = chunk
        self._buffer = ""
        self._at = 0
        self._number = 1  # Of the line that `_at` is on.
        # A number becomes its digits as bytes, which tells it from a string at any length.
        self._decoder = json.JSONDecoder(
            parse_int=str.encode, parse_float=str.encode, parse_constant=_refuse_constant, object_pairs_hook=_as_dict
        )

    def lines(self) -> Iterator[Line]:
        array_from = None
        try:
            while first := self._next_character():
                if first == "{":
                    yield self._line()
                elif first == ("]" if array_from else "["):
                    array_from = None if array_from else self._number
                    self._at += 1
                else:
                    _require_utf8(first)
                    raise _Invalid(f"it has {first!r} where an object should start. {_FORM}")
        except _Invalid as problem:
            raise BadLine(self._path, self._number, str(problem)) from None
        if array_from:
            raise BadLine(self._path, array_from, "the array that starts here has no end, so the file may be cut short")

    def _next_character(self) -> str:
        """Empty at the end of the file."""
        while True:
            between = _BETWEEN.match(self._buffer, self._at)
            self._advance(between.end() if between else self._at)
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _line(self) -> Line:
        while True:
            try:
                fields, end = self._decoder.raw_decode(self._buffer, self._at)
                break
            except json.JSONDecodeError as error:
                cut = error.pos + _LONGEST_TOKEN > len(self._buffer) or error.msg.startswith("Unterminated")
                if not cut or not self._read_more():
                    raise _Invalid(self._explain(error)) from None
            except RecursionError:
                raise _Invalid("it is nested too deeply") from None
        text = self._buffer[self._at : end]
        _require_utf8(text)
        line = _checked(self._number, text, fields)
        self._advance(end)
        return line

    def _explain(self, error: json.JSONDecodeError) -> str:
        """It never quotes the file, which holds payloads."""
        read = error.doc[self._at : error.pos]
        lines, column = read.count("\n"), len(read.rpartition("\n")[2]) + 1
        place = f"on line {self._number + lines}, column {column}" if lines else f"at character {column} of the object"
        return f"it is not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting')} {place})"

    def _read_more(self) -> bool:
        """Doubles what is held, so that a long line is parsed a few times only."""
        held = len(self._buffer) - self._at
        if held >= LONGEST_LINE:
            raise _Invalid(f"the object is longer than the limit of {LONGEST_LINE} characters")
        more = self._stream.read(min(max(self._chunk, held), LONGEST_LINE - held))
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _advance(self, to: int) -> None:
        self._number += self._buffer.count("\n", self._at, to)
        self._at = to


def _checked(number: int, text: str, fields: dict[str, Any]) -> Line:
    if "message" not in fields:
        raise _Invalid(f"it has no `message`. {_FORM}")
    if not _KEYS.issuperset(fields):
        unknown = some(sorted(fields.keys() - _KEYS))
        raise _Invalid(f"{unknown} is outside `message` and `headers`, so it would not be sent")
    queue, message, headers = fields.get("queue"), fields["message"], fields.get("headers")
    if queue is not None and (not isinstance(queue, str) or not queue):
        raise _Invalid("`queue` is not a name in quotes")
    job = message.get("message_id") if isinstance(message, dict) and message.get("actor_name") is not None else None
    outcome = {"status"} if job is not None or "archived_at" in fields else set()
    return Line(
        number,
        text,
        queue,
        _original(fields),
        job.decode() if isinstance(job, bytes) else job if isinstance(job, str) else None,
        bool(headers.keys() - outcome) if isinstance(headers, dict) else headers is not None,
        any(fields.get(key) is not None for key in ("msg_id", "enqueued_at", "archived_at")),
    )


def _original(fields: dict[str, Any]) -> Original | None:
    queue, msg_id, enqueued_at, archived_at = map(fields.get, ("queue", "msg_id", "enqueued_at", "archived_at"))
    if queue is None or msg_id is None or enqueued_at is None:
        return None
    digits = _MSG_ID.fullmatch(msg_id.decode() if isinstance(msg_id, bytes) else str(msg_id))
    if not digits or int(digits[1]) >= 2**63:
        raise _Invalid("`msg_id` is not the whole number that was exported")
    try:
        times = parse_stamp(enqueued_at), None if archived_at is None else parse_stamp(archived_at)
    except (TypeError, ValueError):
        raise _Invalid("`enqueued_at` or `archived_at` is not the time that was exported") from None
    return Original(queue, int(digits[1]), *times)


def _require_utf8(text: str) -> None:
    if not text.isascii() and _NOT_UTF8.search(text):
        raise _Invalid("it is not UTF-8 text. Save the file as UTF-8, uncompressed")


def _refuse_constant(word: str) -> NoReturn:
    raise _Invalid(f"{word} is not valid JSON")


def _as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, dummy)] = Counter(name for name, value in pairs).most_common(1)
        raise _Invalid(f"an object has the key {some([key])} twice, so one of its values would be lost")
    return fields
