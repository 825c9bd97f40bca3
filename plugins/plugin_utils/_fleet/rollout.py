"""Who goes when. These steps run once for each batch of hosts."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils._common.text import some
from .._run.state import HostState
from .narrowing import refuse_unknown_names
from .playbook import Playbook
from .sharing import apportion, assign_work


def choose_first(playbook: Playbook) -> dict[str, list[str]]:
    """The first host must have work, or it would prove nothing."""
    fleet, batch = playbook.step.fleet(), playbook.step.batch()
    refuse_unknown_names(playbook, fleet)
    apportion(fleet)
    playbook.step.modules.warn(_unused_decisions(batch))
    if _failed_first_host(fleet):
        return {"hosts": []}
    candidates = sorted(batch, key=lambda state: not any(one.is_stuck and not one.shared_as for one in state.stores))
    assign_work(fleet, candidates)
    first = [state for state in candidates if any(store.is_stuck for store in state.stores)][:1]
    for state in first:
        state.goes_first = True
    return {"hosts": [state.host for state in first]}


def choose_rest(playbook: Playbook) -> dict[str, list[str]]:
    step = playbook.step
    rest = [state for state in step.batch() if not state.goes_first]
    failed = _failed_first_host(step.fleet())
    for state in rest if failed else ():
        state.stopped_by = failed if state.has_work else None
        for store in state.stores:
            store.call_off()
    # Even after a failure: what an interrupted run left held or stopped must not stay so.
    going = [
        state
        for state in rest
        if any(one.needs_recover for one in state.stores) or any(one.owes_release for one in state.ordered_stores)
    ]
    # Hosts run each step together, `forks` at a time, so that many of them share the fleet's rate.
    senders = min(sum(state.has_work for state in going), int(step.settings.get("ansible_forks")))
    for state in going:
        state.senders = max(1, senders)
    return {"hosts": [state.host for state in going]}


def _failed_first_host(fleet: Sequence[HostState]) -> str | None:
    return next((state.host for state in fleet if state.goes_first and state.failed), None)


def _unused_decisions(batch: Sequence[HostState]) -> list[str]:
    used = {path for state in batch for path, known in state.decided_paths.items() if known}
    unused = sorted({path for state in batch for path in state.decided_paths} - used)
    return [f"recovery_resolve names {some(unused)}, which is none of the selected stores here."] if unused else []
