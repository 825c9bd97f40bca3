"""A receiver's health check, shared by the threads that send to it."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._common.errors import RecoveryError
from .exchange import Endpoint, Reply, quoted_target
from .outcome import Attempt, Outcome
from .receiver import excerpt
from .statuses import SUCCESSES, retry_after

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


class Check(NamedTuple):
    """One GET. A reply passes if it is a 2xx, or if `also_passes` says so."""

    target: str
    also_passes: Callable[[Reply], bool] | None = None


class Health:
    """Each method returns why the receiver is unwell, as an attempt that never reached it, or None."""

    def __init__(
        self, endpoint: Endpoint, checks: Sequence[Check], headers: Mapping[str, str], secrets: Sequence[str] = ()
    ) -> None:
        self._endpoint = endpoint
        self._checks = checks
        self._headers = headers
        self._secrets = secrets
        self._sending_order = threading.Lock()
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
        if not self._sending_order.acquire(timeout=timeout):
            return Attempt(Outcome.NOT_TAKEN, "health check timed out", self._endpoint.origin, reached=False)
        try:
            if self._last[0] <= asked:
                began = time.monotonic()
                self._last = began, self._ask_all(min(end, began + _LONGEST_CHECK))
            return self._last[1]
        finally:
            self._sending_order.release()

    def doubt(self) -> None:
        """A send has failed, so the next must not rely on an earlier check."""
        self._doubted = time.monotonic()

    def _ask_all(self, end: float) -> Attempt | None:
        return next(filter(None, (self._ask(check, end - time.monotonic()) for check in self._checks)), None)

    def _ask(self, check: Check, timeout: float) -> Attempt | None:
        reply = self._endpoint.request("GET", quoted_target(check.target), self._headers, None, timeout)
        if not isinstance(reply, Reply):
            if reply.outcome is Outcome.UNKNOWN:
                return replace(reply, outcome=Outcome.NOT_TAKEN, cause=f"health check {reply.cause}", reached=False)
            return reply
        if reply.status in SUCCESSES or (check.also_passes and check.also_passes(reply)):
            return None
        words = excerpt(reply.text, self._secrets)
        detail = f"{self._endpoint.origin} fails its health check" + (f": {words}" if words else "")
        return Attempt(Outcome.NOT_TAKEN, f"HTTP {reply.status}", detail, reply.status, retry_after(reply) or 0, False)
