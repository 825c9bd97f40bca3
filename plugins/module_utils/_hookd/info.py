"""`hookd_info`, and the requests behind the records of a route's ledger."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any

from .._common.directory import Directory
from .._common.locks import find_holder
from .._common.route_marker import JOURNAL, LEDGER, route_of
from .._common.text import printable
from .._journal import quarantine
from .._journal.entry import Entry
from .._journal.files import read_files
from .._journal.info import describe_journal, format_seconds, stacks
from .._ledger.info import describe_ledger, observe_ledger
from .state import LEDGER_PREFIX, holders, read_marker, route_names


def describe_hookd(state_dir: str) -> dict[str, Any]:
    state = Directory.find(state_dir)
    if state is None:
        return {"exists": False, "running": False, "routes": {}}
    with state:
        running, names = find_holder(state.fd) is not None, route_names(state)
    return {"exists": True, "running": running, "routes": {name: _route(f"{state.path}/{name}") for name in names}}


def _route(path: str) -> dict[str, Any]:
    with Directory.make(path) as route:
        marker, held_by = read_marker(route), holders(route)
    journals = [describe_journal(one) for one in (f"{path}/{JOURNAL}", marker["journal"]) if one]
    seen = observe_ledger(f"{path}/{LEDGER}", LEDGER_PREFIX)
    ledger = describe_ledger(seen, states=["uncertain", "dispatching"], max_records=20)
    blocked_by = [] if marker["idempotent"] else ledger["blocked_by"]
    return {
        "configured": marker["configured"],
        "idempotent": marker["idempotent"],
        "journal": marker["journal"],
        "ledger": f"{path}/{LEDGER}",
        "held": bool(held_by),
        "held_by": held_by,
        "blocked": bool(blocked_by),
        "blocked_by": blocked_by,
        "records": [record for record in ledger["records"] if record["id"] in blocked_by],
        **{name: sum(journal[name] for journal in journals) for name in ("pending", "damaged", "quarantined")},
        "oldest": min((journal["oldest"] for journal in journals if journal["oldest"]), default=None),
        "newest": max((journal["newest"] for journal in journals if journal["newest"]), default=None),
        "causes": [cause for journal in journals for cause in journal["causes"]],
    }


def find_requests(route_path: str, ids: Collection[str]) -> dict[str, Entry]:
    """The entries with these ids, whether they wait in one of the route's journals or in a quarantine."""
    found: dict[str, Entry] = {}
    # Entries that are the very same bytes have the same id, and their records add `+1`, `+2` and so on.
    wanted = {record_id.partition("+")[0] for record_id in ids}
    with Directory.make(route_path) as route:
        paths = [os.path.join(route_path, JOURNAL), read_marker(route)["journal"]]
    for journal in (Directory.find(path) for path in paths if path and ids):
        if journal is None:
            continue
        with journal:
            waiting = (stack.entry for file in read_files(journal) for stack in stacks(*file, stacked=False))
            for entries in (waiting, filter(None, map(quarantine.entry_of, quarantine.records(journal)))):
                for entry in entries:
                    if entry.id in wanted:
                        found.update({name: entry for name in ids if name.partition("+")[0] == entry.id})
                        if len(found) == len(ids):
                            return found
    return found


def with_requests(result: dict[str, Any], ledger_path: str, payloads: bool) -> dict[str, Any]:
    """Add `request` to the records in `ledger_info`'s result, if the ledger is a route's."""
    route = route_of(ledger_path)
    if route:
        entries = find_requests(route, {record["id"] for record in result["records"]})
        for record in result["records"]:
            entry = entries.get(record["id"])
            record["request"] = entry and _request(os.path.basename(route), entry, payloads)
    return result


def _request(route: str, entry: Entry, payloads: bool) -> dict[str, Any]:
    request = {
        "route": route,
        "received": entry.time and format_seconds(entry.time),
        "bytes": len(entry.body),
        "idempotency_key": printable(entry.caller_key or entry.id),
    }
    return {**request, "body": entry.body.decode()} if payloads else request
