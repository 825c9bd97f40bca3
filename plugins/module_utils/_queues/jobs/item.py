"""What the report shows of one stuck item. Any kind of store makes these, so this imports nothing of the engine."""

from __future__ import annotations

from typing import TypedDict


class Item(TypedDict):
    """One failure, for the report's browser. Each text is cut at 2,000 characters."""

    queue: str
    id: str | None
    name: str | None
    time: str | None
    cause: str  # Its label.
    error: str | None
    payload: str
    headers: str  # As JSON.
