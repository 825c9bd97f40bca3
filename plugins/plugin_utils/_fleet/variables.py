"""Point out a `recovery_*` variable that nothing reads, and that looks as if something should."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from ...module_utils._common.errors import RecoveryError
from .._kinds.kind import StoreKind
from .._run.entry_checks import nearest
from .._run.settings import Settings

_PREFIX = "recovery_"
_LIKENESS = 0.8
# Those of all roles, as an inventory serves them all. Each kind of store adds its own.
VARIABLES = (
    *("report", "report_dir", "operator", "reason", "run_id"),
    *("url_id", "store", "search", "cause", "dead_letters", "discard", "restore_options"),
    *("payloads", "fleet", "metrics_dir", "notify", "notify_always"),
    *("rate", "canary", "limit", "verify", "replay_options", "resolve", "resolve_only"),
    *("health_urls", "health_timeout", "drain_timeout"),
    *("gate_max_quarantined", "gate_max_unrecognised", "gate_max_age", "gate_wait"),
    *("flush_queues", "flush_target", "flush_backup", "flush_options", "flush_undo"),
)


def known_variables(kinds: Iterable[StoreKind[Any]]) -> set[str]:
    own = {name for kind in kinds for name in (kind.variable, kind.gate_limit.variable, *kind.shortcuts)}
    return own | {_PREFIX + name for name in VARIABLES}


def misspelt_variables(
    kinds: Collection[StoreKind[Any]], names: Iterable[str], typed: Collection[str] = ()
) -> list[str]:
    """One that was typed for this run is meant to do something, whatever it resembles."""
    known, warnings = known_variables(kinds), []
    for name in sorted(name for name in names if name.startswith("rec") and name not in known):
        prefix, dummy, rest = name.partition("_")
        if not nearest(f"{prefix}_", [_PREFIX], _LIKENESS):
            continue
        takers = [kind.variable for kind in kinds if rest in kind.entry_options()]
        like = nearest(rest, (one.removeprefix(_PREFIX) for one in known), _LIKENESS)
        if like:
            warnings.append(f"The variable {name} has no effect. The nearest that has is {_PREFIX}{like}.")
        elif takers:
            warnings.append(f"The variable {name} has no effect. `{rest}` is a key for the entries of {takers[0]}.")
        elif name in typed:
            warnings.append(f"The variable {name} has no effect, unless the inventory uses it.")
    return warnings


def refuse_idle_shortcuts(kinds: Collection[StoreKind[Any]], settings: Settings) -> None:
    """A variable that narrows a shortcut's entry looks as if it narrowed the inventory's too."""
    for name in sorted({name for kind in kinds for name in kind.shortcuts[1:]} & settings.typed):
        takers = [kind for kind in kinds if name in kind.shortcuts]
        if not any(settings.is_set(kind.shortcuts[0]) or settings.refers_to(kind.variable, name) for kind in takers):
            owners = " or ".join(dict.fromkeys(kind.shortcuts[0] for kind in takers))
            raise RecoveryError(
                f"{name} belongs to {owners}, and does not narrow the "
                "inventory's entries. For those, use recovery_store or recovery_replay_options."
            )
