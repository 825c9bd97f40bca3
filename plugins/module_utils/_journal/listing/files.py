"""The files of a journal's directory: which there are, whose they are, and how each is read."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import Enum
from itertools import chain
from typing import BinaryIO, NamedTuple

from ..._common.directory import Directory
from ..._common.errors import explain
from ..._common.processes import find_process
from ..formats.documents import read_objects
from ..formats.gzipped import BrokenGzip, is_gzipped, unpacked, unpacked_chunks
from ..formats.lines import Line, waiting_lines
from ..formats.scan import LineGroup, scan
from .names import Name, age_order, day_of, first_name, holds_lines
from .patterns import DEFAULT_PATTERNS, FilePatterns
from .strangers import find_strangers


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
        return day_of(self.origin) or self.info.st_mtime


class Listing(NamedTuple):
    """What the patterns select. Only `files` may be read."""

    files: list[JournalFile]  # Oldest first.
    strangers: list[JournalFile]
    doubled: list[JournalFile]  # `x` and `x.gz`, as while logrotate compresses. They probably hold the same entries.
    irregular: list[str]  # Links and the like.


def look_at(directory: Directory, patterns: FilePatterns) -> Listing:
    while True:
        names = _reachable_names(directory, patterns)
        parsed = ((name, Name.parse(name)) for name in names)
        named = [(name, meaning, directory.stat(name)) for name, meaning in parsed if patterns.selects(meaning.origin)]
        if all(info for *dummy, info in named):  # Else one was renamed meanwhile, and its new name is not listed.
            break
    listing, found = Listing([], [], [], []), []
    for name, meaning, info in named:
        if info and stat.S_ISREG(info.st_mode):
            found.append(JournalFile(meaning.origin, name, _kind(meaning, info), info))
        elif info and not stat.S_ISDIR(info.st_mode):
            listing.irregular.append(name)
    origins = {file.origin for file in found}
    strangers = find_strangers(origins, patterns, names)
    for file in sorted(found, key=lambda file: (age_order(file.origin), file.kind is Kind.LIVE, file.info.st_mtime)):
        if strangers and first_name(file.origin) in strangers:
            listing.strangers.append(file)
        elif f"{file.origin}.gz" in origins or (file.origin.endswith(".gz") and file.origin[:-3] in origins):
            listing.doubled.append(file)
        else:
            listing.files.append(file)
    return listing


def list_files(
    directory: Directory, warnings: list[str] | None = None, patterns: FilePatterns = DEFAULT_PATTERNS
) -> list[JournalFile]:
    """The journal's files, oldest first."""
    listing = look_at(directory, patterns)
    if warnings is not None:
        warnings += irregular_warnings(directory, listing)
    return listing.files


def irregular_warnings(directory: Directory, listing: Listing) -> list[str]:
    return [
        f"{directory.path}: {name!r} was not read, because it is a link or another special file."
        for name in listing.irregular
    ]


def folders_in_reach(directory: Directory, patterns: FilePatterns) -> set[str]:
    """The subdirectories in which the patterns can select a file, and "" for the directory itself."""
    return {"", *map(os.path.dirname, _reachable_names(directory, patterns))}


def _reachable_names(directory: Directory, patterns: FilePatterns, folder: str = "") -> list[str]:
    names = directory.names(folder)
    for name in tuple(names):
        info = directory.stat(name) if patterns.enters(name) else None
        if info and stat.S_ISDIR(info.st_mode):
            with suppress(PermissionError):  # It counts as unrecognised, and holds up no other.
                names += _reachable_names(directory, patterns, name)
    return names


def our_claims(directory: Directory, folders: Iterable[str]) -> list[JournalFile]:
    """Whatever patterns the run that made them had."""
    claims = []
    for name in chain.from_iterable(map(directory.names, sorted(folders))):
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
    skip: Callable[[JournalFile], bool] | None = None,
) -> Iterator[tuple[JournalFile, BinaryIO]]:
    """Open each file once, even while a replay renames them.

    `broken` gets each bad gzip file's name and message. A file for which `skip` returns True is not offered again.
    """
    seen = set()
    renamed = True
    while renamed:
        renamed = False
        for file in list_files(directory, warnings, patterns):
            if file.info.st_ino in seen:
                continue
            if skip and skip(file):
                seen.add(file.info.st_ino)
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
    return waiting_lines(stream, end, may_have_marks=file.kind is Kind.OURS and not file.gzipped)


def being_sent(file: JournalFile, replay_runs: bool) -> bool:
    return file.kind is Kind.THEIRS or (file.kind is Kind.OURS and replay_runs)


def line_groups(file: JournalFile, stream: BinaryIO, grouped: bool = True) -> Iterator[LineGroup]:
    return (item for item in scan(file_lines(file, stream), lambda entry: grouped) if isinstance(item, LineGroup))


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
