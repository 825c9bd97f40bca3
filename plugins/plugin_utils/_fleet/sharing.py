"""Stores that many hosts list: each is counted once, and worked on by one host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...module_utils._survey.reading import Reading
from .._kinds.queues import keep_parts
from .._run.state import HostState, Store


def apportion(fleet: Sequence[HostState]) -> None:
    """Where entries select the same work in parts that overlap, leave each part to the first entry that lists it."""
    owners: dict[tuple[str, str], str | None] = {}
    for store in (store for state in fleet for store in state.queue_stores):
        if store.selects:
            claims = {part: owners.setdefault((store.selects, part), store.shared_as) for part in store.parts}
            own = [part for part, owner in claims.items() if owner == store.shared_as]
            if own != store.parts:
                keep_parts(store, own)


def assign_work(fleet: Sequence[HostState], candidates: Sequence[HostState]) -> None:
    """Leave each store's work to the first of `candidates` that lists it, unless an earlier batch has done it."""
    taken = {store.shared_as for state in fleet for store in state.stores if store.handled}
    for store in (store for state in candidates for store in state.stores if store.shared_as and store.has_work):
        store.has_work = store.shared_as not in taken
        taken.add(store.shared_as)


def distinct_stores(fleet: Sequence[HostState]) -> list[tuple[list[HostState], Store[Reading]]]:
    """Each store once, with the hosts that list it. The one that worked on it comes first."""
    listed: dict[object, list[tuple[HostState, Store[Reading]]]] = {}
    for state in fleet:
        for store in state.stores:
            listed.setdefault(store.shared_as or id(store), []).append((state, store))
    return [_merged(pairs) for pairs in listed.values()]


def _merged(pairs: list[tuple[HostState, Store[Reading]]]) -> tuple[list[HostState], Store[Reading]]:
    """As the host that worked on it saw it before, and as the last one to look saw it afterwards."""
    worker, store = next((pair for pair in pairs if pair[1].handled), pairs[0])
    afters = [other.after for dummy, other in reversed(pairs) if other.after and not other.after.error]
    if afters:
        store = replace(store, after=max(afters, key=lambda reading: reading.time))
    elif not store.handled and not store.after:
        befores = [other.before for dummy, other in reversed(pairs)]
        store = replace(store, before=max(befores, key=lambda reading: reading.time))
    return list({state.host: state for state in (worker, *(state for state, dummy in pairs))}.values()), store
