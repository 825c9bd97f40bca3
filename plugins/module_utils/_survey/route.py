"""Read hookd's routes for the survey."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from .._common.errors import RecoveryError
from .._common.route_marker import JOURNAL
from .._common.text import some
from .._hookd.info import describe_hookd
from .._journal.entry_times import EntryTimes
from .decisions import read_decisions
from .entries import Entry, items_wanted
from .file_readings import RouteReading
from .journal import add_audit, count_entries, date_entries
from .reading import Reading


def read(entry: Entry) -> list[Reading]:
    state_dir = entry["path"]
    entry_times: defaultdict[str, EntryTimes] = defaultdict(lambda: EntryTimes(items_wanted(entry)))
    hookd = describe_hookd(state_dir, entry_times=entry_times, search=entry.get("search"))
    if not hookd["exists"]:
        raise RecoveryError(f"{state_dir} does not exist. Is hookd installed here, with that state_dir?")
    if not hookd["routes"]:
        raise RecoveryError(f"{state_dir} has no routes. Is it hookd's state_dir, and may this user read it?")
    readings = [_route(name, route, hookd["running"]) for name, route in hookd["routes"].items()]
    for reading in readings:
        date_entries(reading, entry_times[reading.route], entry, "route")
        if "search" in entry:
            reading.keep_to_matches()
        add_audit(reading, os.path.join(state_dir, reading.route, JOURNAL))
    return list(readings)


def _route(name: str, route: Mapping[str, Any], running: bool) -> RouteReading:
    reading = RouteReading(
        route=name,
        webhooks=route["mode"] == "webhook",
        uncertain=len(route["blocked_by"]),
        held_by=route["held_by"],
        served=running and route["configured"],
        stalled=route["pending"] if route["stalled"] else 0,
        decisions=read_decisions(route["ledger"]),
    )
    count_entries(reading, route)
    reading.block(route["records"])
    if not route["parent_exists"]:
        reading.faults.append(
            f"{os.path.dirname(route['journal'])} does not exist, so nothing is known about {route['journal']}. "
            "Check the route's `journal`"
        )
    if reading.unrecognised:
        reading.notes.append(
            f"hookd does not read {some(reading.unrecognised_files, 3)}. In the route's `journal`, name those that "
            "hold requests in its `files`, and the others in its `ignore_files`. Move any other out of the journal"
        )
    if not reading.served:
        reading.notes.append("hookd no longer has this route" if running else "hookd is not running")
    return reading
