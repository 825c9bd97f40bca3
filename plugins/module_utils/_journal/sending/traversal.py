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


class _Stretch:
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
        self._ahead = deque(map(_Stretch, workspace.free_files(patterns)))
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
            stretch = self._ahead[0]
            stretch.claim = stretch.claim or self._claim(stretch)
            if stretch.claim:
                stretch.lines = stretch.lines or stretch.claim.lines(stretch.start, stretch.stop)
                lines, stretch.next_line = chain(stretch.next_line, stretch.lines), []
                yield stretch.claim, lines if math.isinf(until) else _until(until, lines, stretch)
            if not stretch.next_line:
                self._ahead.popleft()
            if time.monotonic() >= until or (self.waiting_directories and self.at_start):
                return

    def bookmark(self, waiting_directories: Iterable[int]) -> Bookmark | None:
        """Where it would go on."""
        if self.finished:
            return None
        stretch = self._ahead[0]
        inode = stretch.claim.inode if stretch.claim else stretch.file.info.st_ino
        return Bookmark(stretch.file.origin, inode, stretch.start, tuple(sorted(waiting_directories)))

    def keep_unpacked(self) -> bool:
        """Spare the next run the unpacking of a file that was too large for this one. True if there was one."""
        claim = self._ahead[0].claim if self._ahead else None
        return claim is not None and claim.keep_unpacked()

    def lines_ahead(self) -> Iterator[list[bytes]]:
        """A quick look at all that has not been read."""
        for stretch in self._ahead:
            name = stretch.claim.content_name if stretch.claim else stretch.file.name
            # A file that is gone was the owner's to take. One that cannot be read is reported when it is claimed.
            with suppress(OSError, *GZIP_FAULTS), self._workspace.directory.reader(name) as stream:
                yield from skim(
                    stretch.file, unpacked(stream) if is_gzipped(stream) else stream, stretch.start, stretch.stop
                )

    def _start_at(self, bookmark: Bookmark) -> None:
        files = [stretch.file for stretch in self._ahead]
        same = [index for index, file in enumerate(files) if file.info.st_ino == bookmark.inode]
        rewritten = [index for index, file in enumerate(files) if file.origin == bookmark.file]
        self._ahead.rotate(-(same or rewritten or [0])[0])
        if same:
            self._ahead[0].start = bookmark.offset

    def _claim(self, stretch: _Stretch) -> Claim | None:
        claim = self._workspace.claim(stretch.file)
        if claim and claim.starts_a_line(stretch.start):
            self._ahead.append(_Stretch(stretch.file, 0, stretch.start, claim))
        else:
            stretch.start = 0
        return claim


def _until(until: float, lines: Iterator[Line], stretch: _Stretch) -> Iterator[Line]:
    for count, line in enumerate(lines):
        if count and time.monotonic() >= until:
            stretch.start, stretch.next_line = line[0], [line]
            return
        yield line
