"""The steps that read a host's stores, with one remote call for all of them."""

from __future__ import annotations

import json
import time
from typing import Any

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.route_marker import LEDGER as LEDGER_FILE
from ...module_utils._fleet.reading import Reading
from ...module_utils._journal.selection import FILTERS
from ...module_utils._pgmq.options import selection_options
from . import flush, gate, work
from .notebook import DATABASE, JOURNAL, LEDGER, ROUTE, Page, Store, digest
from .settings import Entry, only, without
from .step import Step

_POLL_SECONDS = 2


class HostUnknown(RecoveryError):
    """Nothing on the host could be read."""


def survey(step: Step) -> None:
    """Never fails: what cannot be read is unknown, and the report has the last word."""
    page = step.new_page()
    try:
        settings = step.settings
        page.configured = bool(settings.journals or settings.ledgers or settings.databases or settings.hookd)
        if step.role == "gate":
            page.limits = gate.limits(settings)
        _read_into(step, page, first=True)
        if step.role == "gate":
            _await_gate(step, page)
        if step.role == "recover":
            work.find_work(step)
    except RecoveryError as error:
        page.unknown, page.stores, page.resolves = str(error), [], {}


def survey_again(step: Step) -> None:
    page = step.page
    if page.stores and not step.check_mode:
        _read_into(step, page, first=False)


def _await_gate(step: Step, page: Page) -> None:
    end = step.deadline("recovery_gate_wait")
    while not gate.passes(page) and time.monotonic() < end:
        backlog = "unknown" if page.unknown else sum(store.latest.backlog for store in page.stores)
        step.say(f"waiting up to {end - time.monotonic():.0f} s more for the gate, backlog {backlog}")
        time.sleep(max(0, min(_POLL_SECONDS, end - time.monotonic())))
        _read_into(step, page, first=bool(page.unknown) or any(store.before.error for store in page.stores))


def _read_into(step: Step, page: Page, first: bool) -> None:
    on_host: list[Store] = []
    try:
        on_host = read_host(step, page.kinds)
        page.unknown, page.unreachable = None, False
    except HostUnknown as error:
        page.unknown, page.unreachable = str(error), bool(error.result.get("unreachable"))
    stores = on_host + _read_on_controller(step, page.kinds, fresh=not first and step.role == "gate")
    if first:
        page.stores = stores
        return
    for store in page.stores:
        again = [
            new.before for new in stores if (new.kind, new.index, new.path) == (store.kind, store.index, store.path)
        ]
        errors = [new.before.error for new in stores if new.kind == store.kind and new.before.error]
        store.after = again[0] if again else Reading(error=page.unknown or next(iter(errors), "It has disappeared."))


def read_host(step: Step, kinds: list[str]) -> list[Store]:
    """The stores that are read on the host, each with a fresh `before`."""
    settings = step.settings
    journals = settings.journals if "journals" in kinds else []
    ledgers = settings.ledgers if "ledgers" in kinds else []
    hookd = settings.hookd if "hookd" in kinds else None
    databases = _databases(step, kinds, "host")
    if not (journals or ledgers or hookd or databases):
        return []
    args = {
        "journals": [only(entry, "path", *FILTERS) for entry in journals],
        "ledgers": [only(entry, "path", "prefix") for entry in ledgers],
        **({"hookd": hookd} if hookd else {}),
        **({"databases": json.dumps(list(databases.values()))} if databases else {}),
    }
    result = step.remote.call("store_info", args)
    if result["error"]:
        raise HostUnknown(result["error"], result)
    stores = [
        Store(kind, entry["path"], index, _reading(step, facts), path=entry["path"])
        for kind, entries, found in ((JOURNAL, journals, result["journals"]), (LEDGER, ledgers, result["ledgers"]))
        for index, (entry, facts) in enumerate(zip(entries, found))
    ]
    if result["hookd_error"]:
        stores.append(Store(ROUTE, f"{hookd}/*", 0, Reading(error=result["hookd_error"])))
    for name, facts in result["routes"].items():
        stores.append(Store(ROUTE, name, 0, _reading(step, facts), path=f"{hookd}/{name}/{LEDGER_FILE}"))
    return stores + [_database(step, *pair, facts) for pair, facts in zip(databases.items(), result["databases"])]


def _read_on_controller(step: Step, kinds: list[str], fresh: bool) -> list[Store]:
    """Each database is read once for all hosts that list it. With `fresh`, only a reading of this moment will do."""
    stores = []
    for index, entry in _databases(step, kinds, "controller").items():
        key = ("database", step.task_key, entry)
        with step.notebook.alone(*key):
            when, reading = step.notebook.read(*key) or (0, None)
            if not reading or ((fresh or reading["error"]) and time.monotonic() - when > _POLL_SECONDS / 2):
                result = step.remote.call("store_info", {"databases": json.dumps([entry])}, on_controller=True)
                facts = {"error": result["error"]} if result["error"] else result["databases"][0]
                reading = vars(_reading(step, facts))
                step.notebook.write((time.monotonic(), reading), *key)
        stores.append(_database(step, index, entry, reading))
    return stores


def _databases(step: Step, kinds: list[str], where: str) -> dict[int, Entry]:
    entries = dict(enumerate(step.settings.databases if "databases" in kinds else []))
    entries = flush.to_survey(step.settings, entries) if step.role == "flush" else entries
    return {index: entry for index, entry in entries.items() if entry.get("run_on", "host") == where}


def _database(step: Step, index: int, entry: Entry, facts: dict[str, Any]) -> Store:
    reading = _reading(step, facts)
    if reading.error:
        reading.error = reading.error.replace("`delegate_to: localhost`", "`run_on: controller` in its entry")
    queues = ", ".join(entry.get("queues", ["all queues"]))
    store = Store(DATABASE, f"{reading.address or f'recovery_databases[{index}]'} ({queues})", index, reading)
    if reading.instance:
        filters = without(only(entry, *selection_options(), "destination"), "queues", "all_queues")
        selects = f"{reading.instance} {digest(filters)}"
        store.shared_as = f"{selects} {sorted(reading.queues)}"
        store.selects = None if step.role == "flush" else selects
    return flush.narrowed(step.settings, store) if step.role == "flush" else store


def _reading(step: Step, facts: dict[str, Any]) -> Reading:
    mask = step.settings.secrets.mask
    reading = Reading(**facts)
    reading.error = reading.error and mask(reading.error)
    reading.notes = [mask(note) for note in reading.notes]
    reading.causes = {mask(cause): count for cause, count in reading.causes.items()}
    for queue in reading.queues.values():
        queue["causes"] = {mask(cause): count for cause, count in queue["causes"].items()}
    reading.decisions = [{**decision, "why": mask(decision["why"])} for decision in reading.decisions]
    return reading
