"""`ledger_info`: describe a ledger without taking its lock."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from .._common.directory import Directory
from .._common.locks import Holder
from .._common.text import printable, some
from .ledger import Ledger
from .record import CC, DELIVERED, DISPATCHING, QUEUED, UNCERTAIN
from .store import LedgerFile

_URGENT_FIRST = (UNCERTAIN, DISPATCHING, QUEUED, CC, DELIVERED)


class Observation(NamedTuple):
    path: str
    ledger: Ledger
    holder: Holder | None
    exists: bool
    parent_exists: bool


def observe_ledger(path: str, prefix: str) -> Observation:
    parent, name = os.path.split(os.path.abspath(path))
    directory = Directory.find(parent)
    if directory is None:
        return Observation(path, Ledger(path, prefix, b""), None, exists=False, parent_exists=False)
    with directory:
        file = LedgerFile(directory, name, prefix)
        return Observation(path, *file.observe(), exists=file.exists(), parent_exists=True)


def describe_ledger(
    seen: Observation, ids: list[str] | None = None, states: list[str] | None = None, max_records: int = 100
) -> dict[str, Any]:
    path, ledger, holder = seen.path, seen.ledger, seen.holder
    warnings = []
    if not seen.parent_exists:
        parent = os.path.dirname(os.path.abspath(path))
        warnings.append(f"{parent} does not exist, so nothing is known about {path}. Check the path and the host.")

    missing = [record_id for record_id in ids or () if record_id not in ledger.records]
    if missing:
        warnings.append(f"{path} has no record {some(missing)}. If an id looks like a number or a time, quote it.")
    listed = [state for state in _URGENT_FIRST if states is None or state in states]
    matched, first = _first_records(ledger, ids, listed, max(0, max_records))
    blocking = ledger.ids(*((UNCERTAIN,) if holder else (UNCERTAIN, DISPATCHING)), most=max(max_records, 100))
    undelivered = ledger.ids(QUEUED, DISPATCHING, UNCERTAIN, most=1)
    return {
        "exists": seen.exists,
        "parent_exists": seen.parent_exists,
        "counts": ledger.counts(),
        "blocked": bool(blocking),
        "blocked_by": [printable(record_id) for record_id in blocking],
        "oldest": ledger.records[undelivered[0]].stamp if undelivered else None,
        "matched": matched,
        "records": [
            {
                "id": printable(record_id),
                **ledger.records[record_id].describe(),
                "interrupted": ledger.records[record_id].state == DISPATCHING and holder is None,
            }
            for record_id in first
        ],
        "locked_by": holder and holder._asdict(),
        "warnings": warnings,
    }


def _first_records(ledger: Ledger, ids: list[str] | None, states: list[str], most: int) -> tuple[int, list[str]]:
    """How many records match, and the ids of the first: in the order of `states`, then by stamp and id."""
    if ids is not None:
        named = ((name, ledger.records.get(name)) for name in set(ids))
        found = sorted((states.index(r.state), r.stamp, name) for name, r in named if r and r.state in states)
        return len(found), [name for *dummy, name in found[:most]]
    first: list[str] = []
    for state in states:
        first += ledger.ids(state, most=most - len(first))
    return sum(ledger.counts()[state] for state in states), first
