"""When a route last made progress. That is the time of an empty file, which can be set on a full disk."""

from __future__ import annotations

import os
import time

from .._common.directory import Directory

STALLED_AFTER = 900.0
_NAME = "progress"


def note_progress(route: Directory, moment: float) -> None:
    with route.opened(_NAME, os.O_WRONLY, route.access_beside()) as fd:
        os.utime(fd, (moment, moment))


def is_stalled(route: Directory, oldest: float, stalled_after: float) -> bool:
    """`oldest` is when the first request of the backlog came, or infinity. With `stalled_after` 0 it never is."""
    progress = route.stat(_NAME)
    return 0 < stalled_after < time.time() - max(oldest, progress.st_mtime if progress else 0)
