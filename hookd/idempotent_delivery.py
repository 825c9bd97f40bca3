"""Delivery on an idempotent route: a journal replay, again and again."""

from __future__ import annotations

import logging
import math
import time

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._journal.listing.hook_journal import posts_mines, refuse_hook_journal
from ..plugins.module_utils._journal.selecting.held_back import held_back_warnings
from ..plugins.module_utils._journal.sending.sender import Sender
from ..plugins.module_utils._journal.storage.failures import Failures
from ..plugins.module_utils._journal.storage.workspace import locked
from .backlog import RouteBacklog
from .config import Route
from .intake import Intake
from .pace import Backoff, Pace, Round
from .progress import Progress
from .receiver_wrappers import RejectsWhatKeepsFailing

# How many entries one round reads, which bounds the memory. Equal requests are merged within a round.
_WINDOW = 40_000
# While the receiver cannot be reached, a round only needs enough to find out whether it is back.
_SMALL_WINDOW = 200


class IdempotentDelivery:
    """When new entries fail, the whole route backs off. Those that failed before have a back-off of their own."""

    def __init__(self, route: Route, journal: str, intake: Intake, pace: Pace, progress: Progress) -> None:
        self.journal = journal
        self.due = math.inf  # When a round is needed even if no file has changed.
        self._route = route
        self._intake = intake
        self._pace = pace
        self._progress = progress
        self._receiver = RejectsWhatKeepsFailing(route.receiver, route.set_aside_after)
        progress.watch(self._receiver)
        self._retries = Backoff(route.backoff_max)
        self._retry_at = 0.0
        self._held_back: list[str] = []
        self._unreachable = self._refused = False  # How the last round ended.

    def deliver(self, attempts: Round) -> None:
        self._refuse_hook_journal()
        with locked(self.journal, timeout=0) as workspace:
            window = _SMALL_WINDOW if self._unreachable else _WINDOW
            backlog = RouteBacklog(workspace, self._route, self._intake, self._progress, window)
            backlog.read_window(self._pace)
            self._log_held_back(held_back_warnings(self.journal, backlog.plan.held_back))
            failures = Failures(workspace.directory)
            if not backlog.plan.full:
                failures.keep_only({planned_send.key for planned_send in backlog.plan.planned_sends})
            planned_sends = []
            for planned_send in backlog.plan.in_order(failures):
                if backlog.is_replaced(planned_send):
                    backlog.remove(planned_send)
                else:
                    planned_sends.append(planned_send)
            new = [planned_send for planned_send in planned_sends if not failures.last(planned_send.key)]
            retried = planned_sends[len(new) :] if time.monotonic() >= self._retry_at else []
            if self._refused and new and not any(planned_send.later_copies for planned_send in new):
                new.insert(0, new.pop())  # The newest tells a run of bad requests from a receiver in trouble.
            sender = Sender(backlog, failures, self._receiver, self._pace, attempts)
            stopped = sender.deliver(new + retried, self._route.concurrency)
            failures.tidy()
        attempts.problems += filter(None, [workspace.passed_over, *workspace.warnings])

        cut_short = stopped == "receiver" and attempts.total <= len(new)
        fruitless = cut_short or (attempts.streak > 0 and bool(new) and not sender.succeeded)
        if fruitless:
            self._pace.back_off()
        if any(not failures.last(planned_send.key) for planned_send in retried):
            self._retries.reset()
        if not any(failures.last(planned_send.key) for planned_send in planned_sends):
            self._retry_at = 0.0
            if not (attempts.failures or stopped):
                self._receiver.forget()
        elif attempts.total > len(new) or not self._retry_at:
            self._retry_at = time.monotonic() + self._retries.next()

        unreachable = attempts.last is not None and not attempts.last.reached
        # Any other entry that is left has changed a file, or waits for its retry.
        untried = fruitless or stopped not in (None, "receiver") or window == _SMALL_WINDOW
        self.due = 0 if untried else self._retry_at or math.inf
        self._unreachable, self._refused = unreachable and fruitless, fruitless and not unreachable

    def _refuse_hook_journal(self) -> None:
        adopted = self.journal == self._route.journal and posts_mines(self._route.receiver_options)
        if adopted and (directory := Directory.find(self.journal)):
            with directory:
                refuse_hook_journal(directory)

    def _log_held_back(self, warnings: list[str]) -> None:
        for warning in warnings if warnings != self._held_back else ():
            logging.warning("%s: %s", self._route.name, warning)
        self._held_back = warnings
