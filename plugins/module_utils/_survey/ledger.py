"""Read a ledger for the survey."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._common.errors import RecoveryError
from .._common.text import printable
from .._common.timeline import Tally, Timeline
from .._common.times import parse_stamp
from .._ledger.info import describe_ledger, observe_ledger
from .._ledger.ledger import Ledger
from .._ledger.record import DISPATCHING, QUEUED, UNCERTAIN
from .._ledger.service import marker_name
from .._ledger.store import ledger_options
from .decisions import read_decisions
from .entries import MOST_MATCHES, MUST_EXIST, Entry, refuse_absent, validated
from .reading import CauseDetail, Match, Reading
from .records import Record


@dataclass
class Doubt(Record):
    """An id of which nobody knows whether it arrived."""

    id: str
    attempt: int
    stamp: str
    code: int | None  # The command's exit code or the HTTP status. None if the attempt was cut off.
    refused: bool = False  # Then it is known not to have been processed, and hookd goes on trying it.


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
        self.causes.update(Counter(_cause(doubt) for doubt in self.doubts))
        for cause in {_cause(doubt) for doubt in self.doubts}:
            stamps = (doubt.stamp for doubt in self.doubts if _cause(doubt) == cause)
            self.details[cause] = CauseDetail(_timeline(stamps))

    def keep_to_matches(self) -> None:
        """After a search. What blocks the store still says why the matches wait, and is no cause of its own."""
        self.uncertain = min(self.uncertain, self.backlog)
        matched = {match.id for match in self.matches}
        others = Counter(_cause(doubt) for doubt in self.doubts if doubt.id not in matched)
        self.causes = dict(Counter(self.causes) - others)
        self.details = {cause: detail for cause, detail in self.details.items() if cause in self.causes}
        self.doubts = self.doubts if self.backlog else []


def read(entry: Entry) -> list[Reading]:
    params = validated(entry, {**ledger_options(writes=False), **MUST_EXIST})
    path = params["path"]
    seen = observe_ledger(path, params["prefix"])
    info = describe_ledger(seen, states=[UNCERTAIN, DISPATCHING])
    if not info["parent_exists"]:
        raise RecoveryError(info["warnings"][0])
    if not info["exists"]:
        refuse_absent(params)
    counts, served = info["counts"], info["locked_by"] is not None
    # The owner of a blocked ledger sends nothing, so what it has as `dispatching` was left by an earlier run.
    in_flight = served and not counts[UNCERTAIN]
    stale = [record["id"] for record in info["records"] if served and not in_flight and record["state"] == DISPATCHING]
    reading = LedgerReading(
        absent=not info["exists"],
        backlog=counts[QUEUED] + counts[DISPATCHING] + counts[UNCERTAIN],
        oldest=info["oldest"],
        uncertain=counts[UNCERTAIN] + (0 if in_flight else counts[DISPATCHING]),
        stale=stale,
        watched=[printable(one) for one in seen.ledger.ids_to_follow_up()],
        served=served,
        stopped_by_recover=os.path.lexists(marker_name(path)),
        decisions=read_decisions(path),
        queued=CauseDetail(_timeline(seen.ledger.stamps(QUEUED, DISPATCHING, UNCERTAIN))),
    )
    reading.block(record for record in info["records"] if record["id"] in (*info["blocked_by"], *stale))
    if "search" in entry:
        _search(reading, seen.ledger, str(entry["search"]).lower())
    return [reading]


def _search(reading: LedgerReading, ledger: Ledger, text: str) -> None:
    """A ledger has no payloads, so this looks in the ids that are not delivered."""
    records = [(one, ledger.records[one]) for one in ledger.ids(QUEUED, DISPATCHING, UNCERTAIN) if text in one.lower()]
    causes = {doubt.id: _cause(doubt) for doubt in reading.doubts}
    reading.backlog, reading.oldest = len(records), records[0][1].stamp if records else None
    reading.queued = CauseDetail(_timeline(record.stamp for dummy, record in records))
    reading.matches = [
        Match(record.state, printable(one), record.stamp, causes.get(one, "waiting in a ledger"))
        for one, record in records[:MOST_MATCHES]
    ]
    reading.keep_to_matches()


def _timeline(stamps: Iterable[str]) -> Timeline | None:
    """A record has one stamp: that of its latest attempt, or of when it was queued."""
    tally = Tally()
    for stamp, count in Counter(stamps).items():
        tally.add(parse_stamp(stamp).timestamp(), count)
    return tally.timeline()


def _cause(doubt: Doubt) -> str:
    code = doubt.code
    if code is None:
        return "a send was cut off, so it may or may not have arrived"
    # Exit codes end at 255, and an HTTP status below 300 leaves no doubt.
    ending = f"was answered with HTTP {code}" if code >= 300 else f"ended with exit code {code}"
    if doubt.refused:
        return f"a send {ending if code >= 300 else 'was refused'}, and is still being tried"
    return f"a send {ending}, and waits for a decision"
