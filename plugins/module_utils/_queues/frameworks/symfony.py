"""Symfony Messenger, for PHP. It records the name of a transport, which need not be the queue's.

A job that still has its SentToFailureTransportStamp is thrown away if it fails again. The JSON serializer keeps stamps
in headers, from which a replay removes that one. The default serializer keeps them inside serialized PHP objects.
"""

from __future__ import annotations

from ..messages.message import Message
from .framework import Framework, has_header, header, text_at

_STAMP = "X-Message-Stamp-Symfony\\Component\\Messenger\\Stamp\\"
_SENT_TO_FAILURES = "SentToFailureTransportStamp"
_ENVELOPE = b'O:36:\\"Symfony'
_ENVELOPE_IN_BASE64 = b"TzozNjpcIlN5bWZvbn"


def _is_serialized_failure(message: Message) -> bool:
    body = message.body
    return body.startswith(_ENVELOPE_IN_BASE64) or (body.startswith(_ENVELOPE) and _SENT_TO_FAILURES.encode() in body)


SYMFONY = Framework(
    "Symfony Messenger",
    has_header(_STAMP + _SENT_TO_FAILURES),
    job_name=(header("type"),),
    error=tuple(header(_STAMP + name, "-1", "exceptionMessage") for name in ("ErrorDetailsStamp", "RedeliveryStamp")),
    error_type=(header(_STAMP + "ErrorDetailsStamp", "-1", "exceptionClass"),),
    error_trace=text_at(header(_STAMP + "ErrorDetailsStamp", "-1", "flattenException", "trace_as_string")),
    failed_at=(header(_STAMP + "RedeliveryStamp", "-1", "redeliveredAt"),),
    keeps_failures=True,
    failure_headers=(_STAMP + _SENT_TO_FAILURES, _STAMP + "ErrorDetailsStamp", _STAMP + "DelayStamp"),
    retry_marks=(header(_STAMP + "RedeliveryStamp"),),
)

SYMFONY_SERIALIZED = Framework("Symfony Messenger", _is_serialized_failure, needs_application=True)
