"""What a replay, a flush and a restore share: walking sorted sets, and moving the chosen members in batches."""

from __future__ import annotations

import json
import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, Generic, NamedTuple, TypeVar, Union

from ..._common.errors import Stopped
from ..._queues.runs.run import Run
from ..._queues.runs.transfer import Transfer
from ..frameworks.installation import number
from ..server import LARGEST_PAGE, Server
from ..storage import StoredRun
from ..walk import Entry, Walk

_SECONDS_FOR_A_SCRIPT = 0.015  # No other client is served meanwhile.
Place = TypeVar("Place")  # A batch has jobs of one place.
Detail = TypeVar("Detail")
# For a member that passes the filters: the reason why it stays, or else its place, itself, and what moving it needs.
Choice = Union[str, tuple[Place, Entry, Detail]]


class Source(NamedTuple):
    key: str
    top: float


class Mover(Transfer, Generic[Place, Detail]):
    counter = "moved"  # The field of the stored run that counts the moves.

    def __init__(
        self, server: Server, stored: StoredRun, seconds_left: Callable[[], float], rate: float | None
    ) -> None:
        super().__init__(Run(stored.id))
        server.require_primary()
        self.server, self.stored, self._seconds_left = server, stored, seconds_left
        self._chosen: list[tuple[Place, Entry, Detail]] = []
        self._pages: Iterator[list[tuple[Place, Entry, Detail]]] = iter(())
        self._walk: Walk | None = None
        self._unread = 0
        self._counting = self._is_held_up = False
        self._rate = rate
        self._most = 1

    @abstractmethod
    def sources(self) -> list[Source]:
        """Read the run, and say what is left of it to walk."""

    @abstractmethod
    def choose(self, source: str, page: Sequence[Entry], walk: Walk, for_a_count: bool) -> list[Choice[Place, Detail]]:
        """Unless it is `for_a_count`, what only the script would leave may be chosen."""

    @abstractmethod
    def request(self, place: Place, batch: list[tuple[Place, Entry, Detail]]) -> tuple[str, dict[str, Any]]:
        """A script, and its request for this batch or for the start of it."""

    @abstractmethod
    def reload(self) -> None:
        """Another task has changed the run."""

    def head_start(self, source: Source) -> Iterator[list[tuple[Place, Entry, Detail]]]:
        """Batches before the walk. Their entries have only a score, up to which the script takes the lowest members."""
        return iter(())

    def plan(self, exactly: Callable[[int], bool]) -> None:
        sources, self._chosen = self.sources(), []
        self.counts.excluded.clear()
        most = self.server.total([("ZCOUNT", key, "-inf", repr(top)) for key, top in sources])
        self.counts.remaining = self._unread = most
        if exactly(most):
            self.counts.remaining = sum(map(len, self._read(sources, for_a_count=True)))
            self._pages = self._read_again(sources, most)
        else:
            self._pages = self._read(sources)
            self.has_more()

    def has_more(self) -> bool:
        while not self._chosen:
            page = next(self._pages, None)
            self._chosen, self._unread = (page, self._unread) if page is not None else ([], 0)
            self.counts.remaining = self._unread + len(self._chosen)
            if page is None:
                return False
        return True

    def move(self, allowed: Callable[[], int]) -> None:
        if self._rate:  # The hosts of a run share it.
            next_at = number(self.server.ask("HGET", self.stored.key, "next_at")) or 0
            self.run.seconds_to_wait = next_at - self.server.now()
        place = self._chosen[0][0]
        batch = list(takewhile(lambda one: one[0] == place, self._chosen[: min(allowed(), self._most)]))
        if not batch:
            return
        stored, (script, request) = self.stored, self.request(place, batch)
        request.update(run=stored.key, run_id=stored.id, record=stored.text, counter=self.counter)
        request.update(count=getattr(stored.counters, self.counter))
        sent = len(request["jobs"])
        if self._walk is None:
            request.update(jobs=[], lowest=sent, up_to=batch[0][1][1])
        if self._rate:
            request.update(next_at=repr(self.server.now() + sent / self._rate))
        left = self._run_script(script, request, sent)
        if left is None:
            self.reload()
            return
        reasons, moved = Counter(left), sent - len(left)
        del self._chosen[:sent]
        if self._walk:
            self._walk.removed(moved + reasons.pop("gone", 0))
            self.counts.excluded += reasons
        elif left:  # The walk will come to these.
            self._unread += len(left) + len(self._chosen)
            self._chosen, self._is_held_up = [], True
        stored.counters = stored.counters._replace(**{self.counter: request["count"] + moved})
        self.counts.moved += moved
        self.counts.remaining = self._unread + len(self._chosen)
        self.run.add(moved)

    def finish(self, stopped: str | None) -> None:
        """So far `remaining` also counts what the filters would leave."""
        if stopped not in (None, "deadline"):
            self._counting = True
            with suppress(Stopped):
                remaining = len(self._chosen)
                for page in self._pages:
                    remaining += len(page)
                    self.counts.remaining = remaining + self._unread
                self.counts.remaining = remaining

    def sleep(self, seconds: float) -> None:
        """It keeps the connection in use, which a server's `timeout` would close."""
        while seconds > 0:
            time.sleep(min(seconds, 1))
            seconds -= 1
            if seconds > 0:
                self.server.ask("EXISTS", self.stored.key)

    def _run_script(self, script: str, request: dict[str, Any], jobs: int) -> list[str] | None:
        """The time that it takes sets the size of the next batch, since servers and payloads differ so much."""
        text = json.dumps(request, ensure_ascii=False, separators=(",", ":"))
        start = time.monotonic()
        left: list[str] | None = self.server.ask("EVAL", script, 0, text)
        # A slow network is not the server's time, and its delays vary.
        seconds = max(1e-6, time.monotonic() - start - 1.5 * self.server.round_trip)
        self._most = max(1, min(LARGEST_PAGE, 2 * self._most, int(jobs * _SECONDS_FOR_A_SCRIPT / seconds)))
        return left

    def _read(self, sources: list[Source], for_a_count: bool = False) -> Iterator[list[tuple[Place, Entry, Detail]]]:
        for source in sources:
            self._walk, self._is_held_up = None, for_a_count
            for batch in takewhile(lambda batch: not (self._is_held_up or self._counting), self.head_start(source)):
                self._unread = max(0, self._unread - len(batch))
                yield batch
            self._walk = walk = Walk(self.server, *source)
            for page in walk:
                if not self._seconds_left():
                    raise Stopped("deadline")
                choices = self.choose(source.key, page, walk, for_a_count or self._counting)
                self._unread = max(0, self._unread - len(page))
                self.counts.excluded.update(one for one in choices if isinstance(one, str))
                yield [one for one in choices if not isinstance(one, str)]

    def _read_again(self, sources: list[Source], most: int) -> Iterator[list[tuple[Place, Entry, Detail]]]:
        self.counts.excluded.clear()
        self._unread = most
        yield from self._read(sources)
