"""Finding dead-letter queues that the task's options do not name. Their messages are counted, and never touched."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cached_property

from .broker import Broker
from .management import Binding

_USUAL_SUFFIXES = (".dlq", "_dlq", "-dlq", "_error")  # The last is MassTransit's.
_WILDCARDS = {"*": r"\.[^.]*", "#": r"(\..*)?"}


class Finder:
    def __init__(self, broker: Broker, named: Collection[str]) -> None:
        """`named` are the queues whose purpose the options tell."""
        self._broker, self._named = broker, named

    def dead_letter_queues(self, queue: str, known: Collection[str]) -> list[str]:
        """Those that `queue` has besides `known`. One that a consumer reads is no place where work stays stuck."""
        # A queue that sends its messages back is one in which they wait for a retry.
        found = [] if self._only_delays(queue) else [t for t in self._targets(queue) if queue not in self._targets(t)]
        if not found and not known:
            found = [name for name in (queue + suffix for suffix in _USUAL_SUFFIXES) if self._may_exist(name)]
        return [name for name in found if name not in known and name not in self._named and self._is_unread(name)]

    def _only_delays(self, queue: str) -> bool:
        """What expires from such a queue goes on to a work queue, and has not failed."""
        described = None if queue in self._named else self._broker.describe(queue)
        return described is not None and "message-ttl" in described.settings and self._is_unread(queue)

    def _is_unread(self, queue: str) -> bool:
        counts, described = self._broker.visible_counts(queue), self._broker.describe(queue)
        return counts is not None and not counts.consumers and not (described and described.type == "stream")

    def _may_exist(self, queue: str) -> bool:
        return self._listed is None or queue in self._listed

    @cached_property
    def _listed(self) -> set[str] | None:
        return set(self._broker.management.queue_names()) if self._broker.management else None

    def _targets(self, queue: str) -> list[str]:
        """Where the broker sends what dies in this queue."""
        management, described = self._broker.management, self._broker.describe(queue)
        if not management or not described or "dead-letter-exchange" not in described.settings:
            return []
        # A queue's own argument comes first, and wins over a policy.
        exchange = described.settings["dead-letter-exchange"][0]
        key = described.settings.get("dead-letter-routing-key", [None])[0]
        if not exchange:
            return [key] if key else []
        bindings = [one for one in management.bindings if one.exchange == exchange]
        if key is not None:
            return sorted({one.queue for one in bindings if _takes(one, key)})
        # A dead letter then keeps the key that it came with.
        keys = {one.key for one in management.bindings if one.queue == queue}
        return sorted({one.queue for one in bindings if one.exchange_type != "direct" or one.key in keys})


def _takes(binding: Binding, key: str) -> bool:
    if binding.exchange_type == "topic":
        pattern = "".join(_WILDCARDS.get(word) or re.escape(f".{word}") for word in binding.key.split("."))
        return re.fullmatch(pattern, f".{key}") is not None
    return binding.exchange_type != "direct" or binding.key == key
