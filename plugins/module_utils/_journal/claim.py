"""A file that we have renamed so that no other replay sends from it, and how it is given up again."""

from __future__ import annotations

import codecs
import errno
import fcntl
import math
import os
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from .._common.directory import Access, Directory
from .documents import one_line, read_objects, stray_commas
from .entry import Entry
from .files import JournalFile
from .gzipped import is_gzipped, unpacked_chunks
from .lines import LINE_LIMIT, TICK, Ticks, read_lines
from .names import claim_name, holds_lines, kept_name, kept_since
from .parsing import Damage, parse_line

# A writer that has looked up the old name but not yet opened the file shows in no lease. This gives it time.
_OPEN_GRACE = 0.2
# Where the file system offers no leases, only time says that a writer is gone.
_TORN_AFTER = 60
_DISPOSABLE_AFTER = 3600


class Claim:
    """Writers that opened the file before it was claimed may go on appending to it. That loses nothing.

    A gzipped file is read from an unpacked copy, which takes its place just before the first change.
    """

    def __init__(self, directory: Directory, file: JournalFile, name: str) -> None:
        self.directory = directory
        self.file = file
        self.name = name
        self.waiting = 0  # Entries and damage that were read and not yet erased.
        self.read_to: int | None = None  # Set once all up to there has been read.
        self._content = name  # The file to read.
        self._holds_lines = holds_lines(file.origin)
        self._made = time.monotonic()
        self._erased = self._ticked = self._unsynced = False
        self._erased_to = 0

    @classmethod
    def take(cls, directory: Directory, file: JournalFile) -> Claim | None:
        """None if another replay was quicker."""
        name = claim_name(file.origin)
        try:
            os.close(directory.open(file.name, os.O_RDWR))  # Send nothing that could not be erased afterwards.
            directory.rename(file.name, name)
        except FileNotFoundError:
            return None
        claim = cls(directory, file._replace(info=os.lstat(name, dir_fd=directory.fd)), name)
        try:
            claim._unpack()
        except OSError:
            claim.release()
            raise
        return claim

    @property
    def identity(self) -> str:
        """Offsets into the file stay true for as long as this is the same."""
        return f"{self.name}:{os.lstat(self._content, dir_fd=self.directory.fd).st_ino}"

    def lines(self) -> Iterator[tuple[int, bytes | Damage]]:
        """What the file holds now, but for a last entry that a writer may be in the middle of."""
        writers = self._has_writers()
        with self.directory.reader(self._content) as stream:
            info = os.fstat(stream.fileno())
            end = info.st_size
            unfinished = writers or (writers is None and time.time() - info.st_mtime < _TORN_AFTER)
            if self._holds_lines:
                if unfinished and self._content == self.name:
                    start = max(0, end - LINE_LIMIT)
                    end = start + os.pread(stream.fileno(), end - start, start).rfind(b"\n") + 1
                yield from read_lines(stream, end)
            else:
                for offset, item in read_objects(stream, end):
                    if unfinished and isinstance(item, Damage) and offset + item.length == end:
                        return
                    yield offset, item
            self.read_to = end

    def _unpack(self) -> None:
        with self.directory.reader(self.name) as stream:
            if is_gzipped(stream):
                self._refuse_gzip_writers()
                copy = f".{self.name}.writing"  # What `discard_unfinished` removes after a kill.
                self.directory.write_new(copy, unpacked_chunks(stream, self.file.name), Access.of(self.file.info))
                self._content = copy

    def keep_unpacked(self) -> None:
        """Put the unpacked copy, if there is one, in the place of the gzipped file."""
        if self._content != self.name:
            self._wait_for_late_writers()
            self._refuse_gzip_writers()
            self.directory.rename(self._content, self.name)
            self._content = self.name
            self.directory.sync()

    def _refuse_gzip_writers(self) -> None:
        if self._has_writers() or os.lstat(self.name, dir_fd=self.directory.fd).st_size != self.file.info.st_size:
            raise OSError(errno.EBUSY, "Another program is still writing this gzip file", self.file.name)

    def _wait_for_late_writers(self) -> None:
        time.sleep(max(0.0, self._made + _OPEN_GRACE - time.monotonic()))

    def read(self, offset: int, length: int) -> Iterator[bytes]:
        with self.directory.opened(self._content) as fd:
            for start in range(offset, offset + length, 1 << 20):
                yield os.pread(fd, min(1 << 20, offset + length - start), start)

    def entries_at(self, offsets: Iterable[int], length: int | None = None) -> Iterator[Entry]:
        """Without `length`, each entry is the rest of its line."""
        with self.directory.reader(self._content) as stream:
            for offset in offsets:
                stream.seek(offset)
                raw = stream.read(length) if length else stream.readline(LINE_LIMIT)
                pieces = parse_line(offset, raw if self._holds_lines else one_line(raw))
                if len(pieces) != 1 or not isinstance(pieces[0], Entry):
                    raise OSError(0, "The file was edited while it was being replayed", self.name)
                yield pieces[0]

    def erase(self, spans: Iterable[tuple[int, int]]) -> None:
        """Overwrite each (offset, length) with spaces."""
        self.keep_unpacked()
        with self.directory.opened(self.name, os.O_WRONLY) as fd:
            for offset, length in spans:
                self._erased = self._unsynced = True
                self._erased_to = max(self._erased_to, offset + length)
                for start in range(offset, offset + length, 1 << 20):
                    os.pwrite(fd, b" " * min(1 << 20, offset + length - start), start)
                self.waiting -= 1

    def tick(self, last_offset: int, count: int) -> None:
        """Erase a whole stack with one write."""
        self.keep_unpacked()
        with self.directory.opened(self.name, os.O_WRONLY) as fd:
            os.pwrite(fd, TICK, last_offset)
        self._erased = self._ticked = self._unsynced = True
        self.waiting -= count

    def sweep(self, stop: float = math.inf) -> None:
        """Make the file one that other programs can read: ticks, or commas left over before `stop`, become spaces.

        Each tick comes after the lines that it covers, so a kill here undoes nothing.
        """
        waiting = self.waiting
        with self.directory.reader(self.name) as stream:
            end = os.fstat(stream.fileno()).st_size
            if is_gzipped(stream):
                return
            if not self._holds_lines:
                self.erase((offset, 1) for offset in stray_commas(stream, end, stop))
            elif ticks := Ticks(stream, end):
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
            self._wait_for_late_writers()
        if spent:
            self.keep_unpacked()
        elif self._content != self.name:
            self.directory.remove(self._content)
        writers = self._has_writers()
        closed = writers is False or (writers is None and self._long_retired())
        final = closed and os.lstat(self.name, dir_fd=self.directory.fd).st_size == self.read_to
        if final and spent:
            self.directory.remove(self.name)
            return True
        if self._ticked:
            self.sweep()
        elif self._erased and not self._holds_lines:
            self.sweep(self._erased_to)
        self.sync()
        if final and self._erased and self._holds_lines:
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
        origin = self.file.origin
        if kept_since(origin) or not (retire or self._belies_its_name()):
            with suppress(OSError):
                self.directory.rename_if_free(self.name, origin)
                return
        self.directory.rename(self.name, kept_name(origin))

    def _belies_its_name(self) -> bool:
        if not self.file.origin.endswith(".gz"):
            return False
        with self.directory.reader(self.name) as stream:
            return not is_gzipped(stream)

    def _long_retired(self) -> bool:
        return 0 < kept_since(self.file.origin) < time.time() - _DISPOSABLE_AFTER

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
