"""`<route>/bodies/`: the bodies that are too large for a journal's line, or to hold in memory.

A body is written as `<name>.part` while it arrives, gets its name just before its line is stored, and is deleted
after its line. What a kill leaves without a line is swept away after the next start.
"""

from __future__ import annotations

import asyncio
import errno
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import BinaryIO, Callable, TypeVar

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._common.errors import RecoveryError, explain
from ..plugins.module_utils._common.route_marker import JOURNAL
from ..plugins.module_utils._delivery.webhook import Body
from ..plugins.module_utils._hookd.stored_webhook import BODIES, BODY_FILE, file_chunks
from ..plugins.module_utils._journal.listing.files import read_files
from ..plugins.module_utils._journal.storage import quarantine
from ..plugins.module_utils._journal.storage.workspace import locked
from .precedence import Precedence

_PART = ".part"
_RESERVED_BYTES = 256 << 10  # Left on the disk for small hooks and for delivery.
Result = TypeVar("Result")


class NoRoom(Exception):
    """The body cannot be stored now. Its text says why."""


class Bodies:
    def __init__(self, route_directory: str) -> None:
        self.path = os.path.join(route_directory, BODIES)
        self._journal = os.path.join(route_directory, JOURNAL)
        self._from_before: set[str] = set()
        self.in_use = os.path.isdir(self.path)

    def sizes(self) -> dict[str, int]:
        """Of the stored ones."""
        bodies = Directory.find(self.path)
        if bodies is None:
            return {}
        with bodies:
            found = ((name, bodies.stat(name)) for name in bodies.names() if BODY_FILE.fullmatch(name))
            return {name: info.st_size for name, info in found if info}

    def keep(self, name: str) -> None:
        self.in_use = True
        with Directory.make(self.path) as bodies:
            bodies.rename(name + _PART, name)
            bodies.sync()

    def remove(self, name: str) -> None:
        """What cannot be deleted now is left to the sweep."""
        with suppress(RecoveryError), Directory.make(self.path) as bodies:
            bodies.remove(name)
            bodies.remove(name + _PART)

    def note_leftovers(self) -> None:
        """Call it before any hook is accepted."""
        bodies = Directory.find(self.path)
        if bodies:
            with bodies:
                names = {name.removesuffix(_PART) for name in bodies.names()}
            self._from_before = set(filter(BODY_FILE.fullmatch, names))

    def sweep(self) -> None:
        """Delete the leftovers that nothing names. Even a damaged line keeps its body."""
        if self._from_before:
            with locked(self._journal, timeout=0) as workspace:
                orphans = self._from_before - set(_named_in(workspace.directory))
            for name in orphans:
                self.remove(name)
            self._from_before = set()


def _named_in(journal: Directory) -> Iterator[str]:
    find = re.compile(rf'"file": ?"({BODY_FILE.pattern})'.encode()).findall
    for dummy, stream in read_files(journal):
        yield from (name.decode() for line in stream for name in find(line))
    for record in quarantine.records(journal):
        yield from BODY_FILE.findall(f"{record.get('entry')} {record.get('text')}")


class Uploads:
    """A route's large bodies while they arrive. One thread does their disk work, in the order in which it is asked."""

    def __init__(self, bodies: Bodies, most_bytes: int, precedence: Precedence) -> None:
        self.bodies = bodies
        self.thread = ThreadPoolExecutor(1, initializer=precedence.count_as_accepting)
        self.room = most_bytes  # They are not verified yet, so together they get no more than the route may store.


class Upload:
    def __init__(self, uploads: Uploads) -> None:
        self.name = f"{os.urandom(16).hex()}.body"
        self._uploads = uploads
        self._size = 0
        self._stream: BinaryIO | None = None

    @property
    def body(self) -> Body:
        return Body(self._size, partial(file_chunks, self._uploads.bodies.path, self.name + _PART))

    async def add(self, chunk: bytearray) -> None:
        if len(chunk) > self._uploads.room:
            raise NoRoom("the large bodies that are arriving have reached max_bytes")
        self._size += len(chunk)
        self._uploads.room -= len(chunk)
        await self.run(partial(self._write, chunk))

    async def sync(self) -> None:
        if self._stream:
            await self.run(partial(os.fsync, self._stream.fileno()))

    async def run(self, work: Callable[[], Result]) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._uploads.thread, work)
        except (OSError, RecoveryError) as error:
            full = getattr(error, "errno", None) == errno.ENOSPC
            raise NoRoom("the disk is full" if full else explain(error, self._uploads.bodies.path)) from error

    def end(self, delete: bool) -> None:
        self._uploads.room += self._size
        self._uploads.thread.submit(self._close, delete)

    def _write(self, chunk: bytearray) -> None:
        if self._stream is None:
            with Directory.make(self._uploads.bodies.path) as bodies:
                self._stream = os.fdopen(bodies.open(self.name + _PART, os.O_WRONLY, bodies.access_beside()), "wb", 0)
        disk = os.fstatvfs(self._stream.fileno())
        fits = not disk.f_blocks or disk.f_bavail * disk.f_frsize - len(chunk) >= _RESERVED_BYTES
        if not fits or self._stream.write(chunk) < len(chunk):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _close(self, delete: bool) -> None:
        if self._stream:
            self._stream.close()
        if delete:
            self._uploads.bodies.remove(self.name)
