"""Change a record of a large state file without writing the whole file again.

The owner skips blank lines. So a save can leave some after each record that is about to be sent, and the record can
then grow and shrink where it stands. At every moment the file holds only rows that the owner could have written.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress

from .._common.directory import Directory

# A slot is a record's value and the line ends after it. It lies within one disk sector, and so within one page, which
# is why neither a kill nor a power loss leaves half of one written.
_SLOT = 80
_SECTOR = 512


class Slots:
    """Making one saves the file, with a slot for each of `keys`."""

    def __init__(
        self, directory: Directory, name: str, rows: Iterable[tuple[bytes, bytes, bytes]], keys: Container[bytes]
    ) -> None:
        self._directory = directory
        self._name = name
        self._offsets: dict[bytes, int] = {}
        self._size = 0
        self._fd: int | None = None
        directory.replace(name, self._lay_out(rows, keys))
        with suppress(OSError):  # A read-only file can still be replaced.
            self._fd = directory.open(name, os.O_WRONLY)

    def write(self, values: Mapping[bytes, bytes]) -> bool:
        """Durable on return. False, with nothing written, if these need a whole save."""
        fitting = all(key in self._offsets and len(value) < _SLOT for key, value in values.items())
        if self._fd is None or not fitting or not self._is_untouched(self._fd):
            return False
        for key, value in values.items():
            if os.pwrite(self._fd, value.ljust(_SLOT, b"\n"), self._offsets[key]) < _SLOT:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), self._name)
        os.fdatasync(self._fd)
        return True

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def _is_untouched(self, fd: int) -> bool:
        """An editor does not ask for the lock."""
        named = self._directory.stat(self._name)
        return named is not None and os.path.samestat(named, os.fstat(fd)) and named.st_size == self._size

    def _lay_out(self, rows: Iterable[tuple[bytes, bytes, bytes]], keys: Container[bytes]) -> Iterator[bytes]:
        for key, spelling, value in rows:
            if key in keys and len(value) < _SLOT:
                offset = self._size + len(spelling) + 1
                left_in_sector = _SECTOR - offset % _SECTOR
                gap = left_in_sector if left_in_sector < _SLOT else 0
                self._offsets[key] = offset + gap
                line = b"%b%b|%b" % (b"\n" * gap, spelling, value.ljust(_SLOT, b"\n"))
            else:
                line = b"%b|%b\n" % (spelling, value)
            self._size += len(line)
            yield line
