"""The schemes that sign the body with an HMAC."""

from __future__ import annotations

import base64
import hmac
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote_to_bytes

from ...plugins.module_utils._delivery.webhook import Body
from .scheme import MOST_PARSED_BYTES, Headers, Proof, Scheme, Unverified, as_sent

_FORM_FIELD = b"payload="


class Signature(Scheme):
    headers: tuple[str, ...] = ()  # Where the senders that use the scheme put the signature. The first found counts.
    prefix = ""
    algorithm = "sha256"
    encoding = "hex"

    def __init__(self, secrets: Sequence[str], options: Mapping[str, Any]) -> None:
        self._macs = [hmac.new(as_sent(secret), digestmod=self.algorithm) for secret in secrets]

    def proof(self, headers: Headers, query: str) -> Proof:
        return Proof([self._signature_in(headers).removeprefix(self.prefix)])

    def confirm(self, proof: Proof, body: Body) -> None:
        if not (self._signer(proof, body) or (proof.signs_form_field and self._signed_form_field(proof, body))):
            raise Unverified("The signature does not match. The secret differs, or the body was changed on the way.")

    def _signed_form_field(self, proof: Proof, body: Body) -> bool:
        """Only if the form has no other field, which would not be signed."""
        form = body.read() if body.size <= MOST_PARSED_BYTES else b""
        if not form.startswith(_FORM_FIELD) or b"&" in form:
            return False
        payload = unquote_to_bytes(form.removeprefix(_FORM_FIELD).replace(b"+", b" "))
        return self._signer(proof, Body.of(payload)) is not None

    def _signature_in(self, headers: Headers) -> str:
        return headers.get(self.headers[0]) or headers[self._header_in(headers)]

    def _header_in(self, headers: Headers) -> str:
        for name in self.headers:
            if headers.get(name):
                return name
        raise Unverified(f"The header {' or '.join(self.headers)} is missing.")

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


class Github(Signature):
    """Also Gitea, Gogs, Bitbucket and Jira. Where GitHub and Gitea fill X-Hub-Signature, they do it with SHA-1."""

    name = "github"
    headers = ("X-Hub-Signature-256", "X-Gogs-Signature", "X-Hub-Signature")
    prefix = "sha256="

    def proof(self, headers: Headers, query: str) -> Proof:
        signatures = [self._signature_in(headers).removeprefix(self.prefix)]
        if "X-Gogs-Signature" in headers and "x-www-form-urlencoded" in headers.get("Content-Type", ""):
            return Proof(signatures, signs_form_field=True)  # Gitea sends that header too.
        return Proof(signatures)


class Shopify(Signature):
    """Also WooCommerce."""

    name = "shopify"
    headers = ("X-Shopify-Hmac-Sha256", "X-WC-Webhook-Signature")
    encoding = "base64"
    id_headers = ("X-Shopify-Webhook-Id",)


class Hmac(Signature):
    name = "hmac"
    takes = ("header", "algorithm", "encoding", "prefix")

    def __init__(self, secrets: Sequence[str], options: Mapping[str, Any]) -> None:
        self.headers = (options.get("header") or "X-Signature",)
        self.algorithm = options.get("algorithm", self.algorithm)
        self.encoding = options.get("encoding", self.encoding)
        self.prefix = options.get("prefix", f"{self.algorithm}=")
        super().__init__(secrets, options)

    def proof(self, headers: Headers, query: str) -> Proof:
        """During a rotation, a sender such as PagerDuty lists several signatures."""
        items = self._signature_in(headers).removeprefix(self.prefix).split(",")
        return Proof([item.strip().removeprefix(self.prefix) for item in items])
