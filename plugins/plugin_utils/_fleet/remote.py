"""Call the collection's modules from an action, on the host or on the controller."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import connection_loader

from ...module_utils._common.text import printable
from .._progress import showing_progress
from .secrets import Secrets
from .settings import plain


class Remote:
    """Collects what the calls of one task report to Ansible."""

    def __init__(self, action: ActionBase, task_vars: dict[str, Any], secrets: Secrets) -> None:
        self._action = action
        self._task_vars = task_vars
        self._secrets = secrets
        self.outcome: dict[str, Any] = {"changed": False}

    def call(
        self,
        module: str,
        args: Mapping[str, Any],
        *,
        rehearse: bool = False,
        on_controller: bool = False,
        progress: str | None = None,
    ) -> dict[str, Any]:
        """The module's result. `error` is null or why it failed, and `unreachable` is set if the host was lost.

        `rehearse` asks in check mode what the module would do, and is no part of the task's outcome.
        """
        action, task_vars = self._on_controller() if on_controller else (self._action, self._task_vars)
        task = action._task
        with ExitStack() as stack:
            stack.callback(setattr, task, "check_mode", task.check_mode)
            task.check_mode = task.check_mode or rehearse
            args = stack.enter_context(showing_progress(action, progress, args)) if progress else dict(args)
            try:
                result = action._execute_module(f"outage.recovery.{module}", args, task_vars=task_vars)
                if on_controller:
                    action.cleanup()
            except AnsibleError as error:
                result = {"failed": True, "msg": str(error), "unreachable": isinstance(error, AnsibleConnectionFailure)}
        if "ansible_facts" in result and not on_controller:  # The interpreter that was discovered.
            self.outcome["ansible_facts"] = result["ansible_facts"]
        if not rehearse:
            self.outcome["changed"] |= bool(result.get("changed"))
            self.outcome.setdefault("warnings", []).extend(result.get("warnings", ()))
            if result.get("changed") and result.get("diff"):
                self.outcome.setdefault("diff", []).append(result["diff"])
        return {**plain(result), "error": self._error(result) if result.get("failed") else None}

    def _error(self, result: Mapping[str, Any]) -> str:
        crash = str(result.get("module_stderr") or result.get("module_stdout") or "")
        message = f"{self._secrets.mask(str(result.get('msg', 'It failed.')))} {self._secrets.mask(crash)[-500:]}"
        return printable(" ".join(message.split()), 1500)

    def _on_controller(self) -> tuple[ActionBase, dict[str, Any]]:
        """Like `delegate_to: localhost`, but always as this user and with Ansible's own Python."""
        twin = copy.copy(self._action)
        twin._connection = connection_loader.get("ansible.builtin.local", copy.copy(twin._play_context))
        twin._connection.set_options(var_options={"ansible_pipelining": True})
        twin._connection._shell.set_options()
        return twin, {**self._task_vars, "ansible_python_interpreter": sys.executable}
