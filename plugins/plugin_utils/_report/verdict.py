"""Why a store fails the run, and what else is worth saying about it."""

from __future__ import annotations

from ...module_utils._common.text import some
from .._fleet import gate
from .._fleet.notebook import DATABASE, HOLDER, Page, Store
from .account import account


def problems(store: Store, page: Page, role: str, check_mode: bool) -> list[str]:
    """An unknown store fails every role. Quarantined entries wait for a person, and fail only the gate."""
    unknown = store.latest.error or store.before.error
    if unknown:
        return list(dict.fromkeys([*store.errors, f"unknown: {unknown}"]))
    if role == "gate":
        return gate.breaches(store, page.limits)
    return store.errors + (_unresolved(store) if role == "recover" and not check_mode else [])


def remarks(store: Store, role: str, check_mode: bool) -> list[str]:
    """What would be a problem for another role."""
    reading = store.latest
    if reading.error:
        return []
    found = []
    if role == "survey":
        found += gate.obstacles(reading)
    elif role == "recover" and check_mode:
        outcomes = account(store, role) or {}
        found += [f"stays blocked by {outcomes['uncertain']} uncertain"] if outcomes.get("uncertain") else []
    if role == "recover" and (check_mode or not reading.backlog) and set(reading.held_by) - {HOLDER}:
        found.append(f"held by {some(reading.held_by, 3)}")
    if role == "recover" and reading.quarantined:
        found.append(f"{reading.quarantined} in its quarantine")
    return found + reading.notes


def _unresolved(store: Store) -> list[str]:
    reading = store.latest
    if reading.caught_up(store.before) and not (HOLDER in reading.held_by or reading.stopped_by_recover):
        return []
    left = f"{reading.backlog} {'failed ' if store.kind == DATABASE else ''}left"
    return gate.obstacles(reading) or [left]
