"""Looking for plain text in a job."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..messages import json_text


def has_text(value: Any, wanted: str) -> bool:
    """In any key or value, whatever its case. `wanted` is in lower case."""
    return any(wanted in text.lower() for text in _texts(value))


def body_has_text(body: bytes, wanted: str) -> bool:
    """JSON can write any character as an escape, so a body with one is read as JSON too."""
    text = body.decode("utf-8", "replace")
    if wanted in text.lower():
        return True
    payload = json_text.loads(body) if "\\" in text else json_text.NOT_JSON
    return payload is not json_text.NOT_JSON and has_text(payload, wanted)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _texts(inner)
    elif isinstance(value, bytes):
        yield value.decode("utf-8", "replace")
    elif value is not None:
        yield str(value)
