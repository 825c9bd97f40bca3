"""A receiver's health check, shared by the threads that send to it."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Container, Mapping
from dataclasses import replace

from .._common.errors import RecoveryError
from .exchange import Endpoint, Reply
from .outcome import Attempt, Outcome
from .statuses import retry_after

_LONGEST_CHECK = 10.0  # Seconds.
_PASS_LASTS = 1.0


def health_path(given: object, default: str | None) -> str | None:
    """The option `health`. None if there is to be no check."""
    text = str(given).strip()
    if text.lower() in ("false", "no"):
        return None
    if given is None or (default and text.lower() in ("true", "yes")):
        return default
    if not text.startswith("/"):
        raise RecoveryError("receiver.health must be a path on the receiver, such as /health, or false for no check.")
    return text


class Health:
    """Each method returns why the receiver is unwell, as an attempt that never reached it, or None."""

    def __init__(self, endpoint: Endpoint, target: str, headers: Mapping[str, str], passing: Container[int]) -> None:
        self._endpoint = endpoint
        self._target = target
        self._headers = headers
        self._passing = passing
        self._turn = threading.Lock()
        self._last: tuple[float, Attempt | None] = (-math.inf, None)  # When the last check began, and what it found.
        self._doubted = -math.inf

    def lately(self, timeout: float) -> Attempt | None:
        """Takes the word of a check that has just passed."""
        began, trouble = self._last
        stale = began < max(self._doubted, time.monotonic() - _PASS_LASTS)
        return self.now(timeout) if trouble or stale else None

    def now(self, timeout: float) -> Attempt | None:
        """By a check that begins after this call. Threads that wait at the same time share one."""
        asked = time.monotonic()
        end = asked + timeout
        if not self._turn.acquire(timeout=timeout):
            return Attempt(Outcome.NOT_TAKEN, "health check timed out", self._endpoint.origin, reached=False)
        try:
            if self._last[0] <= asked:
                began = time.monotonic()
                self._last = began, self._ask(min(end - began, _LONGEST_CHECK))
            return self._last[1]
        finally:
            self._turn.release()

    def doubt(self) -> None:
        """A send has failed, so the next must not rely on an earlier check."""
        self._doubted = time.monotonic()

    def _ask(self, timeout: float) -> Attempt | None:
        reply = self._endpoint.request("GET", self._target, self._headers, None, timeout)
        if not isinstance(reply, Reply):
            if reply.outcome is Outcome.UNKNOWN:
                return replace(reply, outcome=Outcome.NOT_TAKEN, cause=f"health check {reply.cause}", reached=False)
            return reply
        if reply.status in self._passing:
            return None
        detail = f"{self._endpoint.origin} fails its health check"
        return Attempt(Outcome.NOT_TAKEN, f"HTTP {reply.status}", detail, reply.status, retry_after(reply) or 0, False)
