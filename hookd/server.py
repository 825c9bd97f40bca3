"""The HTTP side: give a request to its route, answer for hookd itself, or pass the request on."""

from __future__ import annotations

from collections.abc import Mapping

from aiohttp import web

from .access import Token
from .config import OWN_PATHS, WEBHOOK, Config
from .intake import Intake
from .json_route import JsonHandler
from .listener import Connection
from .monitor import Monitor
from .paths import Paths
from .proxy import Proxy
from .reading import Refused, send_continue
from .route_handler import RouteHandler
from .webhook_route import WebhookHandler


class Server:
    def __init__(self, config: Config, intakes: Mapping[str, Intake], monitor: Monitor, proxy: Proxy | None) -> None:
        self._token = Token(config.token)
        self._handlers: dict[str, RouteHandler] = {
            route.path: (WebhookHandler if route.mode == WEBHOOK else JsonHandler)(
                route, intakes[route.name], self._token
            )
            for route in config.routes
        }
        self._paths = Paths(config.routes, passthrough=proxy is not None)
        self._monitor = monitor
        self._monitor_is_open = not (config.may_be_public or config.metrics_token)
        self._monitor_tokens = [Token(text) for text in (config.metrics_token, config.token) if text]
        self._proxy = proxy

    async def handle(self, request: web.BaseRequest, connection: Connection) -> web.StreamResponse:
        handler, path = self._handlers.get(request.path), ""
        if handler is None and (below := self._paths.below(request)):
            handler, path = self._handlers[below[0].path], below[1]
        if handler and self._proxy and request.method not in handler.methods:
            handler = None
        try:
            response = await (handler.take(request, connection, path) if handler else self._without_route(request))
        except Refused as refusal:
            response = refusal.response()
        if handler:
            self._monitor.answers[handler.route.name, response.status] += 1
        return response

    async def _without_route(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path == f"{OWN_PATHS}health":
            return web.json_response(await self._monitor.health() if self._may_monitor(request) else {"status": "up"})
        if request.path == f"{OWN_PATHS}metrics":
            if not self._may_monitor(request):
                raise Refused(401, "Send hookd's metrics_token as a bearer token.", {"WWW-Authenticate": "Bearer"})
            return web.Response(text=await self._monitor.metrics())
        if not self._proxy or request.path.startswith(OWN_PATHS):
            return web.json_response({"detail": "No route has this path."}, status=404)
        # The palace daemon asks no key for its health, so hooks send none.
        if (request.method, request.path) != ("GET", "/health"):
            self._token.require(request)
        await send_continue(request)
        return await self._proxy.forward(request, self._token.admits(request))

    def _may_monitor(self, request: web.BaseRequest) -> bool:
        return self._monitor_is_open or any(token.admits(request) for token in self._monitor_tokens)
