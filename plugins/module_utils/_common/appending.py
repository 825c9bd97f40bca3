"""Append to a file that other writers append to as well."""

from __future__ import annotations

import errno
import fcntl
import os


def append_lines(fd: int, lines: bytes) -> None:
    """Append whole lines durably, never glued to a torn tail."""
    size = os.fstat(fd).st_size
    append_durably(fd, b"\n" + lines if size and os.pread(fd, 1, size - 1) != b"\n" else lines)


def append_durably(fd: int, lines: bytes) -> None:
    """What a failure wrote is overwritten with spaces: truncating could cut off the line of another writer."""
    written = os.write(fd, lines)
    try:
        if written < len(lines):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.fsync(fd)
    except OSError:
        fcntl.fcntl(fd, fcntl.F_SETFL, 0)  # With O_APPEND, pwrite would append.
        os.pwrite(fd, b"\n".ljust(written)[:written], os.lseek(fd, 0, os.SEEK_CUR) - written)
        raise
