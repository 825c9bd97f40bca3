"""Split a line into whole entries and damage. Every byte that is not white space ends up in one of them."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Union

from .entry import TARGET_FIELDS, Entry

_decoder = json.JSONDecoder()
_OBJECT_START = re.compile(r'\{\s*"')
_FIRST_KEY = re.compile(r'\{\s*"([^"\\]*)"')
_MOST_FALSE_STARTS = 100  # Each costs a pass over the line.
_MOST_DEPTH = 200  # Well below what Python can parse at any depth of its own stack, so all readers agree.
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]+|\\.)*"|[][{}]')
NUL_BYTES = "NUL bytes"


class Damage(NamedTuple):
    offset: int
    length: int
    reason: str

    @property
    def holds_data(self) -> bool:
        """A run of NULs shows a power loss, but there is nothing in it for anyone to recover."""
        return self.reason != NUL_BYTES


Piece = Union[Entry, Damage]


def parse_line(offset: int, line: bytes) -> list[Piece]:
    unmarked = line.lstrip().removeprefix(codecs.BOM_UTF8).lstrip()
    offset += len(line) - len(unmarked)
    raw = unmarked.rstrip()
    if not raw:
        return []
    try:
        parsed = json.loads(raw.decode())
    except (ValueError, RecursionError):
        if raw.startswith((b"#", b"//")):
            return [Damage(offset, len(raw), "commented out")]
        return list(_salvage(offset, raw))
    return [_piece(offset, raw, parsed)]


def too_deep(raw: bytes) -> bool:
    """Whether valid JSON is nested beyond the limit."""
    if len(raw) < 2 * _MOST_DEPTH or raw.count(b"{") + raw.count(b"[") <= _MOST_DEPTH:
        return False
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(raw):
        depth += (token[0] in b"{[") - (token[0] in b"}]")
        if depth > _MOST_DEPTH:
            return True
    return False


def _piece(offset: int, raw: bytes, parsed: object) -> Piece:
    if not isinstance(parsed, dict):
        return Damage(offset, len(raw), "JSON that is no object")
    if too_deep(raw):
        return Damage(offset, len(raw), f"nested more than {_MOST_DEPTH} deep")
    return Entry.of(offset, raw, parsed)


def _salvage(offset: int, raw: bytes) -> Iterator[Piece]:
    text = raw.decode("utf-8", "surrogateescape")
    done = 0
    for start, end, parsed in _whole_objects(text):
        before, found = _bytes(text[done:start]), _bytes(text[start:end])
        yield from _damage(offset, before)
        offset += len(before)
        yield _piece(offset, found, parsed) if _is_utf8(found) else Damage(offset, len(found), "not UTF-8")
        offset += len(found)
        done = end
    yield from _damage(offset, _bytes(text[done:]))


def _whole_objects(text: str) -> Iterator[tuple[int, int, dict[str, Any]]]:
    position = fragment = false_starts = 0
    while false_starts < _MOST_FALSE_STARTS and (found := _OBJECT_START.search(text, position)):
        start = found.start()
        try:
            parsed, position = _decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            position = start + 1
            false_starts += 1
            continue
        if _stands_alone(parsed, text, fragment, start, position):
            yield start, position, parsed
            fragment = position


def _stands_alone(parsed: dict[str, Any], text: str, fragment: int, start: int, end: int) -> bool:
    """Tell an entry that is glued to a torn one from an object nested inside the torn one."""
    before = text[max(fragment, start - 200) : start].rstrip()
    if not before.endswith((":", ",", "[")) or before == ",":
        return True
    if text[end : end + 20].lstrip().startswith((",", "]", "}")):
        return False
    # It sits where a value could. Only something that looks like the torn entry's sibling is taken for one.
    first_key = _FIRST_KEY.search(text, fragment, min(start, fragment + 200))
    sibling = all(name in parsed for name in TARGET_FIELDS) or (first_key is not None and first_key[1] in parsed)
    return sibling and "ts" in parsed


def _damage(offset: int, gap: bytes) -> Iterator[Damage]:
    raw = gap.strip()
    if not raw or raw == codecs.BOM_UTF8:
        return
    reason = "torn or not JSON" if _is_utf8(raw) else "torn or not UTF-8"
    yield Damage(offset + len(gap) - len(gap.lstrip()), len(raw), reason if raw.strip(b"\0 ") else NUL_BYTES)


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _is_utf8(raw: bytes) -> bool:
    return raw.decode(errors="replace").encode() == raw
