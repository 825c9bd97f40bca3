"""One message, and what it says about its job in the terms of Remoulade, Dramatiq, Celery and the broker."""

from __future__ import annotations

from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

from .._common.times import format_seconds
from . import json_text
from .properties import Properties, decode

_UNREAD = object()
_MOST_REPLAYS = 2**62  # So that one more still fits a header.
# Where applications, Spring AMQP and MassTransit put the error.
_ERROR_HEADERS = ("error", "x-error", "x-exception-message", "MT-Fault-Message")


class Death(NamedTuple):
    queue: str
    reason: str
    time: int | None
    times: int


class Message:
    __slots__ = ("_payload", "body", "properties", "redelivered", "tag")

    def __init__(self, tag: int, redelivered: bool, properties: Properties, body: bytes) -> None:
        self.tag = tag
        self.redelivered = redelivered
        self.properties = properties
        self.body = body
        self._payload: Any = _UNREAD

    def fingerprint(self) -> str:
        """Equal only for messages that can stand in for each other."""
        return blake2b(self.properties.identity + self.body, digest_size=10).hexdigest()

    @property
    def payload(self) -> Any:
        if self._payload is _UNREAD:
            self._payload = json_text.loads(self.body)
        return self._payload

    def field(self, *path: str) -> Any:
        return value_at(self.celery_call or self.payload, path)

    @property
    def celery_call(self) -> dict[str, Any] | None:
        """Celery's body is a list. This names its parts as Remoulade and Dramatiq do."""
        if b"task" in self.properties.table and isinstance(self.payload, list) and len(self.payload) == 3:
            return dict(zip(("args", "kwargs", "embed"), self.payload))
        return None

    @property
    def actor_name(self) -> str | None:
        return _first_text(self.field("actor_name"), self.properties.header("task"), self.field("task"))

    @property
    def message_id(self) -> str | None:
        properties = self.properties
        return _first_text(self.field("message_id"), properties.header("id"), properties.fields.get("message_id"))

    @property
    def deaths(self) -> tuple[Death, ...]:
        """The latest first."""
        return _deaths(self.properties.table.get(b"x-death"))

    @property
    def died_at(self) -> int | None:
        return max((death.time for death in self.deaths if death.time is not None), default=None)

    @property
    def error(self) -> str | None:
        """The recorded error, or else the broker's reason, such as `rejected` or `expired`."""
        recorded = (*map(self.properties.header, _ERROR_HEADERS), self.field("options", "traceback"))
        return _first_text(*recorded, *(death.reason for death in self.deaths))

    def tracked(self, key: str) -> Any:
        """From `x-recovery`. The retries of Remoulade and Dramatiq drop headers, and keep a job's options."""
        return value_at(self.properties.header("x-recovery"), (key,)) or self.field("options", "x-recovery", key)

    @property
    def replays(self) -> int:
        count = self.tracked("replays")
        return min(count, _MOST_REPLAYS) if isinstance(count, int) and count > 0 else 0


def stamp(seconds: float | None) -> str | None:
    if seconds is None or not 0 <= seconds < 253402300800:
        return None
    return format_seconds(seconds)


def value_at(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        elif isinstance(value, dict):
            value = value.get(key)
        else:
            return None
    return value


def _whole(value: object) -> int | None:
    return value if isinstance(value, int) else None


def _first_text(*values: object) -> str | None:
    return next((str(value) for value in values if isinstance(value, (str, int)) and value != ""), None)


@lru_cache(maxsize=64)
def _deaths(header: bytes | None) -> tuple[Death, ...]:
    entries = decode(header) if header else None
    return tuple(
        Death(entry["queue"], str(entry.get("reason")), _whole(entry.get("time")), _whole(entry.get("count")) or 1)
        for entry in (entries if isinstance(entries, list) else ())
        if isinstance(entry, dict) and isinstance(entry.get("queue"), str)
    )
