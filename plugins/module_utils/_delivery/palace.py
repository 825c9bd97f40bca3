"""The `palace` receiver."""

from __future__ import annotations

import json
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from .exchange import Reply, checked_headers
from .health import health_path
from .outcome import Attempt, Outcome
from .receiver import Parcel, excerpt
from .statuses import SUCCESSES
from .web import HttpReceiver

_HEALTH = "/health"
# What a daemon, or a proxy before it, answers if it offers no check. 408 and 429 only say "not now".
_NO_CHECK = {*range(400, 500), 501} - {408, 429}
_TRACEBACK = "Traceback (most recent call last)"


class PalaceReceiver(HttpReceiver):
    """The palace daemon answers 200 to a mine that failed or was skipped, so the body decides.

    While its backend is down even the body can report success, so a later health check has the last word.
    """

    timeout = 600.0  # A mine takes minutes.

    def __init__(self, options: Mapping[str, Any]) -> None:
        key = checked_headers({"X-API-Key": options["api_key"]} if options.get("api_key") else {}, "receiver.api_key")
        super().__init__({**options, "secret_headers": {**(options.get("secret_headers") or {}), **key}})
        path = quote(options.get("endpoint") or "/mine")
        self._mines = path == "/mine"
        self._saves = path == "/silent-save"
        self._target = self._target.rstrip("/") + path

    def send(self, parcel: Parcel, timeout: float) -> Attempt:
        if self._mines:
            parcel = parcel._replace(repeatable=True)  # Mining a target twice is harmless.
            request = json.loads(parcel.body)
            if "ts" in request:
                del request["ts"]
                parcel = parcel._replace(body=json.dumps(request).encode())
        return super().send(parcel, timeout)

    def _health_check(self, given: object) -> tuple[str | None, Container[int]]:
        path = health_path(given, _HEALTH)
        passing = {*SUCCESSES, *_NO_CHECK} if path == _HEALTH else SUCCESSES
        return path and self._endpoint.target.rstrip("/") + path, passing

    def _may_go_again(self, parcel: Parcel, attempt: Attempt) -> bool:
        # The daemon answers 500 when its write has failed: for a bad wing name, or because the backend is down.
        failed_save = self._saves and attempt.outcome is Outcome.UNKNOWN and attempt.code == 500
        return failed_save or super()._may_go_again(parcel, attempt)

    def _judge(self, reply: Reply, parcel: Parcel) -> Attempt:
        attempt = super()._judge(reply, parcel)
        if attempt.outcome is not Outcome.ACCEPTED or reply.status not in SUCCESSES:
            return attempt
        try:
            answer = json.loads(reply.body or b"")
        except (ValueError, RecursionError):
            answer = None
        if isinstance(answer, dict):
            code, stderr = answer.get("returncode"), str(answer.get("stderr", ""))
            if answer.get("skipped"):
                return Attempt(Outcome.NOT_TAKEN, "palace skipped", excerpt(str(answer.get("reason")), self._secrets))
            if isinstance(code, int) and code:
                return Attempt(Outcome.UNKNOWN, f"palace returncode {code}", excerpt(stderr, self._secrets), code)
            if self._health and _TRACEBACK in stderr:
                # The only sign of a backend that was down during the mine, and is back for the check.
                last_line = stderr.strip().rpartition("\n")[2]
                return Attempt(Outcome.UNKNOWN, "palace traceback", excerpt(last_line, self._secrets))
            if code == 0 or answer.get("queued") or not self._mines:
                return attempt
        return replace(attempt, outcome=Outcome.UNKNOWN, cause="not a palace reply")
