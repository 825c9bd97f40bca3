"""Words and numbers as the console and the reports show them."""

from __future__ import annotations

from collections.abc import Sequence


def one_line(text: str) -> str:
    """Escape what would steer a terminal, start a line of its own in a pipeline's log, or break XML."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f}{unit}"
    return f"{max(0, seconds):.0f}s"


def few(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("ry") else noun.removesuffix("s") + "s"
    return f"{count} {noun if count == 1 else plural}"
