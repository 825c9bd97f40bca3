"""EasyNetQ, for .NET. A failure is a JSON document that holds the message and its properties."""

from __future__ import annotations

import base64
import re
from typing import Any

from ..messages.message import Message
from .framework import Framework, body, text_at

# System.Text.Json writes a header as {"Type": n, "Value": v}. These are the types that are not plain JSON.
_BYTES, _LIST, _TABLE, _BINARY = 14, 15, 16, 17


def _recognises(message: Message) -> bool:
    return str(message.properties.get("type")).startswith("EasyNetQ.SystemMessages.Error")


def _unwrap(message: Message) -> Message | None:
    text, stored = message.at(body("Message")), message.at(body("BasicProperties"))
    # The wrapper holds the body as UTF-8, which has destroyed a binary one.
    if not isinstance(text, str) or "\ufffd" in text or not isinstance(stored, dict):
        return None
    properties = {
        re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower(): value
        for name, value in stored.items()
        if value is not None and not name.endswith("Present") and stored.get(f"{name}Present", True)
    }
    try:
        headers = {name: _header(value) for name, value in dict(properties.pop("headers", {})).items()}
        return Message(text.encode(), headers, properties)
    except (ValueError, TypeError, KeyError):
        return None


def _header(value: Any) -> Any:
    """Newtonsoft.Json writes text, which the client has as bytes, in base64."""
    if isinstance(value, str):
        raw = base64.b64decode(value, validate=True)
        try:
            return raw.decode()
        except UnicodeDecodeError:
            return raw
    if isinstance(value, list):
        return list(map(_header, value))
    if not isinstance(value, dict):
        return value
    if "$value" in value:
        return _header(value["$value"])
    if "Type" not in value:
        return {name: _header(inner) for name, inner in value.items() if name != "$type"}
    return _header(value["Value"]) if value["Type"] in (_BYTES, _LIST, _TABLE, _BINARY) else value.get("Value")


EASYNETQ = Framework(
    "EasyNetQ",
    _recognises,
    job_name=(body("BasicProperties", "Type"),),
    failure_queues=("EasyNetQ_Default_Error_Queue",),
    origin=text_at(body("Queue")),
    exchange=(body("Exchange"),),
    routing_key=(body("RoutingKey"),),
    error=(body("Exception"),),
    failed_at=(body("DateTime"),),
    keeps_failures=True,
    unwrap=_unwrap,
)
