"""The steps that read a host's stores."""

from __future__ import annotations

from typing import Any

from ...module_utils._common.errors import RecoveryError
from .._run.commands import check_url_ids, read_safeguards, typed_variables
from .._run.run_state import NOT_FROM_THE_START
from .._run.state import HostState
from .._run.step import Step
from .narrowing import narrow
from .playbook import Playbook
from .reading import read_into
from .variables import misspelt_variables, refuse_idle_shortcuts


def survey(playbook: Playbook, tags: list[str] | None = None) -> dict[str, Any]:
    """What cannot be read is unknown, and the report has the last word. `tags` selects kinds."""
    step = playbook.step
    _require_lockstep(step)
    if tags == []:
        raise RecoveryError(NOT_FROM_THE_START)
    state = HostState(step.host)
    state.warnings = misspelt_variables(playbook.kinds.values(), step.task.variables, step.settings.typed)
    state.kinds = [kind.name for kind in playbook.kinds.values() if tags is None or kind.tags[0] in tags]
    step.join_run(state)
    try:
        playbook.scope.check()
        entries = [kind.entries for kind in playbook.kinds.values()]  # Reading them checks them, so read all.
        state.lists_stores = any(entries)
        places = [name for kind in playbook.kinds.values() for name in (kind.variable, *kind.shortcuts)]
        state.typed = typed_variables(step, [*places, "recovery_report_dir"])
        secret_keys = {key for kind in playbook.kinds.values() for key in kind.secret_keys}
        state.safeguards = read_safeguards(step, secret_keys)
        check_url_ids(step, state, secret_keys)
        refuse_idle_shortcuts(playbook.kinds.values(), step.settings)
        read_into(playbook, state, first=True)
        narrow(playbook, state)
        playbook.prepare(state)
    except RecoveryError as error:
        state.unknown, state.stores, state.decided_paths = step.secrets.mask(str(error)), [], {}
    step.modules.warn(state.warnings)
    return {"unreachable": True, "msg": state.unknown} if state.unreachable else {}


def survey_again(playbook: Playbook) -> None:
    state = playbook.step.state
    if state.stores and not playbook.step.check_mode:
        read_into(playbook, state, first=False)


def _require_lockstep(step: Step) -> None:
    name = step.task.strategy.rpartition(".")[2]
    if not name.endswith("linear") and name != "debug":
        raise RecoveryError(
            f"The role {step.role} cannot run under `strategy: {name}`, since it needs all hosts to be read before "
            "any goes on. Nothing was changed. Give this play `strategy: linear`."
        )
