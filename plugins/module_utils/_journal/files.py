"""The files of a journal's directory: what their names mean, and whose they are."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from enum import Enum
from typing import BinaryIO, NamedTuple

from .._common.directory import Directory
from .._common.processes import find_process
from .._common.times import now
from .entry import stamp_seconds
from .lines import waiting_lines
from .parsing import Damage

_NAME = re.compile(r"(.*\.jsonl)(?:\.replay-(\d{1,9})|\.(claim-[0-9a-f]{12}))?", re.DOTALL)


class Kind(Enum):
    LIVE = "live"  # `*.jsonl`: anyone may append to it or claim it.
    OURS = "ours"  # `*.jsonl.claim-<random>`: it belongs to whoever holds the journal's lock.
    ABANDONED = "abandoned"  # `*.jsonl.replay-<pid>` of a process that is gone.
    THEIRS = "theirs"  # The same, while that process runs.


class JournalFile(NamedTuple):
    origin: str  # Its name before it was claimed.
    name: str
    kind: Kind
    info: os.stat_result

    @property
    def time(self) -> float:
        """Stands in for the time of an entry that has none."""
        return stamp_seconds(self.origin[:10]) or self.info.st_mtime


def todays_name() -> str:
    return f"{now():%Y-%m-%d}.jsonl"


def claim_name(origin: str) -> str:
    return f"{origin}.claim-{os.urandom(6).hex()}"


def list_files(directory: Directory, warnings: list[str] | None = None) -> list[JournalFile]:
    """Oldest first."""
    while True:
        named = [(found, directory.stat(found[0])) for found in map(_NAME.fullmatch, directory.names()) if found]
        if all(info for dummy, info in named):  # Else one was renamed meanwhile, and its new name is not listed.
            break
    files = []
    for found, info in named:
        if info and stat.S_ISREG(info.st_mode):
            files.append(JournalFile(found[1], found[0], _kind(found, info), info))
        elif warnings is not None:
            warnings.append(f"{directory.path}: {found[0]!r} is a link or no regular file, so it was not read.")
    return sorted(files, key=lambda file: (file.origin, file.kind is Kind.LIVE, file.info.st_mtime))


def has_our_claims(directory: Directory) -> bool:
    return any(file.kind is Kind.OURS for file in list_files(directory))


def read_files(directory: Directory, warnings: list[str] | None = None) -> Iterator[tuple[JournalFile, BinaryIO]]:
    """Open each file once, even while a replay renames them."""
    seen = set()
    renamed = True
    while renamed:
        renamed = False
        for file in list_files(directory, warnings):
            if file.info.st_ino in seen:
                continue
            try:
                stream = directory.reader(file.name)
            except FileNotFoundError:
                renamed = True
                continue
            with stream:
                seen.add(os.fstat(stream.fileno()).st_ino)
                renamed |= file.info.st_ino not in seen
                yield file._replace(info=os.fstat(stream.fileno())), stream
        warnings = None


def file_lines(file: JournalFile, stream: BinaryIO) -> Iterator[tuple[int, bytes | Damage]]:
    """The lines of a file that is only being looked at."""
    return waiting_lines(stream, file.info.st_size, may_have_ticks=file.kind is Kind.OURS)


def _kind(name: re.Match[str], info: os.stat_result) -> Kind:
    if name[3]:
        return Kind.OURS
    if not name[2]:
        return Kind.LIVE
    # The rename that made the claim set its ctime. A process that started later has merely inherited the pid.
    process = find_process(int(name[2]))
    if process:
        return Kind.THEIRS if process.started <= info.st_ctime + 1 else Kind.ABANDONED
    return Kind.THEIRS if _hidden_process(int(name[2])) else Kind.ABANDONED


def _hidden_process(pid: int) -> bool:
    """With `hidepid`, /proc does not show the processes of other users."""
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False
