"""A message as any store has it, and the places in it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._common.errors import RecoveryError
from . import json_text

# A place in a message: HEADERS, PROPERTIES or BODY, and then the keys that lead to it.
Path = tuple[str, ...]
HEADERS, PROPERTIES, BODY = "headers", "properties", "payload"
_UNREAD = object()


class Message:
    __slots__ = ("_payload", "body", "headers", "properties")

    def __init__(self, body: bytes, headers: Mapping[str, Any], properties: Mapping[str, Any]) -> None:
        self.body = body
        self.headers = headers
        self.properties = properties
        self._payload: Any = _UNREAD

    @property
    def payload(self) -> Any:
        """The body as JSON, or `json_text.NOT_JSON`."""
        if self._payload is _UNREAD:
            self._payload = json_text.loads(self.body)
        return self._payload

    def at(self, path: Path) -> Any:
        """A replay asks this a dozen times for each message, so the usual case is spelled out."""
        value = self._payload if path[0] is BODY and self._payload is not _UNREAD else getattr(self, path[0])
        if isinstance(value, dict) and len(path) > 1:
            value = value.get(path[1])
            if value is None or len(path) == 2:
                return value
            return value.get(path[2]) if len(path) == 3 and isinstance(value, dict) else value_at(value, path[2:])
        return value_at(value, path[1:])

    def text_at(self, paths: tuple[Path, ...]) -> str | None:
        """From the first of these places that has a text or a number."""
        for path in paths:
            value = self.at(path)
            if value is not None and isinstance(value, (str, int)) and value != "":
                return str(value)
        return None


def value_at(value: Any, keys: tuple[str, ...]) -> Any:
    """Keys lead into text that holds JSON too, which is how several frameworks fill a header."""
    for key in keys:
        if isinstance(value, str):
            value = json_text.loads(value.encode("utf-8", "replace"))
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and key.removeprefix("-").isdecimal() and -len(value) <= int(key) < len(value):
            value = value[int(key)]
        else:
            return None
    return value


def keys_of(path: str, option: str) -> tuple[str, ...]:
    keys = tuple(path.split("."))
    if not all(keys):
        raise RecoveryError(f"{option}: {path!r} is not a field. Give keys joined by dots, such as kwargs.tenant.")
    return keys
