"""Which queues belong together: a work queue, the queues in which its jobs wait out a delay, and its failures."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from ..protocol.channel import Route
from ..protocol.dead_letter import DeadLetter, Death
from ..server.broker import Counts
from ..server.routing import OWN_PREFIX, Routing
from . import names


@dataclass
class FailureQueue:
    name: str
    owners: list[str]  # The work queues whose failures it is known to get. There may be more, or none.
    is_named: bool = False  # By the user or by a framework. Any other is only counted and looked at.
    has_single_owner: bool = False  # A framework has made it for its one owner.
    is_taken_whole: bool = False  # The user has given its own name, and so means all that is in it.
    by_name: bool = False  # Its name makes it its owner's.


@dataclass
class WorkQueue:
    name: str
    delays: list[str] = field(default_factory=list)  # Those that hold only its jobs.
    failures: list[str] = field(default_factory=list)
    streams: list[str] = field(default_factory=list)  # That get its dead letters.


class Origin(NamedTuple):
    """Where a message failed, and how it had got there."""

    queue: str | None
    route: Route | None = None
    is_recorded: bool = True  # Else it is only the owner of the queue that it is in.


@dataclass
class Layout:
    queues: dict[str, WorkQueue] = field(default_factory=dict)  # Those that the task is about.
    failures: dict[str, FailureQueue] = field(default_factory=dict)
    # Each queue in which messages wait out a TTL, with the work queues that they can go on to.
    delays: dict[str, list[str]] = field(default_factory=dict)
    # Streams, and temporary queues such as those for replies: nobody is meant to empty them.
    passive: dict[str, str] = field(default_factory=dict)
    counts: dict[str, Counts] = field(default_factory=dict)
    unavailable: set[str] = field(default_factory=set)
    in_use: set[str] = field(default_factory=set)  # By another task of this collection.
    is_whole: bool = False  # The task is about the whole virtual host.
    routing: Routing | None = None
    all_failures: dict[str, FailureQueue] = field(default_factory=dict)  # Also those that are not the task's.

    def origin(self, letter: DeadLetter, source: FailureQueue) -> Origin:
        death = self._death_at_work(letter, source)
        route = _route(death.exchange, death.key) if death else None
        framework, stored = letter.framework, letter.stored
        recorded = None
        if framework.exchange:
            recorded = _route(stored.at(framework.exchange[0]), stored.text_at(framework.routing_key))
        queue = framework.origin(stored) if framework.origin else None
        if recorded and not queue:
            queue = self._reached_by(recorded, source)
        queue = queue or (death and (names.delayed_for(death.queue) if death.queue.endswith(".DQ") else death.queue))
        route = recorded or (route if death and death.queue == queue else None)
        if route and route.exchange.startswith(OWN_PREFIX.encode()):  # It has been replayed before.
            before = letter.tracking.get("before")
            route = _route(before.get("exchange"), route.key.decode()) or route if isinstance(before, dict) else route
        if source.has_single_owner and (queue not in self.counts if self.routing else not death or death.is_expiry):
            return Origin(source.owners[0], route if queue in (None, source.owners[0]) else None)
        if queue:
            return Origin(queue, route)
        return Origin(source.owners[0] if len(source.owners) == 1 else None, route, is_recorded=False)

    def is_ours(self, queue: str, source: FailureQueue) -> bool:
        """Whether the task is about the failures of that queue which are in `source`."""
        return self.is_whole or source.is_taken_whole or queue in self.queues

    def _death_at_work(self, letter: DeadLetter, source: FailureQueue) -> Death | None:
        expired = None
        for death in letter.deaths:
            if death.queue == source.name or death.queue in self.all_failures:
                continue
            if not death.is_expiry:
                return death
            is_delay = death.queue in self.delays or letter.recorded_error
            if death.queue in source.owners or not (is_delay or expired):
                expired = death
        return expired

    def _reached_by(self, route: Route, source: FailureQueue) -> str | None:
        exchange, key = route.exchange.decode(), route.key.decode()
        if not exchange:
            return key
        if exchange.startswith(f"{OWN_PREFIX}to."):
            return exchange.removeprefix(f"{OWN_PREFIX}to.")
        reached = (
            self.routing.reach(exchange, key).queues.difference(self.all_failures) if self.routing else frozenset()
        )
        candidates = reached.intersection(source.owners) or reached
        if len(candidates) > 1 and not reached.intersection(source.owners) and source.owners:
            return min(candidates)  # It is not known which, but it is none of this queue's.
        return min(candidates) if len(candidates) == 1 else None


def _route(exchange: object, key: str | None) -> Route | None:
    return _encoded(exchange, key or "") if isinstance(exchange, str) else None


@lru_cache(maxsize=256)
def _encoded(exchange: str, key: str) -> Route | None:
    parts = [part.encode("utf-8", "replace") for part in (exchange, key)]
    return Route(*parts) if max(map(len, parts)) < 256 else None
