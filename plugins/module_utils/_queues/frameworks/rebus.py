"""Rebus, for .NET. All services share one error queue."""

from __future__ import annotations

import re

from ..messages.message import Message
from .framework import Framework, has_header, header, text_at

# Before each attempt's exception is its time, in the words of the server's locale, which end with the offset.
_ATTEMPT = re.compile(r"(?:\A\d+ unhandled exceptions: |\n\r?\n)[^\n]{8,60}? [+-]\d\d:\d\d: ")


def _last_attempt(message: Message) -> str | None:
    return _ATTEMPT.split(message.text_at((header("rbs2-error-details"),)) or "")[-1] or None


REBUS = Framework(
    "Rebus",
    has_header("rbs2-msg-id"),
    job_id=(header("rbs2-msg-id"),),
    job_name=(header("rbs2-msg-type"),),
    failure_queues=("error",),
    origin=text_at(header("rbs2-source-queue")),
    error_trace=_last_attempt,
    keeps_failures=True,
    failure_headers=("rbs2-error-details", "rbs2-source-queue"),
    retry_marks=(header("rbs2-delivery-count"),),
)
