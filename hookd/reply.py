"""How a route acknowledges a hook."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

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


class Reply(NamedTuple):
    status: int
    body: bytes | None  # None for hookd's own, which names the hook's id.
    content_type: str

    def response(self, hook_id: str) -> web.Response:
        body = _QUEUED % hook_id.encode() if self.body is None else self.body
        return web.Response(status=self.status, body=body, headers={"Content-Type": self.content_type})


def parse_reply(given: dict[str, Any] | None, status: int, where: str, body: str | None = None) -> Reply:
    """`status` and `body` are the route's defaults."""
    options = {name: value for name, value in (given or {}).items() if value is not None}
    status = options.get("status", status)
    if not 200 <= status < 300:
        raise RecoveryError(f"{where}.status must be 200 to 299. Any other tells the sender that the hook was lost.")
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
