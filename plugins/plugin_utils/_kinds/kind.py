"""All that the playbooks know about a kind of store. `docs/architecture.md` says how to add one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Generic, NamedTuple

from ...module_utils._survey.entries import Entry
from ...module_utils._survey.reading import CauseDetail
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options, check_entry
from .._run.outcome_counts import OutcomeCounts
from .._run.state import R, Store
from .._run.step import Step


class GateLimit(NamedTuple):
    variable: str
    noun: str  # What it counts.
    default: int | None  # None is unlimited.


class StoreKind(ABC, Generic[R]):
    """An instance lasts for one step on one host. Its stores are read by `module_utils/_survey/<name>.py`."""

    name: ClassVar[str]
    variable: ClassVar[str]  # The inventory's list of entries.
    column: ClassVar[str]  # The heading of its backlog in the table.
    tags: ClassVar[tuple[str, ...]]  # Each selects it for recover. Printed commands use the first.
    gate_limit: ClassVar[GateLimit]  # For its backlog.
    secret_keys: ClassVar[tuple[str, ...]] = ()  # Passwords in URLs and connection strings are found anyway.
    section: ClassVar[str | None] = None  # Where many hosts can reach one store: the report's key for their rows.
    shortcuts: ClassVar[tuple[str, ...]] = ()  # Variables from which `listed` makes one more entry.
    recovers_first: ClassVar[bool] = False
    reading_type: type[R]

    def __init__(self, step: Step, overrides: Entry | None = None) -> None:
        """`overrides` go into every entry, if this kind takes all of them."""
        self.step = step
        self._overrides = overrides if overrides and set(overrides) <= set(self.entry_options()) else {}

    # Entries and readings

    @abstractmethod
    def entry_options(self) -> Options:
        """The keys that an entry may have, as an argument spec."""

    def checked(self, entry: Entry, where: str) -> Entry:
        """The entry in the one spelling that the other methods get. Raises RecoveryError for what cannot work."""
        return entry

    def check_together(self, entries: dict[int, Entry]) -> None:
        """Raise RecoveryError for entries that cannot stand side by side."""
        return

    def listed(self) -> list[Entry]:
        return self.step.settings.mappings(self.variable)

    @cached_property
    def entries(self) -> dict[int, Entry]:
        """This host's, by their place in the list."""
        listed, entries = [{**entry, **self._overrides} for entry in self.listed()], {}
        self.step.secrets.add(listed, self.secret_keys)
        for index, entry in enumerate(listed):
            where = f"{self.variable}[{index}]"
            check_entry(entry, self.entry_options(), where)
            entries[index] = self.checked(entry, where)
        self.check_together(entries)
        return entries

    def to_read(self, entry: Entry) -> Entry:
        """What its reader gets."""
        return entry

    @abstractmethod
    def identify(self, index: int, entry: Entry, reading: R) -> Store[R]:
        """Name the store that was read, also if `reading` is an error. A shared one gets its `shared_as` here."""

    def keep_parts(self, store: Store[R], parts: list[str]) -> None:
        """For stores with `parts`: count only these, since another entry has the others."""
        raise NotImplementedError

    # Recovering. These get only stores that could be read, and raise RecoveryError to stop the host.

    def plan(self, stores: Sequence[Store[R]]) -> None:
        """Say which have work, and refuse settings that would fail half-way. It is called even without stores."""
        for store in stores:
            store.has_work = bool(store.before.backlog)

    def health_check(self, store: Store[R]) -> Entry | None:
        """The options of `receiver_health` to wait for, if the store has a receiver."""
        return None

    @abstractmethod
    def recover(self, store: Store[R]) -> None:
        """Record the user's decisions if it `has_decisions`, and send if it `has_work`. Count that in `store.done`."""

    def pause(self, stores: Sequence[Store[R]]) -> None:
        """Keep them from sending while the host's other stores are recovered. Set `owes_release` first."""
        return

    def release(self, stores: Sequence[Store[R]]) -> list[str]:
        """Undo the pause of stores that have `owes_release`. Tries all of them, and returns what went wrong."""
        return []

    def sends_by_itself(self, store: Store[R]) -> bool:
        """Whether recover waits for the store to drain."""
        return False

    def is_draining(self, store: Store[R], reading: R) -> bool:
        """False if waiting would not help."""
        return False

    def follow_up(self, store: Store[R]) -> None:
        """For a store with `receipts`: set `store.follow_up` to what has become of its replayed jobs by now."""
        raise NotImplementedError

    # Judging. These run on one host for all, so they go by the store and never by `entries`.

    def count_outcomes(self, store: Store[R]) -> OutcomeCounts:
        found = store.before.backlog + store.before.damaged if store.found is None else store.found
        return replace(store.done, remaining=max(0, found - store.done.total))

    def remarks(self, store: Store[R]) -> list[str]:
        """What a person should know about it, in any playbook."""
        return store.latest.notes

    def can_move(self, store: Store[R]) -> bool:
        """Whether a recover would get some of its backlog moving."""
        return bool(store.latest.backlog)

    def replay_cause(self, hosts: Sequence[str], store: Store[R], cause: CauseDetail, commands: Commands) -> list[str]:
        """The commands that replay what `cause.selects` and nothing else. Each of `hosts` has a store of this name."""
        return []

    def advise(self, host: str, store: Store[R], commands: Commands) -> Iterator[Advice]:
        """What recover cannot do for it. Each command must help, and do nothing but what its advice says."""
        yield from ()
