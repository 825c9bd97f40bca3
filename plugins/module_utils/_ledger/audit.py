"""The audit file beside a ledger: one JSON line for each resolution."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .._common.directory import Directory
from .._common.times import format_time, now
from .record import Record
from .store import LedgerFile

FORMAT = 1
_SUFFIX = ".audit.jsonl"


class Resolution(NamedTuple):
    id: str
    resolution: str
    before: str  # The record's value.


class Audit:
    def __init__(self, file: LedgerFile, **facts: Any) -> None:
        """`facts` go into every line: who, why and which resolution."""
        self._file = file
        self._name = file.name + _SUFFIX
        self._facts = facts

    def write(self, changes: Iterable[tuple[str, Record, Record]], **more: Any) -> None:
        """Durable on return. Call it before the save, so that no kill leaves a change without its line."""
        common = {"format": FORMAT, "when": format_time(now()), **self._facts, **more}
        lines = "".join(
            json.dumps({**common, "id": record_id, "before": before.value, "after": after.value}) + "\n"
            for record_id, before, after in changes
        )
        if lines:
            directory = self._file.directory
            directory.append(self._name, lines.encode(), directory.access_beside(self._file.name))


def read_resolutions(ledger_path: str) -> Iterator[Resolution]:
    """Oldest first."""
    parent, name = os.path.split(os.path.abspath(ledger_path))
    directory = Directory.find(parent)
    if directory:
        with directory:
            for line in directory.lines(name + _SUFFIX):
                with suppress(ValueError, TypeError, KeyError, RecursionError):  # A kill can tear a line.
                    facts = json.loads(line)
                    yield Resolution(*(str(facts[key]) for key in Resolution._fields))
