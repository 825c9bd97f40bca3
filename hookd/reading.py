"""Read a request's body, within limits of size and time."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from typing import Literal, get_args

from aiohttp import web

from .listener import Connection

_BODY_SECONDS = 30
_SLOWEST = 64 << 10  # Each so many bytes earn a body another second.
_SIGN_OF_LIFE = 16 << 10  # A client that sends less counts as silent.

RefusalStatus = Literal[400, 401, 405, 408, 413, 431, 503]
REFUSALS: tuple[int, ...] = get_args(RefusalStatus)


class Refused(Exception):
    def __init__(self, status: RefusalStatus, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self._headers = headers

    def response(self) -> web.Response:
        return web.json_response({"detail": str(self)}, status=self.status, headers=self._headers)


def not_stored(reason: str) -> Refused:
    return Refused(503, f"The hook was not stored: {reason}", {"Retry-After": "30"})


def body_at_hand(request: web.BaseRequest, most: int) -> bytes | None:
    """The body if it came with the headers, as most do. That needs no timer."""
    if not request.content.is_eof():
        return None
    body = request.content.read_nowait()
    _check_size(len(body), most)
    return body


async def body_chunks(request: web.BaseRequest, connection: Connection, most: int) -> AsyncIterator[bytes]:
    _check_size(request.content_length or 0, most)
    await send_continue(request)
    began, size, counted = time.monotonic(), 0, 0
    while not request.content.at_eof():
        waiting_since, connection.working = time.monotonic(), False
        try:
            allowed = min(_BODY_SECONDS, began + _BODY_SECONDS + size / _SLOWEST - waiting_since)
            chunk = request.content.read_nowait() or await asyncio.wait_for(request.content.readany(), allowed)
        except (asyncio.TimeoutError, ConnectionError, web.RequestPayloadError):
            raise Refused(408, "The body did not arrive whole, or too slowly.") from None
        size += len(chunk)
        _check_size(size, most)
        connection.working, arrived = True, time.monotonic()
        if size - counted >= _SIGN_OF_LIFE:
            connection.heard, counted = arrived, size
        yield chunk
        # The time that hookd took is not held against the client.
        taken = time.monotonic() - arrived
        began, connection.heard = began + taken, connection.heard + taken


async def send_continue(request: web.BaseRequest) -> None:
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise Refused(413, f"The body is over the limit of {most} bytes.")
