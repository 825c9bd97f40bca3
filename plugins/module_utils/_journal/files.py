"""The files of a journal's directory: which there are, whose they are, and how each is read."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterator
from enum import Enum
from typing import BinaryIO, NamedTuple

from .._common.directory import Directory
from .._common.errors import explain
from .._common.processes import find_process
from .documents import read_objects
from .entry import stamp_seconds
from .gzipped import BrokenGzip, is_gzipped, unpacked, unpacked_chunks
from .lines import Line, waiting_lines
from .names import DEFAULT_PATTERNS, FilePatterns, Name, age_order, holds_lines
from .scan import Stack, scan


class Kind(Enum):
    LIVE = "live"  # Anyone may append to it or claim it.
    OURS = "ours"  # `<name>.claim-<random>`: it belongs to whoever holds the journal's lock.
    ABANDONED = "abandoned"  # `<name>.replay-<pid>` of a process that is gone.
    THEIRS = "theirs"  # The same, while that process runs.


class JournalFile(NamedTuple):
    origin: str  # Its name before it was claimed.
    name: str
    kind: Kind
    info: os.stat_result
    gzipped: bool = False  # Known once it has been opened.

    @property
    def time(self) -> float:
        """Stands in for the time of an entry that has none."""
        return stamp_seconds(self.origin[:10]) or self.info.st_mtime


def list_files(
    directory: Directory, warnings: list[str] | None = None, patterns: FilePatterns = DEFAULT_PATTERNS
) -> list[JournalFile]:
    """Oldest first."""
    while True:
        parsed = ((name, Name.parse(name)) for name in directory.names())
        named = [(name, meaning, directory.stat(name)) for name, meaning in parsed if patterns.selects(meaning.origin)]
        if all(info for *dummy, info in named):  # Else one was renamed meanwhile, and its new name is not listed.
            break
    files = []
    for name, meaning, info in named:
        if info and stat.S_ISREG(info.st_mode):
            files.append(JournalFile(meaning.origin, name, _kind(meaning, info), info))
        elif warnings is not None and info and not stat.S_ISDIR(info.st_mode):
            warnings.append(f"{directory.path}: {name!r} is a link or no regular file, so it was not read.")
    return sorted(files, key=lambda file: (age_order(file.origin), file.kind is Kind.LIVE, file.info.st_mtime))


def our_claims(directory: Directory) -> list[JournalFile]:
    """Whatever patterns the run that made them had."""
    claims = []
    for name in directory.names():
        meaning = Name.parse(name)
        info = directory.stat(name) if meaning.claimed_by_us else None
        if info and stat.S_ISREG(info.st_mode):
            claims.append(JournalFile(meaning.origin, name, Kind.OURS, info))
    return claims


def read_files(
    directory: Directory,
    warnings: list[str] | None = None,
    patterns: FilePatterns = DEFAULT_PATTERNS,
    broken: dict[str, str] | None = None,
) -> Iterator[tuple[JournalFile, BinaryIO]]:
    """Open each file once, even while a replay renames them. `broken` gets each bad gzip file's name and message."""
    seen = set()
    renamed = True
    while renamed:
        renamed = False
        for file in list_files(directory, warnings, patterns):
            if file.info.st_ino in seen:
                continue
            try:
                stream = directory.reader(file.name)
            except FileNotFoundError:
                renamed = True
                continue
            with stream:
                info = os.fstat(stream.fileno())
                seen.add(info.st_ino)
                renamed |= file.info.st_ino not in seen
                if not is_gzipped(stream):
                    yield file._replace(info=info), stream
                    continue
                try:
                    sum(map(len, unpacked_chunks(stream, file.name)))
                except BrokenGzip as error:
                    if broken is not None:
                        broken[file.name] = explain(error, directory.path)
                    continue
                yield file._replace(info=info, gzipped=True), unpacked(stream)
        warnings = None


def file_lines(file: JournalFile, stream: BinaryIO) -> Iterator[Line]:
    """The lines of a file that is only being looked at."""
    end = sys.maxsize if file.gzipped else file.info.st_size
    if not holds_lines(file.origin):
        return read_objects(stream, end)
    return waiting_lines(stream, end, may_have_ticks=file.kind is Kind.OURS and not file.gzipped)


def being_sent(file: JournalFile, replay_runs: bool) -> bool:
    return file.kind is Kind.THEIRS or (file.kind is Kind.OURS and replay_runs)


def stacks(file: JournalFile, stream: BinaryIO, stacked: bool = True) -> Iterator[Stack]:
    return (item for item in scan(file_lines(file, stream), lambda entry: stacked) if isinstance(item, Stack))


def _kind(name: Name, info: os.stat_result) -> Kind:
    if name.claimed_by_us:
        return Kind.OURS
    if name.claimed_by_pid is None:
        return Kind.LIVE
    # The rename that made the claim set its ctime. A process that started later has merely inherited the pid.
    process = find_process(name.claimed_by_pid)
    if process:
        return Kind.THEIRS if process.started <= info.st_ctime + 1 else Kind.ABANDONED
    return Kind.THEIRS if _hidden_process(name.claimed_by_pid) else Kind.ABANDONED


def _hidden_process(pid: int) -> bool:
    """With `hidepid`, /proc does not show the processes of other users."""
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False
