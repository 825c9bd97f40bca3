"""How much the destinations of a batch can take. A full queue refuses new messages, or drops its oldest for them."""

from __future__ import annotations

import sys
import time
from collections import Counter
from dataclasses import dataclass

from ..._common.errors import RecoveryError
from ..server.broker import Counts
from ..server.traits import Traits
from .head_copies import HeadCopies
from .session import Session

_UNLIMITED = sys.maxsize
_SETTINGS_SECONDS = 1  # A policy can change during a long task.


def missing_destination(queue: str) -> RecoveryError:
    return RecoveryError(
        f"The queue {queue!r} does not exist, so its messages stay where they are. Start the workers, which "
        "declare it, or create it, and run again."
    )


@dataclass
class _Room:
    counts: Counts  # Before this batch.
    places: int
    bytes: int = _UNLIMITED
    by_own_limit: bool = False  # Else by max_queue_depth, or by what cannot be seen.


class Headroom:
    def __init__(self, session: Session, max_depth: int | None = None, spares_producers: bool = False) -> None:
        """With `spares_producers`, a queue that drops its oldest is filled only half, so that they push nothing out."""
        self._session, self._broker = session, session.broker
        self._max_depth, self._spares_producers = max_depth, spares_producers
        self._rooms: dict[str, _Room] = {}
        self._longest: Counter[str] = Counter()
        self._bytes_there: dict[str, int] = {}
        self._largest: Counter[str] = Counter()
        self._settings_read: dict[str, float] = {}
        self.heads: dict[str, HeadCopies] = {}

    def next_batch(self) -> None:
        self._rooms.clear()

    def counts(self, queue: str) -> Counts:
        return self._room(queue).counts

    def places(self, queue: str) -> int:
        return max(0, self._room(queue).places)

    def is_at_own_limit(self, queue: str) -> bool:
        return self._room(queue).by_own_limit

    def claim(self, queue: str, size: int) -> bool:
        room = self._room(queue)
        self._largest[queue] = max(self._largest[queue], size)
        if room.places <= 0 or size > room.bytes:
            room.by_own_limit |= room.places > 0 and queue in self._bytes_there
            return False
        room.places -= 1
        room.bytes -= size
        if queue in self._bytes_there:
            self._bytes_there[queue] += size
        return True

    def close(self) -> None:
        for head in self.heads.values():
            head.delete()

    def _room(self, queue: str) -> _Room:
        if queue not in self._rooms:
            if time.monotonic() > self._settings_read.setdefault(queue, time.monotonic()) + _SETTINGS_SECONDS:
                self._settings_read[queue] = time.monotonic()
                self._broker.describe_again(queue)
            counts = self._broker.counts(queue)
            if counts is None:
                raise missing_destination(queue)
            traits = self._broker.traits(queue)
            self._rooms[queue] = self._by_limits(queue, counts, traits) if traits.known else self._unseen(queue, counts)
        return self._rooms[queue]

    def _by_limits(self, queue: str, counts: Counts, traits: Traits) -> _Room:
        share = 2 if self._spares_producers and not traits.rejects_when_full else 1
        own = _UNLIMITED if traits.max_length is None else -(-traits.max_length // share)
        asked = self._max_depth or _UNLIMITED
        room = _Room(counts, min(own, asked) - counts.ready, by_own_limit=own <= asked and own < _UNLIMITED)
        if traits.max_bytes is not None:
            # AMQP does not tell a queue's bytes. So it has no more than was sent since it was empty, and no message
            # counts as larger than the largest that was sent, or than the average in the broker's statistics.
            known = self._broker.management.statistics_now(queue) if self._broker.management and counts.ready else None
            average = known.ready_bytes // known.ready + 1 if known and known.ready else 0
            self._largest[queue] = max(self._largest[queue], average)
            most = counts.ready * self._largest[queue] if self._largest[queue] or not counts.ready else traits.max_bytes
            self._bytes_there[queue] = min(self._bytes_there.get(queue, most), most)
            room.bytes = traits.max_bytes // share - self._bytes_there[queue]
        return room

    def _unseen(self, queue: str, counts: Counts) -> _Room:
        if self._max_depth:  # The user's word that the queue can hold that many.
            return _Room(counts, self._max_depth - counts.ready)
        if counts.consumers:
            # With workers taking messages, a dropped one leaves no trace. So it never gets longer than it has been.
            if queue in self.heads:
                self.heads.pop(queue).delete()
            self._longest[queue] = max(1, self._longest[queue], counts.ready)
            return _Room(counts, self._longest[queue] - counts.ready)
        if queue not in self.heads:
            self.heads[queue] = HeadCopies(self._session, queue)
            self.heads[queue].begin(counts.ready)
            return self._unseen(queue, self._broker.counts(queue) or counts)
        return _Room(counts, max(1, len(self.heads[queue].copies)))
