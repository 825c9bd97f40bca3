"""Receivers that stand in front of a route's own, and change what its outcomes lead to."""

from __future__ import annotations

import math
import threading
import time
from dataclasses import dataclass, replace

from ..plugins.module_utils._delivery.outcome import Attempt, Outcome
from ..plugins.module_utils._delivery.receiver import Parcel, Receiver

_STRIKES = 5
_MOST_WATCHED = 10_000


def damaged(parcel: Parcel) -> Attempt:
    return Attempt(Outcome.REJECTED, "cannot be sent", parcel.fault, reached=False)


class _InFront(Receiver):
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self.timeout = receiver.timeout

    def check(self, timeout: float) -> Attempt | None:
        return self._receiver.check(timeout)


class RejectionsStayQueued(_InFront):
    """The ledger makes a rejected request uncertain, which would block the route until it is in the quarantine."""

    rejection: Attempt | None = None

    def send(self, parcel: Parcel, timeout: float) -> Attempt:
        attempt = self._receiver.send(parcel, timeout)
        if attempt.outcome is not Outcome.REJECTED:
            return attempt
        self.rejection = attempt
        return replace(attempt, outcome=Outcome.NOT_TAKEN)


@dataclass
class _Failing:
    since: float
    accepted_before: int
    strikes: int = 0


class GivingUp(_InFront):
    """Rejects a request that has failed for `seconds`, if the fault is plainly its own. With 0 it only watches.

    A failure is a strike if the receiver has accepted another request since this one's last try, so an outage gives
    at most one. "Not now" is never a strike. A restart begins the count anew.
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

    def send(self, parcel: Parcel, timeout: float) -> Attempt:
        attempt = damaged(parcel) if parcel.fault else self._receiver.send(parcel, timeout)
        with self._guard:
            self._accepted += attempt.outcome is Outcome.ACCEPTED
            if attempt.outcome not in (Outcome.ACCEPTED, Outcome.REJECTED):
                if not (attempt.reached and self._is_hopeless(parcel.key, attempt)):
                    # A replay never blames one entry for a 401, but a webhook brings credentials of its own.
                    return replace(attempt, code=1) if parcel.webhook and attempt.code == 401 else attempt
                detail = f"for over {self._seconds:g} s, while others were accepted. {attempt.detail}"
                attempt = Attempt(Outcome.REJECTED, f"always {attempt.cause}", detail, attempt.code)
            self._failing.pop(parcel.key, None)
        return attempt

    def _is_hopeless(self, key: str, attempt: Attempt) -> bool:
        failing = self._failing.get(key)
        if failing is None:
            if len(self._failing) < _MOST_WATCHED:
                self._failing[key] = _Failing(time.time(), self._accepted)
            return False
        failing.strikes += self._accepted > failing.accepted_before and attempt.outcome is not Outcome.NOT_TAKEN
        failing.accepted_before = self._accepted
        return failing.strikes >= _STRIKES and 0 < self._seconds <= time.time() - failing.since
