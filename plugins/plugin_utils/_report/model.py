"""The report as plain data. It is the JSON file, and the table, the XML and the page all show it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils._fleet.reading import Reading
from .._fleet.notebook import Page, Store
from .account import OUTCOMES, account
from .verdict import problems, remarks

FORMAT = 1
Data = dict[str, Any]


def describe_fleet(pages: Sequence[Page], role: str, check_mode: bool) -> Data:
    """A database is described once, apart from the hosts that list it."""
    shared: dict[str, list[tuple[Page, Store]]] = {}
    hosts = []
    for page in pages:
        own = [_store(store, page, role, check_mode) for store in page.stores if not store.shared_as]
        hosts.append(_row(page.host, [page.host], own, _host_problems(page), unknown=bool(page.unknown)))
        for store in page.stores:
            if store.shared_as:
                shared.setdefault(store.shared_as, []).append((page, store))
    databases = [_database(listed, role, check_mode) for listed in shared.values()]
    rows = hosts + databases
    stores = [store for row in rows for store in row["stores"]]
    unknown = sum(row["status"] == "unknown" for row in rows)
    sums = _sums(stores) if stores or not unknown else dict.fromkeys(_sums(stores))
    return {
        "format": FORMAT,
        "playbook": role,
        "check_mode": check_mode,
        "ok": all(row["status"] == "ok" for row in rows),
        "outcomes": list(OUTCOMES.get(role, ())),
        "totals": {**sums, "unknown": unknown},
        "hosts": hosts,
        "databases": databases,
        "causes": _causes(rows),
        "decisions": _decisions(rows),
    }


def _host_problems(page: Page) -> list[str]:
    found = [f"unknown: {page.unknown}"] if page.unknown else []
    found += [error for error in dict.fromkeys(page.errors) if error != page.unknown]
    return found + ([f"not started, because {page.stopped_by} went first and failed"] if page.stopped_by else [])


def _database(listed: list[tuple[Page, Store]], role: str, check_mode: bool) -> Data:
    """As the host that worked on it saw it before, and as the last one to look saw it afterwards."""
    page, store = next((pair for pair in listed if pair[1].handled), listed[0])
    readings = [other.latest for dummy, other in reversed(listed) if not other.latest.error]
    newest = max(readings, key=lambda reading: reading.time, default=store.latest)
    if any(other.after for dummy, other in listed):
        afters = [other.after for dummy, other in reversed(listed) if other.after and not other.after.error]
        store = replace(store, after=max(afters, key=lambda reading: reading.time, default=store.after))
    elif not store.handled:
        store = replace(store, before=newest)
    described = _store(store, page, role, check_mode)
    # Hosts may have limits of their own.
    others = (problems(store, other, role, check_mode) for other, dummy in listed)
    described["problems"] = list(dict.fromkeys(problem for found in others for problem in found))
    hosts = list(dict.fromkeys([page.host, *(other.host for other, dummy in listed)]))
    return _row(store.name, hosts, [described], [], unknown=False)


def _row(name: str, hosts: list[str], stores: list[Data], own_problems: list[str], unknown: bool) -> Data:
    unread = any(store["unknown"] for store in stores)
    failed = own_problems or any(store["problems"] for store in stores)
    sums = _sums(stores)
    if unknown or unread:  # A sum with a part missing would pass for the whole.
        sums["after"] = sums["now"] = None
        sums["before"] = sums["before"] if stores and all(store["before"] for store in stores) else None
    status = "unknown" if unknown or unread else "failed" if failed else "ok"
    return {"name": name, "hosts": hosts, "status": status, "problems": own_problems, **sums, "stores": stores}


def _store(store: Store, page: Page, role: str, check_mode: bool) -> Data:
    known = store.before if store.latest.error else store.latest
    # What was set aside or resolved since is a cause of the incident all the same.
    causes = (Counter(store.before.causes) | Counter(known.causes)) + store.causes
    return {
        "kind": store.kind,
        "name": store.name,
        "path": store.path,
        "unknown": store.latest.error or store.before.error,
        "before": _state(store.before),
        "after": _state(store.after),
        "now": _state(store.latest),
        "account": account(store, role),
        "problems": problems(store, page, role, check_mode),
        "remarks": remarks(store, role, check_mode),
        "actions": store.actions,
        "rate": store.rate,
        "causes": dict(causes),
        "decisions": known.decisions,
        "undo_run_id": store.run_id,
    }


def _state(reading: Reading | None) -> Data | None:
    if reading is None or reading.error:
        return None
    names = (
        "time",
        "backlog",
        "oldest",
        "age",
        "quarantined",
        "damaged",
        "uncertain",
        "blocked_by",
        "held_by",
        "served",
    )
    return {name: getattr(reading, name) for name in (*names, "stopped_by_recover")}


def _sums(stores: Sequence[Data]) -> Data:
    """Of what is known."""
    sums: Data = {}
    for moment in ("before", "after", "now"):
        states = [store[moment] for store in stores if store[moment]]
        ages = [state["age"] for state in states if state["age"] is not None]
        counts = _add(states, ("backlog", "quarantined", "damaged", "uncertain"))
        sums[moment] = {**counts, "age": max(ages, default=None)} if states or not stores else None
    accounts = [store["account"] for store in stores if store["account"]]
    return {**sums, "account": _add(accounts, accounts[0]) if accounts else None}


def _add(parts: Sequence[Data], names: Iterable[str]) -> dict[str, int]:
    return {name: sum(part[name] for part in parts) for name in names}


def _causes(rows: Sequence[Data]) -> list[Data]:
    counts: Counter[str] = Counter()
    places: dict[str, dict[str, None]] = {}
    for row in rows:
        for store in row["stores"]:
            counts.update(store["causes"])
            for cause in store["causes"]:
                places.setdefault(cause, {})[row["name"]] = None
    return [{"cause": cause, "count": count, "where": list(places[cause])} for cause, count in counts.most_common()]


def _decisions(rows: Sequence[Data]) -> list[Data]:
    decisions = [
        {"where": row["name"], "store": store["name"], **decision}
        for row in rows
        for store in row["stores"]
        for decision in store.pop("decisions")
    ]
    return sorted(decisions, key=lambda decision: decision["when"], reverse=True)
