"""One record of the ledger, and the rows that it can become."""

from __future__ import annotations

import re
import time
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple, TypedDict

from .._common.text import printable
from .._common.times import format_seconds
from .codec import compose, decompose, to_bytes

QUEUED = "queued"
CC = "cc"
DISPATCHING = "dispatching"
DELIVERED = "delivered"
UNCERTAIN = "uncertain"
STATES = (QUEUED, CC, DISPATCHING, DELIVERED, UNCERTAIN)
# The only form that the owner writes. Stamps of this form sort as text.
_STAMP = re.compile(r"[1-9]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\dZ", re.ASCII)


def is_stamp(text: str) -> bool:
    try:
        return bool(_STAMP.fullmatch(text) and datetime.fromisoformat(text[:-1]))
    except ValueError:
        return False


class RecordFacts(TypedDict):
    """A record as results show it."""

    state: str
    stamp: str
    attempt: int | None
    rc: int | None
    redelivered: bool


class Record(NamedTuple):
    state: str
    stamp: str
    notes: tuple[str, ...] = ()  # The fields after the stamp, such as `attempt=2`.

    @classmethod
    def parse(cls, value: str) -> Record:
        state, *rest = decompose(value)
        if state not in STATES or not rest:
            raise ValueError(f"its value starts with {printable(state, 40)!r} instead of a known state and a stamp")
        if not is_stamp(rest[0]):
            raise ValueError(f"its stamp {printable(rest[0], 40)!r} is not of the form 2026-12-24T03:00:00Z")
        return cls(state, rest[0], tuple(rest[1:]))

    @classmethod
    def new(cls, state: str, **numbers: int) -> Record:
        return _made(state, int(time.time()), *numbers.items())

    @property
    def value(self) -> str:
        return compose(self.state, self.stamp, *self.notes)

    @property
    def written(self) -> bytes:
        """The value as it stands in the file, escaped once more."""
        return to_bytes(compose(self.value))

    @property
    def attempt(self) -> int:
        return self.number("attempt") or 1

    @property
    def attempted(self) -> bool:
        return self.state in (DISPATCHING, UNCERTAIN) or self.number("attempt") is not None

    @property
    def next_attempt(self) -> int:
        never_sent = self.state == QUEUED and self.number("attempt") is None
        return 1 if never_sent else self.attempt + 1

    def number(self, name: str) -> int | None:
        for note in self.notes:
            label, dummy, digits = note.partition("=")
            if label == name and len(digits) < 20 and digits.removeprefix("-").isdecimal():
                return int(digits)
        return None

    def moved_to(self, state: str) -> Record:
        """The same stamp and attempt in another state."""
        return Record(state, self.stamp, (f"attempt={self.attempt}",))

    def delivered(self) -> Record:
        return Record.new(DELIVERED, rc=0, redelivered=int(self.attempt > 1))

    def describe(self) -> RecordFacts:
        return {
            "state": self.state,
            "stamp": self.stamp,
            "attempt": self.attempt if self.attempted else None,
            "rc": self.number("rc"),
            "redelivered": self.number("redelivered") == 1,
        }


@lru_cache(maxsize=16)  # One decision can make thousands that are alike.
def _made(state: str, seconds: int, *numbers: tuple[str, int]) -> Record:
    return Record(state, format_seconds(seconds), tuple(f"{name}={number}" for name, number in numbers))
