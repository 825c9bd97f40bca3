"""The one exception that every foreseeable fault becomes."""

from __future__ import annotations

import errno
import os
from typing import Any

from .text import printable

_NO_SPACE = "Free some space there and run again; nothing was lost."
_NO_RIGHT = "Run the task as the user who owns it, or as root (become: true)."
_ADVICE = {
    errno.ENOSPC: _NO_SPACE,
    errno.EDQUOT: _NO_SPACE,
    errno.EACCES: _NO_RIGHT,
    errno.EPERM: _NO_RIGHT,
    errno.EROFS: "Make the file system writable and run again.",
    errno.ENOTDIR: "A file or a link stands where a directory should be. Check the path.",
    errno.ELOOP: "It is a link, and links are not followed there. Use the real file.",
}


class RecoveryError(Exception):
    """A fault to tell the operator about: what is wrong, where, and what to do next.

    `result` holds what the run had done by then, so that a failed task still returns its counts.
    """

    def __init__(self, message: str, result: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.result = result or {}


class Stopped(Exception):
    """The task ends early without a fault. The argument is the result's `stopped`."""


class StoppedByFault(RecoveryError):
    """An error that also gives the result its `stopped`."""

    def __init__(self, message: str, stopped: str) -> None:
        super().__init__(message)
        self.stopped = stopped


class NotInstalled(RecoveryError):
    """The server answers, and has no store of this kind. It may have one of another."""


def explain(error: OSError | RecoveryError, path: str) -> str:
    """The message for a fault in the directory `path`."""
    if isinstance(error, RecoveryError):
        return str(error)
    where = os.path.join(path, error.filename) if isinstance(error.filename, str) else path
    return printable(f"{where}: {error.strerror}. {_ADVICE.get(error.errno or 0, 'Correct that and run again.')}")
