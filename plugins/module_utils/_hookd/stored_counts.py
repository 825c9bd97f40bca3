"""A route's file `counts`, in which hookd notes what its journal files hold. It only saves time.

A count is used only while its file is unchanged. Without one, or if this file is damaged, the journal file is parsed.
"""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from typing import Any

from .._common.directory import Directory
from .._common.timeline import STEPS
from .._journal.file_counts import FileCount, FileVersion

_NAME = "counts"
_FORMAT = 1
_SPARE_BYTES = 1 << 20  # On a disk with less room than this, storing and delivering hooks need all of it.
_LATEST = 2e11


def load_counts(route: Directory) -> dict[FileVersion, FileCount]:
    try:
        stored = json.loads(route.read(_NAME))
        rows = stored["files"] if stored["format"] == _FORMAT else []
        return {FileVersion(*version): _checked(*count) for version, count in rows}
    except (OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return {}


def save_counts(route: Directory, counts: Mapping[FileVersion, FileCount]) -> None:
    if not counts:
        route.remove(_NAME)
        return
    text = json.dumps({"format": _FORMAT, "files": list(counts.items())}, separators=(",", ":")).encode() + b"\n"
    disk = os.fstatvfs(route.fd)
    if not disk.f_blocks or disk.f_bavail * disk.f_frsize > len(text) + _SPARE_BYTES:
        route.replace(_NAME, [text])


def _checked(pending: int, damaged: int, oldest: float, newest: float, step: int, counts: Any) -> FileCount:
    pairs = [[int(start), int(count)] for start, count in counts]
    is_sound = step in STEPS and 0 <= oldest <= newest < _LATEST and 0 <= damaged < math.inf
    if not is_sound or pending != sum(count for start, count in pairs):
        raise ValueError
    return FileCount(int(pending), int(damaged), oldest, newest, int(step), pairs)
