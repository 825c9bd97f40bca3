"""Receivers that stand in front of a route's own, and change what its outcomes lead to."""

from __future__ import annotations

import math
import threading
import time
from dataclasses import dataclass, replace

from ..plugins.module_utils._delivery.outcome import Attempt, Outcome
from ..plugins.module_utils._delivery.receiver import OutgoingRequest, Receiver

_FAILURES_BEFORE_REJECTING = 5
_MOST_WATCHED = 10_000


def damaged(outgoing: OutgoingRequest) -> Attempt:
    return Attempt(Outcome.REJECTED, "cannot be sent", outgoing.fault, reached=False)


class _ReceiverWrapper(Receiver):
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self.timeout = receiver.timeout

    def check(self, timeout: float) -> Attempt | None:
        return self._receiver.check(timeout)


class RejectionsStayQueued(_ReceiverWrapper):
    """The ledger makes a rejected request uncertain, which would block the route until it is in the quarantine."""

    rejection: Attempt | None = None

    def send(self, outgoing: OutgoingRequest, timeout: float) -> Attempt:
        attempt = self._receiver.send(outgoing, timeout)
        if attempt.outcome is not Outcome.REJECTED:
            return attempt
        self.rejection = attempt
        return replace(attempt, outcome=Outcome.NOT_TAKEN)


@dataclass
class _Failing:
    since: float
    accepted_before: int
    failures_alone: int = 0


class RejectsWhatKeepsFailing(_ReceiverWrapper):
    """Rejects a request that has failed for `seconds`, if the fault is plainly its own. With 0 it only watches.

    A failure counts only if the receiver has accepted another request since this one's last try, so an outage counts
    at most once. "Not now" never counts. A restart begins the count anew.
    """

    def __init__(self, receiver: Receiver, seconds: float) -> None:
        super().__init__(receiver)
        self._seconds = seconds
        self._guard = threading.Lock()
        self._accepted = 0
        self._failing: dict[str, _Failing] = {}  # By Idempotency-Key, the earliest first.

    @property
    def failing_since(self) -> float:
        with self._guard:
            return next((failing.since for failing in self._failing.values()), math.inf)

    def forget(self) -> None:
        with self._guard:
            self._failing.clear()

    def send(self, outgoing: OutgoingRequest, timeout: float) -> Attempt:
        attempt = damaged(outgoing) if outgoing.fault else self._receiver.send(outgoing, timeout)
        with self._guard:
            self._accepted += attempt.outcome is Outcome.ACCEPTED
            if attempt.outcome not in (Outcome.ACCEPTED, Outcome.REJECTED):
                if not (attempt.reached and self._keeps_failing_alone(outgoing.key, attempt)):
                    # A replay never blames one entry for a 401, but a webhook brings credentials of its own.
                    return replace(attempt, code=1) if outgoing.webhook and attempt.code == 401 else attempt
                detail = f"for over {self._seconds:g} s, while others were accepted. {attempt.detail}"
                attempt = Attempt(Outcome.REJECTED, f"always {attempt.cause}", detail, attempt.code)
            self._failing.pop(outgoing.key, None)
        return attempt

    def _keeps_failing_alone(self, key: str, attempt: Attempt) -> bool:
        failing = self._failing.get(key)
        if failing is None:
            if len(self._failing) < _MOST_WATCHED:
                self._failing[key] = _Failing(time.time(), self._accepted)
            return False
        failing.failures_alone += self._accepted > failing.accepted_before and attempt.outcome is not Outcome.NOT_TAKEN
        failing.accepted_before = self._accepted
        return failing.failures_alone >= _FAILURES_BEFORE_REJECTING and 0 < self._seconds <= time.time() - failing.since
