"""What the driver needs of a job framework on Redis. Each framework has one file beside this one."""

from __future__ import annotations

import math
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from ..._queues.census import Problem
from ..._queues.frameworks.framework import Framework
from ..._queues.jobs.job import TRACKING, Job
from ..._queues.messages import json_text
from ..._queues.messages.message import Message
from ..server import Command, Server, raw
from ..walk import Entry, Walk

DAY = 86400
UNREADABLE = "unreadable"
NO_QUEUE = "(unreadable)"  # Where a job counts that does not say which queue is its own.
_LONGEST_POLL = 1.5  # An idle worker asks for a job at least once a second.


class FailedJob(Job):
    id: str | None = None
    name: str | None = None
    recorded_error: str | None = None
    failed_at: float | None = None
    deleted_at: float | None = None  # If the job has a retention of its own.
    why_not_replayed: str | None = None
    why_not_flushed: str | None = None

    def __init__(self, stored: Message, framework: Framework, queue: str) -> None:  # pylint: disable=super-init-not-called
        self.stored = self.message = stored
        self.framework, self.queue, self.is_damaged = framework, queue, False

    @property
    def size(self) -> int:
        return len(self.message.body) + len(self.recorded_error or "")


class FailureSet(NamedTuple):
    """A sorted set of failed jobs."""

    owner: Installation
    key: str
    queue: str | None  # None if all queues share it.


class Failure(NamedTuple):
    member: str
    score: str
    keys: Sequence[str]  # Where the rest of the job is: its `job_keys`, or their copies in a backup.


@dataclass
class Activity:
    """What a queue has besides its failures."""

    active: int = 0
    delayed: int = 0
    due: int = 0  # The part of `delayed` whose time has come.
    due_since: float | None = None  # Of the first of those, where even busy workers would enqueue it at once.
    held: int | None = 0
    consumers: int | None = None
    waiting_since: float | None = None  # Of the job that is next.
    is_paused: bool = False
    orphans: list[str] = field(default_factory=list)  # The ids of jobs that a dead worker left.
    stranded: list[str] = field(default_factory=list)  # Of delayed jobs that wait for jobs which will never end.


class Replayed(NamedTuple):
    """Jobs to follow up."""

    ids: set[str]
    queues: set[str]
    since: float


