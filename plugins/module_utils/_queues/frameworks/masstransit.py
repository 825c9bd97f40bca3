"""MassTransit, for .NET."""

from __future__ import annotations

from urllib.parse import parse_qs, unquote

from ..messages.message import Message
from .framework import Framework, body, has_header, header, prop, text_at

# The move to the error queue adds these. MT-Host-Info is the sender's.
_HOST = ("MachineName", "Process", "Assembly", "MassTransitVersion", "FrameworkVersion", "OperatingSystemVersion")


def _origin(message: Message) -> str | None:
    """From an address such as rabbitmq://host/vhost/orders?durable=true, or queue:orders."""
    address, dummy, query = (message.text_at((header("MT-Fault-InputAddress"),)) or "").partition("?")
    name = address.rpartition("/")[2] if "://" in address else address.partition(":")[2]
    return parse_qs(query).get("queue", [unquote(name)])[0] or None


MASSTRANSIT = Framework(
    "MassTransit",
    has_header("MT-Reason", "MT-Fault-Message"),
    job_id=(prop("message_id"), body("messageId")),
    job_name=(header("MT-Fault-MessageType"), body("messageType", "0")),
    failure_queues=("{}_error", "{}_skipped"),
    origin=_origin,
    error=(header("MT-Fault-Message"), header("MT-Reason")),
    error_type=(header("MT-Fault-ExceptionType"),),
    error_trace=text_at(header("MT-Fault-StackTrace")),
    failed_at=(header("MT-Fault-Timestamp"),),
    keeps_failures=True,
    failure_headers=("MT-Fault-", "MT-Reason", *(f"MT-Host-{name}" for name in _HOST)),
    # The consumer reads the count from the envelope in the body.
    retry_marks=(header("MT-Redelivery-Count"), body("headers", "MT-Redelivery-Count")),
)
