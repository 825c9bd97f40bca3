"""A file that we have renamed so that no other replay sends from it, and how it is given up again."""

from __future__ import annotations

import codecs
import errno
import math
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..._common.directory import Access, Directory, unfinished_name
from ..formats.documents import one_line, read_objects, stray_commas
from ..formats.entry import Entry
from ..formats.gzipped import is_gzipped, unpacked_chunks
from ..formats.lines import DELIVERED_MARK, LINE_LIMIT, DeliveredMarks, Line, read_lines
from ..formats.parsing import Damage, parse_line
from ..listing.files import JournalFile
from ..listing.names import claim_name, holds_lines, kept_name, kept_since
from .writers import has_writers

# A writer that has looked up the old name but not yet opened the file shows in no lease. This gives it time.
_OPEN_GRACE = 0.2
# Where the file system offers no leases, only time says that a writer is gone.
_TORN_AFTER = 60
_DISPOSABLE_AFTER = 3600
_BLANKED = bytes(byte if byte in b"\r\n" else 0x20 for byte in range(256))


class Claim:
    """Writers that opened the file before it was claimed may go on appending to it. That loses nothing.

    A gzipped file is read from an unpacked copy, which takes its place just before the first change.
    """

    def __init__(self, directory: Directory, file: JournalFile, name: str) -> None:
        self.directory = directory
        self.file = file
        self.name = name
        self.waiting = 0  # Entries and damage that were read and not yet erased.
        self._read_end: int | None = None
        self._skipped = False  # Whether reading began in the middle, and has not come round to there yet.
        self.content_name = name  # The file to read: the claim, or its unpacked copy.
        self._holds_lines = holds_lines(file.origin)
        self._made = time.monotonic()
        self._erased = self._has_marks = self._unsynced = False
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
        claim = cls(directory, file._replace(info=directory.existing(name)), name)
        try:
            claim._unpack()
        except OSError:
            claim.release()
            raise
        return claim

    @property
    def read_to(self) -> int | None:
        """Set once all up to there has been read."""
        return None if self._skipped else self._read_end

    @property
    def spent(self) -> bool:
        return self.read_to is not None and not self.waiting

    @property
    def inode(self) -> int:
        return self.directory.existing(self.content_name).st_ino

    @property
    def identity(self) -> str:
        """Offsets into the file stay true for as long as this is the same."""
        return f"{self.name}:{self.inode}"

    def starts_a_line(self, offset: int) -> bool:
        """Whether reading can begin here. In a JSON document, a line break is no sign of that."""
        if not self._holds_lines or not 0 < offset <= self.directory.existing(self.content_name).st_size:
            return False
        return b"".join(self.read(offset - 1, 1)) == b"\n"

    def lines(self, start: int = 0, stop: float = math.inf) -> Iterator[Line]:
        """What the file holds now, but for a last entry that a writer may be in the middle of.

        It is read whole, or from `start` and then, in a second call, up to there.
        """
        self._skipped |= start > 0
        writers = has_writers(self.directory, self.name)
        with self.directory.reader(self.content_name) as stream:
            info = os.fstat(stream.fileno())
            end = info.st_size
            unfinished = writers or (writers is None and time.time() - info.st_mtime < _TORN_AFTER)
            if self._holds_lines:
                if unfinished and self.content_name == self.name:
                    tail = max(0, end - LINE_LIMIT)
                    end = tail + os.pread(stream.fileno(), end - tail, tail).rfind(b"\n") + 1
                yield from read_lines(stream, min(end, stop), start)
            else:
                for offset, item in read_objects(stream, end):
                    if unfinished and isinstance(item, Damage) and offset + item.length == end:
                        return
                    yield offset, item
        if math.isinf(stop):
            self._read_end = end
        else:
            self._skipped = False

    def _unpack(self) -> None:
        with self.directory.reader(self.name) as stream:
            if is_gzipped(stream):
                self._refuse_gzip_writers()
                copy = unfinished_name(self.name)  # What `discard_unfinished` removes after a kill.
                self.directory.write_new(copy, unpacked_chunks(stream, self.file.name), Access.of(self.file.info))
                self.content_name = copy

    def keep_unpacked(self) -> bool:
        """Put the unpacked copy in the place of the gzipped file. False if there is none."""
        if self.content_name == self.name:
            return False
        self._wait_for_late_writers()
        self._refuse_gzip_writers()
        self.directory.rename(self.content_name, self.name)
        self.content_name = self.name
        self.directory.sync(os.path.dirname(self.name))
        return True

    def _refuse_gzip_writers(self) -> None:
        if (
            has_writers(self.directory, self.name)
            or self.directory.existing(self.name).st_size != self.file.info.st_size
        ):
            raise OSError(errno.EBUSY, "Another program is still writing this gzip file", self.file.name)

    def _wait_for_late_writers(self) -> None:
        time.sleep(max(0.0, self._made + _OPEN_GRACE - time.monotonic()))

    def read(self, offset: int, length: int) -> Iterator[bytes]:
        with self.directory.opened(self.content_name) as fd:
            for start in range(offset, offset + length, 1 << 20):
                yield os.pread(fd, min(1 << 20, offset + length - start), start)

    def entries_at(self, offsets: Iterable[int], length: int | None = None) -> Iterator[Entry]:
        """Without `length`, each entry is the rest of its line."""
        with self.directory.reader(self.content_name) as stream:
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

    def mark_delivered(self, last_offset: int, count: int) -> None:
        """Erase a whole line group with one write."""
        self.keep_unpacked()
        with self.directory.opened(self.name, os.O_WRONLY) as fd:
            os.pwrite(fd, DELIVERED_MARK, last_offset)
        self._erased = self._has_marks = self._unsynced = True
        self.waiting -= count

    def sweep(self, stop: float = math.inf) -> None:
        """Make the file one that other programs can read: marks, or commas left over before `stop`, become spaces.

        Each delivered mark comes after the lines that it covers, so a kill here undoes nothing.
        """
        waiting = self.waiting
        with self.directory.reader(self.name) as stream:
            end = os.fstat(stream.fileno()).st_size
            if is_gzipped(stream):
                return
            if not self._holds_lines:
                self.erase((offset, 1) for offset in stray_commas(stream, end, stop))
            elif marks := DeliveredMarks(stream, end):
                self._erased = self._unsynced = True
                with self.directory.opened(self.name, os.O_WRONLY) as fd:
                    for offset, lines in marks.covered_runs(stream):
                        os.pwrite(fd, lines.translate(_BLANKED), offset)
        self.waiting = waiting
        self._has_marks = False

    def sync(self) -> None:
        if self._unsynced:
            with self.directory.opened(self.name) as fd:
                os.fsync(fd)
            self._unsynced = False

    def release(self) -> bool:
        """Delete the file if nothing is in it or can still get into it, and say so. Else hand it back."""
        spent = self.spent
        if spent or (self._erased and self.read_to is not None):
            self._wait_for_late_writers()
        if spent:
            self.keep_unpacked()
        elif self.content_name != self.name:
            self.directory.remove(self.content_name)
        writers = has_writers(self.directory, self.name)
        closed = writers is False or (writers is None and self._long_retired())
        final = closed and self.directory.existing(self.name).st_size == self.read_to
        if final and spent:
            self.directory.remove(self.name)
            return True
        if self._has_marks:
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
        if kept_since(origin) or not (retire or self._is_misnamed_gz()):
            with suppress(OSError):
                self.directory.rename_if_free(self.name, origin)
                return
        self.directory.rename(self.name, kept_name(origin))

    def _is_misnamed_gz(self) -> bool:
        if not self.file.origin.endswith(".gz"):
            return False
        with self.directory.reader(self.name) as stream:
            return not is_gzipped(stream)

    def _long_retired(self) -> bool:
        return 0 < kept_since(self.file.origin) < time.time() - _DISPOSABLE_AFTER
