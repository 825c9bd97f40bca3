"""Reading, comparing and editing JSON bodies without changing a digit of their numbers."""

from __future__ import annotations

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from .._common.json_options import plain_json

NOT_JSON: Any = object()
_DECODE = json.JSONDecoder(parse_float=Decimal).decode


def loads(body: bytes) -> Any:
    """The value, with fractions as Decimal, or NOT_JSON."""
    try:
        return _DECODE(body.decode("utf-8-sig" if body[:1] == b"\xef" else "utf-8"))
    except (ValueError, ArithmeticError, RecursionError):
        return NOT_JSON


def dumps(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join([f"{json.dumps(key)}:{dumps(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(dumps, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


def from_option(value: object, option: str) -> Any:
    """An option's value as `loads` would read it."""
    return _DECODE(json.dumps(plain_json(value, option)))


def contains(value: Any, wanted: Any) -> bool:
    """Containment as PostgreSQL's `@>` has it, so that `match` means the same for every store."""
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(key in value and contains(value[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return isinstance(value, list) and all(any(contains(item, part) for item in value) for part in wanted)
    if isinstance(value, float):
        value = Decimal(repr(value))
    return isinstance(value, bool) == isinstance(wanted, bool) and bool(value == wanted)


def merge_patch(value: Any, patch: Any) -> Any:
    """RFC 7386. `value` is not changed."""
    if not isinstance(patch, Mapping):
        return patch
    merged = dict(value) if isinstance(value, dict) else {}
    for key, change in patch.items():
        if change is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), change)
    return merged
