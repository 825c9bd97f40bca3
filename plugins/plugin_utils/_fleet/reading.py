"""Read a host's stores, with one remote call for all of them."""

from __future__ import annotations

import time
from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

from ...module_utils._survey.entries import SHOW_PAYLOADS, Entry
from ...module_utils._survey.reading import Reading
from .._kinds.kind import StoreKind
from .._run.reading import NothingRead, Request, read_entries
from .._run.run_state import digest
from .._run.state import HostState, QueueStore, Store
from .playbook import Playbook

_FRESH_SECONDS = 1  # For how long one host's reading on the controller serves the others too.
Listed = tuple[StoreKind[Any], int, Entry]
Places = Collection[tuple[str, int]]  # Entries, each as its kind's name and its index.


def read_into(
    playbook: Playbook, state: HostState, first: bool, polling: bool = False, only: Places | None = None
) -> None:
    """The first reading gives the host its stores, and a later one gives those their `after`."""
    if not first:
        only = {(store.kind, store.index) for store in state.stores}
    elif only is None:
        only = {(name, index) for name in state.kinds for index in playbook.kinds[name].entries}
    stores: list[Store[Reading]] = []
    try:
        stores = read_host(playbook, only)
        if stores:  # Otherwise the host was not asked, and may be as unknown as it was.
            state.unknown, state.unreachable = None, False
    except NothingRead as error:
        state.unknown, state.unreachable = str(error), error.unreachable
    stores += _read_on_controller(playbook, only, polling)
    if first:
        state.stores = _without_absent_drivers(stores)
        return
    for store in state.stores:
        same_entry = [new for new in stores if (new.kind, new.index) == (store.kind, store.index)]
        again = [new.before for new in same_entry if new.path == store.path or new.before.error]
        store.after = again[0] if again else type(store.before)(error=state.unknown or "It has disappeared.")


def read_host(playbook: Playbook, places: Places) -> list[Store[Reading]]:
    """The stores that are read on the host, each with a fresh `before`."""
    listed = _listed(playbook, places, "host")
    readings = read_entries(playbook.step, [_request(one) for one in listed], on_controller=False)
    return [_store(playbook, one, reading) for one, found in zip(listed, readings) for reading in found]


def _read_on_controller(playbook: Playbook, places: Places, polling: bool) -> list[Store[Reading]]:
    """Each is read once for all hosts that list it. While `polling`, only a reading of this moment will do."""
    step, listed = playbook.step, _listed(playbook, places, "controller")
    asked = list(map(_request, listed))
    keys = [digest([step.moment, request]) for request in asked]
    requests = dict(zip(keys, asked))
    readings: dict[str, list[Reading]] = {}
    with ExitStack() as locks:
        for key in sorted(requests):  # In one order for all hosts, so that no two wait for each other.
            locks.enter_context(step.run.alone("reading", key))
        for key in requests:
            when, found = step.run.read("reading", key) or (0, None)
            if found and not (polling and time.monotonic() - when > _FRESH_SECONDS):
                readings[key] = found
        missing = [key for key in requests if key not in readings]
        try:
            fresh = read_entries(step, [requests[key] for key in missing], on_controller=True)
        except NothingRead as error:
            fresh = [[Reading(error=str(error))] for key in missing]
        readings.update(zip(missing, fresh))
        for key in missing:
            step.run.write((time.monotonic(), readings[key]), "reading", key)
    return [_store(playbook, one, reading) for one, key in zip(listed, keys) for reading in readings[key]]


def _listed(playbook: Playbook, places: Places, where: str) -> list[Listed]:
    shown = {SHOW_PAYLOADS: True} if playbook.step.settings.switch("recovery_payloads") else {}
    return [
        (kind, index, {**entry, **shown})
        for kind in playbook.kinds.values()
        if any(name == kind.name for name, dummy in places)
        for index, entry in playbook.to_read(kind).items()
        if (kind.name, index) in places and kind.entries[index].get("run_on", "host") == where
    ]


def _without_absent_drivers(stores: list[Store[Reading]]) -> list[Store[Reading]]:
    """Of the drivers that read one entry, those count that have found their queues. If none has, one does."""
    by_entry: dict[str, list[Store[Reading]]] = {}
    for store in stores:
        if isinstance(store, QueueStore):
            by_entry.setdefault(store.origin, []).append(store)
    dropped = set()
    for group in by_entry.values():
        kept = [store for store in group if not store.before.absent]
        if not kept:  # One that is installed and empty, or else the first one's error.
            kept = [min(group, key=lambda store: bool(store.before.error))]
            kept[0].before.absent = False
        elif all(store.before.error for store in kept):  # Such as a server that is down.
            kept = kept[:1]
        dropped.update({id(store) for store in group}.difference(map(id, kept)))
    return [store for store in stores if id(store) not in dropped]


def _request(listed: Listed) -> Request:
    kind, dummy, entry = listed
    return Request(kind.name, entry, kind.survey_module)


def _store(playbook: Playbook, listed: Listed, reading: Reading) -> Store[Reading]:
    kind, index, dummy = listed
    return playbook.identify(kind, index, kind.reading_type(**vars(reading)))
