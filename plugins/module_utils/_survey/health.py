"""`receiver_health`: find out whether a receiver is up, without delivering anything."""

from __future__ import annotations

import socket
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from .._common.errors import RecoveryError
from .._delivery.exchange import Endpoint, Reply, checked_headers
from .._delivery.options import build_receiver, with_environment
from .._delivery.outcome import Outcome
from .._postgres.connection import connect
from .._postgres.errors import DatabaseError

_CHECK_SECONDS = 4


def check_health(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    receiver = params["receiver"] or {"type": "palace"}
    if params["receiver"] or not params["url"]:
        build_receiver(receiver).close()
    options = with_environment(receiver) if params["receiver"] or not params["url"] else {}
    trouble = _trouble(options, params["url"])
    for dummy in range(1, params["max_consecutive_failures"]):
        if trouble:
            time.sleep(1)
            trouble = _trouble(options, params["url"])
    return {"healthy": trouble is None, "cause": trouble}


def _trouble(options: Mapping[str, Any], url: str | None) -> str | None:
    if url:
        endpoint = Endpoint(url, options, "url")
        return _get(endpoint, endpoint.target, {}, range(200, 300))
    if options["type"] == "palace":
        endpoint = Endpoint(options["url"], options, "receiver.url")
        key = {"X-API-Key": options["api_key"]} if options.get("api_key") else {}
        headers = checked_headers(
            {**options.get("headers", {}), **options.get("secret_headers", {}), **key}, "receiver"
        )
        # A wrong key or path does not heal by waiting, and the first delivery says what is wrong.
        return _get(endpoint, endpoint.target.rstrip("/") + "/health", headers, (*range(200, 429), 501))
    if options["type"] == "http":
        return _knock(options["url"])
    if options["type"] == "pgmq":
        try:
            connect(options, connect_timeout=_CHECK_SECONDS).close()
        except DatabaseError as error:
            return error.reason
    return None


def _get(endpoint: Endpoint, target: str, headers: Mapping[str, str], healthy: range | tuple[int, ...]) -> str | None:
    reply = endpoint.request("GET", target, headers, None, _CHECK_SECONDS)
    if isinstance(reply, Reply):
        return None if reply.status in healthy else f"HTTP {reply.status} ({endpoint.origin})"
    if reply.outcome is Outcome.MISCONFIGURED:
        raise RecoveryError(f"The receiver is misconfigured: {reply}. Correct it and run again.")
    return str(reply)


def _knock(url: str) -> str | None:
    """Any request to a webhook might set it off, so this only connects."""
    parts = urlsplit(url.strip())
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        socket.create_connection((parts.hostname, port), _CHECK_SECONDS).close()
    except OSError as error:
        return f"never connected ({parts.scheme}://{parts.netloc}: {error.strerror or error})"
    return None
