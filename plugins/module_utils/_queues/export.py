"""Copying failed jobs to a file of JSON Lines."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .._common.export_dest import save
from .._delivery.pacing import Budget
from .jobs import json_text
from .jobs.filters import Filters
from .jobs.job import Job
from .jobs.summary import describe_job
from .options import ExportOptions


class Exported(NamedTuple):
    job: Job
    queue: str | None  # Where it failed.
    source: str  # Where it is.


def export_jobs(jobs: Iterable[Exported], options: ExportOptions, check_mode: bool) -> dict[str, Any]:
    filters, budget = Filters(options), Budget(options.limit)

    def lines() -> Iterator[bytes]:
        for job, queue, source in jobs if budget.allowed(1) else ():
            if filters.accept(job):
                yield (json_text.dumps({"queue": queue, "source": source, **content_of(job)}) + "\n").encode()
                budget.spend()
                if not budget.allowed(1):
                    return

    changed = save(options.dest, lines(), options.force, check_mode)
    return {"changed": changed, "exported": budget.spent, "dest": options.dest}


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
