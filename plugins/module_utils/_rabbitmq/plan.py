"""Counting before acting, and then acting. Check mode is the counting alone."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .._common.errors import RecoveryError
from .mover import move
from .peek import CannotPeek, why_not_peek
from .session import NO_RIGHTS, state_queue
from .task import Source, Task


def count(task: Task, sources: Sequence[Source], filtered: bool) -> list[Source]:
    """Fill `task.selected` as far as it can be known, and enforce `max_count`. Returns the sources with work.

    `filtered` says that the user has asked for a part of the messages, so that a queue's length is no answer.
    """
    most, run = task.params.get("max_count"), task.run
    sources = [
        source for source in sources if source.queue in run.left and (run.left[source.queue] or not task.resumed)
    ]
    over = most is not None and run.moved + sum(run.left.values()) > most
    with_work, refusals = [], []
    for source in sources:
        refusal = why_not_peek(task.broker, source.queue) if source.selective else None
        if refusal and task.check_mode and filtered:
            raise CannotPeek(f"A dry run with filters must look at the messages. {refusal}")
        refusals += [refusal] if refusal else []
        # A look can change the order of a quorum queue, so a real run takes one only if it has to.
        looks = task.check_mode or (source.selective and (over or task.broker.traits(source.queue).type == "classic"))
        exact = task.check_mode or filtered or over
        preview = None
        if looks and source.selective and not refusal:
            preview = task.preview(source, math.inf if exact else 1)
        if preview:
            task.selected[source.queue] = preview.selected
        record = task.session.records.get(state_queue(source.queue))
        if preview and (task.check_mode or not (preview.selected or (record and record.value))):
            task.excluded += preview.excluded
            run.left[source.queue] = preview.selected
        if run.left[source.queue] or (record and record.value):
            with_work.append(source)
    if most is not None and run.moved + task.remaining > most:
        counted = "" if not refusals else f" That is without the filters: {refusals[0]}"
        raise RecoveryError(
            f"{run.moved + task.remaining} messages are selected, and max_count is {most}. Nothing was changed. "
            f"Narrow the selection, or raise max_count.{counted}"
        )
    if refusals and task.check_mode:
        task.warnings.append(f"The counts are whole queues, although some messages may be left. {refusals[0]}")
    return with_work


def carry_out(task: Task, sources: Sequence[Source]) -> None:
    if task.check_mode:
        for source in sources:
            moving = task.budget.allowed(task.run.left[source.queue])
            task.run.left[source.queue] -= moving
            task.run.moved += moving
            task.count_moved(source.queue, moving)
        task.stopped = "limit" if task.remaining else None
        return
    if sources and not task.session.has_rights:
        task.warnings.append(
            f"{NO_RIGHTS}, so the task keeps no notes. If it is killed, one batch can be repeated, and each kill "
            "uses up one delivery of a quorum queue's limit."
        )
    task.save_run()
    for source in sources:
        move(task, source)
