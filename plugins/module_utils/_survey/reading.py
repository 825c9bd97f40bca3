"""One store at one moment, in the same words for every kind. Made on the host, and read on the controller."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._common.text import printable
from .._common.timeline import Timeline
from .._common.times import format_time, now, parse_stamp
from .._queues.jobs.item import Item
from .entries import MOST_ITEMS, MOST_MATCHES, SHOW_PAYLOADS, Entry
from .records import Record

_LONGEST_SAMPLE = 2000


@dataclass
class Sample(Record):
    """One item, as it is stored."""

    error: str | None
    payload: str | None

    @classmethod
    def of(cls, error: str | None, payload: str | None) -> Sample:
        return cls(error and printable(error, _LONGEST_SAMPLE), payload and printable(payload, _LONGEST_SAMPLE))


@dataclass
class CauseDetail(Record):
    """What the report shows of a cause, beside its count."""

    timeline: Timeline | None = None
    sample: Sample | None = None  # Only if the entry has SHOW_PAYLOADS.
    can_replay: bool = False  # Whether recovery_cause gets some of it moving.
    caution: str | None = None  # What must hold before a replay, as the first half of a sentence.
    reason: str | None = None  # As a quarantine has it, by which `journal_quarantine` selects it.
    id: str | None = None  # The controller sets it, before it masks the secrets in the cause's label.


@dataclass
class Match(Record):
    """One item that has the text of the entry's `search`. It holds nothing of its payload."""

    place: str  # Its queue, or its part of the store.
    id: str | None
    time: str | None
    cause: str


@dataclass
class Decision(Record):
    """Something that a person or a run did to the store, from its audit trail."""

    when: str
    who: str
    why: str
    what: str
    ids: list[str]
    count: int


@dataclass
class Reading(Record):
    """With an `error` the store is unknown, and the counts mean nothing. A kind adds its own facts in a subclass."""

    error: str | None = None
    time: str = field(default_factory=lambda: format_time(now()))  # By the clock that also stamped `oldest`.
    absent: bool = False  # It does not exist, as its owner creates it on first use.
    backlog: int = 0  # Pending entries, undelivered records, or failed jobs.
    oldest: str | None = None
    newest: str | None = None  # It is after `time` if the clock was set back.
    expires_at: str | None = None  # When the store will delete the oldest of it.
    replayable: int | None = None  # What recover would replay, where that need not be the backlog.
    quarantined: int = 0
    damaged: int = 0
    unrecognised: int = 0  # Files that hold data and are not read.
    unrecognised_files: list[str] = field(default_factory=list)
    uncertain: int = 0  # The part of the backlog that blocks the rest.
    blocked_by: dict[str, int] = field(default_factory=dict)  # The first of those ids, each with its attempt.
    blocked_stamps: dict[str, str] = field(default_factory=dict)  # The same ids, each with its `expected_stamp`.
    held_by: list[str] = field(default_factory=list)
    served: bool = False  # A running process sends the backlog by itself.
    stopped_by_recover: bool = False
    waiting: int = 0  # Messages on live queues. They are no backlog: workers take them by themselves.
    oldest_waiting: str | None = None
    stalled: int = 0  # Items that could have moved for a long time, and have not.
    poison: int = 0  # Old messages that workers read again and again.
    watched: list[str] = field(default_factory=list)  # See `caught_up`.
    causes: dict[str, int] = field(default_factory=dict)
    details: dict[str, CauseDetail] = field(default_factory=dict)  # For the keys of `causes`.
    queued: CauseDetail | None = None  # When the backlog arose, if its items have no causes.
    items: list[Item] = field(default_factory=list)  # Some of the backlog, if the entry has SHOW_PAYLOADS.
    matches: list[Match] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # What is wrong with the store itself. Each closes the gate.
    unknown: list[str] = field(default_factory=list)  # The parts that could not be counted, each as a sentence.
    notes: list[str] = field(default_factory=list)

    @property
    def age(self) -> float | None:
        """Seconds that the oldest of the backlog has waited."""
        return self._seconds_since(self.oldest)

    @property
    def waiting_age(self) -> float | None:
        return self._seconds_since(self.oldest_waiting)

    @property
    def expires_in(self) -> float | None:
        """Seconds until `expires_at`."""
        return self.seconds_until(self.expires_at) if self.backlog else None

    def seconds_until(self, stamp: str | None) -> float | None:
        seconds = self._seconds_since(stamp)
        return None if seconds is None else max(0, -seconds)

    def show(self, items: list[Item], entry: Entry) -> None:
        """Keep as much of them as the entry asks for."""
        self.items = items[:MOST_ITEMS] if SHOW_PAYLOADS in entry else []
        if "search" in entry:
            self.matches = [Match(one["queue"], one["id"], one["time"], one["cause"]) for one in items[:MOST_MATCHES]]

    def caught_up(self, earlier: Reading) -> bool:
        """Whether all that waited in `earlier` is gone. Under traffic, the backlog of a served store is never 0.

        An attempt gives a ledger's record a new stamp, so that it looks like a later arrival. Its attempted ids and
        its last queued one are therefore `watched`. Ids are sent in order: if any earlier id is left, so is one that
        was watched, and it has either its old stamp or is watched still.
        """
        last = max(map(parse_stamp, (earlier.time, earlier.newest or earlier.time)))
        stamped_later = self.oldest is not None and parse_stamp(self.oldest) > last
        flowing = self.served and not self.uncertain and not self.held_by
        all_later = stamped_later and set(self.watched).isdisjoint(earlier.watched)
        return not (self.backlog or self.uncertain) or (flowing and all_later)

    def _seconds_since(self, stamp: str | None) -> float | None:
        return (parse_stamp(self.time) - parse_stamp(stamp)).total_seconds() if stamp else None
