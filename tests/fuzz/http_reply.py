"""What must hold of a send for any bytes that the receiver answers with."""

import json
import re
import socket
import time
from contextlib import nullcontext
from unittest.mock import patch

from ansible_collections.outage.recovery.plugins.module_utils._delivery import exchange
from ansible_collections.outage.recovery.plugins.module_utils._delivery.building import build_receiver
from ansible_collections.outage.recovery.plugins.module_utils._delivery.outcome import Outcome
from ansible_collections.outage.recovery.plugins.module_utils._delivery.receiver import OutgoingRequest
from ansible_collections.outage.recovery.plugins.module_utils._delivery.timed_socket import TimedSocket

WORDS = [
    *(b"HTTP/1.1 %d X\r\n" % status for status in (100, 103, 200, 303, 413, 503)),
    *(b"\r\n", b"\n", b" ", b"\0", b"\xff", b"-", b"0", b"9" * 20, b"{", b"}", b"[", b'"\\ud800"', b"true"),
    *(b"Content-Length: ", b"Transfer-Encoding: chunked\r\n\r\n", b"Retry-After: ", b"24 Dec 2026 03:00:00 "),
    *(b'HTTP/1.1 200 OK\r\n\r\n{"returncode": ', b', "stderr": ', b', "skipped": 1', b', "reason": '),
]
_RECEIVERS = [
    build_receiver({"type": "http", "url": "http://127.0.0.1", "failure_body": "true"}),
    build_receiver({"type": "palace", "url": "http://127.0.0.1", "health": False}),
]


def check(content):
    for receiver in _RECEIVERS:
        ours, theirs = socket.socketpair()
        wire = nullcontext(TimedSocket(ours, time.monotonic() + 600))
        with ours, theirs, patch.object(exchange, "connected", lambda *arguments, wire=wire: wire):
            theirs.sendall(content)
            theirs.shutdown(socket.SHUT_WR)
            attempt = receiver.send(OutgoingRequest(b"{}", "key"), 600)
        json.dumps([str(attempt), attempt.retry_after], ensure_ascii=False, allow_nan=False).encode()
        # The request has left, so only a status that says so can make it anything but unknown.
        assert attempt.reached and attempt.retry_after >= 0
        assert (
            attempt.outcome is Outcome.UNKNOWN or content.lstrip(b" \t\v\f\r\x1c\x1d\x1e\x1f\x85\xa0")[:5] == b"HTTP/"
        )
        assert attempt.outcome is not Outcome.ACCEPTED or re.search(rb"2_?\d_?\d", content)
