"""Which dead letters a replay takes, and where each goes. A dry run and the survey go by the same answers."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from .._queues.jobs.exclusions import Exclusions
from .._queues.options import InfoOptions, ReplayOptions
from .finding.dead_letter import DeadLetter
from .finding.layout import FailureQueue, Layout, Origin
from .protocol.channel import Route
from .server.broker import Broker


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
        route = origin.route
        if route and origin.queue and queue != origin.queue and route.key == origin.queue.encode():
            route = None  # The key was only the name of its queue.
        return self._why_unusable(queue) or self._exclusions.reason(letter) or Choice(queue, route)

    def _ask_about(self, queue: str) -> str | None:
        layout = self._layout
        if queue in layout.unavailable:
            return "queue_down"
        if queue in layout.counts or queue in layout.passive:
            return None
        return None if not self._broker.management and self._broker.visible_counts(queue) else "no_queue"
