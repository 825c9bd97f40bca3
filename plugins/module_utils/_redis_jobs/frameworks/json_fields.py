"""Setting one field of a JSON object, so that every other byte stays."""

from __future__ import annotations

import json
import re

_VALUE_AT = json.JSONDecoder().raw_decode
_BETWEEN = re.compile(r"[\s:,]*")


def with_field(text: str, keys: tuple[str, ...], value: str) -> str:
    """`text` is an object with at least one field, as are those on the way to the last key. `value` is JSON."""
    span = _span(text, keys[0])
    if span is None:
        return f'{text.rstrip()[:-1]},"{keys[0]}":{value}}}'
    start, end = span
    return text[:start] + (with_field(text[start:end], keys[1:], value) if keys[1:] else value) + text[end:]


def with_present_field(text: str, key: str, value: str) -> str:
    """Quicker, for a key that the object is known to have."""
    before, found, after = text.partition(f'"{key}":')
    if not found or text.count(f'"{key}"') > 1 or after[0].isspace():
        return with_field(text, (key,), value)
    return before + found + value + after[_VALUE_AT(after)[1] :]


def _span(text: str, key: str) -> tuple[int, int] | None:
    """Of a key that occurs twice, readers take the last value."""
    found, at = None, _skip(text, text.index("{") + 1)
    while text[at] != "}":
        name, at = _VALUE_AT(text, at)
        start = _skip(text, at)
        end = _VALUE_AT(text, start)[1]
        found, at = (start, end) if name == key else found, _skip(text, end)
    return found


def _skip(text: str, at: int) -> int:
    between = _BETWEEN.match(text, at)
    return between.end() if between else at
