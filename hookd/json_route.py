"""Take a hook on a route with `mode: json`: one JSON object, posted with hookd's token."""

from __future__ import annotations

import json

from aiohttp import web

from ..plugins.module_utils._journal.formats.entry import HEADER_SAFE_KEY, envelope_line
from ..plugins.module_utils._journal.formats.parsing import too_deep
from .listener import Connection
from .reading import Refused, body_at_hand, body_chunks
from .route_handler import RouteHandler, stamp
from .writer import IncomingHook


def _not_a_number(word: str) -> None:
    raise ValueError(word)


_parse = json.JSONDecoder(parse_constant=_not_a_number).decode


class JsonHandler(RouteHandler):
    methods = ("POST",)

    async def take(self, request: web.BaseRequest, connection: Connection, path: str) -> web.StreamResponse:
        self._token.require(request)
        self._require_method(request)
        key = request.headers.get("Idempotency-Key")
        if key and not HEADER_SAFE_KEY.fullmatch(key):
            raise Refused(400, "Idempotency-Key must be at most 255 characters of ASCII.")
        raw = body_at_hand(request, self.route.max_body_bytes)
        if raw is None:
            gathered = bytearray()
            async for chunk in body_chunks(request, connection, self.route.max_body_bytes):
                gathered += chunk
            raw = bytes(gathered)
        try:
            body = raw.decode().removeprefix("\ufeff")
            valid = isinstance(_parse(body), dict) and not too_deep(raw)
        except (ValueError, RecursionError):
            valid = False
        if not valid:
            raise Refused(400, "The body must be one JSON object, in UTF-8.")
        hook_id = self._new_id(request)
        return self._answer(await self._intake.store(IncomingHook(hook_id, envelope_line(hook_id, stamp(), body, key))))
