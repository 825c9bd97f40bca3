"""The HTTP side: check the token, then store the hook, answer for hookd itself, or pass the request on."""

from __future__ import annotations

import asyncio
import hmac
import json
import random
import re
from collections.abc import Mapping

from aiohttp import web

from ..plugins.module_utils._common.times import now
from ..plugins.module_utils._journal.entry import HEADER_SAFE_KEY, envelope_line
from ..plugins.module_utils._journal.parsing import too_deep
from .config import OWN_PATHS, Config, Route
from .intake import Intake
from .monitor import Monitor
from .proxy import Proxy

_BODY_SECONDS = 30
_BEARER = re.compile(r"^bearer\s+", re.IGNORECASE)


def _not_a_number(word: str) -> None:
    raise ValueError(word)


_parse = json.JSONDecoder(parse_constant=_not_a_number).decode


def _is_token(offered: str, token: str) -> bool:
    return offered.isascii() and hmac.compare_digest(offered, token)


def _refuse(status: int, detail: str, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.json_response({"detail": detail}, status=status, headers=headers)


class Server:
    def __init__(self, config: Config, intakes: Mapping[str, Intake], monitor: Monitor, proxy: Proxy | None) -> None:
        self._config = config
        self._routes = {route.path: (route, intakes[route.name]) for route in config.routes}
        self._monitor = monitor
        self._proxy = proxy
        self._ids = random.Random()  # Unique is enough, and os.urandom would be a system call for each hook.

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path in self._routes and (request.method == "POST" or not self._proxy):
            route, intake = self._routes[request.path]
            response = await self._take_hook(request, route, intake)
            self._monitor.answers[route.name, response.status] += 1
            return response
        if request.path == f"{OWN_PATHS}health":
            return web.json_response(await self._monitor.health())
        if request.path == f"{OWN_PATHS}metrics":
            return web.Response(text=await self._monitor.metrics())
        if not self._proxy or request.path.startswith(OWN_PATHS):
            return _refuse(404, "No route has this path.")
        authorised = self._authorised(request)
        # The palace daemon asks no key for its health, so hooks send none.
        if not authorised and (request.method, request.path) != ("GET", "/health"):
            return self._challenge()
        await _let_body_come(request)
        return await self._proxy.forward(request, authorised)

    def _authorised(self, request: web.BaseRequest) -> bool:
        token = self._config.token
        return (
            not token
            or _is_token(request.headers.get("X-API-Key", ""), token)
            or _is_token(_BEARER.sub("", request.headers.get("Authorization", "")), token)
        )

    def _challenge(self) -> web.Response:
        return _refuse(401, "Send hookd's token as X-API-Key or as a bearer token.", {"WWW-Authenticate": "Bearer"})

    async def _take_hook(self, request: web.BaseRequest, route: Route, intake: Intake) -> web.Response:
        if not self._authorised(request):
            return self._challenge()
        if request.method != "POST":
            return _refuse(405, "Hooks are sent by POST.", {"Allow": "POST"})
        key = request.headers.get("Idempotency-Key")
        if key and not HEADER_SAFE_KEY.fullmatch(key):
            return _refuse(400, "Idempotency-Key must be at most 255 characters of ASCII.")
        try:
            raw = await self._read_body(request)
        except (asyncio.TimeoutError, ConnectionError, web.RequestPayloadError):
            return _refuse(408, f"The body did not arrive whole within {_BODY_SECONDS} s.")
        if raw is None:
            return _refuse(413, f"The body is over the limit of {self._config.max_body_bytes} bytes.")
        try:
            body = raw.decode().removeprefix("\ufeff")
            valid = isinstance(_parse(body), dict) and not too_deep(raw)
        except (ValueError, RecursionError):
            valid = False
        if not valid:
            return _refuse(400, "The body must be one JSON object, in UTF-8.")
        hook_id = f"{self._ids.getrandbits(96):024x}"
        refusal = await intake.store(envelope_line(hook_id, now().isoformat(timespec="microseconds"), body, key))
        if refusal:
            return _refuse(503, f"The hook was not stored: {refusal}", {"Retry-After": "30"})
        return route.reply.response(hook_id)

    async def _read_body(self, request: web.BaseRequest) -> bytes | None:
        """None if it is over the limit."""
        most = self._config.max_body_bytes
        if (request.content_length or 0) > most:
            return None
        if request.content.is_eof():  # It came with the headers, as most do, and needs no timer.
            raw = request.content.read_nowait()
        else:
            await _let_body_come(request)
            raw = await asyncio.wait_for(_read_up_to(request, most + 1), _BODY_SECONDS)
        return raw if len(raw) <= most else None


async def _read_up_to(request: web.BaseRequest, most: int) -> bytes:
    try:
        return await request.content.readexactly(most)
    except asyncio.IncompleteReadError as ended:
        return ended.partial


async def _let_body_come(request: web.BaseRequest) -> None:
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
