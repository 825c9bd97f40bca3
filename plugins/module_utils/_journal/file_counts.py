"""What one journal file holds, in a form that can be stored, so that the file need not be parsed again."""

from __future__ import annotations

from typing import NamedTuple

from .listing.files import JournalFile


class FileVersion(NamedTuple):
    """Claiming a file leaves this the same. Any write to it does not."""

    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, file: JournalFile) -> FileVersion:
        return cls(file.info.st_ino, file.info.st_size, file.info.st_mtime_ns)


class FileCount(NamedTuple):
    pending: int
    damaged: int
    oldest: float  # Both are 0 in a file without entries.
    newest: float
    step: int  # These two are those of a Timeline.
    counts: list[list[int]]
