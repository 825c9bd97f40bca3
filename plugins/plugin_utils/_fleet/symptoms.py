"""What a reading shows, in words."""

from __future__ import annotations

from ...module_utils._common.text import some
from ...module_utils._survey.reading import Reading
from .._text import counted, span


def obstacles(reading: Reading) -> list[str]:
    """What keeps a store's backlog from moving, however small it is."""
    found = []
    if reading.uncertain:
        unlisted = " at least" if reading.uncertain > len(reading.blocked_by) else ""
        found.append(f"blocked by{unlisted} {some(list(reading.blocked_by), 3)}")
    if reading.held_by:
        found.append(f"held by {some(reading.held_by, 3)}")
    if reading.stopped_by_recover:
        found.append("its service was stopped by a recover that has not finished")
    return found


def symptoms(reading: Reading) -> list[str]:
    """What is wrong, and is nothing that a replay would mend."""
    found = []
    if reading.stalled:
        found.append(f"{reading.stalled} stalled: they are ready, and nothing takes them")
    if reading.poison:
        found.append(f"{reading.poison} poison: they are old, and workers read them again and again")
    return found + reading.faults


def plain_facts(reading: Reading) -> list[str]:
    found = ["absent: it does not exist, which is normal until its owner first uses it"] if reading.absent else []
    if reading.waiting:
        oldest = "" if reading.waiting_age is None else f", the oldest for {span(reading.waiting_age)}"
        found.append(f"{counted(reading.waiting, 'message')} on live queues{oldest}")
    if reading.replayable is not None and (reading.replayable or reading.backlog):
        found.append(f"recover would replay {reading.replayable}")
    return found
