"""Files of JSON in any layout: one object, an array of objects, or several of those in a row.

Each object is given as if it were a line, so everything after this treats it as one. It is erased where it stands,
like a line. That leaves commas with nothing between them, which this reader passes over and `stray_commas` finds.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import BinaryIO

from .lines import LINE_LIMIT, Line
from .parsing import Damage

_decoder = json.JSONDecoder()
_BLANK = re.compile(rb"(?:[ \t\r\n]+|\xef\xbb\xbf)*")
_NEXT_OBJECT = re.compile(rb"\n(?=\{)|\0(?=\{)")
_LOG_PREFIX = re.compile(rb"\[(?:[A-Z]|\d+[-:/])")  # As `[INFO]` and `[2026-12-24]`, which open no array.
_COMMENT = re.compile(rb"(?:#|//|```)[^\n]*(?=\n)")
_BREAKS_TO_SPACES = bytes.maketrans(b"\r\n", b"  ")
_CHUNK = 1 << 16
_PUNCTUATION = (b"[", b"]", b",")


def one_line(raw: bytes) -> bytes:
    """JSON has line breaks only where a space means the same."""
    return raw.translate(_BREAKS_TO_SPACES)


def read_objects(stream: BinaryIO, end: int) -> Iterator[Line]:
    """The offset and bytes of each object, and the damage between them."""
    for offset, token in _tokens(_Reader(stream, end)):
        if token not in _PUNCTUATION:
            yield offset, one_line(token) if isinstance(token, bytes) else token


def stray_commas(stream: BinaryIO, end: int, stop: float) -> Iterator[int]:
    """The offsets of the commas that make an array invalid, up to the first value at or after `stop`."""
    comma, after_value = None, False
    for offset, token in _tokens(_Reader(stream, end)):
        if token == b",":
            if after_value:
                comma = offset
            else:
                yield offset
        else:
            if token == b"]" and comma is not None:
                yield comma
            if offset >= stop:
                return
            comma = None
        after_value = token not in (b"[", b",")


def _tokens(reader: _Reader) -> Iterator[Line]:
    while first := reader.skip_blanks():
        offset = reader.offset
        if first in _PUNCTUATION and not _LOG_PREFIX.match(reader.peek(16)):
            yield offset, reader.take(1)
            continue
        if first in b"#/`" and (comment := _COMMENT.match(reader.peek(1 << 10))):
            yield offset, Damage(offset, len(reader.take(comment.end())), "commented out")
            continue
        length, whole = _value_ahead(reader)
        if whole and first == b"{":
            yield offset, reader.take(length)
        elif whole and _is_member(reader, length):
            reader.take(length)
            yield offset, Damage(offset, length, "JSON that is no object")
        else:
            reader.take(max(0, length - 1))  # Whatever is whole up to there is a value inside this one.
            _skip_damage(reader)
            reason = f"longer than {LINE_LIMIT >> 20} MiB" if length == LINE_LIMIT else "torn or not JSON"
            yield offset, Damage(offset, reader.offset - offset, reason)


def _value_ahead(reader: _Reader) -> tuple[int, bool]:
    """How far what starts here is valid JSON, and whether that is a whole value."""
    size = 1 << 10
    while True:
        ahead = reader.peek(size)
        try:
            return _decoder.raw_decode(ahead.decode("latin-1"))[1], True  # A character a byte. UTF-8 is checked later.
        except json.JSONDecodeError as error:
            cut_off = error.pos > size - 16 or error.msg.startswith("Unterminated string")
            if len(ahead) < size or not cut_off:
                return error.pos, False
        except (ValueError, RecursionError):
            return 0, False
        if size == LINE_LIMIT:
            return size, False
        size = min(8 * size, LINE_LIMIT)


def _is_member(reader: _Reader, length: int) -> bool:
    """Whether what follows the value that starts here shows it to be part of something larger."""
    return reader.peek(length + 256)[length:].lstrip().startswith((b",", b"]", b"}"))


def _skip_damage(reader: _Reader) -> None:
    """Go on to a whole object that starts a line and stands alone."""
    size = 256
    while ahead := reader.peek(size + 1):
        found = _NEXT_OBJECT.search(ahead)
        reader.take(found.end() if found else min(size, len(ahead)))
        size = 256 if found else min(2 * size, _CHUNK)
        if found:
            length, whole = _value_ahead(reader)
            if whole and not _is_member(reader, length):
                return
            reader.take(max(0, length - 1))


class _Reader:
    """Looks ahead without seeking back, which a gzipped stream could only do by starting again."""

    def __init__(self, stream: BinaryIO, end: int) -> None:
        self.offset = stream.seek(0)
        self._stream = stream
        self._unread = end
        self._buffer = b""
        self._at = 0

    def peek(self, size: int) -> bytes:
        self._fill(size)
        return self._buffer[self._at : self._at + size]

    def take(self, size: int) -> bytes:
        taken = self.peek(size)
        self._at += len(taken)
        self.offset += len(taken)
        return taken

    def skip_blanks(self) -> bytes:
        """The next byte that is no white space and no byte-order mark. Empty at the end."""
        while True:
            self._fill(3)
            blank = _BLANK.match(self._buffer, self._at)
            if blank is None or not self.take(blank.end() - self._at):
                return self.peek(1)

    def _fill(self, size: int) -> None:
        if self._unread and len(self._buffer) - self._at < size:
            more = self._stream.read(min(self._unread, max(size, _CHUNK)))
            self._buffer, self._at = self._buffer[self._at :] + more, 0
            self._unread = self._unread - len(more) if more else 0
