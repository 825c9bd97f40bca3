"""The readings of the stores that are files. The controller needs them, and none of the code that reads those files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._common.timeline import Tally, Timeline
from .._common.times import parse_stamp
from .reading import CauseDetail, Reading
from .records import Record


@dataclass
class JournalReading(Reading):
    held_back: int = 0  # The part of the backlog that a replay does not send.
    stranger_files: list[str] = field(default_factory=list)


@dataclass
class Doubt(Record):
    """An id of which nobody knows whether it arrived."""

    id: str
    attempt: int
    stamp: str
    code: int | None  # The command's exit code or the HTTP status. None if the attempt was cut off.
    refused: bool = False  # Then it is known not to have been processed, and hookd goes on trying it.

    @property
    def cause(self) -> str:
        code = self.code
        if code is None:
            return "a send was cut off, so it may or may not have arrived"
        # Exit codes end at 255, and an HTTP status below 300 leaves no doubt.
        ending = f"was answered with HTTP {code}" if code >= 300 else f"ended with exit code {code}"
        if self.refused:
            return f"a send {ending if code >= 300 else 'was refused'}, and is still being tried"
        return f"a send {ending}, and waits for a decision"


@dataclass
class LedgerReading(Reading):
    doubts: list[Doubt] = field(default_factory=list)  # The ids of `blocked_by`.
    stale: list[str] = field(default_factory=list)  # Those of them that only look as if they were in flight.

    def block(self, records: Iterable[Mapping[str, Any]]) -> None:
        self.doubts = [
            Doubt(record["id"], record["attempt"], record["stamp"], record["rc"], record.get("refused", False))
            for record in records
        ]
        self.blocked_by = {doubt.id: doubt.attempt for doubt in self.doubts}
        self.blocked_stamps = {doubt.id: doubt.stamp for doubt in self.doubts}
        self.causes.update(Counter(doubt.cause for doubt in self.doubts))
        for cause in {doubt.cause for doubt in self.doubts}:
            stamps = (doubt.stamp for doubt in self.doubts if doubt.cause == cause)
            self.details[cause] = CauseDetail(timeline_of(stamps))

    def keep_to_matches(self) -> None:
        """After a search. What blocks the store still says why the matches wait, and is no cause of its own."""
        self.uncertain = min(self.uncertain, self.backlog)
        matched = {match.id for match in self.matches}
        others = Counter(doubt.cause for doubt in self.doubts if doubt.id not in matched)
        self.causes = dict(Counter(self.causes) - others)
        self.details = {cause: detail for cause, detail in self.details.items() if cause in self.causes}
        self.doubts = self.doubts if self.backlog else []


@dataclass
class RouteReading(LedgerReading):
    route: str = "*"  # All of them, if hookd's state cannot be read.
    webhooks: bool = False


def timeline_of(stamps: Iterable[str]) -> Timeline | None:
    """A record has one stamp: that of its latest attempt, or of when it was queued."""
    tally = Tally()
    for stamp, count in Counter(stamps).items():
        tally.add(parse_stamp(stamp).timestamp(), count)
    return tally.timeline()
