"""What a look at dead letters tells: their causes, groups and samples. It is bounded, however many there are."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypedDict

from .._common.text import MOST_GROUPS, printable, tally
from . import json_text
from .causes import cause_of, gist
from .message import Message, stamp, value_at

_MOST_CAUSES_TRACKED = 2000
_MOST_TEXT = 500
_MOST_BODY = 10000


class Cause(TypedDict):
    cause: str | None
    count: int
    first: str | None
    last: str | None
    sample: dict[str, Any]


def describe_message(message: Message) -> dict[str, Any]:
    error = message.error
    texts = {"message_id": message.message_id, "actor_name": message.actor_name, "error": error and gist(error)}
    return {
        **{name: text and printable(text, _MOST_TEXT) for name, text in texts.items()},
        "died_at": stamp(message.died_at),
        "replays": message.replays,
    }


class Summary:
    def __init__(self, group_by: Sequence[str], samples: int, payloads: bool) -> None:
        self.examined = 0
        self.oldest: int | None = None
        self.samples: list[dict[str, Any]] = []
        self.groups = {field: Counter[str]() for field in group_by}
        self._causes: dict[str | None, Cause] = {}
        self._most_samples, self._payloads = samples, payloads

    def add(self, message: Message) -> None:
        self.examined += 1
        if message.died_at is not None:
            self.oldest = min(message.died_at, self.oldest or message.died_at)
        for field, counts in self.groups.items():
            tally(counts, _label(message, field))
        if len(self.samples) < self._most_samples:
            self.samples.append({**describe_message(message), **(_payload(message) if self._payloads else {})})
        error = message.error
        self._count(None if error is None else printable(cause_of(error)), message)

    @property
    def causes(self) -> list[Cause]:
        return sorted(self._causes.values(), key=lambda cause: -cause["count"])[:MOST_GROUPS]

    def _count(self, name: str | None, message: Message) -> None:
        died = stamp(message.died_at)
        if name not in self._causes and len(self._causes) < _MOST_CAUSES_TRACKED:
            self._causes[name] = {
                "cause": name,
                "count": 0,
                "first": died,
                "last": died,
                "sample": describe_message(message),
            }
        cause = self._causes.get(name)
        if cause:
            cause["count"] += 1
            if died:
                cause["first"], cause["last"] = min(cause["first"] or died, died), max(cause["last"] or died, died)


def _label(message: Message, field: str) -> str:
    if field == "actor_name":
        value = message.actor_name
    elif field.startswith("headers."):
        value = message.properties.header(field[8:])
        value = value_at(message.properties.headers, tuple(field[8:].split("."))) if value is None else value
    else:
        value = message.field(*field.split("."))
    return printable(value if isinstance(value, str) else json_text.dumps(value), 200)


def _payload(message: Message) -> dict[str, Any]:
    """As text, which keeps every digit and can be cut."""
    body = printable(message.body[: _MOST_BODY * 4].decode("utf-8", "backslashreplace"), _MOST_BODY)
    headers = json.loads(json.dumps(message.properties.headers), parse_constant=str)
    return {"body": body, "headers": headers}
