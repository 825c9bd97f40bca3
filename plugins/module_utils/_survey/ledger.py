"""Read a ledger for the survey."""

from __future__ import annotations

import os

from .._common.errors import RecoveryError
from .._common.text import printable
from .._ledger.info import describe_ledger, observe_ledger
from .._ledger.ledger import Ledger
from .._ledger.record import DISPATCHING, QUEUED, UNCERTAIN
from .._ledger.service import marker_name
from .._ledger.store import ledger_options
from .decisions import read_decisions
from .entries import MOST_MATCHES, MUST_EXIST, Entry, refuse_absent, validated
from .file_readings import LedgerReading, timeline_of
from .reading import CauseDetail, Match, Reading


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
        queued=CauseDetail(timeline_of(seen.ledger.stamps(QUEUED, DISPATCHING, UNCERTAIN))),
    )
    reading.block(record for record in info["records"] if record["id"] in (*info["blocked_by"], *stale))
    if "search" in entry:
        _search(reading, seen.ledger, str(entry["search"]).lower())
    return [reading]


def _search(reading: LedgerReading, ledger: Ledger, text: str) -> None:
    """A ledger has no payloads, so this looks in the ids that are not delivered."""
    records = [(one, ledger.records[one]) for one in ledger.ids(QUEUED, DISPATCHING, UNCERTAIN) if text in one.lower()]
    causes = {doubt.id: doubt.cause for doubt in reading.doubts}
    reading.backlog, reading.oldest = len(records), records[0][1].stamp if records else None
    reading.queued = CauseDetail(timeline_of(record.stamp for dummy, record in records))
    reading.matches = [
        Match(record.state, printable(one), record.stamp, causes.get(one, "waiting in a ledger"))
        for one, record in records[:MOST_MATCHES]
    ]
    reading.keep_to_matches()
