"""The state file in memory: our records, among rows that are not ours."""

from __future__ import annotations

import codecs
from collections import Counter
from datetime import timedelta
from typing import Any

from .._common.errors import RecoveryError
from .._common.text import printable
from .._common.times import format_time, parse_stamp
from .codec import compose, decompose
from .record import DISPATCHING, QUEUED, STATES, UNCERTAIN, Record

_MOST_DIFF_ROWS = 200


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


class Ledger:
    """A row that is not changed is written back as the bytes that were read."""

    def __init__(self, path: str, prefix: str, content: bytes) -> None:
        self.path = path
        self.prefix = prefix
        self.records: dict[str, Record] = {}
        self.unsaved = False
        self._rows: dict[bytes, bytes] = {}
        self._originals: dict[str, Record | None] = {}
        for number, row in enumerate(content.removeprefix(codecs.BOM_UTF8).split(b"\n"), 1):
            try:
                if row.strip():
                    self._read_row(row)
            except ValueError as error:
                raise RecoveryError(
                    f"{path}, line {number}: {error}. The file was left as it is. Mend that line and run again."
                ) from error

    def _read_row(self, row: bytes) -> None:
        # A carriage return in a field is escaped, so a bare one is an editor's line ending.
        fields = decompose(row.rstrip(b"\r").decode("utf-8", "surrogateescape"))
        key = fields[0]
        ours = key.startswith(self.prefix)
        if "\0" in key:
            raise ValueError("its key holds NUL bytes, so the file is damaged or was saved as UTF-16")
        if row.startswith(codecs.BOM_UTF8):
            raise ValueError("it starts with a byte-order mark, as where two files were joined")
        if len(fields) not in ((2,) if ours else (2, 4)):
            raise ValueError(f"it has {len(fields)} fields instead of {2 if ours else '2 or 4'}")
        if not key:
            raise ValueError("its key is empty")
        if _encode(key) in self._rows:
            raise ValueError(f"the key {printable(key, 200)!r} occurs twice")
        if key.lstrip().startswith(self.prefix) and not ours:
            raise ValueError("it starts with white space, which would hide its record")
        self._rows[_encode(key)] = row
        if ours:
            self.records[key[len(self.prefix) :]] = Record.parse(fields[1].rstrip())

    def content(self) -> bytes:
        return b"\n".join([*map(self._rows.__getitem__, sorted(self._rows)), b""])

    def put(self, record_id: str, record: Record | None) -> None:
        """Set a record, or with None remove it."""
        self._originals.setdefault(record_id, self.records.get(record_id))
        self.unsaved = True
        key = self.prefix + record_id
        if record is None:
            del self.records[record_id], self._rows[_encode(key)]
        else:
            self.records[record_id] = record
            self._rows[_encode(key)] = _encode(compose(key, record.value))

    def ids(self, *states: str) -> list[str]:
        """By stamp, then id."""
        found = [(record.stamp, record_id) for record_id, record in self.records.items() if record.state in states]
        return [record_id for dummy, record_id in sorted(found)]

    def recover(self) -> list[str]:
        """Make interrupted records uncertain. Only the lock's holder knows that none of them is still in flight."""
        interrupted = self.ids(DISPATCHING)
        for record_id in interrupted:
            self.put(record_id, self.records[record_id].moved_to(UNCERTAIN))
        return interrupted

    def front_of_queue(self) -> str | None:
        """A stamp just before those of the ids that were never sent, or None if there are none."""
        stamps = [
            record.stamp for record in self.records.values() if record.state == QUEUED and record.next_attempt == 1
        ]
        return format_time(parse_stamp(min(stamps)) - timedelta(seconds=1)) if stamps else None

    def counts(self) -> dict[str, int]:
        found = Counter(record.state for record in self.records.values())
        return {state: found[state] for state in STATES}

    def changed_ids(self) -> list[str]:
        return [record_id for record_id, old in self._originals.items() if old != self.records.get(record_id)]

    def summary(self) -> dict[str, Any]:
        """What every module that writes the ledger returns."""
        changed = self.changed_ids()
        blocking = self.ids(UNCERTAIN)

        def rows(records: dict[str, Any]) -> str:
            shown = [(name, records.get(name)) for name in sorted(changed)[:_MOST_DIFF_ROWS]]
            return printable("".join(f"{compose(name)}: {record.value}\n" for name, record in shown if record))

        return {
            "changed": bool(changed),
            "blocked": bool(blocking),
            "blocked_by": [printable(record_id) for record_id in blocking[:100]],
            "remaining": self.counts()[QUEUED],
            "diff": {
                "before_header": self.path,
                "after_header": self.path,
                "before": rows(self._originals),
                "after": rows(self.records),
            },
        }
