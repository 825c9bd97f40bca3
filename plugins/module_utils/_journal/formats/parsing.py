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
    """The objects that are entries, as opposed to values inside a torn entry."""
    position = taken = false_starts = 0
    torn, torn_reaches = 0, 0  # Where the last torn object starts, and how far it is valid JSON.
    while false_starts < _MOST_FALSE_STARTS and (found := _OBJECT_START.search(text, position)):
        start = found.start()
        try:
            parsed, position = _decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            if start >= torn_reaches:
                torn = start
            torn_reaches = max(torn_reaches, getattr(error, "pos", len(text)))
            position = start + 1
            false_starts += 1
            continue
        follows_an_entry = start - taken < 20 and text[taken:start].strip() in ("", ",")
        if not follows_an_entry and text[position : position + 20].lstrip().startswith((",", "]", "}")):
            continue
        if position > torn_reaches or _is_sibling(parsed, text[torn : torn + 200]):
            yield start, position, parsed
            taken = position


def _is_sibling(parsed: dict[str, Any], torn: str) -> bool:
    """An object where the torn entry could have a value is taken for the next entry only if it looks like one."""
    first_key = _FIRST_KEY.match(torn)
    alike = all(name in parsed for name in TARGET_FIELDS) or (first_key is not None and first_key[1] in parsed)
    return alike and "ts" in parsed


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
