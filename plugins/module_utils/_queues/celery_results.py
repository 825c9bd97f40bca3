"""Celery's results in Redis. They are the only record of why a task failed, and of whether it succeeded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ansible.module_utils.basic import missing_required_lib

from .._common.errors import RecoveryError
from .._common.text import printable
from .jobs.job import seconds_of
from .messages import json_text

_KEY = "celery-task-meta-"
_AT_ONCE = 500


class TaskResult(NamedTuple):
    status: str  # Such as SUCCESS, FAILURE, RETRY or REVOKED.
    error: str | None
    time: float | None


class CeleryResults:
    def __init__(self, url: str, timeout: float) -> None:
        try:
            import redis
        except ImportError:
            raise RecoveryError(missing_required_lib("redis", reason="to read result_backend")) from None
        self._error_type = redis.RedisError
        try:
            self._client = redis.Redis.from_url(url, socket_timeout=timeout, socket_connect_timeout=timeout)
        except ValueError:
            raise RecoveryError(
                "result_backend is not a URL that starts with redis://, rediss:// or unix://."
            ) from None

    def close(self) -> None:
        self._client.close()

    def of(self, task_ids: Sequence[str]) -> list[TaskResult | None]:
        """None where there is none, or where it is not JSON. A pickle is never loaded."""
        found: list[TaskResult | None] = []
        try:
            for at in range(0, len(task_ids), _AT_ONCE):
                keys = [(_KEY + one).encode("utf-8", "replace") for one in task_ids[at : at + _AT_ONCE]]
                found += map(_parse, self._client.mget(keys))
        except self._error_type as error:
            raise RecoveryError(f"Cannot read result_backend: {printable(str(error), 200)}") from None
        return found


def _parse(stored: bytes | str | None) -> TaskResult | None:
    meta = json_text.loads(stored) if isinstance(stored, bytes) else None
    if not isinstance(meta, dict) or not isinstance(meta.get("status"), str):
        return None
    result, error = meta.get("result"), meta.get("traceback")
    if not isinstance(error, str) and isinstance(result, dict) and "exc_type" in result:
        message = result.get("exc_message")
        error = f"{result['exc_type']}: {' '.join(map(str, message)) if isinstance(message, list) else message}"
    return TaskResult(meta["status"], error if isinstance(error, str) else None, seconds_of(meta.get("date_done")))
