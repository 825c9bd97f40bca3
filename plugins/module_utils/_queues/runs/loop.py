"""The loop of every replay, flush and restore: plan, and then move batches at the pace that was asked for."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

from ..._common.errors import RecoveryError, Stopped, StoppedByFault
from ..._delivery.pacing import Budget
from ..jobs.exclusions import explain
from ..options import DepthOptions, PaceOptions, RunOptions
from . import canary
from .canary import CanaryOptions, CanaryStop
from .run import FAILED
from .transfer import NoRoom, Transfer

_BATCHES_A_SECOND = 10  # Under a rate, so that it is a trickle and not a series of bursts.
_LONGEST_POLL = 0.1


class Loop:
    def __init__(
        self, transfer: Transfer, options: PaceOptions, budget: Budget, canary_options: CanaryOptions | None = None
    ) -> None:
        self._transfer, self._options, self._budget, self._canary = transfer, options, budget, canary_options
        self._stopped: str | None = None
        self._full_since: float | None = None

    def execute(self, check_mode: bool, own_result: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """The module's result. An error carries it too."""
        try:
            self._plan(check_mode)
            while not (check_mode or self._transfer.start()):
                self._transfer.run.canary = None  # The task that started the run has settled that.
                self._plan(check_mode)
            if check_mode:
                self._transfer.count_as_moved(self._budget.allowed(self._transfer.counts.remaining))
                self._stopped = "limit" if self._transfer.counts.remaining else None
            else:
                self._apply()
        except Stopped as stop:
            self._stopped = str(stop)
        except RecoveryError as error:
            self._stopped = error.stopped if isinstance(error, StoppedByFault) else self._stopped
            error.result = self._result(own_result())
            raise
        return self._result(own_result())

    def _plan(self, check_mode: bool) -> None:
        transfer = self._transfer
        most = self._options.max_count if isinstance(self._options, RunOptions) else None

        def too_many(remaining: int) -> bool:
            return most is not None and transfer.run.moved + remaining > most

        transfer.plan(exactly=lambda remaining: check_mode or too_many(remaining))
        self._budget.spent = transfer.run.moved
        if too_many(transfer.counts.remaining):
            raise RecoveryError(
                f"{transfer.run.moved + transfer.counts.remaining} are selected, which is more than max_count "
                f"({most}), so the task changed nothing. Narrow the filters, or raise max_count."
            )
        if self._canary and (transfer.counts.remaining or transfer.run.canary):
            canary.apply_option(transfer.run, self._canary.size)
        self._refuse_failed_canary()

    def _apply(self) -> None:
        self._budget.report(0, self._transfer.counts.remaining)
        try:
            while self._step():
                self._budget.report(self._transfer.counts.moved, self._transfer.counts.remaining)
        except Stopped as stop:
            self._stopped = "backlog" if self._full_since and str(stop) == "deadline" else str(stop)
        except (CanaryStop, _StaysFull):
            self._transfer.finish(self._stopped)
            raise
        self._transfer.finish(self._stopped)
        if self._stopped == "limit" and not self._transfer.counts.remaining:
            self._stopped = None

    def _step(self) -> bool:
        transfer, budget = self._transfer, self._budget
        self._refuse_failed_canary()
        has_more = transfer.has_more()
        if self._canary and canary.is_due(transfer.run.canary, has_more):
            self._stopped = "canary"
            canary.judge(transfer, self._canary, budget.seconds_left())
            self._stopped = None
            return True
        if not has_more:
            return False
        if stopped := budget.exhausted():
            raise Stopped(stopped)
        transfer.sleep(budget.delay())
        before = transfer.counts.moved
        try:
            transfer.move(self._allowed)
            self._full_since = None
        except NoRoom as full:
            self._wait_for_room(full)
        budget.spend(transfer.counts.moved - before)
        budget.spent = transfer.run.moved
        return True

    def _allowed(self) -> int:
        run, rate = self._transfer.run, self._options.rate
        self._budget.spent = run.moved
        # A longer wait than one batch can cause is left from before the rate was raised.
        if rate and 0 < run.seconds_to_wait <= max(1 / rate, 1 / _BATCHES_A_SECOND):
            self._budget.postpone(run.seconds_to_wait)
            return 0
        trickle = max(1, int(rate / _BATCHES_A_SECOND)) if rate else math.inf
        return self._budget.allowed(int(min(self._options.batch_size, trickle, canary.places_left(run.canary))))

    def _wait_for_room(self, full: NoRoom) -> None:
        self._full_since = self._full_since or time.monotonic()
        waited = time.monotonic() - self._full_since
        if waited < (self._options.backlog_timeout if isinstance(self._options, DepthOptions) else 0):
            self._budget.postpone(min(_LONGEST_POLL, 0.001 + waited / 2))
        elif full.queue and self._transfer.go_on_without(full.queue):
            self._full_since = None
        elif full.queue:
            self._stopped = "backlog"
            raise _StaysFull(
                f"The queue {full.queue!r} is too near its length limit to take more, and no room was made. The rest "
                "stays where it is. Start its workers or raise the limit, and run again."
            )
        else:
            self._transfer.warnings.append("The queue has too many jobs to take more. Check that its workers run.")
            raise Stopped("backlog")

    def _refuse_failed_canary(self) -> None:
        found = self._transfer.run.canary
        if self._canary and found and found.verdict == FAILED:
            self._stopped = "canary"
            raise CanaryStop(FAILED, found.detail, self._canary.resumable)

    def _result(self, own: dict[str, Any]) -> dict[str, Any]:
        transfer, counts = self._transfer, self._transfer.counts
        excluded, of_store = dict(+counts.excluded), transfer.own_result()
        result = {
            "changed": bool(counts.moved),
            "found": counts.moved + counts.remaining + sum(excluded.values()),
            "excluded": excluded,
            "remaining": counts.remaining,
            "stopped": self._stopped,
            "run_id": transfer.run.id,
            "warnings": transfer.warnings + explain(excluded),
        }
        return {**result, **own, **of_store}


class _StaysFull(RecoveryError):
    pass
