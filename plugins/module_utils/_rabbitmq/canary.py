"""The first few messages of a replay, and the verdict on them."""

from __future__ import annotations

import math
import time

from .._common.errors import RecoveryError
from .follow_up import died_since, outstanding, receipt_of
from .session import Stopped
from .task import Task

PENDING, PASSED, FAILED, WAIVED = "pending", "passed", "failed", "waived"


class Canary:
    def __init__(self, task: Task) -> None:
        self._task, self._run = task, task.run
        size = task.params["canary"]
        if self._run.canary is None and size and any(self._run.left.values()):
            self._run.canary, self._run.canary_size = PENDING, self._run.moved + size
        elif size == 0 and self._run.canary in (PENDING, FAILED):
            self._run.canary = WAIVED

    def refuse_if_failed(self) -> None:
        if self._run.canary == FAILED:
            raise self._error("The canary failed", "Mend the cause, then")

    def places(self, holding: int) -> float:
        """How many more messages may go. When the canary is complete, this waits for its verdict."""
        if self._run.canary == PENDING and self._run.moved >= self._run.canary_size:
            self.judge(holding)
        return self._run.canary_size - self._run.moved if self._run.canary == PENDING else math.inf

    def judge(self, holding: int = 0) -> None:
        """`holding` dead letters are in this task's hands, and so in no queue's length."""
        run = self._run
        if run.canary != PENDING or not run.moved:
            return
        run.canary, run.canary_detail = self._watch(holding)
        self._task.save_run()
        self.refuse_if_failed()
        if run.canary == PENDING and not self._task.budget.seconds_left():
            raise Stopped("deadline")
        if run.canary == PENDING:
            raise self._error("The canary cannot be judged", "Check on the workers. Run again, or")

    def _watch(self, holding: int) -> tuple[str, str]:
        task, broker, run = self._task, self._task.broker, self._run
        end = time.monotonic() + min(task.params["canary_timeout"], task.budget.seconds_left())
        settled, pause = math.inf, 0.05
        while True:
            broker.forget()
            live = outstanding(broker, run.destinations)
            died = died_since(broker, receipt_of(run, run.moved)) + holding
            if died > 0:
                return FAILED, f"{died} messages became dead letters after {run.moved} were replayed"
            if not live.ready:
                settled = min(settled, time.monotonic() + task.params["canary_settle"])
            if time.monotonic() >= settled and not live.total:
                if not live.complete:
                    task.warnings.append(
                        "The canary passed without a view of what workers hold, which needs management_url. A job "
                        "that runs or waits for a retry for longer than canary_settle can still fail."
                    )
                return PASSED, f"all {run.moved} canary messages left their queue, and none came back"
            if time.monotonic() >= end:
                if live.total:
                    return PENDING, f"{live.total} messages are still on the queue or with a worker"
                return PENDING, "the time was up before canary_settle had passed"
            broker.connection.sleep(min(pause, end - time.monotonic()))
            pause = min(1.0, pause * 1.5)

    def _error(self, what: str, advice: str) -> RecoveryError:
        self._task.stopped = "canary"
        onward = "pass `canary: 0` with the same run_id" if self._task.run_id else "run again without `canary`"
        return RecoveryError(f"{what}: {self._run.canary_detail}. No more were replayed. {advice} {onward} to go on.")
