"""A message that has failed, with what the broker has recorded of that in `x-death`."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

from ..._queues.celery_results import CeleryResults, TaskResult
from ..._queues.frameworks.celery import CELERY
from ..._queues.jobs.job import Job, seconds_of
from .delivery import Delivery

# What the broker adds when it dead-letters a message.
DEATH_HEADERS = ("x-death", "x-first-death-", "x-last-death-")


class Death(NamedTuple):
    queue: str
    reason: str
    time: float | None
    times: int
    exchange: str | None
    key: str | None

    @property
    def is_expiry(self) -> bool:
        return self.reason == "expired"


class DeadLetter(Job):
    stored: Delivery

    def __init__(self, stored: Delivery, results: CeleryResults | None = None) -> None:
        super().__init__(stored)
        self._results = results if self.framework.name == CELERY.name else None
        if self.message is not stored:
            deaths = _deaths(self.message.headers.get("x-death"))
        elif (deaths := stored.wire.deaths) is None:
            deaths = stored.wire.deaths = _deaths(stored.headers.get("x-death"))
        self.deaths: tuple[Death, ...] = deaths  # The latest first.

    @cached_property
    def result(self) -> TaskResult | None:
        return self._results.of([self.id])[0] if self._results and self.id else None

    @property
    def reason(self) -> str | None:
        """Waiting out a TTL between two attempts is not why it failed."""
        if self._results and self.result and self.result.error:
            return self.result.error
        return min(self.deaths, key=lambda death: death.is_expiry).reason if self.deaths else None

    @property
    def failed_at(self) -> float | None:
        latest = super().failed_at
        for death in self.deaths:
            if death.time is not None and (latest is None or death.time > latest):
                latest = death.time
        return latest

    @property
    def ttl(self) -> float | None:
        """Seconds after which the broker drops it from the queue that it is in."""
        text = self.stored.properties.get("expiration", "")
        return int(text) / 1000 if text.isdecimal() else None


def _deaths(header: Any) -> tuple[Death, ...]:
    entries = header if isinstance(header, list) else ()
    return tuple(_death(one) for one in entries if isinstance(one, dict) and isinstance(one.get("queue"), str))


def _death(entry: dict[str, Any]) -> Death:
    count, exchange, keys = entry.get("count"), entry.get("exchange"), entry.get("routing-keys")
    return Death(
        entry["queue"],
        str(entry.get("reason")),
        seconds_of(entry.get("time")),
        count if isinstance(count, int) else 1,
        exchange if isinstance(exchange, str) else None,
        keys[0] if isinstance(keys, list) and keys and isinstance(keys[0], str) else None,
    )
