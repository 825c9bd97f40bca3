"""The report as typed records. They are the JSON file, and every other form of the report shows them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ...module_utils._common.timeline import Timeline
from ...module_utils._queues.jobs.item import Item
from ...module_utils._survey.queues import FollowUp

FORMAT = 1
Status = Literal["ok", "failed", "unknown"]
Account = dict[str, int]  # `found`, and the playbook's outcomes that add up to it.


@dataclass
class Counts:
    """Of one store at one moment, or summed over many. `Reading` says what each means."""

    backlog: int = 0
    quarantined: int = 0
    damaged: int = 0
    uncertain: int = 0
    unrecognised: int = 0
    waiting: int = 0
    stalled: int = 0
    poison: int = 0
    replayable: int | None = None
    age: float | None = None
    waiting_age: float | None = None
    expires_in: float | None = None


@dataclass
class QueueState:
    backlog: int
    waiting: int
    stalled: int
    consumers: int | None
    expires_in: float | None = None


@dataclass
class StoreState(Counts):
    time: str = ""
    absent: bool = False
    oldest: str | None = None
    expires_at: str | None = None
    blocked_by: dict[str, int] = field(default_factory=dict)
    blocked_stamps: dict[str, str] = field(default_factory=dict)
    held_by: list[str] = field(default_factory=list)
    served: bool = False
    stopped_by_recover: bool = False
    unrecognised_files: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    queues: dict[str, QueueState] = field(default_factory=dict)

    @property
    def is_held(self) -> bool:
        return bool(self.held_by) or self.stopped_by_recover


@dataclass
class StoreReport:
    kind: str
    name: str
    path: str | None
    unknown: str | None  # Why it could not be read.
    before: StoreState | None
    after: StoreState | None
    now: StoreState | None
    account: Account | None
    follow_up: FollowUp | None
    problems: list[str]  # Why it fails the run.
    remarks: list[str]
    actions: list[str]
    rate: float | None
    causes: dict[str, int]
    undo_run_id: str | None
    items: list[Item] = field(default_factory=list)  # Some of what is stuck there now. Only with recovery_payloads.


@dataclass
class Sums:
    """None is unknown, or not read again."""

    before: Counts | None = None
    after: Counts | None = None
    now: Counts | None = None
    account: Account | None = None
    follow_up: FollowUp | None = None


@dataclass
class Totals(Sums):
    unknown: int = 0  # How many rows the sums lack.


@dataclass
class Row(Sums):
    """A host with its own stores, or one store that many hosts can reach."""

    name: str = ""
    hosts: list[str] = field(default_factory=list)
    status: Status = "ok"
    unknown: str | None = None  # Why the host as a whole could not be read.
    problems: list[str] = field(default_factory=list)  # Those of the host as a whole.
    stores: list[StoreReport] = field(default_factory=list)


@dataclass
class SampleReport:
    where: str
    error: str | None
    payload: str | None


@dataclass
class CauseReplay:
    where: list[str]
    commands: list[str]


@dataclass
class Cause:
    cause: str
    count: int  # With those that this run has recovered.
    where: list[str]
    left: int = 0
    first: str | None = None
    last: str | None = None
    timeline: Timeline | None = None
    sample: SampleReport | None = None  # Only with recovery_payloads.
    replays: list[CauseReplay] = field(default_factory=list)  # Each replays this cause, and no other.
    caution: str | None = None  # What must hold before that.
    id: str | None = None  # For recovery_cause. None for a backlog that has no cause of its own.
    expires_in: float | None = None  # Seconds until a queue that has this cause deletes its oldest failure.


@dataclass
class Outage:
    """From the first to the last time of any cause. `outage.answer` says what each state means."""

    state: Literal["recent", "unknown", "stuck", "quiet", "unconfirmed", "over"]
    first: str
    last: str
    quiet_seconds: int


@dataclass
class PastRun:
    started: str
    playbook: str
    operator: str
    before: int
    backlog: int  # At its end.
    unread: int  # How many of this run's stores its counts lack.

    @property
    def cleared(self) -> int:
        return max(0, self.before - self.backlog)


@dataclass
class DecisionReport:
    where: str
    store: str
    when: str
    who: str
    why: str
    what: str
    ids: list[str]
    count: int


@dataclass
class MatchReport:
    """One item that has the text of recovery_search."""

    where: str
    store: str
    place: str  # Its queue, or its part of the store.
    id: str | None
    time: str | None
    why: str
    cause_id: str | None


@dataclass
class NextStep:
    topic: str
    why: str
    commands: list[str]


@dataclass
class KindLabel:
    name: str
    column: str
    section: str | None
    noun: str | None = None  # For one of its stores, if its name is no word for that.


@dataclass
class Report:
    playbook: str
    check_mode: bool
    outcomes: list[str]
    kinds: list[KindLabel]
    totals: Totals
    hosts: list[Row]
    shared: dict[str, list[Row]]  # By the kinds' sections, which are keys of the JSON file.
    causes: list[Cause]
    decisions: list[DecisionReport]
    ok: bool
    clear: bool = False  # It is ok, and nothing is stuck or unconfirmed.
    lists_actions: bool = False  # What was done is worth showing even where all went well.
    verdict: str = ""  # A word or two, for people.
    started: str = ""
    finished: str = ""
    operator: str = ""
    reason: str | None = None
    run_id: str | None = None
    only: dict[str, str] = field(default_factory=dict)  # What narrows the run: hosts, tags, store, options or paths.
    not_reached: list[str] = field(default_factory=list)
    without_stores: list[str] = field(default_factory=list)
    unparsed_sources: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    next: list[NextStep] = field(default_factory=list)
    waiting: list[Cause] = field(default_factory=list)  # For each kind, the backlog that has no cause of its own.
    matches: list[MatchReport] = field(default_factory=list)  # The first of them.
    outage: Outage | None = None
    history: list[PastRun] = field(default_factory=list)
    # By playbook, the command to which `-e recovery_cause=…` and `-e recovery_search=…` can be added.
    commands: dict[str, str] = field(default_factory=dict)

    @property
    def shared_rows(self) -> list[Row]:
        return [row for rows in self.shared.values() for row in rows]

    @property
    def rows(self) -> list[Row]:
        return self.hosts + self.shared_rows

    @property
    def is_plan(self) -> bool:
        return self.check_mode and bool(self.outcomes)

    def stores(self) -> Iterator[tuple[Row, StoreReport]]:
        return ((row, store) for row in self.rows for store in row.stores)

    def as_json(self) -> dict[str, Any]:
        data = asdict(self)
        return {"format": FORMAT, **data.pop("shared"), **data}
