"""The reading of a store that is a set of queues, such as a database or a broker."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .._common.timeline import added
from .._queues.runs.follow_up import FATES, Fates
from .reading import CauseDetail, Reading
from .records import Record

NOT_LOOKED_AT = "failures that were not looked at"


@dataclass
class Repair(Record):
    queue: str
    kind: str


@dataclass
class QueueReading(Record):
    """One queue. The fields that `Reading` has too mean the same."""

    backlog: int = 0
    oldest: str | None = None
    expires_at: str | None = None
    replayable: int = 0
    waiting: int = 0
    oldest_waiting: str | None = None
    stalled: int = 0
    poison: int = 0
    consumers: int | None = None  # None where the store cannot tell.
    causes: dict[str, int] = field(default_factory=dict)
    details: dict[str, CauseDetail] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)  # The part of the backlog that is not replayed, by reason.
    unmapped: list[str] = field(default_factory=list)  # The dead-letter queues that are only counted.
    active: int = 0  # What a flush of `active-only` would find.
    archived: int = 0  # What one of `dead-only` would.


@dataclass
class FollowUp(Record):
    """What has become of replayed jobs. `Fates` says what each count means."""

    succeeded: int = 0
    consumed: int = 0
    failed_again: int = 0
    waiting: int = 0
    unknown: int = 0
    retrying: int = 0
    rate: float | None = None  # Jobs that have left the queue, a second.
    seconds_left: float | None = None  # At that rate. None if no job has left it.

    def add(self, other: FollowUp | Fates) -> None:
        for name in (*FATES, "retrying"):
            setattr(self, name, getattr(self, name) + getattr(other, name))


@dataclass
class QueuesReading(Reading):
    address: str | None = None  # For people, without a secret.
    instance: str | None = None  # Equal for all hosts that reach the same server.
    queues: dict[str, QueueReading] = field(default_factory=dict)
    backups: list[str] = field(default_factory=list)  # The ids of the flushes that can be undone.
    dead_letter_queues: dict[str, int] = field(default_factory=dict)  # With their lengths.
    served_by: dict[str, list[str]] = field(default_factory=dict)  # As `Census.found_queues`.
    set_aside: int = 0
    repairs: list[Repair] = field(default_factory=list)  # What the driver's `_repair` module can mend.
    follow_up: FollowUp | None = None  # Only in the answer to an entry that has `receipts`.

    def found_queues(self) -> dict[str, list[str]]:
        """The dead-letter queues that are only counted, each with the work queues whose failures it holds."""
        found: dict[str, list[str]] = {}
        for source, name in sorted((source, name) for name, queue in self.queues.items() for source in queue.unmapped):
            if source != name:
                found.setdefault(source, []).append(name)
        return found

    def nameable_queues(self) -> dict[str, list[str]]:
        """As `found_queues`, but as far as possible the same however many of their messages have been replayed."""
        found = self.found_queues()
        for source, owners in self.served_by.items():
            found[source] = sorted({*found.get(source, ()), *owners})
        return {source: owners for source, owners in found.items() if owners}

    def add_up(self, names: Iterable[str]) -> None:
        """Make the totals those of these queues."""
        queues = [self.queues[name] for name in names if name in self.queues]
        for count in ("backlog", "replayable", "waiting", "stalled", "poison"):
            setattr(self, count, sum(getattr(queue, count) for queue in queues))
        for stamp in ("oldest", "oldest_waiting", "expires_at"):
            setattr(self, stamp, min(filter(None, (getattr(queue, stamp) for queue in queues)), default=None))
        self.causes = dict(sum((Counter(queue.causes) for queue in queues), Counter[str]()))
        self.details = joined(queue.details for queue in queues)


def joined(parts: Iterable[Mapping[str, CauseDetail]]) -> dict[str, CauseDetail]:
    """The details of different items, by cause."""
    found: dict[str, CauseDetail] = {}
    for label, detail in (pair for part in parts for pair in part.items()):
        known = found.get(label, CauseDetail())
        found[label] = CauseDetail(
            timeline=added([known.timeline, detail.timeline]),
            sample=known.sample or detail.sample,
            can_replay=known.can_replay or detail.can_replay,
            caution=known.caution or detail.caution,
            id=detail.id,
        )
    return found
