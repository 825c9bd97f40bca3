"""Call a module that delivers, within the bounds that the user has set for the whole run."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any

from ...module_utils._survey.entries import Entry, without
from .._text import one_line
from .modules import Result
from .settings import as_number
from .state import Store
from .step import Step

_STOPS = {
    "limit": "stopped at its limit",
    "deadline": "stopped at its deadline",
    "backlog": "stopped because its queue stayed at max_queue_depth",
}


def send(step: Step, store: Store[Any], module: str, args: Entry, counted: str) -> Result:
    """Within this host's share of the fleet's rate. `counted` names the result's count of what was sent."""
    rate = step.settings.rate
    share = rate / step.state.senders if rate else None
    if share:
        args = {**args, "rate": min(share, as_number(args.get("rate", share), f"The rate of {store.name}"))}
    store.rate, start = args.get("rate"), time.monotonic()
    result = step.modules.call(
        module,
        without(args, "run_on"),
        on_controller=args.get("run_on") == "controller",
        progress=one_line(f"{step.host}: {store.kind} {store.name}"),
    )
    store.handled = True
    store.errors += [result.error] if result.error else []
    if share and not step.check_mode:
        # A module's first send does not wait, so many short runs in a row would beat the rate.
        time.sleep(max(0, start + result.count(counted) / share - time.monotonic()))
    return result


def send_canary_first(
    step: Step, store: Store[Any], args: Entry, send_some: Callable[[Entry], Result], counted: str
) -> Iterator[Result]:
    """For a module without a canary of its own: send that many, and the rest only if all of them were accepted."""
    canary, limit = step.settings.count("recovery_canary"), limit_of(step, store, args)
    if canary and not step.check_mode and (limit is None or canary < limit):
        result = send_some({**args, "limit": canary})
        yield result
        if result.get("causes") and not result.error:
            store.errors.append(
                f"Not all of the first {canary} were accepted (recovery_canary), so the rest were not sent."
            )
        if store.errors or result.get("stopped") != "limit":
            return
        limit = limit and limit - result.count(counted)
    result = send_some(args if limit is None else {**args, "limit": limit})
    note_stop(store, result)
    yield result


def limit_of(step: Step, store: Store[Any], entry: Entry) -> int | None:
    """The lower of recovery_limit and the entry's own."""
    own = int(as_number(entry["limit"], f"The limit of {store.name}")) if "limit" in entry else None
    return min((one for one in (own, step.settings.count("recovery_limit")) if one is not None), default=None)


def note_stop(store: Store[Any], result: Result) -> None:
    if not result.error and result.get("stopped") in _STOPS:
        store.actions.append(_STOPS[result["stopped"]])
        store.stopped_at_limit |= result["stopped"] == "limit"


def note_cause(step: Step, store: Store[Any], cause: str, count: int) -> None:
    label = step.secrets.mask(f"attempt failed: {cause}")
    store.causes[label] = store.causes.get(label, 0) + count
