"""Where recover has something to do. A host with nothing to do is not touched, so a second run changes nothing."""

from __future__ import annotations

from ...module_utils._common.errors import RecoveryError
from .notebook import DATABASE, HOLDER, JOURNAL, LEDGER, ROUTE, Page, Store
from .settings import Entry, only
from .step import Step


def find_work(step: Step) -> None:
    """Also refuses the settings that would otherwise fail half-way through the host."""
    page, settings = step.page, step.settings
    timeouts = [settings.seconds(f"recovery_{name}_timeout") for name in ("health", "drain")]
    dummy = timeouts, settings.rate, settings.text("recovery_run_id"), settings.operator
    for store in page.of_kind(DATABASE):
        if not only(settings.databases[store.index], "queues", "all_queues"):
            raise RecoveryError(f"recovery_databases[{store.index}] must give `queues`, or `all_queues: true`.")
    ledgers = {store.path for store in page.stores if store.kind in (LEDGER, ROUTE)}
    page.resolves = {entry["path"]: entry["path"] in ledgers for entry in settings.resolutions(step.host)}
    for store in page.of_kind(JOURNAL, LEDGER, ROUTE, DATABASE):
        store.has_work = _has_work(step, store)
        store.owes_start = store.before.stopped_by_recover


def _has_work(step: Step, store: Store) -> bool:
    reading = store.before
    if store.kind == JOURNAL:
        return bool(reading.backlog or reading.damaged)
    if store.kind == DATABASE:
        return bool(reading.replayable)
    entry = ledger_entry(step, store)
    if reading.uncertain:
        named = {str(one) for resolution in resolutions_for(step, store) for one in resolution["ids"]}
        listed_all = len(reading.blocked_by) == reading.uncertain
        settles = bool(named & set(reading.blocked_by) if listed_all else named)
        return settles or "probe" in entry or bool(entry.get("idempotent"))
    if store.kind == LEDGER:
        has_sender = "receiver" in entry or reading.served or reading.stopped_by_recover
        if reading.backlog and not has_sender:
            store.actions.append("nothing sends its ids, so give it a `receiver` or start its service")
        return bool(reading.backlog) and has_sender
    return bool(reading.backlog) and reading.served and set(reading.held_by) <= {HOLDER}


def ledger_entry(step: Step, store: Store) -> Entry:
    if store.kind == LEDGER:
        return step.settings.ledgers[store.index]
    return next((entry for entry in step.settings.route_ledgers if entry["path"] == store.path), {"path": store.path})


def resolutions_for(step: Step, store: Store) -> list[Entry]:
    prefix = ledger_entry(step, store).get("prefix", "serve:")
    return [
        entry
        for entry in step.settings.resolutions(step.host)
        if entry["path"] == store.path
        and step.page.resolves.get(entry["path"])
        and entry.get("prefix", prefix) == prefix
    ]


def has_leftovers(page: Page) -> bool:
    """Whether an interrupted run left a hold or a stopped service here."""
    return any(store.before.stopped_by_recover or HOLDER in store.before.held_by for store in page.stores)
