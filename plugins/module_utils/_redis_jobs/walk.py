"""Reading a sorted set in pages, lowest score first, while others add to it and remove from it."""

from __future__ import annotations

import math
from collections.abc import Iterator

from .server import FIRST_PAGE, Server, page_size, raw

Entry = tuple[str, str]  # A member, and its score as the server writes it.


class Walk:
    """A member that stays in the set comes exactly once, however many have one score."""

    def __init__(self, server: Server, key: str, top: float = math.inf) -> None:
        self._server, self._key, self._top = server, key, top
        self._rank = 0  # Of the next member, unless someone else has changed the set.
        self._last: tuple[float, bytes] | None = None
        self._size = FIRST_PAGE

    def __iter__(self) -> Iterator[list[Entry]]:
        while page := self._page():
            self.fit(len(page), sum(len(member) for member, score in page))
            yield page

    def removed(self, count: int) -> None:
        """The caller has removed this many of the members that it was given."""
        self._rank -= count

    def fit(self, count: int, size: int) -> None:
        """That many members took this many bytes to read."""
        self._size = page_size(count, size)

    def _page(self) -> list[Entry]:
        step_back = self._size
        while True:
            # The page must begin with a member that has been passed. Otherwise some may have slid past its start.
            start = max(0, self._rank - 1)
            flat = self._server.ask("ZRANGE", self._key, start, start + self._size, "WITHSCORES") or []
            entries = list(zip(flat[::2], flat[1::2]))
            passed = 0
            while self._last and passed < len(entries) and _order(entries[passed]) <= self._last:
                passed += 1
            if start and not passed:
                self._rank, step_back = self._rank - step_back, step_back * 2
                continue
            self._rank = start + len(entries)
            if passed <= self._size:
                break
        page = entries[passed:]
        if page:
            self._last = _order(page[-1])
            if self._last[0] > self._top:
                return [entry for entry in page if float(entry[1]) <= self._top]
        return page


def _order(entry: Entry) -> tuple[float, bytes]:
    return float(entry[1]), raw(entry[0])
