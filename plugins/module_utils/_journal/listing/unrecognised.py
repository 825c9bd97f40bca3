"""The files in and below a journal's directory that may hold entries, and that are not read."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

from ..._common.directory import Directory
from ..._common.text import MOST_GROUPS, printable, some
from .files import look_at
from .names import QUARANTINE, Name, holds_lines
from .patterns import FilePatterns

_NO_DATA = re.compile(r"(?:readme|license).*|.*\.(?:md|rst|lock|pid)|lock|lost\+found", re.IGNORECASE | re.DOTALL)
# A directory beyond these is named as a whole, so that a path such as /home does not take an hour.
_MOST_DEPTH = 3
_MOST_NAMES_BELOW = 10_000


class FileCounts(TypedDict):
    unrecognised: int
    unrecognised_files: list[str]
    stranger_files: list[str]


class FileReview(NamedTuple):
    others: Sequence[str] = ()  # No pattern selects them, or they cannot be read.
    strangers: Sequence[str] = ()
    doubled: Sequence[str] = ()

    def result(self) -> FileCounts:
        unrecognised = sorted([*self.others, *self.strangers, *self.doubled])
        return {
            "unrecognised": len(unrecognised),
            "unrecognised_files": [printable(name) for name in unrecognised[:MOST_GROUPS]],
            "stranger_files": [printable(name) for name in self.strangers[:MOST_GROUPS]],
        }

    def warnings(self, path: str) -> Iterator[str]:
        if self.others:
            nested = " '**/*.jsonl' reaches into subdirectories." if any("/" in name for name in self.others) else ""
            yield (
                f"{path} holds files that are not read or counted: {some(self.others)}. "
                f"Add a pattern to `files` for those that hold entries, and to `ignore_files` for the others.{nested}"
            )
        if self.strangers:
            yield (
                f"{path} holds files that are not read, because their names do not fit the journal: "
                f"{some(self.strangers)}. Add them to `ignore_files`, or name them in `files` if they belong."
            )
        if self.doubled:
            yield (
                f"{path} holds files that are not read, because they are there both gzipped and not: "
                f"{some(self.doubled)}. Run again once they are compressed. If both stay, add the copy to "
                "`ignore_files`, or rename one if they hold different entries."
            )


def review_files(directory: Directory, patterns: FilePatterns, unreadable: Sequence[str] = ()) -> FileReview:
    """`unreadable` names selected files that could not be read after all."""
    listing = look_at(directory, patterns)
    selected = {file.name for file in (*listing.files, *listing.strangers, *listing.doubled)}
    others = [name for name in directory.names() if name not in selected]
    return FileReview(
        sorted([*unreadable, *_Walk(directory, patterns).unselected("", others)]),
        sorted(file.name for file in listing.strangers if file.info.st_size),
        sorted(file.name for file in listing.doubled),
    )


class _Walk:
    def __init__(self, directory: Directory, patterns: FilePatterns) -> None:
        self._directory = directory
        self._patterns = patterns
        self._names_left = _MOST_NAMES_BELOW

    def unselected(self, folder: str, names: Sequence[str]) -> Iterator[str]:
        bounded = bool(folder) and not self._patterns.enters(folder)
        for name in names:
            self._names_left -= bounded
            if bounded and self._names_left < 0:
                yield f"{folder}/"
                return
            origin, info = Name.parse(name).origin, self._directory.stat(name)
            if info is None or self._patterns.ignores(origin):
                continue
            if stat.S_ISDIR(info.st_mode):
                yield from self._below(name)
            elif self._patterns.selects(origin):
                yield from () if stat.S_ISREG(info.st_mode) else [name]
            elif info.st_size and self._holds_data(name):
                yield name

    def _below(self, folder: str) -> list[str]:
        last, entered = os.path.basename(folder), self._patterns.enters(folder)
        no_data = folder == QUARANTINE or last.startswith(".") or last == "lost+found"
        if not entered and (no_data or self._patterns.ignores(f"{folder}/")):
            return []
        if not entered and folder.count("/") >= _MOST_DEPTH:
            return [f"{folder}/"]
        try:
            return list(self.unselected(folder, self._directory.names(folder)))
        except OSError:
            return [f"{folder}/"]

    def _holds_data(self, name: str) -> bool:
        """In doubt it does, since a wrong no would report stuck work as none."""
        last = os.path.basename(name)
        if last.startswith("."):
            return False
        if last.lower().endswith(".txt") and not _NO_DATA.fullmatch(last):
            try:
                with self._directory.reader(name) as stream:
                    return b"{" in stream.read(256)
            except OSError:
                return True
        return holds_lines(last) or not _NO_DATA.fullmatch(last)
