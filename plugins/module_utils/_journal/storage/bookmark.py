"""Where the next run with a deadline starts to read, so that it does not spend its time on the same lines again.

This only orders the work. That run goes on to the end and then round to this place, so a wrong one hides nothing.
Mines must not overtake those that wait before this place. So it names their directories, and it holds only for a run
that selects the same entries.
"""

from __future__ import annotations

import json
from contextlib import suppress
from typing import NamedTuple

from ..._common.directory import Directory
from ..listing.names import BOOKMARK

FORMAT = 2


class Bookmark(NamedTuple):
    file: str
    inode: int
    offset: int
    waiting_directories: tuple[int, ...] = ()  # See `Entry.mined_directory`.


def load_bookmark(directory: Directory, selection: str) -> Bookmark | None:
    try:
        stored = json.loads(directory.read(BOOKMARK))
        if "selection" in stored and stored["selection"] != selection:
            return None
        waiting = tuple(map(int, stored.get("waiting_directories", ())))
        return Bookmark(str(stored["file"]), int(stored["inode"]), int(stored["offset"]), waiting)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return None


def save_bookmark(directory: Directory, bookmark: Bookmark | None, selection: str) -> bool:
    """True if that changed anything."""
    with suppress(OSError):
        if bookmark:
            stored = {"format": FORMAT, **bookmark._asdict(), "selection": selection}
            directory.replace(BOOKMARK, [json.dumps(stored).encode() + b"\n"])
            return True
        if directory.stat(BOOKMARK):
            directory.remove(BOOKMARK)
            return True
    return False
