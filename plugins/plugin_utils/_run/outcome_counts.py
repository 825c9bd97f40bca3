"""What became of the items of a store."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils._survey.records import Record


@dataclass
class OutcomeCounts(Record):
    """Each item is in exactly one of these."""

    delivered: int = 0
    merged: int = 0
    flushed: int = 0
    restored: int = 0
    discarded: int = 0
    excluded: int = 0
    quarantined: int = 0
    uncertain: int = 0
    remaining: int = 0

    @property
    def total(self) -> int:
        return sum(vars(self).values())
