"""The name under which a cause is shown, and its id. They are the same on every host, store and run."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from ..._common.text import printable
from ..messages import json_text
from .causes import cause_of
from .job import Job

NO_ERROR = "failed, with no error recorded"


def cause_id(label: str) -> str:
    """It starts with a letter, so that YAML never takes it for a number."""
    digest = hashlib.sha256(label.encode("utf-8", "backslashreplace")).hexdigest()
    return digest[0].translate(str.maketrans("0123456789", "abcdefabcd")) + digest[1:6]


def error_label(cause: str | None) -> str:
    return f"failed with: {cause}" if cause else NO_ERROR


def field_text(job: Job, field: str) -> str:
    value = job.field(field)
    return printable(value if isinstance(value, str) else json_text.dumps(value), 200)


def label_of(job: Job, group_by: Sequence[str] | None) -> str:
    """By the values of these fields, or else by its error."""
    if group_by:
        return ", ".join(f"{field}: {field_text(job, field)}" for field in group_by)
    return error_label(printable(cause_of(job.error or "")))
