"""The jobs that a run will take from the archives, kept as addresses. Payloads stay on the server.

A job is one line: its key, or - if it has none, then the address of each of its rows, latest attempt first, all
separated by tabs.
"""

from __future__ import annotations

import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO

from ..._common.errors import RecoveryError
from ..server.queues import Queue

_IN_MEMORY = 16 << 20  # Bytes, about 300,000 jobs. More go to a temporary file that has no name.


class Spool:
    def __init__(self) -> None:
        self._unread: Counter[Queue] = Counter()  # In the order of the lines.
        self._position = 0
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, _close, self._file)

    def add(self, queue: Queue, lines: str) -> None:
        """All of them come before the first `read`."""
        self._unread[queue] += lines.count("\n")
        try:
            self._file.write(lines.encode())
            self._file.flush()
        except OSError as error:
            raise RecoveryError(
                f"Cannot keep the list of selected jobs in a temporary file: {error.strerror}. It takes about 50 bytes "
                "a job. Free some space, point TMPDIR elsewhere, or select fewer jobs."
            ) from error

    def read(self, most: int, queue: Queue | None = None) -> list[bytes]:
        """The next lines, all for one queue: `queue`, if given. Empty when there are no more."""
        queue = queue or next((queue for queue, count in self._unread.items() if count), None)
        if queue is None:
            return []
        self._file.seek(self._position)
        lines = list(islice(self._file, min(most, self._unread[queue])))
        self._position = self._file.tell()
        self._unread[queue] -= len(lines)
        return lines

    def keys(self) -> Iterator[bytes]:
        """Of all jobs, read or not."""
        self._file.seek(0)
        return (line.partition(b"\t")[0] for line in iter(self._file.readline, b""))


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing fails as the last write did.
        file.close()
