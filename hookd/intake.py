"""Make a route's hooks durable. Those that arrive during one fsync share the next."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from bisect import bisect_right
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate
from typing import Callable

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._common.errors import RecoveryError
from ..plugins.module_utils._journal.files import list_files, todays_name
from .config import Route

# Space comes back a whole file at a time, so files stay small.
_FILE_BYTES = 1 << 20
# Delivery has to write its ledger before it can free anything, so hooks leave it this much of the disk.
_RESERVED_BYTES = 64 << 10


class Intake:
    def __init__(self, route: Route, on_stored: Callable[[], None]) -> None:
        self._route = route
        self._on_stored = on_stored
        self._thread = ThreadPoolExecutor(1)
        self._waiting: list[tuple[bytes, asyncio.Future[str | None]]] = []
        self._flusher: asyncio.Task[None] | None = None
        self._refusal: str | None = None
        self._file = ""
        self._file_bytes = _FILE_BYTES
        self._room = 0
        self._room_expires = 0.0

    def store(self, line: bytes) -> asyncio.Future[str | None]:
        """Resolves to None once the line is fsynced, or to the reason why it was not stored."""
        stored: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._waiting.append((line, stored))
        if self._flusher is None or self._flusher.done():
            self._flusher = asyncio.create_task(self._flush())
        return stored

    async def _flush(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            lines = [line for line, dummy in batch]
            count, refusal = await asyncio.get_running_loop().run_in_executor(self._thread, self._write, lines)
            for number, (dummy, stored) in enumerate(batch):
                if not stored.cancelled():
                    stored.set_result(None if number < count else refusal)
            if count:
                self._on_stored()
            if refusal and refusal != self._refusal:
                logging.error("%s: refusing hooks: %s", self._route.name, refusal)
            self._refusal = refusal

    def _write(self, lines: list[bytes]) -> tuple[int, str | None]:
        """How many of the lines were stored, and why not the rest."""
        try:
            with Directory.make(self._route.journals[0]) as journal:
                if time.monotonic() >= self._room_expires:
                    self._room = self._route.max_bytes - sum(file.info.st_size for file in list_files(journal))
                    self._room_expires = time.monotonic() + 0.5
                disk = os.fstatvfs(journal.fd)
                free = disk.f_bavail * disk.f_frsize - _RESERVED_BYTES if disk.f_blocks else self._room
                count = bisect_right(list(accumulate(map(len, lines))), min(self._room, free))
                refusal = "the disk is full" if free < self._room else "the route's backlog has reached max_bytes"
                if count:
                    self._append(journal, b"".join(lines[:count]))
        except RecoveryError as error:
            return 0, str(error)
        return count, refusal if count < len(lines) else None

    def _append(self, journal: Directory, lines: bytes) -> None:
        self._room -= len(lines)
        self._file_bytes += len(lines)
        if self._file_bytes < _FILE_BYTES:
            with suppress(FileNotFoundError):  # Delivery has claimed it.
                journal.append(self._file, lines, create=None)
                return
        self._file, self._file_bytes = todays_name().replace(".", f".{time.time_ns()}."), len(lines)
        journal.append(self._file, lines, journal.access_beside())
