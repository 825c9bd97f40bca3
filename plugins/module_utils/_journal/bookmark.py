"""Where the next run with a deadline starts to read, so that it does not spend its time on the same lines again.

This only orders the work. That run goes on to the end and then round to this place, so a wrong one hides nothing.
"""

from __future__ import annotations

import json
from contextlib import suppress
from typing import NamedTuple

from .._common.directory import Directory
from .names import BOOKMARK


class Bookmark(NamedTuple):
    file: str
    inode: int
    offset: int


def load_bookmark(directory: Directory) -> Bookmark | None:
    try:
        stored = json.loads(directory.read(BOOKMARK))
        return Bookmark(str(stored["file"]), int(stored["inode"]), int(stored["offset"]))
    except (OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None


def save_bookmark(directory: Directory, bookmark: Bookmark | None) -> bool:
    """True if that changed anything."""
    with suppress(OSError):
        if bookmark:
            directory.replace(BOOKMARK, [json.dumps({"format": 1, **bookmark._asdict()}).encode() + b"\n"])
            return True
        if directory.stat(BOOKMARK):
            directory.remove(BOOKMARK)
            return True
    return False
