"""Run one step of the roles survey, gate, recover, flush and restore."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils._common.errors import RecoveryError
from ..plugin_utils._ansible import Task, plain
from ..plugin_utils._fleet import host_steps, planning, publish, rollout, survey, waits
from ..plugin_utils._fleet.flush import Flush
from ..plugin_utils._fleet.gate import Gate
from ..plugin_utils._fleet.host_steps import noting_failure
from ..plugin_utils._fleet.playbook import Playbook
from ..plugin_utils._fleet.queue_playbook import QueuePlaybook
from ..plugin_utils._fleet.recover import Recover
from ..plugin_utils._fleet.restore import FlushUndo, Restore
from ..plugin_utils._run.step import Step

PLAYBOOKS: dict[str, type[Playbook]] = {
    playbook.name: playbook for playbook in (Playbook, Recover, Flush, Restore, Gate)
}
STEPS: dict[str, Callable[..., Mapping[str, Any] | None]] = {
    "withdraw_report": publish.withdraw,
    "select_kinds": planning.select_kinds,
    "survey": survey.survey,
    "choose_first": rollout.choose_first,
    "choose_rest": rollout.choose_rest,
    "pause": noting_failure(host_steps.pause),
    "await_receivers": noting_failure(waits.await_receivers),
    "recover": noting_failure(host_steps.recover_stores),
    "give_up": host_steps.give_up,
    "release": noting_failure(host_steps.release, even_after_one=True),
    "await_drain": noting_failure(waits.await_drain),
    "follow_up": waits.follow_up,
    "choose_workers": QueuePlaybook.choose_workers,
    "work": QueuePlaybook.work,
    "survey_again": survey.survey_again,
    "report": publish.publish,
    "fail": publish.fail,
}
_OPTIONS = {
    "role": {"type": "str", "required": True, "choices": list(PLAYBOOKS)},
    "step": {"type": "str", "required": True, "choices": list(STEPS)},
    "stores": {"type": "list", "elements": "str"},
}


def _playbook(step: Step) -> Playbook:
    undoes = step.role == Flush.name and step.settings.text(FlushUndo.run_variable)
    return FlushUndo(step) if undoes else PLAYBOOKS[step.role](step)


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        args = plain(self.validate_argument_spec(_OPTIONS)[1])
        step, work = Step(Task(self, task_vars or {}), args["role"]), STEPS[args["step"]]
        if args["stores"] is not None:
            work = partial(work, tags=args["stores"])
        try:
            result = work(_playbook(step)) or {}
        except RecoveryError as error:
            result = {"failed": True, "msg": str(error)}
        finally:
            step.save()
        return {**step.modules.task_result, **result}

    def cleanup(self, force: bool = False) -> None:
        """A host that was lost during the step stays in the play, so that the report has it as unknown."""
        with suppress(AnsibleError):
            super().cleanup(force)
