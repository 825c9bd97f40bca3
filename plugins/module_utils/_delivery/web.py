"""The `http` and `palace` receivers."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import quote

from .exchange import Endpoint, Reply, checked_headers
from .outcome import Attempt, Outcome
from .receiver import Parcel, Receiver, excerpt

_OUTCOMES = {
    **dict.fromkeys(range(200, 300), Outcome.ACCEPTED),
    **dict.fromkeys((429, 503), Outcome.NOT_TAKEN),
    **dict.fromkeys((400, 413, 422), Outcome.REJECTED),
    **dict.fromkeys((*range(300, 400), 401, 403, 404, 405), Outcome.MISCONFIGURED),
}


class HttpReceiver(Receiver):
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._endpoint = Endpoint(options["url"], options, "receiver.url")
        self._target = self._endpoint.target
        secret = checked_headers(options.get("secret_headers"), "receiver.secret_headers")
        plain = checked_headers(options.get("headers"), "receiver.headers")
        self._headers = {"Content-Type": "application/json", **plain, **secret}
        # The last word too, for a receiver that echoes the token of "Bearer token".
        self._secrets = [part for value in secret.values() if value for part in (value, value.split()[-1])]

    def send(self, parcel: Parcel, timeout: float) -> Attempt:
        headers = {**self._headers, "Idempotency-Key": parcel.key}
        reply = self._endpoint.request("POST", self._target, headers, parcel.body, timeout)
        return self._judge(reply) if isinstance(reply, Reply) else reply

    def _judge(self, reply: Reply) -> Attempt:
        outcome = _OUTCOMES.get(reply.status, Outcome.UNKNOWN)
        words = excerpt((reply.body or b"")[:65536].decode(errors="replace"), self._secrets)
        if 300 <= reply.status < 400:
            words = "a redirect, which is never followed"
        pause = _retry_after(reply.headers.get("Retry-After", "")) if outcome is Outcome.NOT_TAKEN else 0.0
        detail = f"{self._endpoint.origin}: {words}" if words else self._endpoint.origin
        return Attempt(outcome, f"HTTP {reply.status}", detail, reply.status, pause)


class PalaceReceiver(HttpReceiver):
    """The palace daemon answers 200 to a mine that failed or was skipped, so the body decides."""

    timeout = 600.0  # A mine takes minutes.

    def __init__(self, options: Mapping[str, Any]) -> None:
        key = checked_headers({"X-API-Key": options["api_key"]} if options.get("api_key") else {}, "receiver.api_key")
        super().__init__({**options, "secret_headers": {**(options.get("secret_headers") or {}), **key}})
        path = quote(options.get("endpoint") or "/mine")
        self._mines = path == "/mine"
        self._target = self._target.rstrip("/") + path

    def send(self, parcel: Parcel, timeout: float) -> Attempt:
        if self._mines:
            request = json.loads(parcel.body)
            if "ts" in request:
                del request["ts"]
                parcel = parcel._replace(body=json.dumps(request).encode())
        return super().send(parcel, timeout)

    def _judge(self, reply: Reply) -> Attempt:
        attempt = super()._judge(reply)
        if attempt.outcome is not Outcome.ACCEPTED:
            return attempt
        try:
            answer = json.loads(reply.body or b"")
        except (ValueError, RecursionError):
            answer = None
        if isinstance(answer, dict):
            code = answer.get("returncode")
            if answer.get("skipped"):
                return Attempt(Outcome.NOT_TAKEN, "palace skipped", excerpt(str(answer.get("reason")), self._secrets))
            if isinstance(code, int) and code:
                words = excerpt(str(answer.get("stderr", "")), self._secrets)
                return Attempt(Outcome.UNKNOWN, f"palace returncode {code}", words, code)
            if code == 0 or answer.get("queued") or not self._mines:
                return attempt
        return replace(attempt, outcome=Outcome.UNKNOWN, cause="not a palace reply")


def _retry_after(header: str) -> float:
    """Seconds, from either form of the header; 0 if it has neither."""
    try:
        moment = parsedate_tz(header)
        return max(0.0, mktime_tz(moment) - time.time() if moment else float(int(header)))
    except (ValueError, OverflowError):
        return 0.0
