"""Making the receiver that the option `receiver` describes."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .._common.errors import RecoveryError
from .command import CommandReceiver
from .options import OPTIONS_BY_TYPE, receiver_options
from .palace import PalaceReceiver
from .pgmq import PgmqReceiver
from .receiver import Receiver, checked_timeout
from .web import HttpReceiver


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
    stray = sorted(set(given) - {"type", "timeout", *OPTIONS_BY_TYPE[kind]})
    if stray:
        raise RecoveryError(
            f"receiver.{stray[0]} does not apply to type {kind}, which takes {', '.join(OPTIONS_BY_TYPE[kind])}."
        )
    if not given.get(OPTIONS_BY_TYPE[kind][0]):
        otherwise = " Give it, or set PALACE_DAEMON_URL in the task's environment." if kind == "palace" else ""
        raise RecoveryError(f"receiver.{OPTIONS_BY_TYPE[kind][0]} is required for type {kind}.{otherwise}")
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
