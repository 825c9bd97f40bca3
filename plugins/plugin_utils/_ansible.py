"""The one place that uses Ansible's private attributes.

`_task`, `_templar`, `_connection`, `_play_context`, `_execute_module`, `_compute_environment_string` and
`_low_level_execute_command` are how any action plugin works. `_uuid`, `_parent`, `_inventory` and `_shell` have no
public equal, so `requires_ansible` ends at the newest ansible-core that `make matrix` has passed on.
"""

from __future__ import annotations

import copy
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date
from typing import Any, NamedTuple

from ansible.inventory.manager import IGNORED
from ansible.plugins.action import ActionBase
from ansible.plugins.action.normal import ActionModule as NormalAction
from ansible.plugins.loader import connection_loader
from ansible.utils.path import unfrackpath

_DEFAULT_INVENTORY = "/etc/ansible/hosts"


class Finished(NamedTuple):
    status: int
    output: str
    errors: str


class Task:
    """A task as it runs for one host."""

    def __init__(self, action: ActionBase, variables: dict[str, Any]) -> None:
        self._action = action
        self.variables = variables
        task = action._task
        self.id: str = task._uuid
        self.play_id: str = task.get_play()._uuid  # The same for all batches of `serial`.
        self.strategy: str = task.get_play().strategy
        self.name: str = task.action.rpartition(".")[2]
        self.check_mode = bool(task.check_mode)
        self.no_log = bool(task.no_log)
        self.is_async = bool(task.async_val)

    def variable(self, name: str) -> Any:
        """Raises AnsibleError if it cannot be evaluated."""
        return plain(self._action._templar.template(self.variables.get(name)))

    def inherited_tags(self) -> set[str]:
        return set(plain(self._action._task._parent.tags))

    def included_from(self) -> list[str]:
        """The file and line of each include that led to this task."""
        places, include = [], self._action._task.get_first_parent_include()
        while include is not None:
            places.append(include.get_path())
            include = include.get_first_parent_include()
        return places

    def unparsed_inventory_sources(self) -> list[str]:
        """Ansible only warns of these, as long as another source parses."""
        inventory = self._action._task.get_variable_manager()._inventory
        sources = plain(self.variables.get("ansible_inventory_sources") or ())
        given = [source if "," in source else unfrackpath(source, follow=False) for source in sources]
        parsed = set(inventory._inventory.processed_sources)
        unused_default = set() if os.path.exists(_DEFAULT_INVENTORY) else {_DEFAULT_INVENTORY}
        return [plain(file) for source in given for file in _files(source) if file not in parsed | unused_default]

    def run_module(self, name: str, args: Mapping[str, Any], check_mode: bool, on_controller: bool) -> dict[str, Any]:
        """`on_controller` is like `delegate_to: localhost`, but always as this user and with Ansible's own Python."""
        action, variables = self._action, self.variables
        if on_controller:
            action, variables = self._local_action(), {**variables, "ansible_python_interpreter": sys.executable}
        action._task.check_mode = check_mode
        try:
            result: dict[str, Any] = action._execute_module(name, dict(args), task_vars=variables)
        finally:
            action._task.check_mode = self.check_mode
        if on_controller:
            action.cleanup()
        return result

    def run_on_controller(self, command: Sequence[str], text: str) -> Finished:
        """With the directory and the environment that a module has there, and `text` as its input."""
        action = self._local_action()
        line = f"{action._compute_environment_string()} {shlex.join(command)}"
        done = action._low_level_execute_command(line, sudoable=False, in_data=text.encode())
        return Finished(done["rc"], plain(done["stdout"]), plain(done["stderr"]))

    def output_of(self, command: str) -> str:
        """Run a shell command on the host, while a module may be running there."""
        # Connection and become plugins keep the state of the command that they are running, so this one needs copies.
        action = copy.copy(self._action)
        action._connection = copy.copy(action._connection)
        action._connection.become = copy.copy(action._connection.become)
        return str(action._low_level_execute_command(command)["stdout"])

    def _local_action(self) -> ActionBase:
        action = copy.copy(self._action)
        action._connection = connection_loader.get("ansible.builtin.local", copy.copy(action._play_context))
        action._connection.set_options(var_options={"ansible_pipelining": True})
        action._connection._shell.set_options()
        return action


class WrappingAction(NormalAction):  # type: ignore[misc]
    """Ansible's ordinary action, with the module's call inside `around`, which yields the arguments for it."""

    around: Callable[[Task, Mapping[str, Any]], AbstractContextManager[dict[str, Any]]]

    def _execute_module(self, *, task_vars: dict[str, Any], **options: Any) -> Any:
        with type(self).around(Task(self, task_vars), self._task.args) as args:
            return super()._execute_module(module_args=args, task_vars=task_vars, **options)


def plain(value: Any) -> Any:
    """Built-in types without Ansible's tags, so that they can be stored and are never templated again."""
    if getattr(type(value), "__ENCRYPTED__", False):  # An inline `!vault` value, before ansible-core 2.19.
        return plain(value.data)
    if isinstance(value, Mapping):
        return {plain(name): plain(inner) for name, inner in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(inner) for inner in value]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str):
        return "".join(iter(value))
    return next((kind(value) for kind in (bool, int, float) if isinstance(value, kind)), value)


def _files(source: str) -> Iterator[str]:
    if not os.path.isdir(source):
        yield source
        return
    for name in sorted(os.listdir(source)):
        if not IGNORED.search(os.fsencode(name)):
            yield from _files(os.path.join(source, name))
