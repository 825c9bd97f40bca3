"""A whole HTTP request that is to be passed on as it came."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Callable, NamedTuple


class Body(NamedTuple):
    """It can be too large to hold in memory, so it is read in chunks, as often as needed."""

    size: int
    chunks: Callable[[], Iterable[bytes]]

    @classmethod
    def of(cls, data: bytes) -> Body:
        return cls(len(data), lambda: (data,))

    def read(self) -> bytes:
        return b"".join(self.chunks())


class Webhook(NamedTuple):
    id: str
    received: str
    method: str
    query: str  # As in the URL, without the `?`.
    headers: list[tuple[str, str]]  # In order, with repeats. Each character stands for one byte, as in Latin-1.
    body: Body
    path: str = ""  # What the sender added below the route's path. It starts with `/`, and is escaped as in the URL.
    secrets: tuple[str, ...] = ()  # They are in the headers or the query, and a receiver's answer may echo them.

    def target_below(self, receiver_target: str) -> str:
        """The receiver's own path and query come first."""
        path, dummy, query = receiver_target.partition("?")
        query = "&".join(filter(None, [query, self.query]))
        return (path.removesuffix("/") + self.path if self.path else path) + (query and f"?{query}")

    def header_texts(self) -> dict[str, str]:
        """By name in lower case, read as UTF-8, with repeats joined by commas."""
        texts: dict[str, str] = {}
        for name, value in self.headers:
            key, text = name.lower(), value.encode("latin-1").decode(errors="backslashreplace")
            texts[key] = f"{texts[key]}, {text}" if key in texts else text
        return texts
