"""The audit file beside a ledger: one JSON line for each resolution."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .._common.times import format_time, now
from .record import Record
from .store import LedgerFile

FORMAT = 1


class Audit:
    def __init__(self, file: LedgerFile, **facts: Any) -> None:
        """`facts` go into every line: who, why and which resolution."""
        self._file = file
        self._name = f"{file.name}.audit.jsonl"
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

    def resolved_ids(self) -> set[str]:
        found = set()
        for line in self._file.directory.lines(self._name):
            with suppress(ValueError, TypeError, KeyError):  # A kill can tear a line.
                found.add(json.loads(line)["id"])
        return found
