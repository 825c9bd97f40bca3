"""Run one step of the roles survey, recover, flush and gate."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Callable

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils._common.errors import RecoveryError
from ..plugin_utils._fleet import flush, holds, ledgers, replays, survey, waits, waves
from ..plugin_utils._fleet.settings import KINDS
from ..plugin_utils._fleet.step import Step
from ..plugin_utils._report.publish import publish, withdraw

STEPS: dict[str, Callable[[Step], dict[str, Any] | None]] = {
    "withdraw_report": withdraw,
    "survey": survey.survey,
    "choose_first": waves.choose_first,
    "choose_rest": waves.choose_rest,
    "hold": holds.hold,
    "await_receivers": waits.await_receivers,
    "ledgers": ledgers.recover_ledgers,
    "journals": replays.replay_journals,
    "databases": replays.replay_databases,
    "give_up": waves.give_up,
    "release": holds.release,
    "await_drain": waits.await_drain,
    "choose_flushers": flush.choose_flushers,
    "flush": flush.flush,
    "survey_again": survey.survey_again,
    "report": publish,
}
_OPTIONS = {
    "role": {"type": "str", "required": True, "choices": ["survey", "recover", "flush", "gate"]},
    "step": {"type": "str", "required": True, "choices": list(STEPS)},
    "stores": {"type": "list", "elements": "str", "choices": list(KINDS), "default": list(KINDS)},
}


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        args = self.validate_argument_spec(_OPTIONS)[1]
        step = Step(self, task_vars or {}, args["role"], args["stores"])
        try:
            result = STEPS[args["step"]](step) or {}
        except RecoveryError as error:
            result = {"failed": True, "msg": str(error)}
        finally:
            step.save()
        return {**step.outcome(), **result}

    def cleanup(self, force: bool = False) -> None:
        """A host that was lost during the step stays in the play, so that the report has it as unknown."""
        with suppress(AnsibleError):
            super().cleanup(force)
