"""hookd's token."""

from __future__ import annotations

import hmac
import re

from aiohttp import web

from .reading import Refused

_BEARER = re.compile(r"^bearer\s+", re.IGNORECASE)
_CARRIERS = ("X-API-Key", "Authorization")


class Token:
    def __init__(self, text: str | None) -> None:
        self._text = text

    def admits(self, request: web.BaseRequest) -> bool:
        return not self._text or any(self._is_in(request.headers.get(name, "")) for name in _CARRIERS)

    def require(self, request: web.BaseRequest) -> None:
        if not self.admits(request):
            raise Refused(401, "Send hookd's token as X-API-Key or as a bearer token.", {"WWW-Authenticate": "Bearer"})

    def carriers(self, request: web.BaseRequest) -> list[str]:
        """The names of the headers that hold it. One that holds something else is meant for the receiver."""
        if not self._text:
            return []
        headers = request.headers
        return [name for name in _CARRIERS if name in headers and any(map(self._is_in, headers.getall(name)))]

    def _is_in(self, value: str) -> bool:
        if not self._text or not value.isascii():
            return False
        return hmac.compare_digest(value, self._text) or hmac.compare_digest(_BEARER.sub("", value), self._text)
