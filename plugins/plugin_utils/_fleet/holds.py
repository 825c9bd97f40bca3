"""Hold hookd's routes while a host is recovered, and undo what this run or an interrupted one left in place.

A hold is a file that names its owner, so it is its own record on the host.
"""

from __future__ import annotations

from ...module_utils._common.errors import RecoveryError
from .ledgers import resume_service
from .notebook import HOLDER, LEDGER, ROUTE, Store
from .step import Step, require

_HELD = "held during the recovery"


def hold(step: Step) -> None:
    routes = step.page.of_kind(ROUTE)
    if routes and any(store.is_stuck for store in step.page.stores):
        for store in routes:
            store.actions.append(_HELD)
        require(_set(step, routes, "held"))


def release(step: Step) -> None:
    """Tries everything, whatever fails."""
    page = step.page
    problems = [resume_service(step, store) for store in page.of_kind(LEDGER) if store.owes_start]
    routes = [store for store in page.of_kind(ROUTE) if _HELD in store.actions or HOLDER in store.before.held_by]
    if routes:
        problems.append(_set(step, routes, "running")["error"])
        for store in routes:
            if HOLDER in store.before.held_by and not problems[-1]:
                store.actions.append("released from the hold of an interrupted run")
    if any(problems):
        raise RecoveryError(" ".join(dict.fromkeys(filter(None, problems))))


def _set(step: Step, routes: list[Store], state: str) -> dict[str, str | None]:
    args = {"state_dir": step.settings.hookd, "name": [store.name for store in routes], "owner": HOLDER, "state": state}
    return step.remote.call("hookd_route", args)
