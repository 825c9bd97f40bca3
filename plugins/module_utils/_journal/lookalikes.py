"""For a journal that does not exist: the directory that was probably meant."""

from __future__ import annotations

import os
from contextlib import suppress

from .._common.text import printable
from .names import DEFAULT_PATTERNS, FilePatterns, Name, holds_lines

_LEAST_LIKENESS = 0.7


def similar_journal(path: str, patterns: FilePatterns = DEFAULT_PATTERNS) -> str | None:
    """The sibling of `path` with the most similar name, among those that hold journal files."""
    parent, wanted = os.path.split(os.path.abspath(path))
    try:
        likeness = {name: _likeness(wanted.lower(), name.lower()) for name in os.listdir(parent) if name != wanted}
    except OSError:
        return None
    for name in sorted(likeness, key=lambda name: (-likeness[name], name)):
        if likeness[name] < _LEAST_LIKENESS:
            break
        with suppress(OSError):
            origins = (Name.parse(file).origin for file in os.listdir(os.path.join(parent, name)))
            if any(patterns.selects(origin) or holds_lines(origin) for origin in origins):
                return printable(os.path.join(parent, name))
    return None


def _likeness(one: str, other: str) -> float:
    # A module's imports cost time on every run, and few runs come here.
    from difflib import SequenceMatcher

    shorter, longer = sorted((one, other), key=len)
    extended = len(shorter) >= 4 and shorter in longer  # As `pending` and `pending_queue`.
    return max(SequenceMatcher(None, one, other).ratio(), _LEAST_LIKENESS * extended)
