"""What a look at dead letters tells: their causes, groups and samples. It is bounded, however many there are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypedDict

from .._common.text import MOST_GROUPS, printable
from .._common.timeline import Tally
from . import json_text
from .causes import cause_of, gist
from .message import Message, stamp, value_at

OTHER = "other"  # The group of all that come after MOST_GROUPS others.
_MOST_CAUSES_TRACKED = 2000
_MOST_TEXT = 500
_MOST_BODY = 10000
_MOST_BODY_OF_SERIES = 2000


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


class Series:
    """The messages that have one cause, or one value of a field. It describes the first of them."""

    def __init__(self, first: Message, payloads: bool) -> None:
        self.count = 0
        self.deaths = Tally()
        self.sample = describe_message(first)
        self.body = _body(first, _MOST_BODY_OF_SERIES) if payloads else None

    def add(self, message: Message) -> None:
        self.count += 1
        if message.died_at is not None:
            self.deaths.add(message.died_at)


class Summary:
    def __init__(self, group_by: Sequence[str], samples: int, payloads: bool) -> None:
        self.examined = 0
        self.oldest: int | None = None
        self.samples: list[dict[str, Any]] = []
        self.groups: dict[str, dict[str, Series]] = {field: {} for field in group_by}
        self._causes: dict[str | None, Series] = {}
        self._most_samples, self._payloads = samples, payloads

    def add(self, message: Message) -> None:
        self.examined += 1
        if message.died_at is not None:
            self.oldest = min(message.died_at, self.oldest or message.died_at)
        if len(self.samples) < self._most_samples:
            self.samples.append({**describe_message(message), **(_payload(message) if self._payloads else {})})
        for field, groups in self.groups.items():
            label = _label(message, field)
            self._count(groups, label if label in groups or len(groups) < MOST_GROUPS else OTHER, message)
        cause = printable(cause_of(message.error or "")) or None
        if cause in self._causes or len(self._causes) < _MOST_CAUSES_TRACKED:
            self._count(self._causes, cause, message)

    @property
    def by_cause(self) -> dict[str | None, Series]:
        """The most frequent ones."""
        return dict(sorted(self._causes.items(), key=lambda pair: -pair[1].count)[:MOST_GROUPS])

    @property
    def causes(self) -> list[Cause]:
        causes = []
        for name, series in self.by_cause.items():
            timeline = series.deaths.timeline()
            first, last = (timeline["first"], timeline["last"]) if timeline else (None, None)
            causes.append(Cause(cause=name, count=series.count, first=first, last=last, sample=series.sample))
        return causes

    def _count(self, counted: dict[Any, Series], key: str | None, message: Message) -> None:
        if key not in counted:
            counted[key] = Series(message, self._payloads)
        counted[key].add(message)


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
    return {"body": _body(message, _MOST_BODY), "headers": message.properties.headers}


def _body(message: Message, most: int) -> str:
    """As text, which keeps every digit and can be cut."""
    return printable(message.body[: most * 4 + 1].decode("utf-8", "backslashreplace"), most)
