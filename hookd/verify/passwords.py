"""The schemes in which the sender shows the secret itself. It is then taken out of the request."""

from __future__ import annotations

import base64
import hashlib
import hmac
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote_plus, unquote_to_bytes

from ...plugins.module_utils._common.errors import RecoveryError
from .scheme import Headers, Proof, Scheme, Unverified, as_sent, required


class _Password(Scheme):
    def __init__(self, secrets: Sequence[str], options: Mapping[str, Any]) -> None:
        # Digests are compared, so that the time does not even tell a secret's length.
        self._digests = [hashlib.sha256(as_sent(secret)).digest() for secret in secrets]

    def _check(self, what: str, *offered: bytes) -> Proof:
        digests = [hashlib.sha256(one).digest() for one in offered]
        if not sum(hmac.compare_digest(digest, known) for digest in digests for known in self._digests):
            raise Unverified(f"{what} is wrong.")
        return Proof()


class Gitlab(_Password):
    name = "gitlab"
    secret_header = "X-Gitlab-Token"

    def proof(self, headers: Headers, query: str) -> Proof:
        return self._check(self.secret_header, as_sent(required(headers, self.secret_header)))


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

    def _is_ours(self, pair: str) -> bool:
        return unquote_plus(pair.partition("=")[0]) == self._param
