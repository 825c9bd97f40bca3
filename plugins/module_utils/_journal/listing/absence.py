"""What to say of a journal that does not exist, and which directory was probably meant."""

from __future__ import annotations

import os
from contextlib import suppress

from ..._common.text import printable
from .names import Name, holds_lines
from .patterns import FilePatterns

_LEAST_LIKENESS = 0.7


def absence_warnings(path: str, patterns: FilePatterns) -> list[str]:
    return missing_parent(path) + probably_mistyped(path, similar_journal(path, patterns))


def probably_mistyped(path: str, similar: str | None) -> list[str]:
    return [f"{path} does not exist, but {similar} holds journal files. Is that the one?"] if similar else []


def missing_parent(path: str) -> list[str]:
    """A journal is made by its first entry, so only a missing parent suggests a wrong path."""
    parent = os.path.dirname(os.path.abspath(path))
    if os.path.isdir(parent):
        return []
    return [f"{parent} does not exist, so nothing is known about {path}. Check the path, the host and the user."]


def similar_journal(path: str, patterns: FilePatterns) -> str | None:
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
