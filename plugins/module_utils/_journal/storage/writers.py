"""Find out whether any process has a file open for writing."""

from __future__ import annotations

import fcntl
import signal

from ..._common.directory import Directory


def has_writers(directory: Directory, name: str) -> bool | None:
    """Linux grants a read lease only while nobody has the file open for writing. None if it cannot say."""
    with directory.opened(name) as fd:
        try:
            # The default signal for a lease that someone breaks would kill us. This one is ignored.
            fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as error:
            return True if isinstance(error, BlockingIOError) else None
    return False
