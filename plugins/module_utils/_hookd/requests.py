"""Stored requests, as the results of modules show them."""

from __future__ import annotations

import base64
import codecs
import os
from contextlib import suppress
from typing import Any

from .._common.text import printable
from .._common.times import format_seconds
from .._delivery.webhook import Body, Webhook
from .._journal.formats.entry import Entry
from .stored_webhook import DamagedWebhook, idempotency_key, read_webhook

_MOST_SHOWN_BYTES = 64 << 10


def describe_request(route_path: str, entry: Entry, payloads: bool) -> dict[str, Any]:
    request = {"route": os.path.basename(route_path), "received": entry.time and format_seconds(entry.time)}
    if not entry.is_webhook:
        request.update(bytes=len(entry.body), idempotency_key=printable(entry.caller_key or entry.id))
        return {**request, "body": entry.body.decode()} if payloads else request
    try:
        webhook = read_webhook(entry, route_path)
    except DamagedWebhook as error:
        return {**request, "bytes": None, "idempotency_key": None, "damaged": str(error)}
    request.update(
        bytes=webhook.body.size,
        idempotency_key=idempotency_key(webhook),
        method=webhook.method,
        event=printable(str(entry.fields.get("event") or "")) or None,
    )
    return {**request, **_payload(webhook)} if payloads else request


def _payload(webhook: Webhook) -> dict[str, Any]:
    """Headers, the path and the query can hold secrets, so they count as payload."""
    start, cut = _start(webhook.body), webhook.body.size > _MOST_SHOWN_BYTES
    shown = {"path": webhook.path, "query": webhook.query, "headers": webhook.header_texts(), "truncated": cut}
    with suppress(UnicodeDecodeError):
        return {**shown, "body": codecs.getincrementaldecoder("utf-8")().decode(start, final=not cut)}
    return {**shown, "body_base64": base64.b64encode(start).decode()}


def _start(body: Body) -> bytes:
    start = b""
    for chunk in body.chunks():
        start += chunk
        if len(start) >= _MOST_SHOWN_BYTES:
            break
    return start[:_MOST_SHOWN_BYTES]
