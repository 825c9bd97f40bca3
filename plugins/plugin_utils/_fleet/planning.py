"""Where recover has something to do. A host with nothing to do is not touched, so a second run changes nothing."""

from __future__ import annotations

from typing import Any

from ...module_utils._common.errors import RecoveryError
from .._kinds.kind import StoreKind
from .._run.entry_checks import check_entry
from .._run.state import HostState
from .playbook import Playbook


def select_kinds(playbook: Playbook) -> dict[str, object]:
    """By Ansible's rules for tags, as if each kind were a task with its tags in this place."""
    task = playbook.step.task
    wanted, skipped = (set(task.variables.get(name) or ()) for name in ("ansible_run_tags", "ansible_skip_tags"))

    def is_selected(kind: StoreKind[Any]) -> bool:
        tags = {*kind.tags, *task.inherited_tags()}
        by_default = bool(wanted & {"all", "tagged"}) and "never" not in tags
        is_skipped = tags & skipped or "tagged" in skipped or ("all" in skipped and "always" not in tags)
        return (by_default or "always" in tags or bool(tags & wanted)) and not is_skipped

    kinds = playbook.kinds.values()
    return {
        "stores": [kind.tags[0] for kind in kinds if is_selected(kind)],
        "choices": [kind.tags[0] for kind in kinds],
    }


def plan(playbook: Playbook, state: HostState) -> None:
    """Also refuses the settings that would otherwise fail half-way through the host."""
    settings = playbook.step.settings
    settings.refuse_null("recovery_canary", "recovery_limit", "recovery_verify")
    for name in ("recovery_health_timeout", "recovery_drain_timeout", "recovery_verify"):
        settings.seconds(name)
    for name in ("recovery_canary", "recovery_limit"):
        settings.count(name)
    dummy = settings.rate, settings.operator, settings.text("recovery_run_id")
    for name in state.kinds:
        kind = playbook.kinds[name]
        if any(store.kind == name for store in state.stores):
            # An option that is meant to narrow a replay must not leave another kind to replay everything.
            check_entry(playbook.scope.options, kind.entry_options(), f"For {kind.variable}, recovery_replay_options")
        kind.plan([store for store in state.readable if store.kind == name])
    if settings.switch("recovery_resolve_only"):
        if not settings.mappings("recovery_resolve"):
            raise RecoveryError("recovery_resolve_only is true, but recovery_resolve has no decision.")
        state.stores = [store for store in state.stores if store.path in state.decided_paths]
        for store in state.ordered_stores:
            store.has_work = store.owes_release = False
