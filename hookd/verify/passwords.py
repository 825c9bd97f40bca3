"""The schemes in which the sender shows the secret itself. It is taken out for storing, and put back for delivery."""

from __future__ import annotations

import base64
import hashlib
import hmac
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote_plus, unquote_to_bytes

from ...plugins.module_utils._common.errors import RecoveryError
from ...plugins.module_utils._delivery.webhook import Webhook
from .scheme import Headers, Proof, Scheme, Unverified, as_sent, required


class _Password(Scheme):
    def __init__(self, secrets: Sequence[str], options: Mapping[str, Any]) -> None:
        self._secrets = [(_hint(secret), secret) for secret in secrets]
        # Digests are compared, so that the time does not even tell a secret's length.
        self._proofs = [
            (hashlib.sha256(as_sent(secret)).digest(), Proof(secret_hint=hint)) for hint, secret in self._secrets
        ]

    def with_secret(self, webhook: Webhook, hint: object, receiver_query: str) -> Webhook:
        secret = next((secret for known, secret in self._secrets if known == hint), self._secrets[0][1])
        return self._put_back(webhook, secret, receiver_query)

    def _put_back(self, webhook: Webhook, secret: str, receiver_query: str) -> Webhook:
        raise NotImplementedError

    def _with_header(self, webhook: Webhook, value: str, *secrets: str) -> Webhook:
        header = (self.secret_header, as_sent(value).decode("latin-1"))
        return webhook._replace(headers=[*webhook.headers, header], secrets=tuple(filter(None, secrets)))

    def _check(self, what: str, *offered: bytes) -> Proof:
        digests = [hashlib.sha256(one).digest() for one in offered]
        proofs = [proof for digest in digests for known, proof in self._proofs if hmac.compare_digest(digest, known)]
        if not proofs:
            raise Unverified(f"{what} is wrong.")
        return proofs[0]


def _hint(secret: str) -> str:
    """Enough to tell a route's secrets apart, and too little to confirm a guess at one."""
    return hashlib.pbkdf2_hmac("sha256", as_sent(secret), b"hookd", 20_000, 2).hex()


class Gitlab(_Password):
    name = "gitlab"
    takes = ("header",)

    def __init__(self, secrets: Sequence[str], options: Mapping[str, Any]) -> None:
        super().__init__(secrets, options)
        self.secret_header = options.get("header") or "X-Gitlab-Token"

    def proof(self, headers: Headers, query: str) -> Proof:
        return self._check(self.secret_header, as_sent(required(headers, self.secret_header)))

    def _put_back(self, webhook: Webhook, secret: str, receiver_query: str) -> Webhook:
        return self._with_header(webhook, secret, secret)


class Basic(_Password):
    name = "basic"
    takes = ("username",)
    secret_header = "Authorization"
    challenge = 'Basic realm="hookd", charset="UTF-8"'

    def __init__(self, secrets: Sequence[str], options: Mapping[str, Any]) -> None:
        if "username" in options:
            secrets = [f"{options['username']}:{secret}" for secret in secrets]
        elif not all(":" in secret for secret in secrets):
            raise RecoveryError("secret must be `user:password`, unless username is given.")
        super().__init__(secrets, options)

    def proof(self, headers: Headers, query: str) -> Proof:
        kind, dummy, encoded = required(headers, self.secret_header).partition(" ")
        try:
            offered = base64.b64decode(encoded.strip(), validate=True) if kind.lower() == "basic" else b""
        except ValueError:
            offered = b""
        return self._check("The user or the password", offered)

    def _put_back(self, webhook: Webhook, secret: str, receiver_query: str) -> Webhook:
        encoded = base64.b64encode(as_sent(secret)).decode()
        return self._with_header(webhook, f"Basic {encoded}", encoded, secret.partition(":")[2])


class Query(_Password):
    name = "query"
    takes = ("param",)

    def __init__(self, secrets: Sequence[str], options: Mapping[str, Any]) -> None:
        super().__init__(secrets, options)
        self._param: str = options.get("param") or "token"

    def proof(self, headers: Headers, query: str) -> Proof:
        value = next((pair.partition("=")[2] for pair in query.split("&") if self._is_ours(pair)), None)
        if value is None:
            raise Unverified(f"The query has no {self._param}.")
        # A `+` is a space to a program that encodes, and a plus to a person who pastes a secret into a URL.
        readings = (unquote_to_bytes(value), unquote_to_bytes(value.replace("+", " ")))
        return self._check(f"The query's {self._param}", *readings)

    def stored_query(self, query: str) -> str:
        return "&".join(pair for pair in query.split("&") if not self._is_ours(pair))

    def echoes(self, headers: Headers, query: str) -> list[str]:
        """Such as X-Original-URL."""
        ours = [pair for pair in query.split("&") if self._is_ours(pair)]
        return [name for name, value in headers.items() if any(pair in value for pair in ours)]

    def _put_back(self, webhook: Webhook, secret: str, receiver_query: str) -> Webhook:
        if any(map(self._is_ours, receiver_query.split("&"))):
            return webhook
        encoded = quote(as_sent(secret), safe="")
        query = "&".join(filter(None, [webhook.query, f"{quote(self._param, safe='')}={encoded}"]))
        return webhook._replace(query=query, secrets=(encoded, secret))

    def _is_ours(self, pair: str) -> bool:
        return unquote_plus(pair.partition("=")[0]) == self._param
