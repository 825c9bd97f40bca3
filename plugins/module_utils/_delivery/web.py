"""The `http` receiver."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .exchange import Endpoint, Reply, checked_headers
from .health import Check, Health, health_path
from .outcome import Attempt, Outcome
from .receiver import OutgoingRequest, Receiver, excerpt
from .statuses import Statuses, retry_after
from .webhook import Webhook

_UNAVAILABLE = (502, 503, 504)
_LEAST_CHECK = 1.0  # Seconds for the check after a send, even if the send has used up its time.


class HttpReceiver(Receiver):
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._endpoint = Endpoint(options["url"], options, "receiver.url")
        self._target = self._endpoint.target
        self._statuses = Statuses(options)
        secret = checked_headers(options.get("secret_headers"), "receiver.secret_headers")
        own = {**checked_headers(options.get("headers"), "receiver.headers"), **secret}
        self._headers = own
        # The last word too, for a receiver that echoes the token of "Bearer token".
        self._secrets = [part for value in secret.values() if value for part in (value, value.split()[-1])]
        checks = self._health_checks(options.get("health"))
        self._health = Health(self._endpoint, checks, own, self._secrets) if checks else None

    def check(self, timeout: float) -> Attempt | None:
        return self._health.now(timeout) if self._health else None

    def examine(self, timeout: float) -> Attempt | None:
        """Without `health`, this asks OPTIONS. It has no body and no credentials, so that it sets off no webhook."""
        if self._health:
            return self.check(timeout)
        reply = self._endpoint.request("OPTIONS", self._target, {}, None, timeout)
        if not isinstance(reply, Reply):
            return reply
        if reply.status in _UNAVAILABLE:
            return Attempt(Outcome.NOT_TAKEN, f"HTTP {reply.status}", self._endpoint.origin, reply.status)
        return None

    def send(self, outgoing: OutgoingRequest, timeout: float) -> Attempt:
        if not self._health:
            return self._post(outgoing, timeout)
        end = time.monotonic() + timeout
        trouble = self._health.lately(timeout)
        if trouble:
            return trouble
        attempt = self._post(outgoing, end - time.monotonic())
        if self._may_go_again(outgoing, attempt):
            trouble = self._health.now(max(end - time.monotonic(), _LEAST_CHECK))
        elif attempt.outcome is not Outcome.ACCEPTED:
            self._health.doubt()
        if trouble:
            # It did reach the receiver, and may be what made it unwell, so other entries get their turn first.
            detail = f"{attempt.cause}, and then {trouble}"
            return replace(trouble, outcome=Outcome.NOT_TAKEN, cause="unwell after a send", detail=detail, reached=True)
        return attempt

    def _health_checks(self, given: object) -> list[Check]:
        path = health_path(given, None)
        return [Check(path)] if path else []

    def _may_go_again(self, outgoing: OutgoingRequest, attempt: Attempt) -> bool:
        """Whether to disbelieve this outcome, and offer the request again, if the receiver turns out to be unwell."""
        if attempt.outcome in (Outcome.ACCEPTED, Outcome.UNKNOWN):
            return outgoing.repeatable
        return attempt.outcome is Outcome.REJECTED

    def _post(self, outgoing: OutgoingRequest, timeout: float) -> Attempt:
        if outgoing.webhook:
            reply = self._pass_on(outgoing.webhook, outgoing.key, timeout)
        else:
            headers = {"Content-Type": "application/json", **self._headers, "Idempotency-Key": outgoing.key}
            reply = self._endpoint.request("POST", self._target, headers, outgoing.body, timeout)
        return self._judge(reply, outgoing) if isinstance(reply, Reply) else reply

    def _pass_on(self, webhook: Webhook, key: str, timeout: float) -> Reply | Attempt:
        """The receiver's own headers replace the sender's, and the query of its URL comes first."""
        own = {**self._headers, **({"Accept-Encoding": "identity"} if self._statuses.reads_body else {})}
        if not any(name.title() == "Idempotency-Key" for name, dummy in webhook.headers):
            own["Idempotency-Key"] = key
        headers = [*(pair for pair in webhook.headers if pair[0].title() not in own), *own.items()]
        body = None if webhook.method in ("GET", "DELETE") and not webhook.body.size else webhook.body
        return self._endpoint.stream(webhook.method, webhook.target_below(self._target), headers, body, timeout)

    def _judge(self, reply: Reply, outgoing: OutgoingRequest) -> Attempt:
        outcome, cause = self._statuses.judge(reply, of_webhook=outgoing.webhook is not None)
        compressed = reply.headers.get("Content-Encoding", "identity") != "identity"  # A webhook's sender can allow it.
        secrets = [*self._secrets, *(outgoing.webhook.secrets if outgoing.webhook else ())]
        words = "" if compressed else excerpt(reply.text, secrets)
        if 300 <= reply.status < 400:
            words = "a redirect, which is never followed"
            if outcome is Outcome.UNKNOWN:
                words += ". If it means success, list it in receiver.outcomes.accepted"
        pause = retry_after(reply) if outcome is Outcome.NOT_TAKEN else None
        detail = f"{self._endpoint.origin}: {words}" if words else self._endpoint.origin
        return Attempt(outcome, cause, detail, reply.status, pause or 0.0)
