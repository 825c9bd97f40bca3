"""The steps of flush. From the inventory it takes only where the databases are, and never what to remove."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.text import some
from ...module_utils._common.times import now
from ...module_utils._pgmq.options import selection_options
from ...module_utils._postgres.options import connection_options
from .._report.commands import Commands
from .notebook import DATABASE, Store
from .replays import audit_options
from .settings import Entry, Settings, as_list, only, refuse_blanks, without
from .step import Step
from .waves import share_databases

_TARGETS = {"active-only": ("active",), "dead-only": ("archived",), "all": ("active", "archived")}
_OPTIONS = sorted({*selection_options(), "keep_in_flight", "max_count", "batch_size"} - {"queues"})
_MOST_RUNS = 10_000  # How far back an undo looks for its flush.


def to_survey(settings: Settings, entries: Mapping[int, Entry]) -> dict[int, Entry]:
    """The databases that may have the queues, without the inventory's filters."""
    if settings.text("recovery_flush_undo"):
        return {index: {**_connection(entry), "queues": [], "runs": _MOST_RUNS} for index, entry in entries.items()}
    wanted = set(_request(settings)["queues"])
    chosen = {}
    for index, entry in entries.items():
        if "queues" not in entry:
            chosen[index] = _connection(entry)
        elif wanted & set(entry["queues"]):
            chosen[index] = {**_connection(entry), "queues": sorted(wanted & set(entry["queues"]))}
    return chosen


def narrowed(settings: Settings, store: Store) -> Store:
    """The store as flush sees it: its backlog is the messages in the tables that were named."""
    reading, undo = store.before, settings.text("recovery_flush_undo")
    if reading.error:
        return store
    reading.causes, reading.oldest, reading.notes = {}, None, []
    if undo:
        store.name, store.has_work = store.name.removesuffix(" ()"), undo in reading.backups
    else:
        request = _request(settings)
        reading.queues = only(reading.queues, *request["queues"])
        reading.backlog = sum(
            queue[table] for queue in reading.queues.values() for table in _TARGETS[request["target"]]
        )
        store.name, store.has_work = (
            f"{store.name.rpartition(' (')[0]} ({', '.join(reading.queues)})",
            bool(reading.queues),
        )
    store.shared_as = f"{reading.instance} {sorted(reading.queues)}"
    return store


def choose_flushers(step: Step) -> dict[str, Any]:
    undo, pages = step.settings.text("recovery_flush_undo"), step.pages(step.fleet)
    wanted = {undo} if undo else set(_request(step.settings)["queues"])
    readings = [store.before for page in pages for store in page.stores]
    missing = wanted - {name for reading in readings for name in (reading.backups if undo else reading.queues)}
    if missing and not step.later_hosts():
        if any(page.unknown for page in pages) or any(reading.error for reading in readings):
            return {"hosts": []}  # The report says what could not be read.
        what = "backup of the run" if undo else "queue"
        done = [store.name for page in pages for store in page.stores if store.handled]
        so_far = f"Earlier batches of `serial` have worked on {some(done)}." if done else "Nothing was changed."
        raise RecoveryError(f"No entry of recovery_databases has the {what} {some(sorted(missing))}. {so_far}")
    batch = step.pages(step.batch)
    share_databases(step, batch)
    return {"hosts": [page.host for page in batch if any(store.has_work for store in page.stores)]}


def flush(step: Step) -> None:
    """A database that fails does not stop the report, which has the commands that undo the others."""
    undo = step.settings.text("recovery_flush_undo")
    for store in step.page.of_kind(DATABASE):
        if store.has_work:
            connection = _connection(step.settings.databases[store.index])
            if undo:
                _restore(step, store, connection, undo)
            else:
                _flush(step, store, connection)


def _flush(step: Step, store: Store, connection: Entry) -> None:
    args = {**_request(step.settings), "queues": sorted(store.before.queues)}
    args.update(audit_options(step.settings, "flush", args))
    if args["backup"] and not step.check_mode and store.before.backlog:
        # Named and shown beforehand, so that a flush that is killed can be undone as well.
        store.run_id = args.setdefault("run_id", f"flush-{now():%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}")
        step.say(f"to undo this: {Commands(step.variable).undo(step.host, args['run_id'])}")
    result = _call(step, store, "pgmq_flush", connection, args)
    if "found" in result:
        store.found = result["found"]
        flushed = result["flushed_active"] + result["flushed_archived"]
        store.done.update(flushed=flushed, excluded=sum(result["excluded"].values()))
        store.run_id = result["run_id"] if result["backup"] == "kept" and not step.check_mode else None
        if store.before.backlog and not store.found and step.settings.text("recovery_run_id"):
            store.actions.append("nothing was selected. If this id was used before, give a new recovery_run_id")
        if not args["backup"]:
            store.actions.append("no backup is kept")


def _restore(step: Step, store: Store, connection: Entry, run_id: str) -> None:
    args = {**audit_options(step.settings, "restore", {}), "run_id": run_id}
    result = _call(step, store, "pgmq_restore", connection, args)
    store.found = result.get("restored", 0) + result.get("remaining", 0)
    store.done.update(restored=result.get("restored", 0))


def _call(step: Step, store: Store, module: str, connection: Entry, args: Entry) -> dict[str, Any]:
    on_controller = connection.get("run_on") == "controller"
    result = step.remote.call(module, {**without(connection, "run_on"), **args}, on_controller=on_controller)
    step.note(store, result)
    return result


def _connection(entry: Entry) -> Entry:
    return only(entry, *connection_options(), "lock_timeout", "run_on")


def _request(settings: Settings) -> Entry:
    queues, target = settings.get("recovery_flush_queues"), settings.get("recovery_flush_target")
    if not queues or target not in _TARGETS:
        raise RecoveryError(
            "Say what to flush: recovery_flush_queues is a list of queues, and recovery_flush_target one of "
            f"{', '.join(_TARGETS)}. Neither has a default. Nothing was changed."
        )
    options = settings.get("recovery_flush_options")
    if not isinstance(options, dict) or without(options, *_OPTIONS):
        raise RecoveryError(f"recovery_flush_options must be a mapping with some of the keys {', '.join(_OPTIONS)}.")
    refuse_blanks(options, "recovery_flush_options")
    backup = settings.get("recovery_flush_backup")
    names = sorted({name.strip().lower() for name in as_list(queues)})
    return {**options, "queues": names, "target": target, "backup": backup is None or boolean(backup)}
