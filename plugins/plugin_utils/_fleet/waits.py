"""Wait for receivers before anything is sent, and afterwards for what hookd and the ledgers' services send."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ...module_utils._common.errors import RecoveryError
from ...module_utils._fleet.reading import Reading
from .notebook import HOLDER, JOURNAL, LEDGER, ROUTE, Store, digest
from .secrets import Secrets
from .settings import Entry, as_list, only
from .step import Step
from .survey import read_host
from .work import ledger_entry

_POLL_SECONDS = 1
_SAY_SECONDS = 5


def await_receivers(step: Step) -> None:
    """Check mode asks once, and only notes the answer."""
    end = step.deadline("recovery_health_timeout")
    for check in {digest(check): check for check in _checks(step)}.values():
        while True:
            tries = 1 if step.check_mode else max(1, min(4, int(end - time.monotonic())))
            result = step.remote.call("receiver_health", {**check, "max_consecutive_failures": tries})
            if result.get("healthy"):
                break
            cause = Secrets(check).mask(result["error"] or result["cause"])
            if result["error"]:
                raise RecoveryError(cause)
            if step.check_mode:
                step.say(f"the real run would wait for a receiver: {cause}")
                break
            if time.monotonic() >= end:
                raise RecoveryError(
                    f"A receiver is not healthy: {cause}. Nothing was sent. "
                    "Run again when it is up, or raise recovery_health_timeout."
                )
            step.say(f"waiting up to {end - time.monotonic():.0f} s more for a receiver: {cause}")


def _checks(step: Step) -> Iterator[Entry]:
    working = [store for store in step.page.stores if store.has_work]
    for url in as_list(step.settings.get("recovery_health_urls")) if working else ():
        yield {"url": url}
    for store in working:
        if store.kind == JOURNAL and store.before.backlog:
            entry = {"receiver": {"type": "palace"}, **step.settings.journals[store.index]}
        elif store.kind == LEDGER:
            entry = ledger_entry(step, store)
        elif store.kind == ROUTE:
            route = (step.settings.get("hook_daemon_routes") or {}).get(store.name) or {}
            entry = {**only(route, "receiver"), **only(ledger_entry(step, store), "health_url")}
        else:
            continue
        if "health_url" in entry:
            yield {"url": entry["health_url"], **only(entry, "receiver")}
        elif isinstance(entry.get("receiver"), dict) and entry["receiver"].get("type") != "command":
            yield only(entry, "receiver")


def await_drain(step: Step) -> None:
    """Waits for what was there at the release. Hooks keep arriving, so the backlog need never be 0."""
    # A route without work of its own has collected hooks while it was held.
    served = [
        store for store in step.page.of_kind(ROUTE, LEDGER) if store.before.served or store.before.stopped_by_recover
    ]
    stores = [store for store in served if store.has_work or store.actions]
    if step.page.gave_up or step.page.stopped_by:
        return
    if step.check_mode:
        for store in stores:
            _plan_drain(store)
        return
    end, said = step.deadline("recovery_drain_timeout"), time.monotonic()
    first: dict[str | None, Reading] = {}
    while stores:
        readings = {store.path: store.before for store in read_host(step, _kinds(stores))}
        first = first or readings
        flowing = [store for store in stores if _flows(store, readings.get(store.path), first.get(store.path))]
        stores = [store for store in flowing if not readings[store.path].caught_up(first[store.path])]
        left = sum(readings[store.path].backlog for store in stores)
        if stores and time.monotonic() >= end:
            raise RecoveryError(
                f"{', '.join(store.name for store in stores)} did not drain in time: {left} left. Delivery goes on. "
                "Look at the receiver, and run again or raise recovery_drain_timeout."
            )
        if stores and time.monotonic() - said >= _SAY_SECONDS:
            said, done = time.monotonic(), max(0, sum(first[store.path].backlog for store in stores) - left)
            seconds = said - (end - (step.settings.seconds("recovery_drain_timeout") or 0))
            step.say(f"draining: {done} done, {left} left, {done / seconds:.1f}/s")
        time.sleep(_POLL_SECONDS if stores else 0)


def _kinds(stores: list[Store]) -> list[str]:
    return list({"hookd" if store.kind == ROUTE else "ledgers" for store in stores})


def _flows(store: Store, reading: Reading | None, first: Reading | None) -> bool:
    """False if waiting would not help. The last survey then says why."""
    if reading is None or first is None or reading.error or reading.held_by:
        return False
    if set(reading.blocked_by.items()) - set(store.before.blocked_by.items()) and store.kind == ROUTE:
        store.errors.append("An attempt ended without an answer after the release.")
    # A service that was just started may not have taken the lock yet.
    return not reading.uncertain and (reading.served or store.kind == LEDGER)


def _plan_drain(store: Store) -> None:
    reading = store.before
    settled = store.done["settled"] >= reading.uncertain
    if settled and set(reading.held_by) <= {HOLDER}:
        store.done["delivered"] = reading.backlog - store.done["excluded"]
