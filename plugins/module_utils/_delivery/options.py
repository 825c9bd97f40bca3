"""The `receiver` option, and the receiver that it describes."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, TypedDict

from .._common.errors import RecoveryError
from .._postgres.options import connection_options
from .command import CommandReceiver
from .palace import PalaceReceiver
from .pgmq import PgmqReceiver
from .receiver import Receiver, checked_timeout
from .web import HttpReceiver

_WEB = (
    *("url", "secret_url", "headers", "secret_headers", "health", "outcomes", "failure_body"),
    *("validate_certs", "ca_path", "client_cert", "client_key"),
)
# The options of each type. The first one is required.
_TAKES = {
    "palace": (*_WEB, "api_key", "endpoint"),
    "http": _WEB,
    "command": ("argv",),
    "pgmq": ("queue", "drop_fields", *connection_options()),
}


class DeliveryParams(TypedDict):
    receiver: Mapping[str, Any] | None  # Its keys depend on its type. `build_receiver` checks them.
    max_consecutive_failures: int


def delivery_options(raw_params: Mapping[str, Any]) -> dict[str, Any]:
    """The argument spec of the documentation fragment `receiver`."""
    return {
        "receiver": {"type": "dict", "options": receiver_options(raw_params.get("receiver"))},
        "max_consecutive_failures": {"type": "int", "default": 5},
    }


def receiver_options(given: object = None) -> dict[str, Any]:
    """hookd checks its routes against these too."""
    return {
        "type": {"type": "str", "choices": list(_TAKES), "required": True},
        "timeout": {"type": "float"},
        "url": {"type": "str"},
        "secret_url": {"type": "str", "no_log": True},
        "api_key": {"type": "str", "no_log": True},
        "endpoint": {"type": "str"},
        "headers": {"type": "dict"},
        "secret_headers": {"type": "dict", "no_log": True},
        "health": {"type": "raw"},
        "outcomes": {"type": "dict"},
        "failure_body": {"type": "str"},
        "validate_certs": {"type": "bool"},
        "ca_path": {"type": "path"},
        "client_cert": {"type": "path"},
        "client_key": {"type": "path", "no_log": False},
        "argv": {"type": "list", "elements": "str"},
        "queue": {"type": "str"},
        "drop_fields": {"type": "list", "elements": "str"},
        **connection_options(given),
    }


def with_environment(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, with what a palace receiver takes from MemPalace's variables."""
    given = {name: value for name, value in options.items() if value is not None}
    if "secret_url" in given:
        given["url"] = given["secret_url"]
    if given["type"] == "palace":
        given.setdefault("url", os.environ.get("PALACE_DAEMON_URL"))
        given.setdefault("api_key", os.environ.get("PALACE_API_KEY"))
    return given


def build_receiver(options: Mapping[str, Any]) -> Receiver:
    """Checks the options and connects to nothing."""
    given = with_environment(options)
    kind = given["type"]
    stray = sorted(set(given) - {"type", "timeout", *_TAKES[kind]})
    if stray:
        raise RecoveryError(
            f"receiver.{stray[0]} does not apply to type {kind}, which takes {', '.join(_TAKES[kind])}."
        )
    if not given.get(_TAKES[kind][0]):
        otherwise = " Give it, or set PALACE_DAEMON_URL in the task's environment." if kind == "palace" else ""
        raise RecoveryError(f"receiver.{_TAKES[kind][0]} is required for type {kind}.{otherwise}")
    if not given.get("endpoint", "/").startswith("/"):
        raise RecoveryError("receiver.endpoint must be a path such as /silent-save.")

    receiver: Receiver
    if kind == "command":
        receiver = CommandReceiver(given["argv"])
    elif kind == "pgmq":
        receiver = PgmqReceiver({**dict.fromkeys(receiver_options()), **given})
    else:
        receiver = PalaceReceiver(given) if kind == "palace" else HttpReceiver(given)
    receiver.timeout = checked_timeout(given.get("timeout", receiver.timeout), "receiver.timeout")
    return receiver
