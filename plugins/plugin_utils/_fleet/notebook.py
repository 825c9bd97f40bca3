"""What a run has learned and done so far, kept in Ansible's temporary directory on the controller.

Every task is a process of its own. Registered variables could carry this too, but reading them back for the whole
fleet costs more than the survey itself, and `-v` would print them. Nothing here is secret or outlives the run.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import pickle
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ansible import constants

from ...module_utils._common.times import format_time, now
from ...module_utils._fleet.reading import Reading

JOURNAL, LEDGER, ROUTE, DATABASE = "journal", "ledger", "route", "database"
HOLDER = "recover"  # The owner of the holds that recover places.


@dataclass
class Store:
    kind: str
    name: str
    index: int  # Of its entry in the inventory's list.
    before: Reading
    after: Reading | None = None
    path: str | None = None  # The journal, or the ledger, that a command would name.
    shared_as: str | None = None  # Equal for all hosts that mean the same work on the same database.
    selects: str | None = None  # The same, whichever of its queues they list.
    own_queues: list[str] | None = None  # Set if some of its queues are left to another entry.
    has_work: bool = False
    handled: bool = False  # A step has worked on it, or planned to in check mode.
    owes_start: bool = False  # Its service is stopped by this run, or by an interrupted one.
    found: int | None = None  # As a module counted it, which is later than `before`.
    done: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)
    actions: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    rate: float | None = None  # The most that it was allowed to send a second.
    run_id: str | None = None

    @property
    def latest(self) -> Reading:
        return self.after or self.before

    @property
    def is_stuck(self) -> bool:
        """A busy route nearly always has a hook on its way. That is worth waiting for, and no reason for a hold."""
        reading = self.before
        passing = self.kind == ROUTE and not reading.uncertain and not reading.held_by and (reading.age or 0) <= 1
        return self.has_work and not passing


@dataclass
class Page:
    """One host's part of the run. Only that host's tasks write it, and the tasks that run once for all."""

    host: str
    started: str = field(default_factory=lambda: format_time(now()))
    kinds: list[str] = field(default_factory=list)
    configured: bool = True
    stores: list[Store] = field(default_factory=list)
    unknown: str | None = None  # Why the host as a whole could not be read.
    unreachable: bool = False
    errors: list[str] = field(default_factory=list)
    limits: dict[str, float | None] = field(default_factory=dict)
    resolves: dict[str, bool] = field(default_factory=dict)  # Each path in recovery_resolve: is it a ledger here?
    goes_first: bool = False
    gave_up: bool = False
    stopped_by: str | None = None
    senders: dict[str, int] = field(default_factory=dict)  # By kind: how many hosts share the rate with this one.

    def of_kind(self, *kinds: str) -> list[Store]:
        """Those that could be read."""
        return [store for store in self.stores if store.kind in kinds and not store.before.error]

    @property
    def failed(self) -> bool:
        return bool(self.errors) or any(store.errors for store in self.stores)


class Notebook:
    def __init__(self, *run: object) -> None:
        self._directory = Path(constants.DEFAULT_LOCAL_TMP, f"outage-recovery-{digest(run)}")
        self._directory.mkdir(mode=0o700, exist_ok=True)

    def read(self, *key: object) -> Any:
        path = self._directory / digest(key)
        return pickle.loads(path.read_bytes()) if path.exists() else None

    def write(self, value: object, *key: object) -> None:
        (self._directory / digest(key)).write_bytes(pickle.dumps(value))

    @contextmanager
    def alone(self, *key: object) -> Iterator[None]:
        """For a key that several hosts read and write in the same task."""
        with (self._directory / f"{digest(key)}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:24]
