"""How much the destinations of a batch can take. A full queue refuses new messages, or drops its oldest for them."""

from __future__ import annotations

import sys
from collections import Counter

from .._common.errors import RecoveryError
from .broker import Broker, Counts

UNLIMITED = sys.maxsize


def missing_destination(queue: str) -> RecoveryError:
    return RecoveryError(
        f"The queue {queue!r} does not exist, so its messages stay where they are. Start the workers, which "
        "declare it, or create it, and run again."
    )


class Capacity:
    def __init__(self, broker: Broker, max_depth: int | None) -> None:
        self._broker = broker
        self._max_depth = max_depth or UNLIMITED
        self._counts: dict[str, Counts] = {}
        self._places: dict[str, int] = {}
        self._most_bytes: dict[str, int] = {}
        self._bytes: Counter[str] = Counter()
        self.used: set[str] = set()
        self.full: str | None = None  # The queue whose own limit, rather than max_queue_depth, is in the way.

    def next_batch(self) -> None:
        self._counts.clear()
        self._places.clear()
        self.full = None

    def counts(self, queue: str) -> Counts:
        """As they were before this batch."""
        if queue not in self._counts:
            counts = self._broker.counts(queue)
            if counts is None:
                raise missing_destination(queue)
            self._counts[queue] = counts
        return self._counts[queue]

    def places(self, queue: str) -> int:
        if queue not in self._places:
            self._measure(queue)
        limit = self._broker.traits(queue).max_length
        if self._places[queue] <= 0 and limit is not None and limit <= self._max_depth:
            self.full = queue
        return max(0, self._places[queue])

    def claim(self, queue: str, size: int) -> bool:
        if self._places.get(queue, 0) <= 0 and not self.places(queue):
            return False
        if queue in self._most_bytes:
            if self._bytes[queue] + size > self._most_bytes[queue]:
                self.full = queue
                return False
            self._bytes[queue] += size
        self._places[queue] -= 1
        self.used.add(queue)
        return True

    def _measure(self, queue: str) -> None:
        ready, traits = self.counts(queue).ready, self._broker.traits(queue)
        self._places[queue] = (
            min(self._max_depth, UNLIMITED if traits.max_length is None else traits.max_length) - ready
        )
        if traits.max_bytes is None:
            return
        # AMQP does not tell a queue's bytes. What was sent counts as still there until the queue is seen empty.
        if not ready:
            self._bytes[queue] = 0
        elif queue not in self._most_bytes:
            described = self._broker.describe(queue)
            self._bytes[queue] = (described.ready_bytes if described else None) or traits.max_bytes
        self._most_bytes[queue] = traits.max_bytes
