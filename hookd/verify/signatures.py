"""The schemes that sign the body with an HMAC, some of them together with the time."""

from __future__ import annotations

import base64
import hmac
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from aiohttp import web
from multidict import CIMultiDict

from ...plugins.module_utils._common.errors import RecoveryError
from ...plugins.module_utils._delivery.webhook import Body, Webhook
from .scheme import Headers, Identity, Proof, Scheme, Unverified, as_sent, json_texts, required


class _Signature(Scheme):
    header = ""
    prefix = ""
    algorithm = "sha256"
    encoding = "hex"

    def __init__(self, secrets: Sequence[str], options: Mapping[str, Any]) -> None:
        self._macs = [hmac.new(self._key(secret), digestmod=self.algorithm) for secret in secrets]

    def proof(self, headers: Headers, query: str) -> Proof:
        return Proof([required(headers, self.header).removeprefix(self.prefix)])

    def confirm(self, proof: Proof, body: Body) -> None:
        if self._signer(proof, body) is None:
            raise Unverified(f"{self.header} does not match. The secret differs, or the body was changed on the way.")

    def _key(self, secret: str) -> bytes:
        return as_sent(secret)

    def _signer(self, proof: Proof, body: Body) -> hmac.HMAC | None:
        """The secret that made one of the signatures."""
        for mac in self._macs:
            expected = self._sign(mac, proof.signed_first, body)
            for offered in proof.signatures:
                if offered.isascii() and hmac.compare_digest(
                    offered.lower() if self.encoding == "hex" else offered, expected
                ):
                    return mac
        return None

    def _sign(self, mac: hmac.HMAC, signed_first: str, body: Body) -> str:
        mac = mac.copy()
        if signed_first:
            mac.update(as_sent(signed_first))
        for chunk in body.chunks():
            mac.update(chunk)
        return mac.hexdigest() if self.encoding == "hex" else base64.b64encode(mac.digest()).decode()


class Github(_Signature):
    name = "github"
    header = "X-Hub-Signature-256"
    prefix = "sha256="


class Shopify(_Signature):
    name = "shopify"
    header = "X-Shopify-Hmac-Sha256"
    encoding = "base64"
    id_headers = ("X-Shopify-Webhook-Id",)


class Hmac(_Signature):
    name = "hmac"
    takes = ("header", "algorithm", "encoding", "prefix")

    def __init__(self, secrets: Sequence[str], options: Mapping[str, Any]) -> None:
        self.header = options.get("header") or "X-Signature"
        self.algorithm = options.get("algorithm", self.algorithm)
        self.encoding = options.get("encoding", self.encoding)
        self.prefix = options.get("prefix", f"{self.algorithm}=")
        super().__init__(secrets, options)


class _TimedSignature(_Signature):
    takes = ("tolerance",)
    signs_time = True

    def __init__(self, secrets: Sequence[str], options: Mapping[str, Any]) -> None:
        super().__init__(secrets, options)
        self._tolerance: float = options.get("tolerance", 300)

    def signed_now(self, webhook: Webhook) -> Webhook:
        as_received = (
            (name, value.encode("latin-1").decode("utf-8", "surrogateescape")) for name, value in webhook.headers
        )
        fresh = CIMultiDict(self._fresh_headers(CIMultiDict(as_received), webhook.body, str(int(time.time()))))
        kept = [(name, value) for name, value in webhook.headers if name not in fresh]
        return webhook._replace(
            headers=kept + [(name, as_sent(text).decode("latin-1")) for name, text in fresh.items()]
        )

    def _fresh_headers(self, headers: Headers, body: Body, now: str) -> dict[str, str]:
        raise NotImplementedError

    def _recent(self, stamp: str) -> str:
        if not re.fullmatch(r"[0-9]{1,12}", stamp):
            raise Unverified("The signature's time is not in whole seconds.")
        if 0 < self._tolerance < abs(time.time() - int(stamp)):
            raise Unverified(f"The signature's time is over {self._tolerance:g} s from this host's clock.")
        return stamp


