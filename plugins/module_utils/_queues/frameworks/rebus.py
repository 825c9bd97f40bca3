"""Rebus, for .NET. All services share one error queue."""

from __future__ import annotations

from .framework import Framework, has_header, header, text_at

REBUS = Framework(
    "Rebus",
    has_header("rbs2-msg-id"),
    job_id=(header("rbs2-msg-id"),),
    job_name=(header("rbs2-msg-type"),),
    failure_queues=("error",),
    origin=text_at(header("rbs2-source-queue")),
    error=(header("rbs2-error-details"),),
    keeps_failures=True,
    failure_headers=("rbs2-error-details", "rbs2-source-queue"),
    retry_marks=(header("rbs2-delivery-count"),),
)
