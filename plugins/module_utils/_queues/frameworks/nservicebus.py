"""NServiceBus, for .NET. All services share one error queue."""

from __future__ import annotations

from .framework import Framework, has_header, header, prop, text_at

NSERVICEBUS = Framework(
    "NServiceBus",
    has_header("NServiceBus.FailedQ", "NServiceBus.MessageId"),
    job_id=(header("NServiceBus.MessageId"), prop("message_id")),
    job_name=(prop("type"), header("NServiceBus.EnclosedMessageTypes")),
    failure_queues=("error",),
    origin=text_at(header("NServiceBus.FailedQ")),
    error=(header("NServiceBus.ExceptionInfo.Message"),),
    error_type=(header("NServiceBus.ExceptionInfo.ExceptionType"),),
    error_trace=text_at(header("NServiceBus.ExceptionInfo.StackTrace")),
    failed_at=(header("NServiceBus.TimeOfFailure"),),
    keeps_failures=True,
    failure_headers=("NServiceBus.FailedQ", "NServiceBus.TimeOfFailure", "NServiceBus.ExceptionInfo."),
    retry_marks=tuple(header(f"NServiceBus.{name}") for name in ("Retries", "Retries.Timestamp", "FLRetries")),
)
