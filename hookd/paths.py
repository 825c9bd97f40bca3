"""Which route a request's path belongs to, and what the sender has added below the route's own."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence
from urllib.parse import quote, unquote

from aiohttp import web

from .config import OWN_PATHS, WEBHOOK, Route
from .reading import Refused

# Some servers take a backslash for a slash, and drop what follows a semicolon.
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?(?:[/\\;]|\Z)")


class Paths:
    def __init__(self, routes: Sequence[Route], passthrough: bool) -> None:
        # The longest first. Below `/` is everything, which would leave nothing to pass through.
        bases = [(route.path.rstrip("/").split("/"), route) for route in routes if route.path != "/" or not passthrough]
        self._bases = sorted(bases, key=lambda base: -len(base[0]))

    def below(self, request: web.BaseRequest) -> tuple[Route, str] | None:
        """For a path that is not exactly a route's. A JSON route has nothing below it but a trailing slash."""
        if request.path.startswith(OWN_PATHS):
            return None
        segments = request.rel_url.raw_path.split("/")
        for base, route in self._bases:
            rest = segments[len(base) :]
            if list(map(unquote, segments[: len(base)])) == base and (route.mode == WEBHOOK or rest in ([], [""])):
                return route, escaped("/".join(["", *rest]))
        return None


def escaped(part_of_url: str) -> str:
    """What a URL cannot hold as it is gets escaped. All else stays."""
    return quote(part_of_url, string.punctuation, errors="surrogateescape")


def refuse_dot_segments(path: str) -> None:
    """No signature covers the path, and it must not lead out of the receiver's URL."""
    if _DOT_SEGMENT.search(unquote(path)):
        raise Refused(400, "The path must not have `.` or `..` as a part.")
