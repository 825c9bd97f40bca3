"""Who resolved what and why, from a ledger's audit file. It also knows of runs that were killed before their report."""

from __future__ import annotations

import json
import os
from collections import deque
from contextlib import suppress

from .._common.directory import Directory
from .._common.text import printable
from .reading import Decision

MOST_DECISIONS = 10
_MOST_LINES = 10_000
_MOST_IDS = 20


def read_decisions(ledger_path: str) -> list[Decision]:
    """The latest, newest first. Lines of the same minute, person, reason and resolution are one decision."""
    parent, name = os.path.split(ledger_path)
    directory = Directory.find(parent)
    if directory is None:
        return []
    with directory:
        lines = deque(directory.lines(f"{name}.audit.jsonl"), _MOST_LINES)
    grouped: dict[tuple[str, ...], tuple[str, dict[str, None]]] = {}
    for line in lines:
        with suppress(ValueError, TypeError, KeyError):  # A kill can tear a line.
            audit = json.loads(line)
            when, who, why, what, record_id = (
                printable(str(audit[key]), 500) for key in ("when", "who", "why", "resolution", "id")
            )
            if what == "probe":
                what = "probe: " + ("arrived" if str(audit["after"]).startswith("delivered") else "did not arrive")
            grouped.setdefault((when[:16], who, why, what), (when, {}))[1][record_id] = None
    return [
        Decision(when, who, why, what, list(ids)[:_MOST_IDS], len(ids))
        for (dummy, who, why, what), (when, ids) in reversed(list(grouped.items())[-MOST_DECISIONS:])
    ]
