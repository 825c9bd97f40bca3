"""Replay a host's journals, and the databases that it handles for the fleet."""

from __future__ import annotations

from ...module_utils._pgmq.options import selection_options
from .notebook import DATABASE, JOURNAL, digest
from .settings import Entry, Settings, only, without
from .step import Step, require


def replay_journals(step: Step) -> None:
    for store in step.page.of_kind(JOURNAL):
        if not store.has_work:
            continue
        entry = without(step.settings.journals[store.index], "health_url")
        result = step.send(store, "journal_replay", entry, counted="attempted")
        if "found" in result:
            store.found = result["found"] + result["damaged"]
            store.done.update(delivered=result["succeeded"], **only(result, "merged", "excluded", "quarantined"))
            store.actions.append(f"{result['succeeded']} sent")
        require(result)
        # The module only warns of these. They fail a first host, but its other stores still get their turn.
        causes = [cause["cause"] for cause in result["causes"] if cause["outcome"] != "rejected"]
        if causes:
            store.errors.append(step.settings.secrets.mask(f"Not every entry was accepted: {', '.join(causes)}."))
        if result["stopped"] == "blocked":
            store.errors.append("Another replay is working on it, maybe that of an interrupted run. Let it finish.")


def replay_databases(step: Step) -> None:
    for store in step.page.of_kind(DATABASE):
        if not store.has_work:
            continue
        entry = step.settings.databases[store.index]
        if store.own_queues is not None:
            entry = {**without(entry, "all_queues"), "queues": store.own_queues}
        args = {**audit_options(step.settings, "replay", entry), **entry}
        result = step.send(store, "pgmq_replay", args, counted="replayed")
        if "found" in result:
            store.found = result["found"] or None
            store.done.update(delivered=result["replayed"], excluded=sum(result["excluded"].values()))
            store.actions.append(f"{result['replayed']} replayed")
            if result["run_id"] and not result["found"] and not result["error"]:
                store.actions.append(f"run {result['run_id']} has finished, so these jobs need a new recovery_run_id")
        require(result)


def audit_options(settings: Settings, kind: str, options: Entry) -> Entry:
    """Who and why, and an id that is the same for the same operation, from whichever host and however often."""
    run_id = settings.text("recovery_run_id")
    operation = digest(only(options, *selection_options(), "destination", "target"))[:8]
    return {
        "operator": settings.operator,
        **({"reason": settings.reason} if settings.reason else {}),
        **({"run_id": f"{run_id}-{kind}-{operation}"} if run_id else {}),
    }
