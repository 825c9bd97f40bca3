"""The `receiver` option."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from .._postgres.options import connection_options

_WEB = (
    *("url", "secret_url", "headers", "secret_headers", "health", "outcomes", "failure_body"),
    *("validate_certs", "ca_path", "client_cert", "client_key"),
)
# The options of each type. The first one is required.
OPTIONS_BY_TYPE = {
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
        "type": {"type": "str", "choices": list(OPTIONS_BY_TYPE), "required": True},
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
