"""The file by which a directory says that it is a hookd route's, and that only hookd sends from it."""

from __future__ import annotations

import os

from .errors import RecoveryError

MARKER = "hookd-route.json"
JOURNAL = "journal"
LEDGER = "ledger"


def route_of(path: str) -> str | None:
    """The directory of the route whose journal or ledger `path` is, if any."""
    directory, name = os.path.split(os.path.realpath(path))
    return directory if name in (JOURNAL, LEDGER) and os.path.lexists(os.path.join(directory, MARKER)) else None


def refuse_route(path: str) -> None:
    route = route_of(path)
    if route:
        raise RecoveryError(
            f"{path} belongs to the hookd route {os.path.basename(route)!r}, and only hookd sends its requests. "
            "Start hookd, release the route with hookd_route, or unblock it with ledger_resolve."
        )
