"""The jobs that were lately replayed from a queue, so that no later run replays their other dead letters."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from ..._queues.jobs.repeats import SeenJobs, includes_creation_time
from .index import Index, Listed
from .logs import Logs
from .names import own_name, queue_lock

_LIFETIME = 7 * 86400


class ReplayedJobs:
    def __init__(self, logs: Logs, queue: str) -> None:
        self._logs, self._queue = logs, queue
        self._log = own_name("log.jobs", queue)
        self._is_listed = False

    def load(self, seen: SeenJobs, writing: bool) -> None:
        for record in self._logs.records(self._log, writing):
            if record["at"] > time.time() - _LIFETIME:
                seen.add(record["keys"], record["at"])
                # A tracked job that fails again has another key. So this one can only be from an older attempt.
                seen.add(filter(includes_creation_time, record["keys"] if record["tracked"] else ()), math.inf)

    def add(self, keys: Sequence[int], at: int, tracked: bool) -> None:
        """With the next commit."""
        if keys:
            self._logs.append(self._log, {"at": at, "keys": keys, "tracked": tracked})
            if not self._is_listed:
                self._is_listed = True
                Index(self._logs).add(Listed(self._log, queue_lock(self._queue), time.time() + _LIFETIME))
