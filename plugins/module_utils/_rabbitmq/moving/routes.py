"""How a message gets to one queue, and to no other, with the routing key that it had."""

from __future__ import annotations

from functools import lru_cache

from ..protocol.channel import Route
from ..protocol.errors import Refused
from ..server.broker import Broker
from ..server.routing import OWN_PREFIX, Reach
from ..storage.logs import Logs
from ..storage.names import own_name


class Routes:
    def __init__(self, broker: Broker, logs: Logs) -> None:
        self._broker, self._logs = broker, logs
        self._made: set[bytes] = set()
        self.find = lru_cache(maxsize=4096)(self._find)
        self._may_bind = lru_cache(maxsize=None)(self._ask_to_bind)

    def _find(self, queue: str, original: Route | None) -> Route | None:
        """None if the login lacks the rights for it."""
        plain = Route.to_queue(queue)
        if original is None or not original.exchange:
            return plain
        if self._leads_only_to(queue, original) and self._broker.may_publish(original):
            return original
        if original.key == plain.key:
            return plain
        own = Route(own_name("to", queue).encode(), original.key)
        return own if not self._logs.missing_right and self._broker.may_publish(own) and self._may_bind(queue) else None

    def prepare(self, queue: str, route: Route) -> None:
        """The exchange stays for as long as the queue does, since a worker can send its retries there."""
        if route.exchange not in self._made and route.exchange.startswith(OWN_PREFIX.encode()):
            name = route.exchange.decode()
            self._broker.ask("exchange_declare", name, "fanout", durable=True, auto_delete=True)
            self._broker.ask("queue_bind", queue, name)
            self._made.add(route.exchange)

    def _leads_only_to(self, queue: str, route: Route) -> bool:
        management = self._broker.management
        exchange, key = (part.decode("utf-8", "replace") for part in route)
        return management is not None and management.routing.reach(exchange, key) == Reach(frozenset([queue]), True)

    def _ask_to_bind(self, queue: str) -> bool:
        """Removing a binding that does not exist needs the same rights, and changes nothing."""
        try:
            self._broker.ask("queue_unbind", queue, own_name("to", queue), "no such binding")
        except Refused:
            return False
        return True
