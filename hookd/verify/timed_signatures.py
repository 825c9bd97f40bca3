"""The schemes that sign the time together with the body, so that a late delivery must be signed afresh."""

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
from .scheme import Headers, Identity, Proof, Unverified, as_sent, first_of, id_in_body, json_object, required, text_at
from .signatures import Signature

_MILLISECONDS = re.compile(r"[0-9]{13}")


class _TimedSignature(Signature):
    takes: tuple[str, ...] = ("tolerance",)
    signs_time = True

    def __init__(self, secrets: Sequence[str], options: Mapping[str, Any]) -> None:
        super().__init__(secrets, options)
        self._tolerance: float = options.get("tolerance", 300)

    def proof(self, headers: Headers, query: str) -> Proof:
        stamp, proof = self._offered(headers, self._header_in(headers))
        if not re.fullmatch(r"[0-9]{1,13}", stamp):
            raise Unverified("The signature's time is not in whole seconds or milliseconds.")
        if 0 < self._tolerance < abs(time.time() - int(stamp) / (1000 if len(stamp) == 13 else 1)):
            raise Unverified(f"The signature's time is over {self._tolerance:g} s from this host's clock.")
        return proof

    def signed_now(self, webhook: Webhook) -> Webhook:
        """Under the names that the sender used, and with the time in its unit."""
        headers = CIMultiDict(
            (name, value.encode("latin-1").decode("utf-8", "surrogateescape")) for name, value in webhook.headers
        )
        fresh: CIMultiDict[str] = CIMultiDict()
        for header in [name for name in self.headers if headers.get(name)] or self.headers[:1]:
            stamp, offered = "", Proof()
            with suppress(Unverified):
                stamp, offered = self._offered(headers, header)
            now = str(int(time.time() * (1000 if _MILLISECONDS.fullmatch(stamp) else 1)))
            fresh.update(self._fresh_headers(headers, header, offered, webhook.body, now))
        kept = [(name, value) for name, value in webhook.headers if name not in fresh]
        return webhook._replace(
            headers=kept + [(name, as_sent(text).decode("latin-1")) for name, text in fresh.items()]
        )

    def _offered(self, headers: Headers, header: str) -> tuple[str, Proof]:
        """The time as it was signed, and the signatures in `header`."""
        raise NotImplementedError

    def _fresh_headers(self, headers: Headers, header: str, offered: Proof, body: Body, now: str) -> dict[str, str]:
        raise NotImplementedError

    def _senders_mac(self, offered: Proof, body: Body) -> hmac.HMAC:
        """For a header that holds one signature only. During a rotation it keeps to the secret that the sender used."""
        return (len(self._macs) > 1 and self._signer(offered, body)) or self._macs[0]


class Stripe(_TimedSignature):
    name = "stripe"
    takes = ("tolerance", "header")
    _WITH_EVENT_ID = ("Stripe-Signature", "Mux-Signature", "WorkOS-Signature")
    headers: tuple[str, ...] = (*_WITH_EVENT_ID, "Calendly-Webhook-Signature", "Persona-Signature")

    def __init__(self, secrets: Sequence[str], options: Mapping[str, Any]) -> None:
        super().__init__(secrets, options)
        self.headers = (options["header"],) if options.get("header") else self.headers

    def identify(self, headers: Headers, body: Body) -> Identity:
        """Another sender's `id` may be that of an order, which many events share."""
        event = json_object(body)
        has_event_id = first_of(headers, self._WITH_EVENT_ID)
        delivery_id = id_in_body(body, event, "id") if has_event_id else first_of(headers, self.id_headers)
        return Identity(delivery_id, text_at(event, "type") or text_at(event, "event"))

    def _offered(self, headers: Headers, header: str) -> tuple[str, Proof]:
        # During a rotation, Persona sends two sets with a space between them.
        items = [item.partition("=") for item in required(headers, header).replace(",", " ").split()]
        stamp = next((value for key, dummy, value in items if key == "t"), "")
        return stamp, Proof([value for key, dummy, value in items if key == "v1"], f"{stamp}.")

    def _fresh_headers(self, headers: Headers, header: str, offered: Proof, body: Body, now: str) -> dict[str, str]:
        """Only Stripe's own libraries are sure to read a list. WorkOS's needs the space that WorkOS sends."""
        macs = self._macs if header == "Stripe-Signature" else [self._senders_mac(offered, body)]
        comma = ", " if ", " in headers.get(header, "") else ","
        return {header: comma.join([f"t={now}", *(f"v1={self._sign(mac, f'{now}.', body)}" for mac in macs)])}


