"""All that the playbooks know about a kind of store. `docs/architecture.md` says how to add one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from ...module_utils._common.errors import RecoveryError
from ...module_utils._survey.entries import Entry, only
from ...module_utils._survey.reading import Reading
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options, check_entry
from .._run.outcome_counts import OutcomeCounts
from .._run.reading import ALL_KINDS
from .._run.scope import SEARCH, Scope
from .._run.state import Store
from .._run.step import Step

S = TypeVar("S", bound=Store[Any])


class GateLimit(NamedTuple):
    variable: str
    noun: str  # What it counts.
    default: int | None  # None is unlimited.


class StoreKind(ABC, Generic[S]):
    """An instance lasts for one step on one host. Its stores are read by `module_utils/_survey/<name>.py`."""

    name: str
    variable: str  # The inventory's list of entries.
    column: str  # The heading of its backlog in the table.
    tags: tuple[str, ...]  # Each selects it for recover. Printed commands use the first, which no other kind has.
    gate_limit: GateLimit  # For its backlog.
    reading_type: type[Reading]
    noun: str | None = None  # For one of its stores, if `name` is no word for that.
    survey_module: str = ALL_KINDS  # One that has its reader, and as few others as may be.
    distinct_by: tuple[str, ...] = ()  # Two entries that agree in these keys would be counted twice.
    secret_keys: tuple[str, ...] = ()  # Passwords in URLs and connection strings are found anyway.
    section: str | None = None  # Where many hosts can reach one store: the report's key for their rows.
    shortcuts: tuple[str, ...] = ()  # Variables from which `listed` makes one more entry.

    def __init__(self, step: Step, scope: Scope) -> None:
        self.step, self.scope = step, scope

    # Entries and readings

    @abstractmethod
    def entry_options(self) -> Options:
        """The keys that an entry may have, as an argument spec."""

    def listed(self) -> dict[int, Entry]:
        """This host's entries as they were written, by their place in the list."""
        return dict(enumerate(self.step.settings.mappings(self.variable)))

    def checked(self, entry: Entry, where: str) -> Entry:
        """The entry in the one spelling that the other methods get. Raises RecoveryError for what cannot work."""
        return entry

    @cached_property
    def entries(self) -> dict[int, Entry]:
        """With this run's search, and with its options if this kind takes all of them."""
        options, search = self.scope.options, self.scope.search
        options = options if set(options) <= set(self.entry_options()) else {}
        listed = {index: {**entry, **options} for index, entry in self.listed().items()}
        self.step.secrets.add(list(listed.values()), self.secret_keys)
        entries: dict[int, Entry] = {}
        for index, entry in listed.items():
            where = f"{self.variable}[{index}]"
            check_entry(entry, self.entry_options(), where)
            if search and entry.setdefault("search", search) != search:
                raise RecoveryError(f"{where} has a `search` of its own, so {SEARCH} cannot be used on it.")
            entry = self.checked(entry, where)
            place = only(entry, *self.distinct_by)
            if self.distinct_by and any(only(other, *self.distinct_by) == place for other in entries.values()):
                raise RecoveryError(f"{where} repeats an earlier entry, and would be counted twice.")
            entries[index] = entry
        return entries

    def to_read(self, index: int) -> Entry:
        """What its reader gets."""
        return self.entries[index]

    @abstractmethod
    def identify(self, index: int, entry: Entry, reading: Any) -> S:
        """Name the store that was read, also if `reading` is an error. A shared one gets its `shared_as` here."""

    # Recovering. These get only stores that could be read, and raise RecoveryError to stop the host.

    def plan(self, stores: Sequence[S]) -> None:
        """Say which have work, and refuse settings that would fail half-way. It is called even without stores."""
        for store in stores:
            store.has_work = self.can_move(store)

    def health_check(self, store: S) -> Entry | None:
        """The options of `receiver_health` to wait for, if the store has a receiver."""
        return None

    @abstractmethod
    def recover(self, store: S) -> None:
        """Send what is stuck, and count that in `store.done`."""

    # Judging. These run on one host for all, so they go by the store and never by `entries`.

    def count_outcomes(self, store: S) -> OutcomeCounts:
        found = store.before.backlog + store.before.damaged if store.found is None else store.found
        counts: OutcomeCounts = replace(store.done, remaining=max(0, found - store.done.total))
        return counts

    def remarks(self, store: S) -> list[str]:
        """What a person should know about it, in any playbook."""
        return list(store.latest.notes)

    def can_move(self, store: S) -> bool:
        """Whether a recover would get some of its backlog moving."""
        return bool(store.latest.backlog)

    def advise(self, host: str, store: S, commands: Commands) -> Iterator[Advice]:
        """What recover cannot do for it. Each command must help, and do nothing but what its advice says."""
        yield from ()
