"""Which failure a decision is about, so that it is never applied to a later one."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence

from .._common.errors import RecoveryError
from .._common.text import some
from .._common.times import format_time, parse_stamp
from .audit import read_resolutions
from .ledger import Ledger
from .record import Record

SENDS_AGAIN = ("requeue", "redeliver")
# A program that reads the kernel's coarse clock sees a new second a few milliseconds late.
_STAMP_LASTS = 1.02


def expected_stamp(given: object) -> str | None:
    """The option, spelled as the ledger spells a stamp."""
    try:
        return None if given is None else format_time(parse_stamp(str(given).strip()))
    except (ValueError, OverflowError) as error:
        raise RecoveryError(
            f"expected_stamp: {given!r} is not a stamp. Give the record's `stamp` from ledger_info, "
            "such as 2026-12-24T03:00:00Z."
        ) from error


def require_stamp(ledger: Ledger, record_id: str, expected: str) -> None:
    stamp = ledger.records[record_id].stamp
    if stamp != expected:
        raise RecoveryError(
            f"{ledger.path}: {some([record_id])} has the stamp {stamp}, but expected_stamp is {expected}, so this is "
            f"another failure. Nothing was changed. Find out what became of the send at {stamp}, then decide."
        )


def failed_again(ledger: Ledger, ids: Sequence[str]) -> list[str]:
    """Those of these uncertain ids that someone has already sent again, after an earlier failure.

    A line about the present failure does not count: its run was killed before the save, or its send was not taken.
    """
    wanted = set(ids)
    found = {
        line.id
        for line in (read_resolutions(ledger.path) if ids else ())
        if line.id in wanted and line.resolution in SENDS_AGAIN and line.before != ledger.records[line.id].value
    }
    return [record_id for record_id in ids if record_id in found]


def wait_for_a_new_stamp(records: Iterable[Record]) -> None:
    """Return once the clock has left the second of these failures. Call it under the lock, before they can go again.

    Stamps are whole seconds, and the owner keeps nothing that we write into a queued record. So only the clock
    can make its next failure differ from this one.
    """
    for stamp in {record.stamp for record in records}:
        left = parse_stamp(stamp).timestamp() + _STAMP_LASTS - time.time()
        if 0 < left <= 2 * _STAMP_LASTS:  # Any further ahead, the clock was set back, and waiting has no bound.
            time.sleep(left)
