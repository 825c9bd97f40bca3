"""A row of a job table as the engine's `Job`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._queues.frameworks.registry import NO_FRAMEWORK
from .._queues.jobs.job import Job
from .._queues.messages import json_text
from .._queues.messages.message import Message
from .frameworks.layout import Layout


def job_columns(layout: Layout) -> str:
    """What `FailedJob` is made from. A backup stores these values, so their order is part of its format."""
    return f"""j.id::text, ({layout.name})::text, j.{layout.payload}::text, ({layout.details})::text,
        ({layout.error})::text, {seconds(layout.failed_at)}, {seconds(layout.expires_at)}"""


def seconds(time: str) -> str:
    return f"date_part('epoch', ({time})::timestamptz)"


class FailedJob(Job):
    # The table says all that there is to know, so no framework is guessed from the application's payload.
    def __init__(self, values: Sequence[Any], replays: int = 0) -> None:  # pylint: disable=super-init-not-called
        self._id: str
        self._name: str | None
        self._error: str | None
        self._failed_at: float | None
        self._expires_at: float | None
        self._id, self._name, payload, details, self._error, self._failed_at, self._expires_at = values
        self._replays = replays
        headers = json_text.loads(details.encode())
        self.stored = Message((payload or "null").encode(), headers if isinstance(headers, dict) else {}, {})
        self.message, self.framework, self.is_damaged = self.stored, NO_FRAMEWORK, False

    @property
    def id(self) -> str:
        return self._id

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def recorded_error(self) -> str | None:
        return self._error

    @property
    def reason(self) -> str | None:
        """Without an error, jobs of different tasks must still have different causes."""
        return f"an error in {self._name} that was not recorded" if self._name else None

    @property
    def failed_at(self) -> float | None:
        return self._failed_at

    @property
    def expires_at(self) -> float | None:
        return self._expires_at

    @property
    def replays(self) -> int:
        return self._replays
