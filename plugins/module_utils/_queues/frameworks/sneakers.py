"""Sneakers and its successor Kicks, for Ruby, with the handler Maxretry. It counts retries by `x-death`."""

from __future__ import annotations

import base64
from typing import Any

from ..messages.message import Message, Path
from .framework import Framework, body, has_header, has_keys, header


def _latest(key: str) -> tuple[Path, Path]:
    """After a second failure, `retry_info` is a list with the latest first."""
    return header("retry_info", key), header("retry_info", "0", key)


def _with_properties(content: bytes, stored: Any, message: Message) -> Message:
    properties = dict(stored) if isinstance(stored, dict) else dict(message.properties)
    headers = properties.pop("headers", None)
    return Message(content, headers if isinstance(headers, dict) else {}, properties)


def _backtrace(message: Message) -> str | None:
    """Kicks has a list of frames. Sneakers joins them with commas."""
    places = _latest("backtrace") if "retry_info" in message.headers else (body("backtrace"),)
    frames = next(filter(None, map(message.at, places)), None)
    if isinstance(frames, list):
        return "\n".join(map(str, frames))
    return frames.replace("', ", "'\n") if isinstance(frames, str) else None


def _unwrap_sneakers(message: Message) -> Message | None:
    try:
        return _with_properties(base64.b64decode(message.at(body("payload"))), message.at(body("properties")), message)
    except (ValueError, TypeError):
        return None


def _unwrap_kicks(message: Message) -> Message:
    return _with_properties(message.body, next(filter(None, map(message.at, _latest("properties"))), None), message)


SNEAKERS = Framework(
    "Sneakers",
    has_keys("error", "num_attempts", "failed_at", "payload"),
    failure_queues=("{}-error",),
    delay_queues=("{}-retry",),
    error=(body("error"),),
    error_type=(body("error_class"),),
    error_trace=_backtrace,
    failed_at=(body("failed_at"),),
    keeps_failures=True,
    unwrap=_unwrap_sneakers,
)

KICKS = SNEAKERS._replace(
    name="Kicks",
    recognises=has_header("retry_info"),
    error=_latest("error"),
    error_type=_latest("error_class"),
    failed_at=_latest("failed_at"),
    unwrap=_unwrap_kicks,
)
