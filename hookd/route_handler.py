"""What taking a hook has in common for both modes of a route."""

from __future__ import annotations

import random
import time
from abc import ABC, abstractmethod
from functools import lru_cache

from aiohttp import web

from .access import Token
from .config import Route
from .intake import Intake
from .listener import Connection
from .reading import Refused, not_stored
from .recent_ids import repeatable_id
from .writer import StoreResult


class RouteHandler(ABC):
    methods: tuple[str, ...]

    def __init__(self, route: Route, intake: Intake, token: Token) -> None:
        self.route = route
        self._intake = intake
        self._token = token
        self._ids = random.Random()  # Unique is enough, and os.urandom would be a system call for each hook.

    @abstractmethod
    async def take(self, request: web.BaseRequest, connection: Connection, path: str) -> web.StreamResponse:
        """Store the hook and acknowledge it, or raise Refused. `path` is what follows the route's own."""

    def _require_method(self, request: web.BaseRequest) -> None:
        if request.method not in self.methods:
            allowed = ", ".join(self.methods)
            raise Refused(405, f"Hooks are sent by {allowed}.", {"Allow": allowed})

    def _new_id(self, request: web.BaseRequest, delivery_id: str = "") -> str:
        if self.route.dedupe_for:
            own = self.route.dedupe_header
            known = request.headers.get(own) if own else delivery_id or request.headers.get("Idempotency-Key")
            if known:
                return repeatable_id(known)
        return f"{self._ids.getrandbits(96):024x}"

    def _answer(self, store_result: StoreResult) -> web.StreamResponse:
        if store_result.refusal:
            raise not_stored(store_result.refusal)
        return self.route.reply.response(store_result.id, store_result.is_repeat)


def stamp() -> str:
    """The time in RFC 3339 with microseconds, several times as fast as from `datetime`."""
    digits = str(time.time_ns())
    return f"{_clock(digits[:-9])}.{digits[-9:-3]}+00:00"


@lru_cache(maxsize=1)
def _clock(seconds: str) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(int(seconds or 0)))
