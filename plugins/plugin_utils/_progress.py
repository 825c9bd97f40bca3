"""Show a long module's progress while it runs.

A module cannot print. Calling it in slices would retry failed entries and cut off slow sends, so it runs once and
keeps its counts in a file, which a thread reads over a second connection.
"""

from __future__ import annotations

import contextvars
import copy
import json
import secrets
import shlex
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase
from ansible.plugins.action.normal import ActionModule as NormalAction
from ansible.utils.display import Display

_SECONDS = 5.0
display = Display()


def say(line: str) -> None:
    """On standard error, since a callback may be writing JSON to standard output."""
    display.display(line, stderr=True)


@contextmanager
def showing_progress(action: ActionBase, label: str, args: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields the arguments to call the module with. A module that ends within five seconds is never disturbed."""
    task = action._task
    if task.no_log or task.async_val or task.check_mode:
        yield dict(args)
        return
    path = args.get("progress_file") or f"/tmp/outage-recovery-{secrets.token_hex(12)}.progress"
    ended = threading.Event()
    watcher = threading.Thread(target=contextvars.copy_context().run, args=(_watch, action, label, str(path), ended))
    watcher.daemon = True
    watcher.start()
    try:
        yield {**args, "progress_file": path}
    finally:
        ended.set()
        watcher.join(2)


def _watch(action: ActionBase, label: str, path: str, ended: threading.Event) -> None:
    start = since = time.monotonic()
    earlier = 0
    while not ended.wait(_SECONDS - (time.monotonic() - start) % _SECONDS):
        counts, moment = _read(action, path), time.monotonic()
        if ended.is_set():
            return
        if counts is None:
            say(f"{label}: working for {moment - start:.0f} s, no counts yet")
        else:
            done, left = counts
            say(f"{label}: {done} done, {left} left, {(done - earlier) / (moment - since):.1f}/s")
            earlier, since = done, moment


def _read(action: ActionBase, path: str) -> tuple[int, int] | None:
    # Connection and become plugins keep the state of the command that they are running, so this one needs copies.
    twin = copy.copy(action)
    twin._connection = copy.copy(action._connection)
    twin._connection.become = copy.copy(action._connection.become)
    with suppress(AnsibleError, OSError, ValueError, KeyError, TypeError):
        output = twin._low_level_execute_command(f"head -c 200 -- {shlex.quote(path)}")["stdout"]
        counts = json.loads(output[output.index("{") : output.rindex("}") + 1])
        return int(counts["done"]), int(counts["left"])
    return None


class ProgressAction(NormalAction):  # type: ignore[misc]
    """Ansible's ordinary action, with progress."""

    def _execute_module(self, *, task_vars: dict[str, Any], **options: Any) -> Any:
        label = f"{task_vars.get('inventory_hostname')}: {self._task.action.rpartition('.')[2]}"
        with showing_progress(self, label, self._task.args) as args:
            return super()._execute_module(module_args=args, task_vars=task_vars, **options)
