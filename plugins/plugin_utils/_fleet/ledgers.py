"""Resolve and dispatch a host's ledgers, with their services stopped for no longer than that takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.text import some
from .notebook import LEDGER, ROUTE, Store
from .settings import Entry, only, without
from .step import Step, require
from .work import ledger_entry, resolutions_for

_PLAYBOOK_KEYS = ("service", "probe", "probe_secret_headers", "health_url")


def recover_ledgers(step: Step) -> None:
    for store in step.page.of_kind(LEDGER, ROUTE):
        entry = ledger_entry(step, store)
        resolutions = _resolutions(step, store, entry)
        dispatches = store.kind == LEDGER and store.has_work and "receiver" in entry
        calls = [("ledger_resolve", args) for args in resolutions]
        calls += [("ledger_dispatch", without(entry, *_PLAYBOOK_KEYS))] if dispatches else []
        if "service" in entry and _would_change(step, store, calls):
            _stop_service(step, store, entry)
        for args in resolutions:
            _resolve(step, store, args)
        if dispatches:
            _dispatch(step, store, calls[-1][1])
        # After a failure above, the step `release` does this.
        problem = store.owes_start and resume_service(step, store)
        if problem:
            raise RecoveryError(problem)


def _resolutions(step: Step, store: Store, entry: Entry) -> list[Entry]:
    """What people have decided, and then the standing probe for whatever is still in doubt."""
    settings = step.settings
    common = {**only(entry, "path", "prefix", "lock_timeout"), "operator": settings.operator}
    borrowed = {"redeliver": only(entry, "receiver"), "probe": only(entry, "probe", "probe_secret_headers")}
    calls = [
        {
            **common,
            "reason": settings.reason or "named in recovery_resolve, with no reason given",
            **borrowed.get(str(resolution["resolution"]), {}),
            **resolution,
        }
        for resolution in resolutions_for(step, store)
    ]
    if "probe" in entry and store.before.uncertain and store.has_work:
        reason = "the ledger's standing probe" + (f"; {settings.reason}" if settings.reason else "")
        calls.append({**common, **borrowed["probe"], "all_uncertain": True, "resolution": "probe", "reason": reason})
    return calls


def _would_change(step: Step, store: Store, calls: list[tuple[str, Entry]]) -> bool:
    """Also finds a bad option or id before the service is stopped for it."""
    changes = False
    for module, args in calls:
        args, stale = _without_stale(store, args)
        result = step.remote.call(module, args, rehearse=True)
        if result["error"]:
            step.note(store, result)
        require(result)
        changes |= result["changed"] or bool(stale)
    return changes


def _without_stale(store: Store, args: Entry) -> tuple[Entry, list[str]]:
    """Until the service has stopped, a module takes stale ids for in flight, and refuses them."""
    stale = [str(one) for one in args.get("ids", ()) if str(one) in store.before.stale]
    return ({**args, "ids": [one for one in args["ids"] if str(one) not in stale]} if stale else args), stale


def _resolve(step: Step, store: Store, args: Entry) -> None:
    if step.check_mode and "all_uncertain" in args:
        store.actions.append("ask the probe about what is uncertain")
        return
    args, stale = _without_stale(store, args) if step.check_mode else (args, [])
    result = step.send(store, "ledger_resolve", args, counted="resolved" if args["resolution"] == "redeliver" else "")
    resolved, resolution = result.get("resolved", []) + stale, args["resolution"]
    if resolved:
        store.actions.append(f"{some(resolved, 5)} resolved: {resolution}")
    store.done["settled"] += len(resolved)
    if resolution == "dismiss":
        store.done["excluded"] += len(resolved)
    elif resolution == "delivered" or (resolution == "redeliver" and store.kind == LEDGER):
        store.done["delivered"] += len(resolved)
    _require_accepted(store, result)


def _dispatch(step: Step, store: Store, args: Entry) -> None:
    if step.check_mode and store.done["settled"] >= store.before.uncertain > 0:
        # The module would see the ids that the plan has only pretended to resolve.
        require(step.remote.call("ledger_dispatch", args, rehearse=True))
        queued = store.before.backlog - store.done["delivered"] - store.done["excluded"]
        sent = min(queued, int(args.get("limit", queued)))
        result: dict[str, Any] = {"delivered": sent, "error": None, "causes": []}
    else:
        result = step.send(store, "ledger_dispatch", args, counted="delivered")
    store.done["delivered"] += result.get("delivered", 0)
    store.actions.append(f"{result.get('delivered', 0)} dispatched")
    _require_accepted(store, result)


def _require_accepted(store: Store, result: Mapping[str, Any]) -> None:
    """The modules only warn of a send that ended in doubt. For a first host, that is a failure."""
    require(result)
    if result["causes"] and result["blocked"]:
        store.errors.append(f"An attempt ended with {result['causes'][-1]['cause']}, so nobody knows if it arrived.")


def _stop_service(step: Step, store: Store, entry: Entry) -> None:
    # Owed from now on, even if the answer never comes back.
    store.owes_start = True
    result = step.remote.call("ledger_service", {**only(entry, "path", "prefix", "service"), "state": "stopped"})
    require(result)
    store.owes_start = result["stopped_by_recover"]
    if result["changed"]:
        store.actions.append(f"service {entry['service']} stopped")


def resume_service(step: Step, store: Store) -> str | None:
    """Returns what went wrong, if anything."""
    entry = ledger_entry(step, store)
    if "service" not in entry:
        return f"An interrupted run stopped the service of {store.name}. Give the ledger its `service` again."
    result = step.remote.call("ledger_service", {**only(entry, "path", "prefix", "service"), "state": "resumed"})
    if result["error"]:
        return str(result["error"])
    store.owes_start = False
    store.actions += [f"service {entry['service']} started again"] if result["changed"] or step.check_mode else []
    return None
