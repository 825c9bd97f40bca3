"""What the modules do, on any driver."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import fields
from typing import Any

from .._common.errors import RecoveryError
from .._common.typed_options import Options
from .._delivery.pacing import Budget
from .census import SurveyRequest
from .driver import Driver
from .export import export_jobs
from .options import ExportOptions, FlushOptions, InfoOptions, PaceOptions, ReplayOptions, RestoreOptions
from .runs.canary import CanaryOptions
from .runs.loop import Loop
from .runs.transfer import Transfer

AnyDriver = Driver[Any, Any, Any, Any, Any]
# Connects. It is given the task's options, and a function that tells the seconds until the deadline.
Connect = Callable[[Any, Callable[[], float]], AnyDriver]
Result = dict[str, Any]


@contextmanager
def connected(connect: Connect, options: Options, budget: Budget | None = None) -> Iterator[AnyDriver]:
    with closing(connect(options, budget.seconds_left if budget else lambda: math.inf)) as driver:
        for one in fields(options):
            if one.name in driver.unsupported and getattr(options, one.name) != one.metadata["spec"].get("default"):
                raise RecoveryError(f"{one.name} cannot be used here, because {driver.unsupported[one.name]}.")
        yield driver


def info(connect: Connect, options: InfoOptions, check_mode: bool = False) -> Result:
    with connected(connect, options) as driver:
        return driver.census(options, SurveyRequest()).as_result()


def export(connect: Connect, options: ExportOptions, check_mode: bool) -> Result:
    options.require_queues()
    budget = Budget(options.limit, options.deadline, options.rate)
    with connected(connect, options, budget) as driver, closing(driver.failures(options)) as jobs:
        return export_jobs(jobs, options, budget, check_mode)


def replay(connect: Connect, options: ReplayOptions, check_mode: bool) -> Result:
    options.require_queues()
    with _budget(options, check_mode) as budget, connected(connect, options, budget) as driver:
        transfer = driver.replay(options, check_mode)

        def result() -> Result:
            run, counts = transfer.run, transfer.counts
            return {
                "replayed": counts.moved,
                "run_replayed": run.moved,
                "canary": run.canary and run.canary.verdict,
                "canary_detail": (run.canary and run.canary.detail) or None,
                "backup": transfer.backup,
                "receipt": transfer.receipt() if counts.moved and not check_mode else None,
                "diff": _diff(transfer, "jobs_to_replay"),
            }

        canary = CanaryOptions(options.canary, options.canary_timeout, transfer.settle_seconds, bool(options.run_id))
        return Loop(transfer, options, budget, canary).execute(check_mode, result)


def flush(connect: Connect, options: FlushOptions, check_mode: bool) -> Result:
    options.require_queues()
    if options.target == "active-only" and (options.died_after, options.died_before) != (None, None):
        raise RecoveryError("died_after and died_before select failed jobs, and `target` is active-only.")
    with _budget(options, check_mode) as budget, connected(connect, options, budget) as driver:
        transfer = driver.flush(options, check_mode)

        def result() -> Result:
            counts = transfer.counts
            flushed = {"flushed_active": counts.moved_active, "flushed_dead": counts.moved - counts.moved_active}
            return {**flushed, "backup": transfer.backup, "diff": _diff(transfer, "messages_to_flush")}

        return Loop(transfer, options, budget).execute(check_mode, result)


def restore(connect: Connect, options: RestoreOptions, check_mode: bool) -> Result:
    with _budget(options, check_mode) as budget, connected(connect, options, budget) as driver:
        transfer = driver.restore(options, check_mode)

        def result() -> Result:
            moved = {"restored": 0, "discarded": 0, options.state: transfer.counts.moved}
            return {**moved, "run_id": options.run_id, "diff": _diff(transfer, "in_the_backup")}

        return Loop(transfer, options, budget).execute(check_mode, result)


def _budget(options: PaceOptions, check_mode: bool) -> Budget:
    return Budget(options.limit, options.deadline, options.rate, None if check_mode else options.progress_file)


def _diff(transfer: Transfer, what: str) -> Result:
    counts, edits = transfer.counts, transfer.edit_samples
    sides = (
        (counts.remaining + counts.moved, [old for old, new in edits]),
        (counts.remaining, [new for old, new in edits]),
    )
    before, after = ("".join(f"{line}\n" for line in (f"{what}: {count}", *samples)) for count, samples in sides)
    return {"before": before, "after": after}
