"""What is on a store of queues at one moment, in the same words for every driver."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .jobs.job import stamp
from .jobs.summary import Summary


class SurveyRequest(NamedTuple):
    """What a survey wants beyond the options of an `_info` module."""

    by_default: bool = False  # Read the failures without being asked, where that is quick and disturbs nobody.
    all_queues: bool = False
    items: int = 0  # How many failures of a queue to describe one by one, with their payloads.
    backup: str | None = None  # One to ask for, on a store that cannot list them all.


class Problem(NamedTuple):
    queue: str
    kind: str
    detail: str
    closes_gate: bool = False
    repairable: bool = False  # By the driver's `_repair` module.


class PastRun(NamedTuple):
    id: str
    kind: str
    started: str
    operator: str
    reason: str


@dataclass
class QueueCount:
    summary: Summary  # Of the failed jobs that were looked at, and pass the filters.
    active: int = 0
    delayed: int = 0
    held: int | None = 0  # By workers. None if that cannot be seen.
    consumers: int | None = None
    stalled: int = 0  # Ready, and nothing takes them.
    poison: int = 0  # Old messages that workers read again and again.
    oldest_waiting: float | None = None
    dead: int = 0  # Failed messages, whatever the filters say.
    failed_jobs: int = 0  # Those that pass the filters, each once, and all that were not looked at.
    replayable: int = 0
    excluded: Counter[str] = field(default_factory=Counter)  # The rest of `failed_jobs`, by reason.
    other_causes: Counter[str] = field(default_factory=Counter)  # Of failed jobs that cannot be looked at.
    # Dead-letter queues that have jobs of this queue, and from which a replay takes them only once they are named.
    unmapped: list[str] = field(default_factory=list)
    # By a cause's label: what must hold before it is replayed, as the first half of a sentence.
    cautions: dict[str, str] = field(default_factory=dict)
    flushable: int = 0  # What a flush of `dead-only` would take.
    expires_at: float | None = None  # When the store will delete its oldest failure.
    own: dict[str, Any] = field(default_factory=dict)  # Further keys for the result of the driver's `_info` module.

    def as_result(self) -> dict[str, Any]:
        counts = ("active", "delayed", "held", "consumers", "stalled", "dead", "failed_jobs", "replayable")
        return {
            **{name: getattr(self, name) for name in counts},
            "excluded": dict(+self.excluded),
            "expires_at": stamp(self.expires_at),
            **self.summary.as_result(),
            **self.own,
        }


@dataclass
class Census:
    instance: str = ""  # Equal for all hosts that reach the same server.
    is_instance_unique: bool = False  # Otherwise other servers can have the same, and the address tells them apart.
    time: float | None = None  # By the clock that stamped the failures, if that is the server's.
    queues: dict[str, QueueCount] = field(default_factory=dict)
    dead_letter_queues: dict[str, int] = field(default_factory=dict)  # With their lengths, where failures have queues.
    # Those of them that the user has not named, also empty ones, each with the work queues that it is known to serve.
    found_queues: dict[str, list[str]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # What could not be counted. Each closes the gate.
    unseen: list[str] = field(default_factory=list)  # What was not looked at, and need not close it.
    warnings: list[str] = field(default_factory=list)
    backups: dict[str, float | None] = field(default_factory=dict)  # By run id: when each may be deleted.
    runs: list[PastRun] = field(default_factory=list)  # The latest, newest first.
    set_aside: int = 0  # Messages that wait for a person to say whether they ran.
    own: dict[str, Any] = field(default_factory=dict)

    def as_result(self) -> dict[str, Any]:
        return {
            "queues": {name: queue.as_result() for name, queue in self.queues.items()},
            "failed_jobs": sum(queue.failed_jobs for queue in self.queues.values()),
            "problems": [{"queue": one.queue, "kind": one.kind, "detail": one.detail} for one in self.problems],
            "unknown": self.unknown,
            "unseen": self.unseen,
            "backups": sorted(self.backups),
            "warnings": self.warnings,
            **self.own,
        }
