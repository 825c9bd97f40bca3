"""What a run knows about one host and its stores."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from ...module_utils._common.times import format_time, now
from ...module_utils._survey.entries import Entry
from ...module_utils._survey.queues import FollowUp, QueuesReading
from ...module_utils._survey.reading import Reading
from ...module_utils._survey.records import Record
from .outcome_counts import OutcomeCounts

HOLDER = "recover"  # The owner of the holds that recover places.
R_co = TypeVar("R_co", bound=Reading, covariant=True)


@dataclass
class Store(Record, Generic[R_co]):
    kind: str
    name: str
    index: int  # Of its entry in the inventory's list.
    before: R_co
    after: R_co | None = None
    path: str | None = None  # The directory or file that a command would name.
    shared_as: str | None = None  # If many hosts can reach it: equal for all that mean the same work on it.
    has_work: bool = False

    # What happened.
    handled: bool = False  # A step has worked on it, or planned to in check mode.
    found: int | None = None  # As a module counted it, which is later than `before`.
    done: OutcomeCounts = field(default_factory=OutcomeCounts)
    causes: dict[str, int] = field(default_factory=dict)
    actions: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    rate: float | None = None  # The most that it was allowed to send a second.
    stopped_at_limit: bool = False

    @property
    def latest(self) -> R_co:
        return self.after or self.before

    @property
    def unknown(self) -> str | None:
        return self.latest.error or self.before.error

    @property
    def is_stuck(self) -> bool:
        return self.has_work

    @property
    def needs_recover(self) -> bool:
        return self.has_work

    def call_off(self) -> None:
        self.has_work = False


@dataclass
class OrderedStore(Store[R_co]):
    """Its items go in order, often sent by a process of its own. One that is uncertain blocks the rest."""

    has_receiver: bool = False  # Its entry names one.
    is_flowing: bool = False  # Its work is on its way: worth waiting for, and no reason to pause anything.
    has_decisions: bool = False  # The user has decided something about its items, for this run to record.
    owes_release: bool = False  # It is paused, by this run or by an interrupted one.
    paused: bool = False  # By this run, at any time.
    settled: int = 0  # Uncertain items that were resolved.

    @property
    def sends_by_itself(self) -> bool:
        return self.before.served or self.before.stopped_by_recover

    @property
    def is_stuck(self) -> bool:
        return self.has_work and not self.is_flowing

    @property
    def needs_recover(self) -> bool:
        return self.has_work or self.has_decisions

    def call_off(self) -> None:
        self.has_work = self.has_decisions = False


@dataclass
class QueueStore(Store[QueuesReading]):
    """Queues on a server that many hosts can reach."""

    on_controller: bool = False  # It is reached from the controller, and not from the host.
    origin: str = ""  # Its entry, or the variable that stands for one. Several drivers can share it.
    connection: dict[str, str] = field(default_factory=dict)  # For commands: each option as a Jinja expression.
    selects: str | None = None  # Like `shared_as`, whichever of the queues the hosts list.
    parts: list[str] = field(default_factory=list)  # Its queues.
    own_parts: list[str] | None = None  # Set if some of them are left to another entry.
    excluded: dict[str, int] = field(default_factory=dict)  # As its replays counted them, by reason.
    needs_new_run_id: bool = False  # Under this run's id, its replay will never do anything again.
    undo_run_id: str | None = None
    receipt: Entry | None = None  # By which its driver finds the replayed jobs again. Only that reads it.
    replay_started: float | None = None
    follow_up: FollowUp | None = None


@dataclass
class HostState(Record):
    """Only that host's tasks write it, and the tasks that run once for all."""

    host: str
    started: str = field(default_factory=lambda: format_time(now()))
    kinds: list[str] = field(default_factory=list)  # Those that the tags select.
    lists_stores: bool = True
    typed: dict[str, bool] = field(default_factory=dict)  # See `typed_variables`.
    url_ids: list[str] = field(default_factory=list)  # See `check_url_ids`.
    safeguards: Entry = field(default_factory=dict)  # See `read_safeguards`.
    stores: list[Store[Reading]] = field(default_factory=list)
    narrowed: dict[str, Entry] = field(default_factory=dict)  # Keys that a first reading has added to an entry.
    # What a variable such as recovery_cause could name here, each with a few words on it.
    choices: dict[str, str] = field(default_factory=dict)
    unknown: str | None = None  # Why the host as a whole could not be read.
    unreachable: bool = False
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    limits: dict[str, float | None] = field(default_factory=dict)  # The gate's, by variable.
    decided_paths: dict[str, bool] = field(default_factory=dict)  # Each path with a decision: is it a store here?
    goes_first: bool = False
    gave_up: bool = False
    stopped_by: str | None = None  # The host that went first and failed.
    senders: int = 1  # How many hosts share the rate, this one included.
    reported: bool = False  # Its batch of `serial` is over.

    @property
    def readable(self) -> list[Store[Reading]]:
        return [store for store in self.stores if not store.before.error]

    @property
    def ordered_stores(self) -> list[OrderedStore[Any]]:
        return [store for store in self.readable if isinstance(store, OrderedStore)]

    @property
    def queue_stores(self) -> list[QueueStore]:
        return [store for store in self.stores if isinstance(store, QueueStore)]

    @property
    def has_work(self) -> bool:
        return any(store.has_work for store in self.stores)

    @property
    def failed(self) -> bool:
        return bool(self.errors) or any(store.errors for store in self.stores)
