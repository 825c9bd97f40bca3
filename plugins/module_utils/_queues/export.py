"""Copying failed jobs to a file of JSON Lines."""

from __future__ import annotations

import base64
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from .._common.errors import Stopped
from .._common.export_dest import save
from .._delivery.pacing import Budget
from .jobs.filters import Filters
from .jobs.job import Job
from .jobs.summary import describe_job
from .messages import json_text
from .options import ExportOptions

_NOT_STARTED = "The deadline came before the first line, so `dest` is as it was. Give the next task a longer one."
_ROUNDING = (
    "The file seems to hold numbers of 16 or more digits. jq before 1.7, and tools written in JavaScript, round "
    "those without a word, also in fields that you do not edit."
)
# A space, a colon or a bracket comes before every number. A double keeps 15 digits.
_NUMBER_SHAPES = bytes.maketrans(b"123456789.[-:", b"0000000000   ")
_LONG_NUMBER = b" " + b"0" * 16


class Exported(NamedTuple):
    job: Job
    queue: str | None  # Where it failed.
    source: str  # Where it is.


class Lines(NamedTuple):
    """From a server that judges the filters and the limit, and writes the lines itself. One at a time under a rate."""

    text: bytes
    excluded: Mapping[str, int]
    beyond_limit: int = 0


def export_jobs(
    jobs: Iterable[Exported | Lines], options: ExportOptions, budget: Budget, check_mode: bool
) -> dict[str, Any]:
    export = _Export(options, budget, paced=not check_mode)
    try:
        changed = save(options.dest, export.chunks(jobs), options.force, check_mode)
    except Stopped:
        changed = False
        export.warnings.add(_NOT_STARTED)
    return {
        "changed": changed,
        "dest": os.path.abspath(options.dest),
        "exported": budget.spent,
        "excluded": dict(export.excluded),
        "remaining": export.remaining,
        "stopped": export.stopped,
        "warnings": sorted(export.warnings),
        "diff": {"before": {"exported": 0 if changed else budget.spent}, "after": {"exported": budget.spent}},
    }


class _Export:
    def __init__(self, options: ExportOptions, budget: Budget, paced: bool) -> None:
        self.excluded: Counter[str] = Counter()
        self.remaining: int | None = 0  # None if they were not counted.
        self.stopped: str | None = None
        self.warnings: set[str] = set()
        self._filters, self._budget, self._paced = Filters(options), budget, paced

    def chunks(self, jobs: Iterable[Exported | Lines]) -> Iterator[bytes]:
        """Raises Stopped only if the deadline comes before the first line."""
        budget = self._budget
        try:
            for text in filter(None, map(self._text, jobs)):
                if stopped := budget.wait_until_allowed():
                    raise Stopped(stopped)
                if self._paced:
                    budget.spend(text.count(b"\n"))
                else:
                    budget.spent += text.count(b"\n")
                if _LONG_NUMBER in text.translate(_NUMBER_SHAPES):
                    self.warnings.add(_ROUNDING)
                yield text
        except Stopped as stop:
            self.stopped, self.remaining = str(stop), None
            if self.stopped == "deadline" and not budget.spent:
                raise

    def _text(self, found: Exported | Lines) -> bytes:
        if isinstance(found, Lines):
            self.excluded.update(found.excluded)
            if found.beyond_limit:
                self.stopped, self.remaining = "limit", (self.remaining or 0) + found.beyond_limit
            return found.text
        if not self._budget.seconds_left():
            raise Stopped("deadline")
        if not self._filters.accept(found.job):
            return b""
        line = {"queue": found.queue, "source": found.source, **content_of(found.job)}
        return (json_text.dumps(line) + "\n").encode()


def content_of(job: Job) -> dict[str, Any]:
    stored = job.stored
    is_json = stored.payload is not json_text.NOT_JSON and json_text.is_standard(stored.payload)
    return {
        **describe_job(job),
        **({"message": stored.payload} if is_json else {}),
        "headers": stored.headers,
        "properties": stored.properties,
        "body_base64": base64.b64encode(stored.body).decode(),
    }
