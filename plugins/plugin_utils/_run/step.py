"""What every step has at hand: the host's settings, the state of the run, and a way to call modules."""

from __future__ import annotations

import time
from functools import cached_property

from .._ansible import Task, plain
from .._progress import say
from .._text import one_line
from .modules import Modules
from .run_state import RunState
from .secrets import Secrets
from .settings import Settings
from .state import HostState

_SAY_SECONDS = 4


class Step:
    def __init__(self, task: Task, role: str) -> None:
        self.task = task
        self.role = role
        self.check_mode = task.check_mode
        self.host: str = plain(task.variables["inventory_hostname"])
        self.settings = Settings(task)
        self.secrets = Secrets()
        self.modules = Modules(task, self.secrets)

    @cached_property
    def run(self) -> RunState:
        return RunState.resume(self.task, self.role, self.host)

    def join_run(self, state: HostState) -> None:
        self.run = RunState.join(self.task, self.role, state)

    def save(self) -> None:
        if "run" in vars(self):
            self.run.save()

    @property
    def state(self) -> HostState:
        return self.run.hosts([self.host])[0]

    @cached_property
    def play_hosts(self) -> list[str]:
        return list(plain(self.task.variables["ansible_play_hosts_all"]))

    def fleet(self) -> list[HostState]:
        """The hosts that were surveyed, in this batch of `serial` and in earlier ones."""
        return self.run.hosts(self.play_hosts)

    def batch(self) -> list[HostState]:
        # Not ansible_play_batch, which lacks the hosts that were rescued from a task that ran once.
        return [state for state in self.fleet() if not state.reported]

    def later_hosts(self) -> list[str]:
        """Those that `serial` has not come to yet."""
        alive = set(plain(self.task.variables["ansible_play_hosts"]))
        reached = {state.host for state in self.fleet()}.union(plain(self.task.variables["ansible_play_batch"]))
        return [host for host in self.play_hosts if host in alive and host not in reached]

    @property
    def moment(self) -> tuple[str, str]:
        """The same for all hosts that run this task together."""
        return self.task.id, str(next(iter(self.task.variables["ansible_play_batch"]), ""))

    def deadline(self, variable: str) -> float:
        """One deadline for all hosts. Otherwise a fleet larger than `forks` would wait many times as long."""
        with self.run.alone("start", self.moment):
            start: float = self.run.read("start", self.moment) or time.monotonic()
            self.run.write(start, "start", self.moment)
        return start + (self.settings.seconds(variable) or 0)

    def say(self, text: str) -> None:
        if not self.task.no_log:
            say(one_line(f"{self.host}: {self.secrets.mask(text)}"))

    def say_for_all(self, text: str, about: str) -> None:
        """Say it unless a host has just spoken about the same thing."""
        with self.run.alone("said", about):
            last = self.run.read("said", about)
            if last is None or time.monotonic() - last >= _SAY_SECONDS:
                self.run.write(time.monotonic(), "said", about)
                self.say(text)
