"""Send a backlog's bundles, several at once."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from ..._delivery.outcome import Attempt, Attempts, Outcome
from ..._delivery.pacing import Budget
from ..._delivery.receiver import Receiver
from ..storage.failures import Failures
from .backlog import Backlog
from .bundles import Bundle, Bundles, with_directories_in_order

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
        self.turns = 0  # Bundles that were sent, or passed over because they wait for one that failed.
        self.succeeded = 0
        self.merged = 0

    def deliver(self, bundles: Bundles | list[Bundle], concurrency: int) -> str | None:
        """Try each bundle once. Returns why it stopped early, or None."""
        waiting = len(bundles)
        upcoming = iter(with_directories_in_order(bundles) if isinstance(bundles, list) else bundles)
        bundle = next(upcoming, None)
        flying: dict[Future[Attempt], Bundle] = {}
        stopped = None
        with ThreadPoolExecutor(concurrency) as pool:
            while flying or (waiting and not stopped):
                self._budget.report(self.succeeded, waiting + len(flying))
                if waiting and not stopped:
                    stopped = self._budget.exhausted()
                may_start = not stopped and len(flying) < concurrency
                may_start = may_start and bundle is not None and not _must_wait(bundle, flying.values())
                pause = min(self._budget.delay(), 0.2) if may_start else 1.0
                if bundle and not pause:
                    self._start(pool, bundle, flying)
                    bundle, waiting, self.turns = next(upcoming, None), waiting - 1, self.turns + 1
                elif flying:
                    self._backlog.workspace.sync()  # Only now, so that no send waits for the disk.
                    for future in wait(flying, pause, FIRST_COMPLETED).done:
                        stopped = self._settle(flying.pop(future), future.result(), stopped)
                elif may_start:
                    self._backlog.workspace.sync()
                    time.sleep(pause)
        self._backlog.workspace.sync()
        return stopped

    def _start(self, pool: ThreadPoolExecutor, bundle: Bundle, flying: dict[Future[Attempt], Bundle]) -> None:
        if bundle.key in self._failed_now:
            return  # The twin of one that failed. Overtaking that would hand its Idempotency-Key to the other.
        if bundle.directory in self.waiting_directories:
            return
        self._budget.spend()
        timeout = min(self._receiver.timeout, self._budget.seconds_left())
        parcel = self._backlog.parcel(bundle)._replace(repeatable=True)
        flying[pool.submit(self._receiver.send, parcel, timeout)] = bundle

    def _settle(self, bundle: Bundle, attempt: Attempt, stopped: str | None) -> str | None:
        self._attempts.add(attempt)
        if attempt.outcome in (Outcome.ACCEPTED, Outcome.REJECTED):
            self._before_change()
        if attempt.outcome is Outcome.ACCEPTED:
            self._backlog.remove(bundle)
            self._failures.forget(bundle.key)
            self.succeeded += 1
            self.merged += bundle.entries - 1
            return stopped
        if attempt.outcome is Outcome.REJECTED and self._backlog.reject(bundle, f"rejected: {attempt}"):
            self._failures.forget(bundle.key)
        else:
            self._failed_now.add(bundle.key)
            if bundle.directory:
                self.waiting_directories.add(bundle.directory)
            # A wrong key is never one entry's fault, but a firewall's 403 may be.
            if attempt.reached and attempt.code != 401:
                self._failures.add(bundle.key)
                self._backlog.changed = True
        self._budget.postpone(attempt.retry_after)
        if stopped != "receiver" and not self._budget.seconds_left():
            return "deadline"  # It was we who hung up.
        return "receiver" if self._attempts.fatal else stopped


def _must_wait(bundle: Bundle, flying: Iterable[Bundle]) -> bool:
    """Twins go one at a time, and so do the mines of one directory: if the first fails, the next must not have gone."""
    return any(other.key == bundle.key or 0 != other.directory == bundle.directory for other in flying)
