"""Delivery on an idempotent route: a journal replay, again and again."""

from __future__ import annotations

import math
import time

from ..plugins.module_utils._journal.backlog import Backlog
from ..plugins.module_utils._journal.courier import Courier
from ..plugins.module_utils._journal.failures import Failures
from ..plugins.module_utils._journal.selection import Selection
from ..plugins.module_utils._journal.workspace import locked
from .config import Route
from .pace import Backoff, Pace, RouteAttempts


class Retrier:
    """Entries that failed have a back-off of their own, so that one bad request does not delay new ones."""

    def __init__(self, route: Route, journal: str, pace: Pace) -> None:
        self.journal = journal
        self.due = math.inf  # When a round is needed even if no file has changed.
        self._route = route
        self._pace = pace
        self._backoff = Backoff(route.backoff_max)
        self._retry_at = 0.0

    def deliver(self, attempts: RouteAttempts, window: int, after_outage: bool) -> bool:
        """One round. True if the whole route should back off."""
        with locked(self.journal, timeout=0) as workspace:
            backlog = Backlog(workspace, Selection(), self._route.dedupe_by, window)
            backlog.read()
            failures = Failures(workspace.directory)
            if not backlog.plan.full:
                failures.keep_only({bundle.key for bundle in backlog.plan.bundles})
            bundles = backlog.plan.in_order(failures)
            fresh = [bundle for bundle in bundles if not failures.last(bundle.key)]
            retrying = after_outage or time.monotonic() >= self._retry_at
            courier = Courier(backlog, failures, self._route.receiver, self._pace, attempts)
            stopped = courier.deliver(bundles if retrying else fresh, self._route.concurrency)
            failures.tidy()

        if not any(failures.last(bundle.key) for bundle in bundles):
            self._backoff.reset()
            self._retry_at = 0.0
        elif retrying:
            self._retry_at = time.monotonic() + self._backoff.next()
        fresh_failed = any(failures.last(bundle.key) for bundle in fresh)
        backs_off = attempts.receiver_is_down or (attempts.streak > 0 and fresh_failed)
        unfinished = backs_off or stopped not in (None, "receiver") or (stopped and not retrying)
        self.due = 0 if unfinished else self._retry_at or math.inf
        return backs_off
