"""Call the collection's modules from a step, on the host or on the controller."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.text import printable
from .._ansible import Task, plain
from .._progress import showing_progress
from .secrets import Secrets


@dataclass
class Result:
    values: Mapping[str, Any]  # As the module's RETURN describes them. A module that failed may lack some.
    error: str | None = None
    unreachable: bool = False

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(key, default)

    def count(self, key: str) -> int:
        """A number, the length of a list, or the sum of a mapping of numbers."""
        value = self.get(key) or 0
        return len(value) if isinstance(value, list) else sum(value.values()) if isinstance(value, dict) else value

    def require(self) -> Result:
        if self.error:
            raise RecoveryError(self.error)
        return self


class Modules:
    """Collects in `task_result` what the calls of one task report to Ansible."""

    def __init__(self, task: Task, secrets: Secrets) -> None:
        self._task = task
        self._secrets = secrets
        self.task_result: dict[str, Any] = {"changed": False}

    def call(
        self,
        module: str,
        args: Mapping[str, Any],
        *,
        rehearse: bool = False,
        on_controller: bool = False,
        progress: str | None = None,
    ) -> Result:
        """`rehearse` asks in check mode what the module would do, and is no part of the task's result."""
        task = self._task
        with showing_progress(task, progress, args) if progress else nullcontext(dict(args)) as given:
            try:
                raw = task.run_module(f"outage.recovery.{module}", given, task.check_mode or rehearse, on_controller)
            except AnsibleError as error:
                raw = {"failed": True, "msg": str(error), "unreachable": isinstance(error, AnsibleConnectionFailure)}
        if "ansible_facts" in raw and not on_controller:  # The interpreter that was discovered.
            self.task_result["ansible_facts"] = raw["ansible_facts"]
        if not rehearse:
            self.task_result["changed"] |= bool(raw.get("changed"))
            self.warn(raw.get("warnings", ()))
            if raw.get("changed") and raw.get("diff"):
                self.task_result.setdefault("diff", []).append(raw["diff"])
        return Result(plain(raw), self._error(raw) if raw.get("failed") else None, bool(raw.get("unreachable")))

    def warn(self, warnings: Sequence[object]) -> None:
        if warnings:
            self.task_result.setdefault("warnings", []).extend(warnings)

    def drop_warnings(self, texts: Collection[str]) -> None:
        """Those that the report says in its own words."""
        warnings = self.task_result.get("warnings", [])
        # From ansible-core 2.19, a warning is a record.
        warnings[:] = [one for one in warnings if getattr(getattr(one, "event", None), "msg", one) not in texts]

    def _error(self, raw: Mapping[str, Any]) -> str:
        crash = str(raw.get("module_stderr") or raw.get("module_stdout") or "")
        event = getattr(raw.get("exception"), "event", None)  # How ansible-core 2.19 and newer report a crash.
        said = raw.get("msg") or f"The module crashed: {getattr(event, 'msg', 'it gave no reason')}"
        message = f"{self._secrets.mask(str(said))} {self._secrets.mask(crash)[-500:]}"
        return printable(" ".join(message.split()), 1500)
