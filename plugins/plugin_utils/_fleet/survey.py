"""The steps that read a host's stores, with one remote call for all of them."""

from __future__ import annotations

import time
from collections.abc import Collection
from typing import Any

from ...module_utils._common.errors import RecoveryError
from ...module_utils._survey.entries import SHOW_PAYLOADS, Entry
from ...module_utils._survey.reading import Reading
from .._kinds.kind import StoreKind
from .._run.commands import read_safeguards, typed_variables
from .._run.reading import NothingRead, read_entries
from .._run.run_state import NOT_FROM_THE_START
from .._run.state import HostState, Store
from .._run.step import Step
from .playbook import Playbook
from .variables import misspelt_variables, refuse_idle_shortcuts

_FRESH_SECONDS = 1  # For how long one host's reading on the controller serves the others too.
Listed = tuple[StoreKind[Any], int, Entry]


def survey(playbook: Playbook, tags: list[str] | None = None) -> dict[str, Any]:
    """What cannot be read is unknown, and the report has the last word. `tags` selects kinds."""
    step = playbook.step
    _require_lockstep(step)
    if tags == []:
        raise RecoveryError(NOT_FROM_THE_START)
    state = HostState(step.host)
    state.warnings = misspelt_variables(playbook.kinds.values(), step.task.variables, step.settings.typed)
    state.kinds = [kind.name for kind in playbook.kinds.values() if tags is None or kind.tags[0] in tags]
    step.join_run(state)
    try:
        entries = [kind.entries for kind in playbook.kinds.values()]  # Reading them checks them, so read all.
        state.lists_stores = any(entries)
        places = [name for kind in playbook.kinds.values() for name in (kind.variable, *kind.shortcuts)]
        state.typed = typed_variables(step, [*places, "recovery_report_dir"])
        state.safeguards = read_safeguards(step, {key for kind in playbook.kinds.values() for key in kind.secret_keys})
        refuse_idle_shortcuts(playbook.kinds.values(), step.settings)
        read_into(playbook, state, first=True)
        playbook.prepare(state)
    except RecoveryError as error:
        state.unknown, state.stores, state.decided_paths = step.secrets.mask(str(error)), [], {}
    step.modules.warn(state.warnings)
    return {"unreachable": True, "msg": state.unknown} if state.unreachable else {}


def survey_again(playbook: Playbook) -> None:
    state = playbook.step.state
    if state.stores and not playbook.step.check_mode:
        read_into(playbook, state, first=False)


def read_into(playbook: Playbook, state: HostState, first: bool, polling: bool = False) -> None:
    """The first reading gives the host its stores, and a later one gives those their `after`."""
    kinds = state.kinds if first else {store.kind for store in state.stores}
    stores: list[Store[Reading]] = []
    try:
        stores = read_host(playbook, kinds)
        state.unknown, state.unreachable = None, False
    except NothingRead as error:
        state.unknown, state.unreachable = str(error), error.unreachable
    stores += _read_on_controller(playbook, kinds, polling)
    if first:
        state.stores = stores
        return
    for store in state.stores:
        same_entry = [new for new in stores if (new.kind, new.index) == (store.kind, store.index)]
        again = [new.before for new in same_entry if new.path == store.path or new.before.error]
        store.after = again[0] if again else type(store.before)(error=state.unknown or "It has disappeared.")


def read_host(playbook: Playbook, kinds: Collection[str]) -> list[Store[Reading]]:
    """The stores that are read on the host, each with a fresh `before`."""
    listed = _listed(playbook, kinds, "host")
    readings = read_entries(playbook.step, [(kind.name, entry) for kind, dummy, entry in listed], on_controller=False)
    return [_store(playbook, one, reading) for one, found in zip(listed, readings) for reading in found]


def _read_on_controller(playbook: Playbook, kinds: Collection[str], polling: bool) -> list[Store[Reading]]:
    """Each is read once for all hosts that list it. While `polling`, only a reading of this moment will do."""
    step, stores = playbook.step, []
    for listed in _listed(playbook, kinds, "controller"):
        request = (listed[0].name, listed[2])
        key = ("reading", step.moment, request)
        with step.run.alone(*key):
            when, readings = step.run.read(*key) or (0, None)
            if not readings or (polling and time.monotonic() - when > _FRESH_SECONDS):
                try:
                    (readings,) = read_entries(step, [request], on_controller=True)
                except NothingRead as error:
                    readings = [Reading(error=str(error))]
                step.run.write((time.monotonic(), readings), *key)
        stores += [_store(playbook, listed, reading) for reading in readings]
    return stores


def _listed(playbook: Playbook, names: Collection[str], where: str) -> list[Listed]:
    shown = {SHOW_PAYLOADS: True} if playbook.step.settings.switch("recovery_payloads") else {}
    return [
        (kind, index, {**entry, **shown})
        for kind in playbook.kinds.values()
        if kind.name in names
        for index, entry in playbook.to_read(kind).items()
        if kind.entries[index].get("run_on", "host") == where
    ]


def _store(playbook: Playbook, listed: Listed, reading: Reading) -> Store[Reading]:
    kind, index, dummy = listed
    return playbook.identify(kind, index, kind.reading_type(**vars(reading)))


def _require_lockstep(step: Step) -> None:
    name = step.task.strategy.rpartition(".")[2]
    if not name.endswith("linear") and name != "debug":
        raise RecoveryError(
            f"The role {step.role} cannot run under `strategy: {name}`, since it needs all hosts to be read before "
            "any goes on. Nothing was changed. Give this play `strategy: linear`."
        )
