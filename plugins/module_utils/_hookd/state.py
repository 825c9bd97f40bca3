"""hookd's state directory, as the daemon and the modules both see it.

`<state_dir>/<route>/` holds the marker, `journal/`, `ledger`, and an empty file for each hold. hookd keeps a
flock on the state directory while it runs, and one on a route's directory while it delivers from it.
"""

from __future__ import annotations

import json
import os
import re
from typing import Any, TypedDict, cast
from urllib.parse import quote, unquote

from .._common.directory import Directory
from .._common.errors import RecoveryError
from .._common.route_marker import MARKER
from .._common.text import printable
from .._ledger.record import UNCERTAIN, Record
from .progress import STALLED_AFTER

# A route is of format 3 once it may hold webhooks, so that a release that would drop their paths refuses it.
_JSON_ONLY, _WITH_WEBHOOKS = 1, 3
_FORMATS = (1, 2, 3)
ROUTE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
LEDGER_PREFIX = "serve:"
_HOLD = "held-by."


class Marker(TypedDict):
    """What hookd writes down about a route, for the modules."""

    format: int
    idempotent: bool
    journal: str | None  # Another one that the route drains. The next two are its patterns.
    files: list[str] | None
    ignore_files: list[str] | None
    configured: bool
    mode: str
    stalled_after: float


_MARKER_DEFAULTS = Marker(
    format=_JSON_ONLY,
    idempotent=False,
    journal=None,
    files=None,
    ignore_files=None,
    configured=True,
    mode="json",
    stalled_after=STALLED_AFTER,
)


class _DamagedMarker(RecoveryError):
    """Or missing."""


def state_options() -> dict[str, Any]:
    """The argument spec of the documentation fragment `hookd`."""
    return {"state_dir": {"type": "path", "default": "/var/lib/hookd"}}


def route_names(state: Directory) -> list[str]:
    return [
        name
        for name in state.names()
        if ROUTE_NAME.fullmatch(name) and os.path.lexists(os.path.join(state.path, name, MARKER))
    ]


def read_marker(route: Directory) -> Marker:
    try:
        marker = json.loads(route.read(MARKER))
        readable = marker["format"] in _FORMATS
    except (ValueError, TypeError, KeyError) as error:
        raise _DamagedMarker(f"{route.path}/{MARKER} is damaged. Restart hookd, which rewrites it.") from error
    if not readable:
        raise RecoveryError(f"{route.path} was written by a newer release of outage.recovery. Upgrade to read it.")
    return cast(Marker, {**_MARKER_DEFAULTS, **marker})


def write_marker(route: Directory, holds_webhooks: bool = False, **facts: Any) -> None:
    """Writes only a change, so that hookd can start on a full disk."""
    try:
        known = dict(read_marker(route))
    except _DamagedMarker:
        known = {}
    marker = {**known, "format": _WITH_WEBHOOKS if holds_webhooks else known.get("format", _JSON_ONLY), **facts}
    if marker != known:
        route.replace(MARKER, [json.dumps(marker, sort_keys=True).encode() + b"\n"])


def hold_name(owner: str) -> str:
    """The owner is in the name of an empty file, which fits on a full disk."""
    name = _HOLD + quote(owner, safe="@:=", errors="replace")
    if not owner.strip() or len(name) > 200:
        raise RecoveryError("owner must be a short name for who holds the route, such as `recover` or your own.")
    return name


def holders(route: Directory) -> list[str]:
    return [printable(unquote(name.removeprefix(_HOLD))) for name in route.names() if name.startswith(_HOLD)]


def refused(record: Record, code: int) -> Record:
    """It blocks and is resolved as any uncertain record. But it was not processed, so hookd may try it again."""
    return Record.new(UNCERTAIN, attempt=record.next_attempt, rc=code, refused=1)


def is_refused(record: Record) -> bool:
    return record.state == UNCERTAIN and record.number("refused") == 1
