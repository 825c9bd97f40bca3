"""Who goes when. These steps run once for each batch of hosts."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ...module_utils._common.text import some
from .notebook import Page
from .overlap import apportion
from .step import Step
from .work import has_leftovers


def choose_first(step: Step) -> dict[str, Any]:
    """The first host must have work, or it would prove nothing."""
    apportion(step.pages(step.fleet))
    pages = step.pages(step.batch)
    warnings = _unused_resolutions(pages)
    if _failed_first_host(step):
        return {"hosts": [], "warnings": warnings}
    with_own_work = [page for page in pages if any(store.is_stuck and not store.shared_as for store in page.stores)]
    share_databases(step, with_own_work + [page for page in pages if page not in with_own_work])
    first = [page for page in with_own_work + pages if any(store.is_stuck for store in page.stores)][:1]
    for page in first:
        page.goes_first = True
    return {"hosts": [page.host for page in first], "warnings": warnings}


def choose_rest(step: Step) -> dict[str, Any]:
    rest = [page for page in step.pages(step.batch) if not page.goes_first]
    failed = _failed_first_host(step)
    for page in rest if failed else ():
        page.stopped_by = failed if _has_work(page) else None
        page.resolves = {}
        for store in page.stores:
            store.has_work = False
    # Even after a failure: what an interrupted run left held or stopped must not stay so.
    going = [page for page in rest if _has_work(page) or any(page.resolves.values()) or has_leftovers(page)]
    # Hosts run each step together, `forks` at a time, so that many of them share the fleet's rate.
    senders = Counter(kind for page in going for kind in {store.kind for store in page.stores if store.has_work})
    for page in going:
        page.senders = {kind: min(count, int(step.variable("ansible_forks"))) for kind, count in senders.items()}
    return {"hosts": [page.host for page in going]}


def give_up(step: Step) -> None:
    """Note why a step failed, unless a store has the reason already."""
    step.page.gave_up = True
    message = str((step.variable("ansible_failed_result") or {}).get("msg") or "A step failed.")
    if not any(error in message for store in step.page.stores for error in store.errors):
        step.page.errors.append(step.settings.secrets.mask(message))


def share_databases(step: Step, pages: list[Page]) -> None:
    """Leave each database's work to the first of `pages` that lists it, unless an earlier batch has done it."""
    taken = {store.shared_as for page in step.pages(step.fleet) for store in page.stores if store.handled}
    for store in (store for page in pages for store in page.stores if store.shared_as and store.has_work):
        store.has_work = store.shared_as not in taken
        taken.add(store.shared_as)


def _has_work(page: Page) -> bool:
    return any(store.has_work for store in page.stores)


def _failed_first_host(step: Step) -> str | None:
    return next((page.host for page in step.pages(step.fleet) if page.goes_first and page.failed), None)


def _unused_resolutions(pages: list[Page]) -> list[str]:
    used = {path for page in pages for path, known in page.resolves.items() if known}
    unused = sorted({path for page in pages for path in page.resolves} - used)
    if not unused:
        return []
    return [f"recovery_resolve names {some(unused)}, which is no ledger or route's ledger of the selected stores here."]