class Slack(_TimedSignature):
    """Also Zoom."""

    name = "slack"
    _ZOOM = "x-zm-signature"
    headers = ("X-Slack-Signature", _ZOOM)
    reply_body = ""  # Slack would show any other to the person who typed a slash command.

    def identify(self, headers: Headers, body: Body) -> Identity:
        event = json_object(body)
        if text_at(event, "type") == "url_verification" and (challenge := text_at(event, "challenge")):
            return Identity(handshake=web.json_response({"challenge": challenge}))
        if text_at(event, "event") == "endpoint.url_validation" and headers.get(self._ZOOM):
            return Identity(handshake=self._answer_zoom(headers, body, text_at(event, "payload", "plainToken")))
        return Identity(id_in_body(body, event, "event_id"), text_at(event, "type") or text_at(event, "event"))

    def _answer_zoom(self, headers: Headers, body: Body, token: str) -> web.Response:
        """The answer is a signature of the token, so it is only given to a request that has been verified."""
        mac = self._macs[0]
        with suppress(Unverified):
            mac = self._senders_mac(self._offered(headers, self._ZOOM)[1], body)
        signature = self._sign(mac, "", Body.of(token.encode(errors="replace")))
        return web.json_response({"plainToken": token, "encryptedToken": signature})

    def _time_header(self, header: str) -> str:
        return "x-zm-request-timestamp" if header == self._ZOOM else "X-Slack-Request-Timestamp"

    def _offered(self, headers: Headers, header: str) -> tuple[str, Proof]:
        stamp = required(headers, self._time_header(header))
        return stamp, Proof([required(headers, header).removeprefix("v0=")], f"v0:{stamp}:")

    def _fresh_headers(self, headers: Headers, header: str, offered: Proof, body: Body, now: str) -> dict[str, str]:
        signature = self._sign(self._senders_mac(offered, body), f"v0:{now}:", body)
        return {self._time_header(header): now, header: f"v0={signature}"}


class Standard(_TimedSignature):
    """Standard Webhooks with a shared secret. Also Svix, and so Clerk and Resend."""

    name = "standard"
    headers = ("webhook-signature", "svix-signature")
    encoding = "base64"

    def __init__(self, secrets: Sequence[str], options: Mapping[str, Any]) -> None:
        """The standard's key is the secret decoded from base64. Polar's can be the secret's own text."""
        if any(secret.startswith(("whpk_", "whsk_")) for secret in secrets):
            raise RecoveryError("secret must be a shared one, such as `whsec_...`. Public keys are not supported.")
        super().__init__(secrets, options)
        self._of_text = self._macs
        self._decoded = [hmac.new(_decoded(secret) or as_sent(secret), digestmod="sha256") for secret in secrets]
        self._macs = [*self._decoded, *self._of_text]

    def handshake(self, headers: Headers) -> web.Response | None:
        """The answer is made with a key of its own, so it is of no use for signing an event."""
        challenge = headers.get("webhook-challenge")
        if not challenge:
            return None
        key = self._macs[0].copy()
        key.update(b"wev-v1")
        answer = base64.b64encode(hmac.digest(key.digest(), as_sent(challenge), "sha256")).decode()
        return web.Response(status=204, headers={"webhook-challenge-response": f"v1,{answer}"})

    def identify(self, headers: Headers, body: Body) -> Identity:
        signed_id = headers.get("webhook-id" if headers.get("webhook-signature") else "svix-id", "")
        return Identity(signed_id, first_of(headers, self.event_headers))

    def _offered(self, headers: Headers, header: str) -> tuple[str, Proof]:
        family = header.removesuffix("signature")
        signatures = [item[3:] for item in required(headers, header).split() if item.startswith("v1,")]
        stamp = required(headers, f"{family}timestamp")
        return stamp, Proof(signatures, f"{required(headers, f'{family}id')}.{stamp}.")

    def _fresh_headers(self, headers: Headers, header: str, offered: Proof, body: Body, now: str) -> dict[str, str]:
        family = header.removesuffix("signature")
        message_id = headers.get(f"{family}id", "")
        macs = self._of_text if self._signer(offered, body) in self._of_text else self._decoded
        signatures = " ".join(f"v1,{self._sign(mac, f'{message_id}.{now}.', body)}" for mac in macs)
        return {f"{family}id": message_id, f"{family}timestamp": now, header: signatures}


def _decoded(secret: str) -> bytes:
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return b""
