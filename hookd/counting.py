"""Count the files of a large backlog in spare time, so that `hookd_info` and the survey need not parse them."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._common.errors import RecoveryError
from ..plugins.module_utils._hookd.stored_counts import load_counts, save_counts
from ..plugins.module_utils._journal.file_counts import FileCount, FileVersion
from ..plugins.module_utils._journal.formats.lines import Line
from ..plugins.module_utils._journal.info import count_file
from ..plugins.module_utils._journal.listing.files import JournalFile, file_lines, list_files, read_files
from .config import Route
from .precedence import NoSpareTime, SpareTime

_PAUSE_SECONDS = 2.0
_SAVE_SECONDS = 10.0
# A file's time has a coarse grain, so a write just after an earlier one may not change it.
_UNCHANGED_SECONDS = 2.0
_WORTH_COUNTING = 256 << 10  # Bytes. Less is parsed in a moment.


class BacklogCounter(threading.Thread):
    def __init__(self, routes: Sequence[Route], spare_time: SpareTime, stopping: threading.Event) -> None:
        super().__init__(name="counting", daemon=True)
        self._routes, self._spare_time, self._stopping = routes, spare_time, stopping
        self._counts: dict[str, dict[FileVersion, FileCount]] = {}  # By route.

    def run(self) -> None:
        while not self._stopping.wait(_PAUSE_SECONDS):
            for route in self._routes:
                # The route's worker reports what is wrong with its files, and a file without a count is parsed.
                with suppress(RecoveryError, NoSpareTime):
                    self._spare_time.give_way()
                    if directory := Directory.find(route.directory):
                        with directory:
                            self._update(route, directory)

    def _update(self, route: Route, directory: Directory) -> None:
        if route.name not in self._counts:
            self._counts[route.name] = load_counts(directory)
        known = self._counts[route.name]
        settled = set(_settled_files(route))
        counts = {version: known[version] for version in settled & known.keys()}
        uncounted = settled - known.keys()
        if sum(version.size for version in uncounted) >= _WORTH_COUNTING:
            save_at = time.monotonic() + _SAVE_SECONDS
            with suppress(NoSpareTime):
                for version, count in _count_files(route, uncounted, self._spare_time):
                    counts[version] = count
                    if time.monotonic() > save_at or self._stopping.is_set():
                        break
        self._counts[route.name] = counts
        if counts.keys() - known.keys() or (known and not counts):
            save_counts(directory, counts)


def _settled_files(route: Route) -> Iterator[FileVersion]:
    """The newest file of a journal is left out. It still grows, and the survey takes its sample from it."""
    before = time.time() - _UNCHANGED_SECONDS
    for path in route.journals:
        if journal := Directory.find(path):
            with journal:
                files = list_files(journal, patterns=route.selection(path).files)
            yield from (FileVersion.of(file) for file in files[:-1] if file.info.st_mtime < before)


def _count_files(
    route: Route, wanted: set[FileVersion], spare_time: SpareTime
) -> Iterator[tuple[FileVersion, FileCount]]:
    def slowly(lines: Iterator[Line]) -> Iterator[Line]:
        for line in lines:
            spare_time.give_way()
            yield line

    def is_unwanted(file: JournalFile) -> bool:
        return FileVersion.of(file) not in wanted

    for path in route.journals:
        if journal := Directory.find(path):
            with journal:
                for file, stream in read_files(journal, patterns=route.selection(path).files, skip=is_unwanted):
                    if not is_unwanted(file):  # It may have changed since it was listed.
                        yield FileVersion.of(file), count_file(file, slowly(file_lines(file, stream)))
