"""`hookd_info`, and the requests behind the records of a route's ledger."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from .._common.directory import Directory
from .._common.errors import RecoveryError
from .._common.locks import find_holder
from .._common.route_marker import JOURNAL, LEDGER, route_of
from .._common.text import printable
from .._journal.entry_times import EntryTimes
from .._journal.formats.entry import Entry, stamp_seconds
from .._journal.info import describe_journal
from .._journal.listing.files import line_groups, read_files
from .._journal.selecting.selection import Selection
from .._journal.storage import quarantine
from .._ledger.info import describe_ledger, observe_ledger
from .progress import is_stalled
from .requests import describe_request
from .state import LEDGER_PREFIX, holders, is_refused, read_marker, route_names
from .stored_counts import load_counts
from .stored_webhook import request_id

_MOST_SAMPLES = 100
_JOURNAL_COUNTS = ("pending", "damaged", "quarantined", "unrecognised")


def describe_hookd(
    state_dir: str,
    samples: int = 0,
    payloads: bool = False,
    entry_times: Mapping[str, EntryTimes] | None = None,
    search: str | None = None,
) -> dict[str, Any]:
    """`entry_times` must have one for any route's name, as a defaultdict does."""
    if not 0 <= samples <= _MOST_SAMPLES:
        raise RecoveryError(f"samples is {samples}. Give 0 to {_MOST_SAMPLES}.")
    state = Directory.find(state_dir)
    if state is None:
        return {"exists": False, "running": False, "routes": {}}
    with state:
        running, names = find_holder(state.fd) is not None, route_names(state)
    routes = {
        name: _route(f"{state.path}/{name}", None if entry_times is None else entry_times[name], search)
        for name in names
    }
    for name, route in routes.items() if samples else ():
        route["samples"] = _samples(f"{state.path}/{name}", samples, payloads)
    return {"exists": True, "running": running, "routes": routes}


def _route(path: str, entry_times: EntryTimes | None, search: str | None) -> dict[str, Any]:
    with Directory.make(path) as route:
        marker, held_by = read_marker(route), holders(route)
        counted = {} if search or (entry_times and entry_times.most_kept) else load_counts(route)
    selections = _selections(path)
    for one, selection in selections:
        selection.search_for(search, one)
    journals = [describe_journal(one, selection, (), entry_times, counted) for one, selection in selections]
    seen = observe_ledger(f"{path}/{LEDGER}", LEDGER_PREFIX)
    ledger = describe_ledger(seen, states=["uncertain", "dispatching"], max_records=20)
    blocked_by = [] if marker["idempotent"] else ledger["blocked_by"]
    oldest = min((journal["oldest"] for journal in journals if journal["oldest"]), default=None)
    with Directory.make(path) as route:
        stalled = is_stalled(route, stamp_seconds(oldest) or math.inf, marker["stalled_after"])
    refused = {record_id for record_id, record in seen.ledger.records.items() if is_refused(record)}
    return {
        "mode": marker["mode"],
        "stalled": stalled,
        "configured": marker["configured"],
        "idempotent": marker["idempotent"],
        "journal": marker["journal"],
        "ledger": f"{path}/{LEDGER}",
        "held": bool(held_by),
        "held_by": held_by,
        "blocked": bool(blocked_by),
        "blocked_by": blocked_by,
        "records": [
            {**record, "refused": record["id"] in refused} for record in ledger["records"] if record["id"] in blocked_by
        ],
        **{name: sum(journal[name] for journal in journals) for name in _JOURNAL_COUNTS},
        "unrecognised_files": [name for journal in journals for name in journal["unrecognised_files"]],
        "parent_exists": all(journal["parent_exists"] for journal in journals),
        "oldest": oldest,
        "newest": max((journal["newest"] for journal in journals if journal["newest"]), default=None),
        "causes": [cause for journal in journals for cause in journal["causes"]],
    }


def _samples(route_path: str, most: int, payloads: bool) -> dict[str, list[dict[str, Any]]]:
    def shown(entry: Entry) -> dict[str, Any]:
        return {"id": printable(request_id(entry)), **describe_request(route_path, entry, payloads)}

    return {
        "pending": [shown(entry) for entry in islice(_waiting(route_path), most)],
        "quarantined": [
            {**shown(entry), "reason": printable(reason, 500)} for entry, reason in islice(_set_aside(route_path), most)
        ],
    }


def _selections(route_path: str) -> list[tuple[str, Selection]]:
    """The route's own journal, and then the one that it drains for another program."""
    with Directory.make(route_path) as route:
        marker = read_marker(route)
    patterns = {"files": marker["files"], "ignore_files": marker["ignore_files"]}
    other = [(marker["journal"], Selection(patterns))] if marker["journal"] else []
    return [(os.path.join(route_path, JOURNAL), Selection()), *other]


def _journals(route_path: str) -> Iterator[tuple[Directory, Selection]]:
    return ((journal, selection) for path, selection in _selections(route_path) if (journal := Directory.find(path)))


def _waiting(route_path: str) -> Iterator[Entry]:
    for journal, selection in _journals(route_path):
        with journal:
            files = read_files(journal, patterns=selection.files)
            yield from (line_group.entry for file in files for line_group in line_groups(*file, grouped=False))


def _set_aside(route_path: str) -> Iterator[tuple[Entry, str]]:
    for journal, dummy in _journals(route_path):
        with journal:
            for record in quarantine.records(journal):
                if entry := quarantine.entry_of(record):
                    yield entry, str(record.get("reason"))


def find_requests(route_path: str, ids: Collection[str]) -> dict[str, Entry]:
    """The entries with these ids, whether they wait in one of the route's journals or in a quarantine."""
    found: dict[str, Entry] = {}
    # Entries that are the very same bytes have the same id, and their records add `+1`, `+2` and so on.
    wanted = {record_id.partition("+")[0] for record_id in ids}
    for entry in chain(_waiting(route_path), (entry for entry, dummy in _set_aside(route_path))) if ids else ():
        own = request_id(entry)
        if own in wanted:
            found.update({name: entry for name in ids if name.partition("+")[0] == own})
            if len(found) == len(ids):
                break
    return found


def with_requests(result: dict[str, Any], ledger_path: str, payloads: bool) -> dict[str, Any]:
    """Add `request` to the records in `ledger_info`'s result, if the ledger is a route's."""
    route = route_of(ledger_path)
    if route:
        entries = find_requests(route, {record["id"] for record in result["records"]})
        for record in result["records"]:
            entry = entries.get(record["id"])
            record["request"] = entry and describe_request(route, entry, payloads)
    return result
