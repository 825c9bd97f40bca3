"""A file that we have renamed so that no other replay sends from it, and how it is given up again."""

from __future__ import annotations

import codecs
import fcntl
import os
import re
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from .._common.directory import Directory
from .entry import Entry
from .files import JournalFile, claim_name
from .lines import LINE_LIMIT, TICK, Ticks, read_lines
from .parsing import Damage, parse_line

# A writer that has looked up the old name but not yet opened the file shows in no lease. This gives it time.
_OPEN_GRACE = 0.2
# Where the file system offers no leases, only time says that a writer is gone.
_TORN_AFTER = 60
_DISPOSABLE_AFTER = 3600
_KEPT = re.compile(r"(?:\.kept-(\d+))?\.jsonl$")


class Claim:
    """Writers that opened the file before it was claimed may go on appending to it. That loses nothing."""

    def __init__(self, directory: Directory, file: JournalFile, name: str) -> None:
        self.directory = directory
        self.file = file
        self.name = name
        self.waiting = 0  # Entries and damage that were read and not yet erased.
        self.read_to: int | None = None  # Set once all up to there has been read.
        self._made = time.monotonic()
        self._erased = self._ticked = self._unsynced = False

    @classmethod
    def take(cls, directory: Directory, file: JournalFile) -> Claim | None:
        """None if another replay was quicker."""
        name = claim_name(file.origin)
        try:
            os.close(directory.open(file.name, os.O_RDWR))  # Send nothing that could not be erased afterwards.
            directory.rename(file.name, name)
        except FileNotFoundError:
            return None
        return cls(directory, file._replace(info=os.lstat(name, dir_fd=directory.fd)), name)

    @property
    def identity(self) -> str:
        """Offsets into the file stay true for as long as this is the same."""
        return f"{self.name}:{self.file.info.st_ino}"

    def lines(self) -> Iterator[tuple[int, bytes | Damage]]:
        """What the file holds now, but for a last line that a writer may be in the middle of."""
        writers = self._has_writers()
        with self.directory.reader(self.name) as stream:
            info = os.fstat(stream.fileno())
            end = info.st_size
            if writers or (writers is None and time.time() - info.st_mtime < _TORN_AFTER):
                start = max(0, end - LINE_LIMIT)
                end = start + os.pread(stream.fileno(), end - start, start).rfind(b"\n") + 1
            yield from read_lines(stream, end)
            self.read_to = end

    def read(self, offset: int, length: int) -> Iterator[bytes]:
        with self.directory.opened(self.name) as fd:
            for start in range(offset, offset + length, 1 << 20):
                yield os.pread(fd, min(1 << 20, offset + length - start), start)

    def entries_at(self, offsets: Iterable[int], length: int | None = None) -> Iterator[Entry]:
        """Without `length`, each entry is the rest of its line."""
        with self.directory.reader(self.name) as stream:
            for offset in offsets:
                stream.seek(offset)
                pieces = parse_line(offset, stream.read(length) if length else stream.readline(LINE_LIMIT))
                if len(pieces) != 1 or not isinstance(pieces[0], Entry):
                    raise OSError(0, "The file was edited while it was being replayed", self.name)
                yield pieces[0]

    def erase(self, spans: Iterable[tuple[int, int]]) -> None:
        """Overwrite each (offset, length) with spaces."""
        with self.directory.opened(self.name, os.O_WRONLY) as fd:
            for offset, length in spans:
                self._erased = self._unsynced = True
                for start in range(offset, offset + length, 1 << 20):
                    os.pwrite(fd, b" " * min(1 << 20, offset + length - start), start)
                self.waiting -= 1

    def tick(self, last_offset: int, count: int) -> None:
        """Erase a whole stack with one write."""
        with self.directory.opened(self.name, os.O_WRONLY) as fd:
            os.pwrite(fd, TICK, last_offset)
        self._erased = self._ticked = self._unsynced = True
        self.waiting -= count

    def sweep(self) -> None:
        """Turn ticks into spaces. Each tick comes after the lines that it covers, so a kill here undoes nothing."""
        waiting = self.waiting
        with self.directory.reader(self.name) as stream:
            end = os.fstat(stream.fileno()).st_size
            ticks = Ticks(stream, end)
            if ticks:
                covered = (item for item in read_lines(stream, end) if ticks.cover(*item))
                self.erase((offset, len(line.rstrip())) for offset, line in covered if isinstance(line, bytes))
        self.waiting = waiting
        self._ticked = False

    def sync(self) -> None:
        if self._unsynced:
            with self.directory.opened(self.name) as fd:
                os.fsync(fd)
            self._unsynced = False

    def release(self) -> bool:
        """Delete the file if nothing is in it or can still get into it, and say so. Else hand it back."""
        spent = self.read_to is not None and not self.waiting
        if spent or (self._erased and self.read_to is not None):
            time.sleep(max(0.0, self._made + _OPEN_GRACE - time.monotonic()))
        writers = self._has_writers()
        closed = writers is False or (writers is None and self._long_retired())
        final = closed and os.lstat(self.name, dir_fd=self.directory.fd).st_size == self.read_to
        if final and spent:
            self.directory.remove(self.name)
            return True
        if self._ticked:
            self.sweep()
        self.sync()
        if final and self._erased:
            with suppress(OSError):  # On a full disk the blank lines stay.
                self.directory.replace(self.name, self._filled_lines())
        self._hand_back(retire=writers is None and spent)
        return False

    def _filled_lines(self) -> Iterator[bytes]:
        with self.directory.reader(self.name) as stream:
            for offset, line in read_lines(stream, os.fstat(stream.fileno()).st_size):
                if isinstance(line, Damage):
                    yield from self.read(offset, line.length + 1)
                elif filled := line.lstrip().removeprefix(codecs.BOM_UTF8).lstrip():
                    yield filled

    def _hand_back(self, retire: bool) -> None:
        """Under its old name if that is free, else under a new one that the owner reads but no writer opens."""
        if not retire or self._retired_at():
            with suppress(OSError):
                self.directory.rename_if_free(self.name, self.file.origin)
                return
        self.directory.rename(self.name, _KEPT.sub(f".kept-{time.time_ns()}.jsonl", self.file.origin))

    def _retired_at(self) -> float:
        found = _KEPT.search(self.file.origin)
        return int(found[1]) / 1e9 if found and found[1] else 0

    def _long_retired(self) -> bool:
        return 0 < self._retired_at() < time.time() - _DISPOSABLE_AFTER

    def _has_writers(self) -> bool | None:
        """Linux grants a read lease only while nobody has the file open for writing. None if it cannot say."""
        with self.directory.opened(self.name) as fd:
            try:
                # The default signal for a lease that someone breaks would kill us. This one is ignored.
                fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            except OSError as error:
                return True if isinstance(error, BlockingIOError) else None
        return False
