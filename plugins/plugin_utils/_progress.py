"""Show a long module's progress while it runs.

A module cannot print. Calling it in slices would retry failed entries and cut off slow sends, so it runs once and
keeps its counts in a file, which a thread reads over a second connection.
"""

from __future__ import annotations

import contextvars
import json
import secrets
import shlex
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ._ansible import Task, WrappingAction

_SECONDS = 5.0
display = Display()


def say(line: str) -> None:
    """On standard error, since a callback may be writing JSON to standard output."""
    display.display(line, stderr=True)


@contextmanager
def showing_progress(task: Task, label: str, args: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields the arguments to call the module with. A module that ends within five seconds is never disturbed."""
    if task.no_log or task.is_async or task.check_mode:
        yield dict(args)
        return
    path = args.get("progress_file") or f"/tmp/outage-recovery-{secrets.token_hex(12)}.progress"
    ended = threading.Event()
    watcher = threading.Thread(target=contextvars.copy_context().run, args=(_watch, task, label, str(path), ended))
    watcher.daemon = True
    watcher.start()
    try:
        yield {**args, "progress_file": path}
    finally:
        ended.set()
        watcher.join(2)


def _watch(task: Task, label: str, path: str, ended: threading.Event) -> None:
    start = since = time.monotonic()
    earlier = 0
    while not ended.wait(_SECONDS - (time.monotonic() - start) % _SECONDS):
        counts, moment = _read(task, path), time.monotonic()
        if ended.is_set():
            return
        if counts is None:
            say(f"{label}: working for {moment - start:.0f} s, no counts yet")
        else:
            done, left = counts
            say(f"{label}: {done} done, {left} left, {(done - earlier) / (moment - since):.1f}/s")
            earlier, since = done, moment


def _read(task: Task, path: str) -> tuple[int, int] | None:
    with suppress(AnsibleError, OSError, ValueError, KeyError, TypeError):
        output = task.output_of(f"head -c 200 -- {shlex.quote(path)}")
        counts = json.loads(output[output.index("{") : output.rindex("}") + 1])
        return int(counts["done"]), int(counts["left"])
    return None


class ProgressAction(WrappingAction):
    """Ansible's ordinary action, with progress."""

    @staticmethod
    def around(task: Task, args: Mapping[str, Any]) -> AbstractContextManager[dict[str, Any]]:
        return showing_progress(task, f"{task.variables.get('inventory_hostname')}: {task.name}", args)
