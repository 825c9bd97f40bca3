"""Send a backlog's planned sends, several at once."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from ..._delivery.outcome import Attempt, Attempts, Outcome
from ..._delivery.pacing import Budget
from ..._delivery.receiver import Receiver
from ..storage.failures import Failures
from .backlog import Backlog
from .planned_sends import PlannedSend, PlannedSends, with_directories_in_order

MOST_CONCURRENCY = 256


class Sender:
    """A new send starts only after a finished one is erased, so a kill repeats at most `concurrency` of them."""

    def __init__(
        self,
        backlog: Backlog,
        failures: Failures,
        receiver: Receiver,
        budget: Budget,
        attempts: Attempts,
        before_change: Callable[[], None] = lambda: None,
    ) -> None:
        self._backlog = backlog
        self._failures = failures
        self._receiver = receiver
        self._budget = budget
        self._attempts = attempts
        self._before_change = before_change
        self._failed_now: set[bytes] = set()
        self.waiting_directories: set[int] = set()  # A mine of each is still to be sent, and none may overtake it.
        self.handled = 0  # Planned sends that were made, or passed over because they wait for one that failed.
        self.succeeded = 0
        self.merged = 0

    def deliver(self, planned_sends: PlannedSends | list[PlannedSend], concurrency: int) -> str | None:
        """Try each planned send once. Returns why it stopped early, or None."""
        waiting = len(planned_sends)
        upcoming = iter(with_directories_in_order(planned_sends) if isinstance(planned_sends, list) else planned_sends)
        planned_send = next(upcoming, None)
        in_flight: dict[Future[Attempt], PlannedSend] = {}
        stopped = None
        with ThreadPoolExecutor(concurrency) as pool:
            while in_flight or (waiting and not stopped):
                self._budget.report(self.succeeded, waiting + len(in_flight))
                if waiting and not stopped:
                    stopped = self._budget.exhausted()
                may_start = not stopped and len(in_flight) < concurrency
                may_start = may_start and planned_send is not None and not _must_wait(planned_send, in_flight.values())
                pause = min(self._budget.delay(), 0.2) if may_start else 1.0
                if planned_send and not pause:
                    self._start(pool, planned_send, in_flight)
                    planned_send, waiting, self.handled = next(upcoming, None), waiting - 1, self.handled + 1
                elif in_flight:
                    self._backlog.workspace.sync()  # Only now, so that no send waits for the disk.
                    for future in wait(in_flight, pause, FIRST_COMPLETED).done:
                        stopped = self._settle(in_flight.pop(future), future.result(), stopped)
                elif may_start:
                    self._backlog.workspace.sync()
                    time.sleep(pause)
        self._backlog.workspace.sync()
        return stopped

    def _start(
        self, pool: ThreadPoolExecutor, planned_send: PlannedSend, in_flight: dict[Future[Attempt], PlannedSend]
    ) -> None:
        if planned_send.key in self._failed_now:
            return  # The copy of one that failed. Overtaking that would hand its Idempotency-Key to the other.
        if planned_send.directory in self.waiting_directories:
            return
        self._budget.spend()
        timeout = min(self._receiver.timeout, self._budget.seconds_left())
        outgoing = self._backlog.outgoing(planned_send)._replace(repeatable=True)
        in_flight[pool.submit(self._receiver.send, outgoing, timeout)] = planned_send

    def _settle(self, planned_send: PlannedSend, attempt: Attempt, stopped: str | None) -> str | None:
        self._attempts.add(attempt)
        if attempt.outcome in (Outcome.ACCEPTED, Outcome.REJECTED):
            self._before_change()
        if attempt.outcome is Outcome.ACCEPTED:
            self._backlog.remove(planned_send)
            self._failures.forget(planned_send.key)
            self.succeeded += 1
            self.merged += planned_send.entries - 1
            return stopped
        if attempt.outcome is Outcome.REJECTED and self._backlog.reject(planned_send, f"rejected: {attempt}"):
            self._failures.forget(planned_send.key)
        else:
            self._failed_now.add(planned_send.key)
            if planned_send.directory:
                self.waiting_directories.add(planned_send.directory)
            # A wrong key is never one entry's fault, but a firewall's 403 may be.
            if attempt.reached and attempt.code != 401:
                self._failures.add(planned_send.key)
                self._backlog.changed = True
        self._budget.postpone(attempt.retry_after)
        if stopped != "receiver" and not self._budget.seconds_left():
            return "deadline"  # It was we who hung up.
        return "receiver" if self._attempts.fatal else stopped


def _must_wait(planned_send: PlannedSend, in_flight: Iterable[PlannedSend]) -> bool:
    """Copies of a line go one at a time, as do the mines of a directory, so that none overtakes one that fails."""
    return any(other.key == planned_send.key or 0 != other.directory == planned_send.directory for other in in_flight)
