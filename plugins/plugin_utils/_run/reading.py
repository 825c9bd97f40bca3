"""Read inventory entries of any kind, with one call."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ansible.errors import AnsibleError

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.text import printable
from ...module_utils._queues.jobs.labels import cause_id
from ...module_utils._survey import answer
from ...module_utils._survey.entries import Entry
from ...module_utils._survey.reading import CauseDetail, Match, Reading
from ...module_utils._survey.records import Record, load
from .secrets import Secrets
from .step import Step

ALL_KINDS = "store_info"  # The module that has every reader.
FILES_ONLY = "survey_files"  # The other modules have its readers too.
_TEXTS_OF_AN_ITEM = ("id", "name", "cause", "error", "payload", "headers")


class Request(NamedTuple):
    kind: str
    entry: Entry
    module: str  # One that has the kind's reader.


class NothingRead(RecoveryError):
    def __init__(self, message: str, unreachable: bool) -> None:
        super().__init__(message)
        self.unreachable = unreachable


def read_entries(step: Step, requests: Sequence[Request], on_controller: bool) -> list[list[Reading]]:
    """For each request, a reading of each of its stores."""
    if not requests:
        return []
    entries = json.dumps([(one.kind, one.entry) for one in requests])
    modules = {one.module for one in requests} - {FILES_ONLY} or {FILES_ONLY}
    module = modules.pop() if len(modules) == 1 else ALL_KINDS
    readings: list[list[Reading]] = load(
        _read_here(step, entries) if on_controller else _ask_host(step, module, entries)
    )
    _mask(readings, step.secrets)
    return readings


def _ask_host(step: Step, module: str, entries: str) -> str:
    result = step.modules.call(module, {"entries": entries})
    if result.error:
        raise NothingRead(result.error, result.unreachable)
    return str(result["readings"])


def _read_here(step: Step, entries: str) -> str:
    """The controller has the collection, so Ansible need not pack it into a module, which takes longer than a reading.

    It gets a process of its own, since client libraries are not safe in a forked one on every system. That writes no
    bytecode, which `ansible-galaxy collection verify` would take for a change.
    """
    collections = Path(answer.__file__).parents[answer.__name__.count(".")]
    program = f"import sys; sys.path[0] = sys.argv[1]; from {answer.__name__} import main; main()"
    try:
        done = step.task.run_on_controller([sys.executable, "-B", "-c", program, str(collections)], entries)
    except AnsibleError as error:
        raise NothingRead(step.secrets.mask(str(error)), False) from error
    lines = [line for line in done.output.split("\n") if line.startswith(answer.MARK)]
    if done.status or not lines:
        last_words = " ".join(step.secrets.mask(done.errors)[-500:].split())
        raise NothingRead(printable(f"The reading crashed with status {done.status}. {last_words}", 1500), False)
    return lines[-1].removeprefix(answer.MARK)


def _mask(value: Any, secrets: Secrets) -> None:
    """Only in what is prose. A name or an id must stay as it is, since commands are made of those."""
    if isinstance(value, Record):
        for name, inner in vars(value).items():
            is_prose = name in ("error", "why", "detail", "payload") or (isinstance(value, Match) and name != "place")
            if is_prose and inner:
                setattr(value, name, secrets.mask(inner))
            elif name in ("notes", "faults", "unknown") and isinstance(inner, list):
                setattr(value, name, [secrets.mask(text) for text in inner])
            elif name == "causes":
                setattr(value, name, dict(sum((Counter({secrets.mask(k): n}) for k, n in inner.items()), Counter())))
            elif name == "items":
                for item in inner:
                    item.update({key: secrets.mask(item[key]) for key in _TEXTS_OF_AN_ITEM if item.get(key)})
            elif name == "details":
                for cause, detail in inner.items():
                    detail.id = cause_id(cause)
                setattr(value, name, {secrets.mask(cause): detail for cause, detail in inner.items()})
                _mask(inner, secrets)
            elif name == "reason" and isinstance(value, CauseDetail) and secrets.are_in(inner):
                value.reason, value.can_replay = None, False  # The state of a run holds no secret.
            else:
                _mask(inner, secrets)
    elif isinstance(value, (list, dict)):
        for inner in value.values() if isinstance(value, dict) else value:
            _mask(inner, secrets)
