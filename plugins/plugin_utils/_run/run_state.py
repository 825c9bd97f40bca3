"""What a run has learned and done so far, kept as JSON in Ansible's temporary directory on the controller.

Every task is a process of its own. Registered variables could carry this too, but reading them back for the whole
fleet costs more than the survey itself, and `-v` would print them. Nothing here is secret or outlives the run.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ansible import constants

from ...module_utils._common.errors import RecoveryError
from ...module_utils._survey.records import dump, load
from .._ansible import Task
from .state import HostState

NOT_FROM_THE_START = (
    "This role cannot start in the middle, as it would with --start-at-task or --step. Nothing was changed. "
    "Run it from its start, which is safe at any time."
)


class Files:
    """Values by key, for all tasks and hosts that open the same name."""

    def __init__(self, *name: object) -> None:
        self._directory = Path(constants.DEFAULT_LOCAL_TMP, f"outage-recovery-{digest(name)}")
        self._directory.mkdir(mode=0o700, exist_ok=True)

    def read(self, *key: object) -> Any:
        path = self._directory / digest(key)
        return load(path.read_text(encoding="utf-8")) if path.exists() else None

    def write(self, value: object, *key: object) -> None:
        (self._directory / digest(key)).write_text(dump(value), encoding="utf-8")

    @contextmanager
    def alone(self, *key: object) -> Iterator[None]:
        """For a key that several hosts read and write in the same task."""
        with (self._directory / f"{digest(key)}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


class RunState(Files):
    """One use of one role in one play, across all batches of `serial`."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._open: dict[str, HostState] = {}

    @classmethod
    def join(cls, task: Task, role: str, state: HostState) -> RunState:
        """Hosts are in the same run if they came to the role from the same place, for the same time."""
        play, place = Files(task.play_id, role), task.included_from()
        times = (play.read("times", state.host, place) or 0) + 1
        play.write(times, "times", state.host, place)
        name = digest([task.play_id, role, place, times])
        play.write(name, "run", state.host)
        run = cls(name)
        run._open[state.host] = state
        return run

    @classmethod
    def resume(cls, task: Task, role: str, host: str) -> RunState:
        name = Files(task.play_id, role).read("run", host)
        if name is None:
            raise RecoveryError(NOT_FROM_THE_START)
        return cls(name)

    def hosts(self, names: Iterable[str]) -> list[HostState]:
        """Those that were surveyed. `save` keeps the changes to them."""
        states = [self._open.get(name) or self.read("host", name) for name in names]
        self._open.update({state.host: state for state in states if state})
        return [state for state in states if state]

    def save(self) -> None:
        for state in self._open.values():
            self.write(state, "host", state.host)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:24]
