"""Pass on the requests that belong to no route, so that hooks can use hookd's address for everything."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

import aiohttp
from aiohttp import web
from yarl import URL

from .config import Config

OF_ONE_HOP = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer"),
    *("transfer-encoding", "upgrade", "host", "expect"),
}


def _end_to_end(headers: Mapping[str, str], also: tuple[str, ...] = ()) -> list[tuple[str, str]]:
    dropped = {*OF_ONE_HOP, *also, *(name.strip() for name in headers.get("Connection", "").lower().split(","))}
    return [(name, value) for name, value in headers.items() if name.lower() not in dropped]


class Proxy:
    def __init__(self, base: str, config: Config) -> None:
        self._base = str(URL(base)).rstrip("/")
        # Callers know hookd's token. If a route knows the same palace's own key, that goes in its place.
        palaces = [route.receiver_options for route in config.routes if route.receiver_options["type"] == "palace"]
        keys = [palace["api_key"] for palace in palaces if palace["url"].strip().rstrip("/") == base]
        self._key = next((key.strip() for key in keys if key), None)
        self._session = aiohttp.ClientSession(
            # Bounded, so that a server that hangs cannot use up the descriptors that hooks need.
            connector=aiohttp.TCPConnector(limit=100, force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=10, sock_read=600),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )

    async def close(self) -> None:
        await self._session.close()

    async def forward(self, request: web.BaseRequest, authorised: bool) -> web.StreamResponse:
        headers = _end_to_end(request.headers)
        if self._key and authorised:
            headers = [*_end_to_end(request.headers, ("x-api-key", "authorization")), ("X-API-Key", self._key)]
        url = URL(self._base + request.rel_url.raw_path_qs, encoded=True)
        body = request.content if request.body_exists else None
        response = web.StreamResponse()
        try:
            async with self._session.request(
                request.method, url, headers=headers, data=body, allow_redirects=False
            ) as upstream:
                response.set_status(upstream.status)
                response.headers.extend(_end_to_end(upstream.headers))
                await response.prepare(request)
                async for chunk in upstream.content.iter_any():
                    await response.write(chunk)
        except (aiohttp.ClientError, asyncio.TimeoutError, ConnectionError) as error:
            if not response.prepared:
                detail = (
                    f"hookd could not pass this request on ({type(error).__name__}), and has not stored it, because it "
                    "belongs to no route."
                )
                return web.json_response({"detail": detail}, status=502)
            if request.transport:
                request.transport.abort()  # So that the caller does not take half a reply for a whole one.
        return response
