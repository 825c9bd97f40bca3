"""Read a journal and send it. With a deadline, that goes in rounds that each leave most of the time for sending."""

from __future__ import annotations

import time

from ..._delivery.pacing import Budget
from ..storage.bookmark import save_bookmark
from ..storage.failures import Failures
from .backlog import Backlog
from .planned_sends import PlannedSends
from .sender import Sender

_SHARE_FOR_READING = 1 / 6  # Making a plan of what was read can take as long again, and more.


def send_in_rounds(
    backlog: Backlog, sender: Sender, failures: Failures, budget: Budget, concurrency: int, sees_all: bool
) -> str | None:
    """Returns why it stopped early, or None. With `sees_all`, no filter or other replay keeps entries from it."""
    traversal = backlog.traversal
    waiting = sender.waiting_directories
    waiting.update(traversal.waiting_directories)
    start = bookmark = traversal.bookmark(waiting)
    in_parts = False
    while True:
        if traversal.at_start:
            waiting.clear()
        backlog.plan.start_over()
        backlog.read(time.monotonic() + budget.seconds_left() * _SHARE_FOR_READING)
        planned_sends = PlannedSends(backlog.plan.table, failures)
        in_parts |= not traversal.finished
        if not traversal.finished:
            planned_sends.count_copies_in(traversal.lines_ahead())
        if sees_all and failures and not in_parts:
            failures.keep_only(set(filter(failures.last, planned_sends.keys())))
        handled = sender.handled
        stopped = sender.deliver(planned_sends, concurrency)
        if sender.handled - handled >= len(planned_sends) - planned_sends.failed_before:
            # A run that has stopped may not have got to those that failed before.
            bookmark = traversal.bookmark(
                waiting | planned_sends.failed_directories() if stopped and in_parts else waiting
            )
        if stopped or traversal.finished or (stopped := budget.exhausted()):
            break
    backlog.changed |= traversal.keep_unpacked()
    if not in_parts or bookmark != start:
        kept = bookmark if in_parts else None
        backlog.changed |= save_bookmark(backlog.workspace.directory, kept, backlog.selection.digest)
    return stopped