class Stripe(_TimedSignature):
    name = "stripe"
    header = "Stripe-Signature"

    def proof(self, headers: Headers, query: str) -> Proof:
        items = [item.strip().partition("=") for item in required(headers, self.header).split(",")]
        stamp = self._recent(next((value for key, dummy, value in items if key == "t"), ""))
        return Proof([value for key, dummy, value in items if key == "v1"], f"{stamp}.")

    def identify(self, headers: Headers, body: Body) -> Identity:
        event = json_texts(body)
        return Identity(event.get("id", ""), event.get("type", ""))

    def _fresh_headers(self, headers: Headers, body: Body, now: str) -> dict[str, str]:
        return {self.header: ",".join([f"t={now}", *(f"v1={self._sign(mac, f'{now}.', body)}" for mac in self._macs)])}


class Slack(_TimedSignature):
    name = "slack"
    header = "X-Slack-Signature"
    reply_body = ""  # Slack would show any other to the person who typed a slash command.
    _TIME = "X-Slack-Request-Timestamp"

    def proof(self, headers: Headers, query: str) -> Proof:
        self._recent(required(headers, self._TIME))
        return self._offered(headers)

    def identify(self, headers: Headers, body: Body) -> Identity:
        event = json_texts(body)
        if event.get("type") == "url_verification" and "challenge" in event:
            return Identity(handshake=web.json_response({"challenge": event["challenge"]}))
        return Identity(event.get("event_id", ""), event.get("type", ""))

    def _offered(self, headers: Headers) -> Proof:
        return Proof([required(headers, self.header).removeprefix("v0=")], f"v0:{required(headers, self._TIME)}:")

    def _fresh_headers(self, headers: Headers, body: Body, now: str) -> dict[str, str]:
        """The header holds one signature only, so during a rotation it keeps to the secret that Slack used."""
        mac = self._macs[0]
        with suppress(Unverified):
            mac = self._signer(self._offered(headers), body) or mac
        return {self._TIME: now, self.header: f"v0={self._sign(mac, f'v0:{now}:', body)}"}


class Standard(_TimedSignature):
    """Standard Webhooks, with a shared secret."""

    name = "standard"
    header = "webhook-signature"
    encoding = "base64"
    id_headers = ("webhook-id",)

    def handshake(self, headers: Headers) -> web.Response | None:
        """The answer is made with a key of its own, so it is of no use for signing an event."""
        challenge = headers.get("webhook-challenge")
        if not challenge:
            return None
        key = self._macs[0].copy()
        key.update(b"wev-v1")
        answer = base64.b64encode(hmac.digest(key.digest(), as_sent(challenge), "sha256")).decode()
        return web.Response(status=204, headers={"webhook-challenge-response": f"v1,{answer}"})

    def proof(self, headers: Headers, query: str) -> Proof:
        signatures = [item[3:] for item in required(headers, self.header).split() if item.startswith("v1,")]
        stamp = self._recent(required(headers, "webhook-timestamp"))
        return Proof(signatures, f"{required(headers, 'webhook-id')}.{stamp}.")

    def _key(self, secret: str) -> bytes:
        encoded = secret.removeprefix("whsec_").rstrip("=")
        with suppress(ValueError):
            if key := base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True):
                return key
        raise RecoveryError("secret must be base64, as a rule after `whsec_`. Public keys (`whpk_`) are not supported.")

    def _fresh_headers(self, headers: Headers, body: Body, now: str) -> dict[str, str]:
        message_id = headers.get("webhook-id", "")
        signatures = " ".join(f"v1,{self._sign(mac, f'{message_id}.{now}.', body)}" for mac in self._macs)
        return {"webhook-id": message_id, "webhook-timestamp": now, self.header: signatures}
