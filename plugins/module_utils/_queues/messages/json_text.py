"""Reading, comparing and editing JSON bodies without changing a digit of their numbers."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ..._common.json_options import plain_json

NOT_JSON: Any = object()
_DEEPEST = 200  # A deeper value could not be written again within Python's limit on recursion.
_DECODE = json.JSONDecoder(parse_float=Decimal).decode
_ENCODE = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def loads(body: bytes) -> Any:
    """The value, with fractions as Decimal, or NOT_JSON."""
    try:
        value = _DECODE(body.decode("utf-8-sig" if body[:1] == b"\xef" else "utf-8"))
    except (ValueError, ArithmeticError, RecursionError):
        return NOT_JSON
    may_be_deep = len(body) > 2 * _DEEPEST and body.count(b"[") + body.count(b"{") > _DEEPEST
    return NOT_JSON if may_be_deep and _is_too_deep(value) else value


def dumps(value: Any) -> str:
    try:
        return _ENCODE(value)
    except TypeError:  # It cannot write a Decimal.
        return _dumps_with_decimals(value)


def is_standard(value: Any) -> bool:
    """False if it holds NaN or Infinity, which Python reads and writes, and other readers of JSON refuse."""
    if isinstance(value, (dict, list)):
        return all(map(is_standard, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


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


def _dumps_with_decimals(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join([f"{_ENCODE(key)}:{_dumps_with_decimals(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_dumps_with_decimals, value)) + "]"
    return str(value) if isinstance(value, Decimal) else _ENCODE(value)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for dummy in range(_DEEPEST):
        containers = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, (dict, list)))
        level = [item for container in containers for item in container]
    return bool(level)
