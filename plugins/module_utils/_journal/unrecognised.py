"""What the patterns may have got wrong: data files that they leave out, and strangers that they take in."""

from __future__ import annotations

import re
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

from .._common.directory import Directory
from .._common.text import MOST_GROUPS, printable, some
from .names import FilePatterns, Name, first_name, holds_lines
from .quarantine import DIRECTORY as QUARANTINE

_NO_DATA = re.compile(r"(?:readme|license).*|.*\.(?:md|rst|lock|pid)|lock|lost\+found", re.IGNORECASE | re.DOTALL)
_DATE = re.compile(r"\d{4}-?[01]\d-?[0-3]\d")
_AUDIT = re.compile(r"(?<![a-z])audit(?![a-z])", re.IGNORECASE)
# A directory beyond these is named as a whole, so that a path such as /home does not take an hour.
_MOST_DEPTH = 3
_MOST_NAMES_BELOW = 10_000


class FileCounts(TypedDict):
    unrecognised: int
    unrecognised_files: list[str]
    stranger_files: list[str]


class FileReview(NamedTuple):
    unrecognised: Sequence[str] = ()
    strangers: Sequence[str] = ()

    def result(self) -> FileCounts:
        return {
            "unrecognised": len(self.unrecognised),
            "unrecognised_files": [printable(name) for name in self.unrecognised[:MOST_GROUPS]],
            "stranger_files": [printable(name) for name in self.strangers[:MOST_GROUPS]],
        }

    def warnings(self, path: str) -> Iterator[str]:
        if self.unrecognised:
            yield (
                f"{path} holds files that are not read or counted: {some(self.unrecognised)}. "
                "Add a pattern to `files` for those that hold entries, and to `ignore_files` for the others."
            )
        if self.strangers:
            yield (
                f"{path} holds files that do not look like part of the journal, and that a replay sends and deletes: "
                f"{some(self.strangers)}. Add them to `ignore_files`, or name them in `files` if they belong."
            )


def review_files(directory: Directory, patterns: FilePatterns, unreadable: Sequence[str] = ()) -> FileReview:
    """`unreadable` names selected files that could not be read after all."""
    unrecognised, selected = list(unreadable), set()
    below = _Subdirectories(patterns)
    for name in directory.names():
        origin, info = Name.parse(name).origin, directory.stat(name)
        if info is None or patterns.ignores(origin):
            continue
        if stat.S_ISDIR(info.st_mode):
            unrecognised += below.data_files(directory, name, "") if name != QUARANTINE else ()
        elif patterns.selects(origin) and stat.S_ISREG(info.st_mode):
            selected.add(first_name(origin))
        elif patterns.selects(origin) or _holds_data(directory, name):
            unrecognised.append(name)
    strangers = [name for name in _strangers(sorted(filter(holds_lines, selected))) if not patterns.spells_out(name)]
    return FileReview(sorted(unrecognised), strangers)


def _holds_data(directory: Directory, name: str) -> bool:
    """In doubt it does, since a wrong no would report stuck work as none."""
    info = directory.stat(name)
    if info is None or not info.st_size or name.startswith("."):
        return False
    if name.lower().endswith(".txt") and not _NO_DATA.fullmatch(name):
        try:
            with directory.reader(name) as stream:
                return b"{" in stream.read(256)
        except OSError:
            return True
    return holds_lines(name) or not _NO_DATA.fullmatch(name)


def _strangers(names: list[str]) -> list[str]:
    """Audit logs, and names without a date beside those with one. `x.jsonl` belongs with `x.jsonl-20261224`."""
    dated = set(filter(_DATE.match, names)) or set(filter(_DATE.search, names))
    stems = {re.split(r"[-_.]?" + _DATE.pattern, name)[0].partition(".")[0] for name in dated}
    return [
        name
        for name in names
        if _AUDIT.search(name) or (dated and name not in dated and name.partition(".")[0] not in stems)
    ]


class _Subdirectories:
    def __init__(self, patterns: FilePatterns) -> None:
        self._patterns = patterns
        self._names_left = _MOST_NAMES_BELOW

    def data_files(self, parent: Directory, name: str, prefix: str) -> list[str]:
        if name.startswith(".") or name == "lost+found":
            return []
        path = f"{prefix}{name}/"
        if self._patterns.ignores(path):
            return []
        if path.count("/") > _MOST_DEPTH:
            return [path]
        try:
            directory = parent.find_child(name)
        except OSError:
            return [path]
        if directory is None:
            return []
        with directory:
            return list(self._within(directory, path))

    def _within(self, directory: Directory, path: str) -> Iterator[str]:
        for name in directory.names():
            self._names_left -= 1
            if self._names_left < 0:
                yield path
                return
            info = directory.stat(name)
            if info is None or self._patterns.ignores(path + name):
                continue
            if stat.S_ISDIR(info.st_mode):
                yield from self.data_files(directory, name, path)
            elif _holds_data(directory, name):
                yield path + name
