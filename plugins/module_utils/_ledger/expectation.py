"""Which failure a decision is about, so that it is never applied to a later one."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._common.errors import RecoveryError
from .._common.text import some
from .._common.times import format_time, parse_stamp
from .record import Record

# A program that reads the kernel's coarse clock sees a new second a few milliseconds late.
_STAMP_LASTS = 1.02


class Expectation(NamedTuple):
    attempt: int | None
    stamp: str | None

    @classmethod
    def from_options(cls, params: Mapping[str, Any]) -> Expectation:
        given = params["expected_stamp"]
        try:
            stamp = None if given is None else format_time(parse_stamp(str(given).strip()))
        except (ValueError, OverflowError) as error:
            raise RecoveryError(
                f"expected_stamp: {given!r} is not a stamp. Give the record's `stamp` from ledger_info, "
                "such as 2026-12-24T03:00:00Z."
            ) from error
        return cls(params["expected_attempt"], stamp)

    def require(self, path: str, record_id: str, record: Record) -> None:
        if self.attempt is not None and record.attempt != self.attempt:
            raise RecoveryError(
                f"{path}: {some([record_id])} is at attempt {record.attempt}, but expected_attempt is "
                f"{self.attempt}. Nothing was changed. Find out what became of attempt {record.attempt}, then decide."
            )
        if self.stamp is not None and record.stamp != self.stamp:
            raise RecoveryError(
                f"{path}: {some([record_id])} has the stamp {record.stamp}, but expected_stamp is {self.stamp}, so "
                f"this is another failure. Nothing was changed. Find out what became of the send at {record.stamp}, "
                "then decide."
            )

    def outlast_stamp(self) -> None:
        """Return once the clock has left the expected second. Call it under the lock, before an id can go again.

        Stamps are whole seconds, and the owner keeps nothing that we write into a queued record. So only the clock
        can make its next failure differ from this one.
        """
        if self.stamp is not None:
            left = parse_stamp(self.stamp).timestamp() + _STAMP_LASTS - time.time()
            if 0 < left <= 2 * _STAMP_LASTS:  # Any further ahead, the clock was set back, and waiting has no bound.
                time.sleep(left)
