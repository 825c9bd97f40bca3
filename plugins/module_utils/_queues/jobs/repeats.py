"""Telling the further dead letters of one job from those of other jobs, so that the job is replayed once."""

from __future__ import annotations

import math
import sqlite3
from collections.abc import Iterable
from hashlib import blake2b

from .job import Job

RESTORED = "restored_from"  # A key of `x-recovery`. A job that was restored is meant to be replayed again.
_MOST_IN_MEMORY = 125_000  # About 15 MB.


def job_key(job: Job, queue: str | None) -> int | None:
    """Equal for the dead letters that one job left between two replays. None if its framework gives it no id.

    An application can choose one id for different jobs, so the content counts too.
    """
    framework, tracking = job.framework, job.tracking
    job_id = job.stored.text_at(framework.job_id)
    if job_id is None:
        return None
    content = list(map(job.message.at, framework.content)) if framework.content else job.message.body
    text = ascii((queue, job_id, content, tracking.get("run_id"), tracking.get(RESTORED)))
    number = int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "big", signed=True)
    return number | 1 if framework.created_ms and job.message.at(framework.created_ms) else number & ~1


def includes_creation_time(key: int) -> bool:
    """Such a key is never that of a new job with the same id and content."""
    return key % 2 == 1


class SeenJobs:
    """It spills to a temporary file, so that memory stays flat."""

    def __init__(self) -> None:
        self._latest: dict[int, float] = {}
        self._earlier: sqlite3.Connection | None = None

    def add(self, keys: Iterable[int], until: float = math.inf) -> None:
        """A dead letter from `until` or later is a new failure of its job."""
        for key in keys:
            self._latest[key] = until
        if len(self._latest) > _MOST_IN_MEMORY:
            if self._earlier is None:
                self._earlier = sqlite3.connect("")
                self._earlier.execute("CREATE TABLE seen (key INTEGER PRIMARY KEY, until REAL)")
            self._earlier.executemany("INSERT OR REPLACE INTO seen VALUES (?, ?)", sorted(self._latest.items()))
            self._latest.clear()

    def has(self, key: int, job: Job) -> bool:
        until = self._latest.get(key)
        if until is None and self._earlier:
            (until,) = self._earlier.execute("SELECT max(until) FROM seen WHERE key = ?", (key,)).fetchone()
        return until is not None and (until == math.inf or (job.failed_at or math.inf) < until)

    def close(self) -> None:
        if self._earlier:
            self._earlier.close()