class Installation(ABC):
    """One framework's keys under one prefix.

    Its Lua defines functions that `moving/scripts.py` calls, and may use what that file defines.
    """

    name: ClassVar[str]
    patterns: ClassVar[tuple[str, ...]]  # For SCAN. Every key that `telling_key` matches must match one.
    telling_key: ClassVar[re.Pattern[str]]  # Its groups are `prefix` and, if the key names one, `queue`.
    cannot: ClassVar[Mapping[str, str]] = MappingProxyType({})  # Options of a replay, each with the reason.
    replay_lua: ClassVar[str] = ""
    keeping_lua: ClassVar[str] = ""
    judges_in_lua = False  # Whether its script alone can replay a job that nobody has read.
    lists_empty_queues = True
    hides_running_jobs = False
    score_per_second = 1
    score_is_failure_time = True
    retention: float | None = None  # The seconds after a job's score at which the framework deletes it, by default.
    about_orphans = "Its other workers put them back."
    about_no_worker = "it has no live worker"
    about_overdue = "Start a worker for it."

    def __init__(self, server: Server, prefix: str) -> None:
        self.server, self.prefix = server, prefix
        self.queues: set[str] = set()
        self.unseen: list[str] = []
        self.may_have_parents = True  # False if no key of the database showed one, which spares a replay some work.

    @classmethod
    def shows_a_parent(cls, server: Server, key: str) -> bool:
        """Whether this is a key of a job that has unfinished children. Such a key must match `patterns` too."""
        return False

    def key(self, name: str) -> str:
        return f"{self.prefix}:{name}" if self.prefix else name

    @abstractmethod
    def claim(self, key: str, queue: str | None) -> bool:
        """Whether this telling key is really the framework's. If so, add the queues that it shows."""

    @abstractmethod
    def activity(self, queues: Sequence[str]) -> dict[str, Activity]: ...

    def unmoved(self, next_jobs: Mapping[str, Sequence[Command]]) -> set[str]:
        """The queues whose next jobs, which these commands read, stay longer than an idle worker would leave them."""
        same = {queue: self.server.ask_all(commands) for queue, commands in next_jobs.items()}
        same, end = {queue: jobs for queue, jobs in same.items() if all(jobs)}, time.monotonic() + _LONGEST_POLL
        while same and time.monotonic() < end:
            time.sleep(0.05)
            same = {queue: jobs for queue, jobs in same.items() if self.server.ask_all(next_jobs[queue]) == jobs}
        return set(same)

    def most_failures(self, job_keys: Sequence[str]) -> float:
        """How many failures the framework keeps in the set that has this job."""
        return math.inf

    def problems(self, queues: Sequence[str]) -> list[Problem]:
        return []

    def failure_sets(self, queues: Iterable[str]) -> list[FailureSet]:
        return []

    def key_types(self, queue: str) -> dict[str, str]:
        return {}

    def obstacle(self, queue: str) -> str | None:
        """The reason why no job of this queue can be replayed."""
        wanted = self.key_types(queue)
        found = self.server.ask_all([("TYPE", key) for key in wanted])
        return None if all(kind in ("none", one) for kind, one in zip(found, wanted.values())) else "wrong_type"

    def job_keys(self, place: FailureSet, member: str) -> Sequence[str]:
        """A backup numbers its copies by this order, so it is part of the stored format. Only add at the end."""
        return ()

    def asking_if_in_use(self, member: str, key: str) -> Command:
        """The command that says whether one of a job's keys now belongs to another job."""
        return ("EXISTS", key)

    def read(self, place: FailureSet, failures: Sequence[Failure]) -> list[FailedJob]:
        raise NotImplementedError

    def read_page(self, place: FailureSet, page: Sequence[Entry], walk: Walk) -> list[FailedJob]:
        jobs = self.read(place, [Failure(member, score, self.job_keys(place, member)) for member, score in page])
        walk.fit(len(jobs), sum(job.size for job in jobs))
        return jobs

    def failed_jobs(self, place: FailureSet) -> Iterator[tuple[Entry, FailedJob]]:
        walk = Walk(self.server, place.key)
        for page in walk:
            yield from zip(page, self.read_page(place, page, walk))

    def deleted_at(self, score: float) -> float | None:
        if self.retention is None or not 0 <= score < math.inf:
            return None
        return score / self.score_per_second + self.retention

    def depth(self, queue: str) -> int:
        """How many jobs are ready."""
        raise NotImplementedError

    def replay_arguments(self, job: FailedJob, changed: Message, queue: str) -> list[Any]:
        """What its Lua gets about a job, after the member, the score and the id."""
        raise NotImplementedError

    def replay_settings(self, place: FailureSet) -> dict[str, Any]:
        return {}

    def fates(self, replayed: Replayed) -> dict[str, str]:
        """By id. A job of which there is no trace is left out."""
        raise NotImplementedError

    def fate_without_trace(self, replayed: Replayed) -> str:
        return "unknown"


def number(text: object) -> float | None:
    try:
        value = float(text)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return value if 0 <= value < 1e15 else None


def json_object(text: str | None) -> dict[str, Any]:
    """Empty if it is none."""
    value = json_text.loads(raw(text)) if text else None
    return value if isinstance(value, dict) else {}


def name_in(payload: Mapping[str, Any], key: str) -> str | None:
    """An id or a name. JSON can spell half of a character, which no key can have."""
    value = payload.get(key)
    return value if isinstance(value, str) and value and value.isprintable() else None


def tracking_in(text: str | None) -> dict[str, Any]:
    """The headers of a job whose hash has the field `x-recovery`."""
    return {TRACKING: json_object(text)} if text else {}
