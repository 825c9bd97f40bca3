"""One run's way through the journal: it claims each file when it gets there, and can pause between any two lines."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from ..formats.gzipped import GZIP_FAULTS, is_gzipped, unpacked
from ..formats.lines import Line
from ..listing.files import JournalFile
from ..listing.patterns import FilePatterns
from ..listing.skimming import skim
from ..storage.bookmark import Bookmark
from ..storage.claim import Claim
from ..storage.workspace import Workspace


class _FilePart:
    """A file, or the part of it before or after a bookmark."""

    def __init__(self, file: JournalFile, start: int = 0, stop: float = math.inf, claim: Claim | None = None) -> None:
        self.file = file
        self.start = start  # Of what is still to be read.
        self.stop = stop
        self.claim = claim
        self.lines: Iterator[Line] | None = None
        self.next_line: list[Line] = []  # Taken from `lines` when the time was up.


class Traversal:
    def __init__(self, workspace: Workspace, patterns: FilePatterns, bookmark: Bookmark | None = None) -> None:
        self._workspace = workspace
        self._ahead = deque(map(_FilePart, workspace.free_files(patterns)))
        self._first_file = self._ahead[0].file if self._ahead else None
        self.waiting_directories = bookmark.waiting_directories if bookmark else ()  # Before where it began.
        if bookmark:
            self._start_at(bookmark)

    @property
    def finished(self) -> bool:
        return not self._ahead

    @property
    def at_start(self) -> bool:
        """Whether the next line is the journal's first."""
        return bool(self._ahead) and self._ahead[0].file is self._first_file and not self._ahead[0].start

    def go_on(self, until: float = math.inf) -> Iterator[tuple[Claim, Iterator[Line]]]:
        """Each file's lines, up to that time of the monotonic clock. There is always at least one line.

        If mines wait before the bookmark, it also pauses when it has come round to the start, where they may go.
        """
        while self._ahead:
            part = self._ahead[0]
            part.claim = part.claim or self._claim(part)
            if part.claim:
                part.lines = part.lines or part.claim.lines(part.start, part.stop)
                lines, part.next_line = chain(part.next_line, part.lines), []
                yield part.claim, lines if math.isinf(until) else _until(until, lines, part)
            if not part.next_line:
                self._ahead.popleft()
            if time.monotonic() >= until or (self.waiting_directories and self.at_start):
                return

    def bookmark(self, waiting_directories: Iterable[int]) -> Bookmark | None:
        """Where it would go on."""
        if self.finished:
            return None
        part = self._ahead[0]
        inode = part.claim.inode if part.claim else part.file.info.st_ino
        return Bookmark(part.file.origin, inode, part.start, tuple(sorted(waiting_directories)))

    def keep_unpacked(self) -> bool:
        """Spare the next run the unpacking of a file that was too large for this one. True if there was one."""
        claim = self._ahead[0].claim if self._ahead else None
        return claim is not None and claim.keep_unpacked()

    def lines_ahead(self) -> Iterator[list[bytes]]:
        """A quick look at all that has not been read."""
        for part in self._ahead:
            name = part.claim.content_name if part.claim else part.file.name
            # A file that is gone was the owner's to take. One that cannot be read is reported when it is claimed.
            with suppress(OSError, *GZIP_FAULTS), self._workspace.directory.reader(name) as stream:
                yield from skim(part.file, unpacked(stream) if is_gzipped(stream) else stream, part.start, part.stop)

    def _start_at(self, bookmark: Bookmark) -> None:
        files = [part.file for part in self._ahead]
        same = [index for index, file in enumerate(files) if file.info.st_ino == bookmark.inode]
        rewritten = [index for index, file in enumerate(files) if file.origin == bookmark.file]
        self._ahead.rotate(-(same or rewritten or [0])[0])
        if same:
            self._ahead[0].start = bookmark.offset

    def _claim(self, part: _FilePart) -> Claim | None:
        claim = self._workspace.claim(part.file)
        if claim and claim.starts_a_line(part.start):
            self._ahead.append(_FilePart(part.file, 0, part.start, claim))
        else:
            part.start = 0
        return claim


def _until(until: float, lines: Iterator[Line], part: _FilePart) -> Iterator[Line]:
    for count, line in enumerate(lines):
        if count and time.monotonic() >= until:
            part.start, part.next_line = line[0], [line]
            return
        yield line
