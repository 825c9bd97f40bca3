"""One store at one moment, in the same words for every kind. Made on the host, and read on the controller."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .._common.times import format_time, now, parse_stamp


@dataclass
class Reading:
    """With an `error` the store is unknown, and the counts mean nothing."""

    error: str | None = None
    time: str = field(default_factory=lambda: format_time(now()))  # By the clock that also stamped `oldest`.
    backlog: int = 0  # Pending entries, undelivered records, or failed jobs.
    oldest: str | None = None
    newest: str | None = None  # Of a journal or route. It is after `time` if the clock was set back.
    quarantined: int = 0
    damaged: int = 0
    uncertain: int = 0  # The part of the backlog that blocks the rest.
    blocked_by: dict[str, int] = field(default_factory=dict)  # The first of those ids, each with its attempt.
    stale: list[str] = field(default_factory=list)  # Those of them that only look as if they were in flight.
    watched: list[str] = field(default_factory=list)  # A ledger's attempted, undelivered ids, and its last queued one.
    held_by: list[str] = field(default_factory=list)
    served: bool = False  # A running process sends the backlog by itself.
    stopped_by_recover: bool = False
    causes: dict[str, int] = field(default_factory=dict)
    decisions: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The rest is for databases.
    address: str | None = None
    instance: str | None = None
    replayable: int = 0
    queues: dict[str, dict[str, Any]] = field(default_factory=dict)
    backups: list[str] = field(default_factory=list)

    def add_up(self, names: Iterable[str]) -> None:
        """Make a database's totals those of these queues."""
        queues = [self.queues[name] for name in names if name in self.queues]
        self.backlog = sum(queue["backlog"] for queue in queues)
        self.replayable = sum(queue["replayable"] for queue in queues)
        self.oldest = min(filter(None, (queue["oldest"] for queue in queues)), default=None)
        self.causes = dict(sum((Counter(queue["causes"]) for queue in queues), Counter[str]()))

    @property
    def age(self) -> float | None:
        """Seconds that the oldest item has waited."""
        return (parse_stamp(self.time) - parse_stamp(self.oldest)).total_seconds() if self.oldest else None

    def caught_up(self, earlier: Reading) -> bool:
        """Whether all that waited in `earlier` is gone. Under traffic, the backlog of a served store is never 0.

        An attempt gives a ledger's record a new stamp, so that it looks like a later arrival. Ids are sent in order:
        if any earlier id is left, so is one that was watched, and it has either its old stamp or is watched still.
        """
        last = max(map(parse_stamp, (earlier.time, earlier.newest or earlier.time)))
        stamped_later = self.oldest is not None and parse_stamp(self.oldest) > last
        flowing = self.served and not self.uncertain and not self.held_by
        all_later = stamped_later and set(self.watched).isdisjoint(earlier.watched)
        return not self.backlog or (flowing and all_later)
