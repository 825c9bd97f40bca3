"""`journal_replay` in check mode: the real run's plan, with every attempt taken as accepted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from ..._common.directory import Directory
from ..._delivery.pacing import Budget
from ..listing.files import Kind, file_lines, read_files
from ..selecting.selection import Selection
from ..storage.failures import Failures
from .plan import Plan
from .planned_sends import PlannedSends
from .report import Report


def dry_run(
    report: Report, directory: Directory, selection: Selection, dedupe_by: Sequence[str] | None, budget: Budget
) -> None:
    plan: Plan[None] = Plan(selection, dedupe_by)
    broken: dict[str, str] = {}
    waiting: Counter[int] = Counter()
    damage: Counter[bool] = Counter()
    adopts = False
    for file, stream in read_files(directory, report.warnings, selection.files, broken):
        if file.kind is not Kind.THEIRS:
            adopts |= file.kind is not Kind.LIVE
            found = plan.found
            damage.update(piece.holds_data for piece in plan.read(None, file_lines(file, stream), file.time))
            waiting[len(plan.sources) - 1] = plan.found - found
    planned_sends = PlannedSends(plan.table, Failures(directory))
    report.attempted = report.succeeded = budget.allowed(len(planned_sends))
    for planned_send in islice(planned_sends, report.attempted):
        report.merged += planned_send.entries - 1
        for place in planned_send.places:
            waiting[place.file] -= len(place.offsets)
    report.add_plan(plan)
    report.damaged = damage[True]
    report.files_drained = sum(not count for count in waiting.values())
    report.changed = bool(report.attempted or damage or report.files_drained or adopts)
    report.stopped = "limit" if report.attempted < len(planned_sends) else None
    report.problem = next(iter(broken.values()), None)
