"""What every scheme has in common."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from aiohttp import web

from ...plugins.module_utils._delivery.webhook import Body, Webhook

Headers = Mapping[str, str]  # Their names match in any case.
MOST_PARSED_BYTES = 1 << 20  # Parsed JSON can take twenty times its size.


class Unverified(Exception):
    """Its text goes to the sender and into the log, so it holds nothing of the request."""


class Proof(NamedTuple):
    """What the sender offers for a body that is yet to be read."""

    signatures: Sequence[str] = ()
    signed_first: str = ""  # What the signed text has in front of the body.
    secret_hint: str = ""  # Which of the route's secrets the sender has shown, if it shows one.
    signs_form_field: bool = False  # Then only the value of the form's field `payload` is signed.


class Identity(NamedTuple):
    delivery_id: str = ""  # The same when the sender repeats the request.
    event: str = ""
    handshake: web.Response | None = None  # The answer to a request that is no event.


class Scheme:
    """By itself, it stands for a route that verifies nothing, and knows the usual senders' headers."""

    name = ""
    takes: tuple[str, ...] = ()  # Its options, besides `secret`.
    signs_time = False
    reply_body: str | None = None
    challenge = ""  # For the header WWW-Authenticate.
    # Not X-WC-Webhook-Delivery-ID, which WooCommerce makes from the time: all events of one second share it.
    id_headers: tuple[str, ...] = (
        *("X-GitHub-Delivery", "X-Shopify-Webhook-Id", "webhook-id"),
        *("svix-id", "X-Gogs-Delivery"),
    )
    event_headers: tuple[str, ...] = (
        *("X-GitHub-Event", "X-Gitlab-Event", "X-Shopify-Topic"),
        *("X-Event-Key", "X-Gogs-Event", "X-WC-Webhook-Topic"),
    )
    secret_header = ""  # The one that holds the secret itself, and is never stored.

    def __init__(self, secrets: Sequence[str], options: Mapping[str, Any]) -> None:
        """Raises RecoveryError, with a text that starts with the option's name."""

    def handshake(self, headers: Headers) -> web.Response | None:
        """The answer to a handshake that comes without a proof."""
        return None

    def proof(self, headers: Headers, query: str) -> Proof:
        """Check all that can be checked without the body. Raises Unverified."""
        return Proof()

    def confirm(self, proof: Proof, body: Body) -> None:
        """Raises Unverified."""

    def identify(self, headers: Headers, body: Body) -> Identity:
        """Only for a request that has been confirmed."""
        return Identity(first_of(headers, self.id_headers), first_of(headers, self.event_headers))

    def stored_query(self, query: str) -> str:
        return query

    def echoes(self, headers: Headers, query: str) -> list[str]:
        """The names of other headers into which a proxy has copied the secret."""
        return []

    def signed_now(self, webhook: Webhook) -> Webhook:
        return webhook

    def with_secret(self, webhook: Webhook, hint: object, receiver_query: str) -> Webhook:
        """With the secret that was not stored: the one that the sender showed, or else the newest."""
        return webhook


def first_of(headers: Headers, names: Sequence[str]) -> str:
    for name in names:
        if value := headers.get(name):
            return value
    return ""


def required(headers: Headers, name: str) -> str:
    value = headers.get(name)
    if not value:
        raise Unverified(f"The header {name} is missing.")
    return value


def as_sent(text: str) -> bytes:
    """The bytes that aiohttp made the text from."""
    return text.encode("utf-8", "surrogateescape")


def json_object(body: Body) -> dict[str, object]:
    """Empty for any other body, and for one that is too large to parse."""
    try:
        parsed = json.loads(body.read()) if body.size <= MOST_PARSED_BYTES else None
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def text_at(parsed: object, *names: str) -> str:
    """Empty if there is no text under these keys."""
    for name in names:
        parsed = parsed.get(name) if isinstance(parsed, dict) else None
    return parsed if isinstance(parsed, str) else ""


def id_in_body(body: Body, parsed: object, name: str) -> str:
    """A body that is too large to parse is known by its digest."""
    if body.size <= MOST_PARSED_BYTES:
        return text_at(parsed, name)
    digest = hashlib.sha256()
    for chunk in body.chunks():
        digest.update(chunk)
    return digest.hexdigest()
