"""The state file in memory: our records, among rows that are not ours."""

from __future__ import annotations

import heapq
import io
from collections.abc import Iterator, Mapping
from datetime import timedelta
from itertools import chain
from typing import Any, BinaryIO

from .._common.text import printable
from .._common.times import format_time, parse_stamp
from .codec import compose, to_bytes, to_text
from .parsing import parse_record, read_rows
from .record import DISPATCHING, QUEUED, STATES, UNCERTAIN, Record
from .rows import Rows

_MOST_DIFF_ROWS = 200
_STAMP_LENGTH = len("2026-12-24T03:00:00Z")


class Records(Mapping[str, Record]):
    """The records by id. Each is looked up and parsed when it is first asked for."""

    def __init__(self, rows: Rows, prefix: str) -> None:
        self._rows = rows
        self._prefix = to_bytes(prefix)
        self._known: dict[str, Record | None] = {}

    def __getitem__(self, record_id: str) -> Record:
        record = self._known.get(record_id)
        if record is None:
            value = self._rows.get(self._prefix + to_bytes(record_id))
            if value is None:
                raise KeyError(record_id)
            record = self._known[record_id] = parse_record(value)
        return record

    def remember(self, record_id: str, record: Record | None) -> None:
        """Its row was set to this."""
        self._known[record_id] = record

    def __iter__(self) -> Iterator[str]:
        return (to_text(key[len(self._prefix) :]) for key, dummy in self._rows.select(self._prefix))

    def __len__(self) -> int:
        return sum(1 for dummy in self._rows.select(self._prefix))


class Ledger:
    """A row that is not changed is written back as the bytes that were read."""

    def __init__(self, path: str, prefix: str, content: bytes | BinaryIO) -> None:
        self.path = path
        self.prefix = prefix
        self.rows, self._counts = read_rows(
            path, prefix, io.BytesIO(content) if isinstance(content, bytes) else content
        )
        self.records = Records(self.rows, prefix)
        self.unsaved = False
        self._changes: dict[str, tuple[bytes | None, bytes | None]] = {}  # Each value as it was read, and as it is.

    def lines(self) -> Iterator[bytes]:
        return (b"%b|%b\n" % (spelling, value) for dummy, spelling, value in self.rows.as_written())

    def key(self, record_id: str) -> bytes:
        return to_bytes(self.prefix + record_id)

    def put(self, record_id: str, record: Record | None) -> None:
        """Set a record, or with None remove it."""
        new = None if record is None else record.written
        old = self.rows.put(self.key(record_id), new)
        self._changes[record_id] = self._changes.get(record_id, (old,))[0], new
        self.records.remember(record_id, record)
        self.unsaved = True
        if old is not None:
            self._counts[old.partition(b"%")[0].decode()] -= 1
        if record is not None:
            self._counts[record.state] += 1

    def ids(self, *states: str, most: int | None = None) -> list[str]:
        """By stamp, then id."""
        found = (stamp + key for stamp, key, dummy in chain.from_iterable(map(self._in_state, set(states))))
        ordered = sorted(found) if most is None else heapq.nsmallest(most, found)
        id_start = _STAMP_LENGTH + len(self.key(""))
        return [to_text(stamped[id_start:]) for stamped in ordered]

    def latest_ids(self, state: str, most: int) -> list[str]:
        """The newest first."""
        return [to_text(key[len(self.key("")) :]) for dummy, key, dummy in heapq.nlargest(most, self._in_state(state))]

    def ids_to_follow_up(self) -> list[str]:
        """The undelivered ids that were tried before, and the last in the queue. They show how the rest fare."""
        queue = [(stamp, key) for stamp, key, value in self._in_state(QUEUED) if _was_tried(value)]
        queue += heapq.nlargest(1, ((stamp, key) for stamp, key, dummy in self._in_state(QUEUED)))
        waiting = [to_text(key[len(self.key("")) :]) for dummy, key in sorted(set(queue))]
        return [*self.ids(UNCERTAIN), *self.ids(DISPATCHING), *waiting]

    def stamps(self, *states: str) -> Iterator[str]:
        """In no particular order."""
        return (row[0].decode() for state in states for row in self._in_state(state))

    def _in_state(self, state: str) -> Iterator[tuple[bytes, bytes, bytes]]:
        """The stamp, key and value of each record in this state."""
        if self._counts[state]:
            start = to_bytes(compose(compose(state, "")))
            stamp = slice(len(start), len(start) + _STAMP_LENGTH)
            for key, value in self.rows.select(self.key(""), start):
                yield value[stamp], key, value

    def recover(self) -> list[str]:
        """Make interrupted records uncertain. Only the lock's holder knows that none of them is still in flight."""
        interrupted = self.ids(DISPATCHING)
        for record_id in interrupted:
            self.put(record_id, self.records[record_id].moved_to(UNCERTAIN))
        return interrupted

    def front_of_queue(self) -> str | None:
        """A stamp just before those of the ids that were never sent, or None if there are none."""
        unsent = (stamp for stamp, dummy, value in self._in_state(QUEUED) if not _was_tried(value))
        oldest = min(unsent, default=None)
        return format_time(parse_stamp(oldest.decode()) - timedelta(seconds=1)) if oldest else None

    def counts(self) -> dict[str, int]:
        return {state: self._counts[state] for state in STATES}

    def changed_ids(self) -> list[str]:
        return [record_id for record_id, (old, new) in self._changes.items() if _differ(old, new)]

    def summary(self) -> dict[str, Any]:
        """What every module that writes the ledger returns."""
        changed = self.changed_ids()
        blocking = self.ids(UNCERTAIN, most=100)
        shown = heapq.nsmallest(_MOST_DIFF_ROWS, changed)

        def rows(values: list[bytes | None]) -> str:
            present = ((name, parse_record(value)) for name, value in zip(shown, values) if value)
            return printable("".join(f"{compose(name)}: {record.value}\n" for name, record in present))

        return {
            "changed": bool(changed),
            "blocked": bool(blocking),
            "blocked_by": [printable(record_id) for record_id in blocking],
            "remaining": self.counts()[QUEUED],
            "diff": {
                "before_header": self.path,
                "after_header": self.path,
                "before": rows([self._changes[name][0] for name in shown]),
                "after": rows([self._changes[name][1] for name in shown]),
            },
        }


def _differ(old: bytes | None, new: bytes | None) -> bool:
    if old is None or new is None or old.partition(b"%")[0] != new.partition(b"%")[0]:
        return old != new
    return parse_record(old) != parse_record(new)  # The same record can differ in an editor's line ending.


def _was_tried(queued_value: bytes) -> bool:
    return b"attempt=" in queued_value and parse_record(queued_value).attempted  # The first test spares most parsing.
