"""The first few jobs of a replay, and the verdict on them."""

from __future__ import annotations

import math
import time
from typing import NamedTuple

from ..._common.errors import RecoveryError, Stopped
from .follow_up import Fates
from .run import FAILED, PASSED, PENDING, WAIVED, Canary, Run
from .transfer import Transfer


class CanaryOptions(NamedTuple):
    size: int | None
    timeout: float
    settle: float  # Seconds to keep watching once no job is left to wait for.
    resumable: bool  # Whether the user has named the run.


class CanaryStop(RecoveryError):
    def __init__(self, verdict: str, detail: str, resumable: bool) -> None:
        onward = "pass `canary: 0` with the same run_id" if resumable else "run again without `canary`"
        if verdict == FAILED:
            text = f"The canary failed: {detail}. No further job was replayed. Mend the cause, then {onward} to go on."
        else:
            again = "Run again to judge the same jobs, or" if resumable else "Check on them. To go on,"
            text = f"The canary cannot be judged: {detail}. No further job was replayed. {again} {onward}."
        super().__init__(text)


def apply_option(run: Run, size: int | None) -> None:
    """Only 0 changes a canary that the run has already."""
    if run.canary is None and size:
        run.canary = Canary(size)
    elif run.canary and size == 0 and run.canary.verdict != PASSED:
        run.canary.verdict = WAIVED


def places_left(canary: Canary | None) -> float:
    """How many more jobs may be replayed before there has to be a verdict."""
    if canary is None or canary.verdict in (PASSED, WAIVED):
        return math.inf
    return canary.size - canary.sent if canary.verdict == PENDING else 0


def is_due(canary: Canary | None, has_more: bool) -> bool:
    return (
        canary is not None and canary.verdict == PENDING and canary.sent > 0 and not (has_more and places_left(canary))
    )


def judge(transfer: Transfer, options: CanaryOptions, seconds_left: float) -> None:
    """Watch the canary until there is a verdict, and store that. Raises if there is none in time."""
    canary = transfer.run.canary
    if canary is None:
        return
    timeout = options.timeout + transfer.delay_seconds
    end = time.monotonic() + min(timeout, seconds_left)
    settled, pause = math.inf, 0.05
    while True:
        fates = transfer.canary_fates()
        canary.verdict, canary.detail = _verdict(fates, canary.sent)
        under_way = bool(fates.waiting or fates.retrying)
        settled = math.inf if under_way else min(settled, time.monotonic() + options.settle * bool(fates.consumed))
        if canary.verdict == FAILED or time.monotonic() >= settled:
            break
        if time.monotonic() >= end:
            if canary.verdict == PASSED:
                canary.verdict, canary.detail = PENDING, "the time was up before it had been watched for long enough"
            if seconds_left < timeout:
                raise Stopped("deadline")
            break
        transfer.sleep(max(0.0, min(pause, end - time.monotonic())))
        pause = min(1.0, pause * 1.5)
    verdict, detail = canary.verdict, canary.detail
    transfer.save_run()
    if verdict == PENDING and (transfer.run.canary or canary).verdict == PENDING:
        raise CanaryStop(verdict, detail, options.resumable)


def _verdict(fates: Fates, size: int) -> tuple[str, str]:
    of_all = f"of {size} canary jobs"
    if fates.failed_again > fates.retrying:
        why = f" ({fates.why_failed})" if fates.why_failed else ""
        return FAILED, f"{fates.failed_again - fates.retrying} {of_all} did not succeed{why}"
    if fates.unknown:
        return PENDING, f"{fates.unknown} {of_all} {fates.why_unknown}"
    if fates.waiting or fates.retrying:
        return PENDING, f"{fates.waiting + fates.retrying} {of_all} are still on a queue, or with a worker"
    if fates.consumed:
        return PASSED, f"all {size} canary jobs were consumed, and none came back"
    return PASSED, f"all {size} canary jobs succeeded"
