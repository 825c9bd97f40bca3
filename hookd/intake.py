"""Make a route's hooks durable. Those that arrive during one fsync share the next."""

from __future__ import annotations

import asyncio
import logging
import math
import os
import re
import time
from bisect import bisect_right
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate
from typing import Callable

from ..plugins.module_utils._common.appending import append_durably
from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._common.errors import RecoveryError, explain
from ..plugins.module_utils._journal import quarantine
from ..plugins.module_utils._journal.files import list_files
from .config import Route

# Space comes back a whole file at a time, so files stay small.
_FILE_BYTES = 1 << 20
# Delivery has to write its ledger before it can free anything, so hooks leave it this much of the disk.
_RESERVED_BYTES = 64 << 10
# Delivery deletes no file that is open, so it is kept open only this long.
_OPEN_SECONDS = 0.1


class Intake:
    def __init__(self, route: Route, on_stored: Callable[[], None]) -> None:
        self._name = route.name
        self._on_stored = on_stored
        self._writer = _Writer(route)
        self._thread = ThreadPoolExecutor(1)
        self._waiting: list[tuple[bytes, asyncio.Future[str | None]]] = []
        self._flusher: asyncio.Task[None] | None = None
        self._closer: asyncio.TimerHandle | None = None
        self._refusal: str | None = None

    def store(self, line: bytes) -> asyncio.Future[str | None]:
        """Resolves to None once the line is fsynced, or to the reason why it was not stored."""
        loop = asyncio.get_running_loop()
        stored: asyncio.Future[str | None] = loop.create_future()
        self._waiting.append((line, stored))
        if self._flusher is None or self._flusher.done():
            self._flusher = loop.create_task(self._flush(loop))
        return stored

    async def _flush(self, loop: asyncio.AbstractEventLoop) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            self._closer = self._closer or loop.call_later(_OPEN_SECONDS, self._close)
            count, refusal = await loop.run_in_executor(
                self._thread, self._writer.write, [line for line, dummy in batch]
            )
            for number, (dummy, stored) in enumerate(batch):
                if not stored.cancelled():
                    stored.set_result(None if number < count else refusal)
            if count:
                self._on_stored()
            if refusal and refusal != self._refusal:
                logging.error("%s: refusing hooks: %s", self._name, refusal)
            self._refusal = refusal

    def _close(self) -> None:
        self._closer = None
        self._thread.submit(self._writer.close)


class _Writer:
    """Runs in one thread. Every system call waits for the busy server's GIL, so a batch makes only two."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._fd: int | None = None
        self._file = ""
        self._serial = 0
        self._file_bytes = _FILE_BYTES
        self._below_cap = self._free = 0
        self._counted = -math.inf

    def write(self, lines: list[bytes]) -> tuple[int, str | None]:
        """How many of the lines were stored, and why not the rest."""
        path = self._route.journals[0]
        sizes = list(accumulate(map(len, lines)))
        try:
            if self._fd is None or self._file_bytes >= _FILE_BYTES:
                self.close()
                with Directory.make(path) as journal:
                    self._measure(journal)
                    if sizes[0] <= min(self._below_cap, self._free):
                        self._fd = self._open(journal)
            count = bisect_right(sizes, min(self._below_cap, self._free))
            if count and self._fd is not None:
                self._file_bytes += sizes[count - 1]
                self._below_cap -= sizes[count - 1]
                self._free -= sizes[count - 1]
                append_durably(self._fd, b"".join(lines[:count]))
        except (OSError, RecoveryError) as error:
            self._file_bytes = _FILE_BYTES  # Go on in a new file.
            return 0, explain(error, path)
        if count == len(lines):
            return count, None
        return (
            count,
            "the disk is full"
            if self._free < self._below_cap
            else "the route's backlog and quarantine have reached max_bytes",
        )

    def close(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            os.close(fd)

    def _measure(self, journal: Directory) -> None:
        # A count of the files is slow with a large backlog, and is only needed once the cap is near.
        near_cap = self._below_cap < 8 * _FILE_BYTES
        if time.monotonic() - self._counted > (0.5 if near_cap else 30):
            stored = [*(file.info for file in list_files(journal)), quarantine.stat(journal)]
            self._below_cap = self._route.max_bytes - sum(info.st_size for info in stored if info)
            self._counted = time.monotonic()
        disk = os.fstatvfs(journal.fd)
        self._free = disk.f_bavail * disk.f_frsize - _RESERVED_BYTES if disk.f_blocks else self._below_cap

    def _open(self, journal: Directory) -> int:
        if self._file_bytes < _FILE_BYTES:
            with suppress(FileNotFoundError):  # Delivery has claimed it.
                return journal.open(self._file, os.O_WRONLY | os.O_APPEND)
        # Names give the order of delivery, so they go on rising when the clock is set back.
        self._serial = max(time.time_ns(), (self._serial or _last_serial(journal)) + 1)
        self._file = f"{time.strftime('%Y-%m-%d', time.gmtime(self._serial // 10**9))}.{self._serial}.jsonl"
        self._file_bytes = 0
        return journal.open(self._file, os.O_WRONLY | os.O_APPEND, journal.access_beside())


def _last_serial(journal: Directory) -> int:
    return max(
        (int(found[1]) for name in journal.names() if (found := re.match(r"[\d-]{10}\.(\d{19})\.", name))), default=0
    )
