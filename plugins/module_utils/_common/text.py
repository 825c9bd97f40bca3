"""Users' text, made fit for a result or a message."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

MOST_GROUPS = 50


def printable(text: str, most: int | None = None) -> str:
    """Escape what is not UTF-8, which would fail the task, and cut the text at `most` characters."""
    text = text.encode("utf-8", "backslashreplace").decode()
    return text if most is None or len(text) <= most else text[:most] + "..."


def some(names: Sequence[str], most: int = 10) -> str:
    """The first few of `names`, for a message."""
    shown = ", ".join(repr(printable(name, 200)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def key_only(key: object) -> str:
    """A key for a message. YAML reads `{token:secret}`, without the space, as one key."""
    head, colon, dummy = str(key).partition(":")
    return printable(head, 100) + (":... (a space is missing after the colon)" if colon else "")


def tally(counts: Counter[str], label: str, amount: int = 1) -> None:
    """Count under `label`, or under `other` once there are too many labels for a bounded result."""
    counts[label if label in counts or len(counts) < MOST_GROUPS else "other"] += amount
