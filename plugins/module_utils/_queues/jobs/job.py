"""What a message says about its job, in the terms of the framework that wrote it."""

from __future__ import annotations

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from ..._common.times import format_seconds, parse_stamp
from ..frameworks.framework import body, header, prop
from ..frameworks.registry import framework_of
from ..messages.message import Message, value_at

TRACKING = "x-recovery"
_MOST_REPLAYS = 2**62  # So that one more still fits a header.
_LAST_SECOND = 253402300800
# Where applications without a framework put these.
_ERRORS = (header("error"), header("x-error"))
_IDS = (body("message_id"), header("id"), prop("message_id"))
_NAMES = (body("actor_name"), body("task"), header("task"))


class Job:
    """A driver adds what its server has recorded, through `failed_at` and `reason`."""

    _tracking: dict[str, Any] | None = None

    def __init__(self, stored: Message) -> None:
        self.stored = stored
        self.framework = framework = framework_of(stored)
        unwrapped = framework.unwrap(stored) if framework.unwrap else stored
        self.is_damaged = unwrapped is None  # Its framework's wrapper cannot be opened.
        self.message = unwrapped or stored  # As the worker got it.

    @property
    def id(self) -> str | None:
        return self.stored.text_at(self.framework.job_id) or self.message.text_at(_IDS)

    @property
    def name(self) -> str | None:
        return self.stored.text_at(self.framework.job_name) or self.message.text_at(_NAMES)

    @property
    def payload(self) -> Any:
        """With names for its parts, where the framework has only a list."""
        payload, parts = self.message.payload, self.framework.parts
        return (
            dict(zip(parts, payload)) if parts and isinstance(payload, list) and len(payload) == len(parts) else payload
        )

    @property
    def error_message(self) -> str | None:
        return self.stored.text_at(_ERRORS + self.framework.error)

    @property
    def recorded_error(self) -> str | None:
        """Its type, message and stack trace, as its language prints them."""
        framework, message = self.framework, self.error_message
        if not (framework.error_type or framework.error_trace):
            return message
        kind = self.stored.text_at(framework.error_type)
        trace = framework.error_trace(self.stored) if framework.error_trace else None
        if trace and trace.startswith(kind or "") and (message or "") in trace:
            return trace
        return "\n".join(filter(None, (": ".join(filter(None, (kind, message))), trace))) or None

    @property
    def reason(self) -> str | None:
        """What the server says of the failure."""
        return None

    @property
    def error(self) -> str | None:
        return self.recorded_error or self.reason

    @property
    def failed_at(self) -> float | None:
        return seconds_of(self.stored.text_at(self.framework.failed_at)) if self.framework.failed_at else None

    @property
    def expires_at(self) -> float | None:
        """When its worker will start to refuse it."""
        framework = self.framework
        if framework.expires:
            return seconds_of(self.message.at(framework.expires))
        if framework.max_age_ms and framework.created_ms:
            age = self.message.at(framework.max_age_ms)
            created = age and self.message.at(framework.created_ms)
            if age and isinstance(age, (int, Decimal)) and isinstance(created, int):
                return float(min(created + age, _LAST_SECOND * 1000) / 1000)
        return None

    @property
    def has_side_effects(self) -> bool:
        return any(all(map(self.message.at, group)) for group in self.framework.side_effects)

    @property
    def tracking(self) -> dict[str, Any]:
        """What the last replay wrote."""
        if self._tracking is None:
            found = self.message.headers.get(TRACKING)
            if found is None and self.framework.tracking:
                found = self.message.at(self.framework.tracking)
            self._tracking = found if isinstance(found, dict) else {}
        return self._tracking

    @property
    def replays(self) -> int:
        count = self.tracking.get("replays")
        return min(count, _MOST_REPLAYS) if isinstance(count, int) and count > 0 else 0

    def field(self, path: str) -> Any:
        """`actor_name`, a header such as `headers.error`, or keys in the payload."""
        if path == "actor_name":
            return self.name
        if path.startswith("headers."):
            name, headers = path.removeprefix("headers."), self.stored.headers
            return headers[name] if name in headers else value_at(headers, tuple(name.split(".")))
        return value_at(self.payload, tuple(path.split(".")))


def seconds_of(value: object) -> float | None:
    """A time that is written as seconds since 1970, or as text."""
    if isinstance(value, (int, Decimal)):
        return float(value) if 0 <= value < _LAST_SECOND else None
    if isinstance(value, str):
        with suppress(ValueError, OverflowError):
            # NServiceBus has a colon before the fraction of a second.
            return parse_stamp(re.sub(r"(\d\d:\d\d:\d\d):(\d+)", r"\1.\2", value)).timestamp()
    return None


def stamp(seconds: float | None) -> str | None:
    return format_seconds(seconds) if seconds is not None and 0 <= seconds < _LAST_SECOND else None
