"""Files that a wildcard selects, but whose names say that they are no part of the journal. They are never read.

A name without a date is only strange beside names with one, and a replay deletes those. So it first leaves an empty
hidden file for each stranger, which fits on a full disk.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from ..._common.directory import Directory
from ..formats.entry import digest
from .names import DATE, STRANGER, first_name, holds_lines
from .patterns import FilePatterns

_AUDIT = re.compile(r"(?<![a-z])audit(?![a-z])", re.IGNORECASE)


def find_strangers(origins: Iterable[str], patterns: FilePatterns, names: Collection[str] = ()) -> set[str]:
    """Of these selected files, by their first names. `names` is the listing, which has the notes of earlier runs."""
    notes = {name for name in names if name.startswith(STRANGER)}
    selected = set(map(first_name, origins))
    if not notes and all(DATE.match(name) and not _AUDIT.search(name) for name in selected):
        return set()  # The usual case, found quickly.
    spelled_out, strangers = set(), set()
    neighbours = defaultdict(list)  # A directory that a pattern names is judged by itself.
    for name in filter(holds_lines, selected):
        matching = patterns.matching(name)
        folder = max((pattern.named_folder for pattern in matching), key=len, default="")
        if any(pattern.names_files for pattern in matching):
            spelled_out.add(name)
        if _AUDIT.search(name, len(folder)) or (notes and _note_on(name) in notes):
            strangers.add(name)
        else:
            neighbours[folder].append(name)
    return strangers.union(*map(_undated, neighbours.values())) - spelled_out


def remember_strangers(directory: Directory, strangers: Collection[str]) -> None:
    """Durable on return."""
    for name in strangers:
        if not _AUDIT.search(name) and not directory.stat(_note_on(name)):
            os.close(directory.open(_note_on(name), create=directory.access_beside()))


def _undated(names: list[str]) -> list[str]:
    """Names without a date beside those with one. `x.jsonl` belongs with `x.jsonl-20261224`."""
    dated = {name for name in names if DATE.match(name) or DATE.match(os.path.basename(name))}
    dated = dated or set(filter(DATE.search, names))
    if len(dated) in (0, len(names)):
        return []
    stems = set(map(_stem, dated))
    return [name for name in names if name not in dated and os.path.basename(name).partition(".")[0] not in stems]


def _stem(dated_name: str) -> str:
    return DATE.split(os.path.basename(dated_name))[0].partition(".")[0].rstrip("-_")


def _note_on(name: str) -> str:
    return STRANGER + digest(os.fsencode(name)).hex()
