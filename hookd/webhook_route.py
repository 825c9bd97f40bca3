"""Take a hook on a route with `mode: webhook`: verify the request, and store it whole."""

from __future__ import annotations

import logging
import math
import time
from functools import partial

from aiohttp import web

from ..plugins.module_utils._delivery.webhook import Body
from ..plugins.module_utils._hookd.stored_webhook import webhook_line
from .access import Token
from .bodies import NoRoom, Upload
from .config import Route
from .intake import Intake
from .listener import Connection
from .paths import escaped, refuse_dot_segments
from .proxy import OF_ONE_HOP
from .reading import Refused, body_at_hand, body_chunks, not_stored
from .recent_ids import addressed_id, is_repeatable
from .route_handler import RouteHandler, stamp
from .verify.scheme import Identity, Proof, Scheme, Unverified
from .writer import IncomingHook

_MOST_IN_LINE = 64 << 10  # A larger body gets a file of its own.
_MOST_HEADER_BYTES = 32 << 10
_LOG_EVERY = 60

_Address = tuple[str, str]  # The path below the route's, and the query.


class WebhookHandler(RouteHandler):
    methods = ("POST", "PUT", "PATCH", "DELETE", "GET")

    def __init__(self, route: Route, intake: Intake, token: Token) -> None:
        super().__init__(route, intake, token)
        self._scheme = route.verify or Scheme((), {})
        self._dropped = {name.lower().encode() for name in (*OF_ONE_HOP, "Content-Length", self._scheme.secret_header)}
        self._logged = -math.inf

    async def take(self, request: web.BaseRequest, connection: Connection, path: str) -> web.StreamResponse:
        if not self.route.verify:
            self._token.require(request)
        self._require_method(request)
        handshake = self._scheme.handshake(request.headers)
        if handshake is not None:
            return handshake
        query = request.raw_path.partition("?")[2]
        if query:
            query = escaped(query)
        if path:
            refuse_dot_segments(path)
        try:
            proof = self._scheme.proof(request.headers, query)
            data = body_at_hand(request, self.route.max_body_bytes)
            if data is None or len(data) > _MOST_IN_LINE:
                return await self._take_in_chunks(request, connection, proof, (path, query), data)
            return await self._take_small(request, proof, (path, query), data)
        except Unverified as error:
            if time.monotonic() - self._logged > _LOG_EVERY:  # Anyone can cause this, so it must not fill the log.
                self._logged = time.monotonic()
                logging.warning("%s: refused a request from %s: %s", self.route.name, request.remote, error)
            challenge = self._scheme.challenge
            raise Refused(401, str(error), {"WWW-Authenticate": challenge} if challenge else None) from None
        except NoRoom as error:
            self._intake.note_refusal(str(error))
            raise not_stored(str(error)) from None

    async def _take_small(
        self, request: web.BaseRequest, proof: Proof, address: _Address, data: bytes
    ) -> web.StreamResponse:
        identity = self._verified(request, proof, Body.of(data))
        if identity.handshake is not None:
            return identity.handshake
        return self._answer(
            await self._intake.store(self._incoming_hook(request, proof, address, identity, data, len(data)))
        )

    async def _take_in_chunks(
        self, request: web.BaseRequest, connection: Connection, proof: Proof, address: _Address, at_hand: bytes | None
    ) -> web.StreamResponse:
        held, upload, handed_over = bytearray(at_hand or b""), None, False
        try:
            if at_hand is None:
                async for chunk in body_chunks(request, connection, self.route.max_body_bytes):
                    held += chunk
                    if len(held) > _MOST_IN_LINE:
                        upload = upload or Upload(self._intake.uploads)
                        await upload.add(held)
                        held = bytearray()
            if upload is None and len(held) <= _MOST_IN_LINE:
                return await self._take_small(request, proof, address, bytes(held))
            upload = upload or Upload(self._intake.uploads)
            await upload.add(held)
            identity = await upload.run(partial(self._verified, request, proof, upload.body))
            if identity.handshake is not None:
                return identity.handshake
            await upload.sync()
            stored = self._intake.store(
                self._incoming_hook(request, proof, address, identity, upload.name, upload.body.size)
            )
            handed_over = True
            return self._answer(await stored)
        finally:
            if upload:
                upload.end(delete=not handed_over)

    def _verified(self, request: web.BaseRequest, proof: Proof, body: Body) -> Identity:
        self._scheme.confirm(proof, body)
        return self._scheme.identify(request.headers, body)

    def _incoming_hook(
        self,
        request: web.BaseRequest,
        proof: Proof,
        address: _Address,
        identity: Identity,
        body: bytes | str,
        size: int,
    ) -> IncomingHook:
        (path, query), scheme = address, self._scheme
        headers, query, event = self._stored_headers(request, query), scheme.stored_query(query), identity.event[:200]
        bare_id = self._new_id(request, identity.delivery_id)
        hook_id = addressed_id(bare_id, path, query) if is_repeatable(bare_id) else bare_id
        line = webhook_line(
            hook_id, stamp(), request.method, query, headers, event, scheme.name, body, size, path, proof.secret_hint
        )
        # Format 2 took no request below the route's path, so none of its ids stands for one.
        id_in_format_2 = "" if path else bare_id
        if isinstance(body, str):
            return IncomingHook(hook_id, line, id_in_format_2, body, size)
        return IncomingHook(hook_id, line, id_in_format_2)

    def _stored_headers(self, request: web.BaseRequest, query: str) -> str:
        """The end-to-end ones, without hookd's own credentials."""
        dropped, also = self._dropped, self._token.carriers(request) + self._scheme.echoes(request.headers, query)
        if "Connection" in request.headers:
            also += ",".join(request.headers.getall("Connection")).split(",")
        if also:
            dropped = dropped | {name.strip().lower().encode("ascii", "replace") for name in also}
        block = b"\n".join([b": ".join(pair) for pair in request.raw_headers if pair[0].lower() not in dropped])
        if len(block) > _MOST_HEADER_BYTES:
            raise Refused(431, f"The headers are over the limit of {_MOST_HEADER_BYTES} bytes.")
        return block.decode("latin-1")
