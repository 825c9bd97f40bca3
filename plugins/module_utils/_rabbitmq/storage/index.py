"""The list of logs that outlast their task, and until when. AMQP cannot list queues, and a stream does not expire."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import NamedTuple

from ..._common.errors import RecoveryError
from .locks import Locks
from .logs import Logs
from .names import INDEX


class Listed(NamedTuple):
    log: str
    lock: str  # A task that has this lock may be using the log.
    until: float | None  # None is for good.
    backup_of: str | None = None  # The run's id.


class Index:
    def __init__(self, logs: Logs) -> None:
        self._logs = logs

    def add(self, listed: Listed) -> None:
        """With the next commit. A later entry replaces an earlier one."""
        self._logs.append(INDEX, listed._asdict())

    def delete(self, log: str) -> None:
        self._logs.delete(log)
        self._logs.append(INDEX, {"deleted": log})
        self._logs.commit()

    def read(self) -> list[Listed]:
        found: dict[str, Listed] = {}
        for record in self._logs.records(INDEX, writing=False):
            if "deleted" in record:
                found.pop(record["deleted"], None)
            else:
                found[record["log"]] = Listed(**record)
        return list(found.values())

    def delete_expired(self, locks: Locks) -> None:
        """It is only tidying, so nothing depends on it."""
        with suppress(RecoveryError):
            for listed in self.read():
                is_over = listed.until is not None and listed.until < time.time()
                if is_over and not locks.holds(listed.lock) and locks.acquire(listed.lock, patience=0):
                    self.delete(listed.log)
                    locks.release(listed.lock)
