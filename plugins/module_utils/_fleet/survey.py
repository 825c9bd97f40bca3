"""`store_info`: read all of a host's stores. One that cannot be read is unknown, and does not hide the others."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Callable

from .._common.errors import RecoveryError
from .._common.text import printable
from .._hookd.info import describe_hookd
from .._journal.info import describe_journal
from .._journal.selection import Selection
from .._ledger.info import describe_ledger, observe_ledger
from .._ledger.ledger import Ledger
from .._ledger.record import DISPATCHING, QUEUED, UNCERTAIN
from .decisions import read_decisions
from .reading import Reading
from .service import marker_name


def survey(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    result: dict[str, Any] = {
        "journals": [_guarded(_journal, entry) for entry in params["journals"]],
        "ledgers": [_guarded(_ledger, entry) for entry in params["ledgers"]],
        "databases": [_guarded(_database, entry) for entry in json.loads(params["databases"] or "[]")],
        "routes": {},
        "hookd_error": None,
    }
    if params["hookd"]:
        try:
            result["routes"] = _routes(params["hookd"])
        except RecoveryError as error:
            result["hookd_error"] = str(error)
    return result


def _guarded(read: Callable[[Mapping[str, Any]], Reading], entry: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return asdict(read(entry))
    except RecoveryError as error:
        return asdict(Reading(error=str(error)))


def _journal(entry: Mapping[str, Any]) -> Reading:
    info = describe_journal(entry["path"], Selection(entry))
    if not info["parent_exists"]:
        raise RecoveryError(info["warnings"][0])
    return Reading(**_entries(info), notes=info["warnings"])


def _ledger(entry: Mapping[str, Any]) -> Reading:
    path = entry["path"]
    seen = observe_ledger(path, entry["prefix"])
    info = describe_ledger(seen, states=[UNCERTAIN, DISPATCHING])
    if not info["parent_exists"]:
        raise RecoveryError(info["warnings"][0])
    counts, served = info["counts"], info["locked_by"] is not None
    # The owner of a blocked ledger sends nothing, so what it has as `dispatching` was left by an earlier run.
    in_flight = served and not counts[UNCERTAIN]
    stale = [record["id"] for record in info["records"] if served and not in_flight and record["state"] == DISPATCHING]
    info["blocked_by"] += stale
    return Reading(
        backlog=counts[QUEUED] + counts[DISPATCHING] + counts[UNCERTAIN],
        oldest=info["oldest"],
        uncertain=counts[UNCERTAIN] + (0 if in_flight else counts[DISPATCHING]),
        blocked_by=_attempts(info),
        stale=stale,
        watched=_watched(seen.ledger),
        served=served,
        stopped_by_recover=os.path.lexists(marker_name(path)),
        causes=_doubts(info),
        decisions=read_decisions(path),
    )


def _watched(ledger: Ledger) -> list[str]:
    undelivered = [*ledger.ids(UNCERTAIN), *ledger.ids(DISPATCHING), *ledger.ids(QUEUED)]
    return [printable(one) for one in undelivered if ledger.records[one].attempted or one == undelivered[-1]]


def _routes(state_dir: str) -> dict[str, dict[str, Any]]:
    hookd = describe_hookd(state_dir)
    if not hookd["exists"]:
        raise RecoveryError(f"{state_dir} does not exist. Is hookd installed here, with that state_dir?")
    if not hookd["routes"]:
        raise RecoveryError(f"{state_dir} has no routes. Is it hookd's state_dir, and may this user read it?")
    return {name: asdict(_route(route, hookd["running"])) for name, route in hookd["routes"].items()}


def _route(route: Mapping[str, Any], running: bool) -> Reading:
    reading = Reading(
        **_entries(route),
        uncertain=len(route["blocked_by"]),
        blocked_by=_attempts(route),
        held_by=route["held_by"],
        served=running and route["configured"],
        decisions=read_decisions(route["ledger"]),
    )
    reading.causes.update(_doubts(route))
    if not reading.served:
        reading.notes.append("hookd no longer has this route" if running else "hookd is not running")
    return reading


def _database(entry: Mapping[str, Any]) -> Reading:
    # A module's imports are compiled on every run, so a host without a database should not pay for these.
    from .survey_database import read_database

    return read_database(entry)


def _entries(info: Mapping[str, Any]) -> dict[str, Any]:
    causes: Counter[str] = Counter()
    for cause in info["causes"]:
        causes[f"quarantined: {cause['cause']}"] += cause["count"]
    counts = {name: info[name] for name in ("oldest", "newest", "quarantined", "damaged")}
    return {"backlog": info["pending"], "causes": dict(causes), **counts}


def _attempts(info: Mapping[str, Any]) -> dict[str, int]:
    return {record["id"]: record["attempt"] for record in info["records"] if record["id"] in info["blocked_by"]}


def _doubts(info: Mapping[str, Any]) -> dict[str, int]:
    codes = (record["rc"] for record in info["records"] if record["id"] in info["blocked_by"])
    return dict(Counter("uncertain: " + ("interrupted" if code is None else f"ended with {code}") for code in codes))
