"""Which dead letters a replay takes, and where each goes. A dry run and the survey go by the same answers."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from .._queues.jobs.exclusions import Exclusions
from .._queues.options import InfoOptions, ReplayOptions
from .finding.layout import FailureQueue, Layout, Origin
from .protocol.channel import Route
from .protocol.dead_letter import DeadLetter
from .server.broker import Broker
from .server.routing import OWN_PREFIX


class Choice(NamedTuple):
    queue: str
    route: Route | None  # With which it is to arrive there.


class Selection:
    def __init__(self, broker: Broker, layout: Layout, options: ReplayOptions | InfoOptions) -> None:
        self._broker, self._layout, self._destination = broker, layout, options.destination
        self._exclusions = Exclusions(options)
        self._names_causes = options.cause_ids is not None
        self._why_unusable = lru_cache(maxsize=4096)(self._ask_about)

    def takes_from(self, source: FailureQueue) -> bool:
        """Someone may have parked messages on purpose, so their queue or their cause must be named."""
        return source.is_named or self._names_causes

    def choose(self, letter: DeadLetter, origin: Origin, source: FailureQueue) -> Choice | str:
        """For one that passes the filters. Text is the reason why it stays."""
        if origin.queue is not None and not self._layout.is_ours(origin.queue, source):
            return "other_queue"
        queue = self._destination or origin.queue
        # Bindings alone can make a work queue whose workers are down look like a dead-letter queue.
        if queue is None or not (origin.is_recorded or source.is_named or source.by_name or letter.error):
            return "no_origin"
        if len(self._layout.failures) > 1 and self._is_further_copy(letter, origin, source):
            return "further_copy"
        route = origin.route
        if route and origin.queue and queue != origin.queue and route.key == origin.queue.encode():
            route = None  # The key was only the name of its queue.
        return self._why_unusable(queue) or self._exclusions.reason(letter) or Choice(queue, route)

    def _is_further_copy(self, letter: DeadLetter, origin: Origin, source: FailureQueue) -> bool:
        """An exchange can pass one failure to several queues. Every run takes it from the same one of them."""
        exchange, key = (part.decode("utf-8", "replace") for part in (letter.stored.exchange, letter.stored.key))
        if not exchange or exchange.startswith(OWN_PREFIX):  # A look or a restore may have sent it since.
            described = self._broker.describe(origin.queue or "") if letter.deaths else None
            exchange = (described and described.dead_letter_exchange) or ""
        routing, failures = self._layout.routing, self._layout.failures
        reach = routing.reach(exchange, key) if routing else None
        if routing and reach and not reach.is_exact:
            reach = routing.reach_with(exchange, key, letter.stored.headers)
        if not (reach and reach.is_exact and len(reach.queues) > 1 and source.name in reach.queues):
            return False
        return min((failures[name] for name in reach.queues if name in failures), key=_preference) is not source

    def _ask_about(self, queue: str) -> str | None:
        layout = self._layout
        if queue in layout.unavailable:
            return "queue_down"
        if queue in layout.counts or queue in layout.passive:
            return None
        return None if not self._broker.management and self._broker.visible_counts(queue) else "no_queue"


def _preference(queue: FailureQueue) -> tuple[bool, bool, bool, int, str]:
    """The user's choice comes first, and then the queue that is most clearly one work queue's own."""
    is_chosen = queue.is_taken_whole or (queue.is_named and not queue.has_single_owner)
    return not is_chosen, not queue.is_named, not queue.by_name, len(queue.owners), queue.name
