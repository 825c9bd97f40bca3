"""Delivery on an idempotent route: a journal replay, again and again."""

from __future__ import annotations

import math
import time

from ..plugins.module_utils._journal.backlog import Backlog
from ..plugins.module_utils._journal.failures import Failures
from ..plugins.module_utils._journal.selection import Selection
from ..plugins.module_utils._journal.sender import Sender
from ..plugins.module_utils._journal.workspace import locked
from .config import Route
from .pace import Backoff, Pace, Round

# How many entries one round reads, which bounds the memory. Equal requests are merged within a round.
_WINDOW = 40_000
# While the receiver cannot be reached, a round only needs enough to find out whether it is back.
_SMALL_WINDOW = 200


class Retrier:
    """When new entries fail, the whole route backs off. Those that failed before have a back-off of their own."""

    def __init__(self, route: Route, journal: str, pace: Pace) -> None:
        self.journal = journal
        self.due = math.inf  # When a round is needed even if no file has changed.
        self._route = route
        self._pace = pace
        self._retries = Backoff(route.backoff_max)
        self._retry_at = 0.0
        self._unreachable = self._refused = False  # How the last round ended.

    def deliver(self, attempts: Round) -> None:
        with locked(self.journal, timeout=0) as workspace:
            window = _SMALL_WINDOW if self._unreachable else _WINDOW
            backlog = Backlog(workspace, Selection(), self._route.dedupe_by, window)
            backlog.read()
            failures = Failures(workspace.directory)
            if not backlog.plan.full:
                failures.keep_only({bundle.key for bundle in backlog.plan.bundles})
            bundles = backlog.plan.in_order(failures)
            new = [bundle for bundle in bundles if not failures.last(bundle.key)]
            retried = bundles[len(new) :] if time.monotonic() >= self._retry_at else []
            if self._refused and new and not any(bundle.twin for bundle in new):
                new.insert(0, new.pop())  # The newest tells a run of bad requests from a receiver in trouble.
            sender = Sender(backlog, failures, self._route.receiver, self._pace, attempts)
            stopped = sender.deliver(new + retried, self._route.concurrency)
            failures.tidy()
        attempts.problems += filter(None, [workspace.passed_over, *workspace.warnings])

        cut_short = stopped == "receiver" and attempts.total <= len(new)
        stalled = cut_short or (attempts.streak > 0 and bool(new) and not sender.succeeded)
        if stalled:
            self._pace.back_off()
        if any(not failures.last(bundle.key) for bundle in retried):
            self._retries.reset()
        if not any(failures.last(bundle.key) for bundle in bundles):
            self._retry_at = 0.0
        elif attempts.total > len(new) or not self._retry_at:
            self._retry_at = time.monotonic() + self._retries.next()

        unreachable = attempts.last is not None and not attempts.last.reached
        # Any other entry that is left has changed a file, or waits for its retry.
        untried = stalled or stopped not in (None, "receiver") or window == _SMALL_WINDOW
        self.due = 0 if untried else self._retry_at or math.inf
        self._unreachable, self._refused = unreachable and stalled, stalled and not unreachable
