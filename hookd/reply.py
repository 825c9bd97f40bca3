"""How a route acknowledges a hook."""

from __future__ import annotations

import json
import re
import time
from email.utils import formatdate
from functools import lru_cache
from http.client import responses
from typing import Any, cast

from aiohttp import web

from ..plugins.module_utils._common.errors import RecoveryError

REPLY_OPTIONS: dict[str, dict[str, Any]] = {
    "status": {"type": "int"},
    "body": {"type": "text_or_json"},
    "content_type": {"type": "str"},
}
_JSON = "application/json"
_WITHOUT_BODY = (204, 205)
# MemPalace's hooks read `queued` and `systemMessage`.
_QUEUED = b'{"queued": true, "id": "%s", "systemMessage": "Stored by hookd, which will deliver it."}'
_REPEAT = b'{"queued": true, "id": "%s", "repeat": true, "systemMessage": "A repeat, which hookd does not send again."}'


class Reply:
    def __init__(self, status: int, body: bytes | None, content_type: str) -> None:
        """Without a body it is hookd's own, which names the hook's id."""
        self.status = status
        self._body = body
        self._head = f"HTTP/1.1 {status} {responses.get(status, 'OK')}\r\nContent-Type: {content_type}\r\n".encode()

    def response(self, hook_id: str, is_repeat: bool) -> web.StreamResponse:
        body = (_REPEAT if is_repeat else _QUEUED) % hook_id.encode() if self._body is None else self._body
        rest = b"\r\n" if self.status == 204 else b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
        return cast(web.StreamResponse, _Acknowledgement(self.status, self._head, rest))


class _Acknowledgement:
    """As much of a response as aiohttp's server uses. Building a real one costs as much as verifying a hook."""

    __slots__ = ("_head", "_rest", "keep_alive", "status")

    def __init__(self, status: int, head: bytes, rest: bytes) -> None:
        self.status = status
        self.keep_alive = True
        self._head = head
        self._rest = rest

    def force_close(self) -> None:
        self.keep_alive = False

    async def prepare(self, request: web.BaseRequest) -> None:
        self.keep_alive = self.keep_alive and request.keep_alive and request.version >= (1, 1)
        closing = b"" if self.keep_alive else b"Connection: close\r\n"
        await request.writer.write_eof(self._head + _date(int(time.time())) + closing + self._rest)

    async def write_eof(self) -> None:
        """`prepare` has sent it all."""


@lru_cache(maxsize=1)
def _date(seconds: int) -> bytes:
    return f"Date: {formatdate(seconds, usegmt=True)}\r\n".encode()


def parse_reply(given: dict[str, Any] | None, status: int, where: str, body: str | None = None) -> Reply:
    """`status` and `body` are the route's defaults."""
    options = {name: value for name, value in (given or {}).items() if value is not None}
    status = options.get("status", status)
    if not 200 <= status < 300:
        raise RecoveryError(
            f"{where}.status must be 200 to 299. Any other status would tell the sender that the hook was not stored."
        )
    if status in _WITHOUT_BODY and options.get("body"):
        raise RecoveryError(f"{where}.body cannot be sent with the status {status}.")
    body = "" if status in _WITHOUT_BODY else options.get("body", body)
    content_type = options.get("content_type", _JSON if body is None or _is_json(body) else "text/plain; charset=utf-8")
    if not re.fullmatch(r"[ -~]+", content_type):
        raise RecoveryError(f"{where}.content_type must be one line of ASCII, such as text/xml.")
    return Reply(status, None if body is None else body.encode(), content_type)


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), (dict, list))
    except ValueError:
        return False
