"""Celery, for Python. On Redis it keeps no failed message, so there are only waiting ones to count."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..._queues.jobs import json_text
from ..._queues.jobs.message import value_at
from ..server import Server, raw
from .installation import Activity, Installation, name_in

_SEPARATOR = "\x06\x16"
_PRIORITIES = ("", *(f"{between}{step}" for between in (_SEPARATOR, ":") for step in range(1, 10)))


class Celery(Installation):
    name = "celery"
    patterns = ("*_kombu.binding.*",)
    telling_key = re.compile(r"(?P<prefix>.*)_kombu\.binding\.(?!celeryev$|.*\.pidbox$).+", re.DOTALL)
    about_orphans = (
        "Start a worker, which puts them back once their visibility_timeout, by default an hour, has passed."
    )

    def __init__(self, server: Server, prefix: str) -> None:
        super().__init__(server, prefix)
        self._routes: dict[tuple[str, str], str] = {}  # By exchange and routing key: the queue.

    def key(self, name: str) -> str:
        return self.prefix + name

    def claim(self, key: str, queue: str | None) -> bool:
        exchange = key.removeprefix(self.key("_kombu.binding."))
        bindings = [binding.split(_SEPARATOR) for binding in self.server.members(key) if _SEPARATOR in binding]
        self._routes.update({(exchange, binding[0]): binding[-1] for binding in bindings})
        self.queues.update(binding[-1] for binding in bindings)
        return bool(bindings)

    def activity(self, queues: Sequence[str]) -> dict[str, Activity]:
        """A worker waits for messages, or for commands, and nothing says on which queues."""
        if queues:
            unacknowledged = self.server.ask("HLEN", self.key("unacked")) or 0
            self.unseen.append(
                "Celery on Redis keeps no failed message, so its failures are not counted and cannot be replayed. "
                f"Its workers hold {unacknowledged} messages, or did when they died."
            )
        clients = self.server.clients()
        may_have_workers = clients is None or any(
            client.get("cmd") == "brpop" or client.get("psub", "0") != "0" for client in clients
        )
        found = {
            queue: Activity(
                self.server.total([("LLEN", self.key(queue + priority)) for priority in _PRIORITIES]),
                held=None,
                consumers=None if may_have_workers else 0,
            )
            for queue in queues
        }
        for queue, task_id in () if may_have_workers else self._unacknowledged():
            found.setdefault(queue, Activity(held=None, consumers=0)).orphans.append(task_id)
        return found

    def _unacknowledged(self) -> Iterator[tuple[str, str]]:
        """The queue and the id of each. Without an exchange, the routing key is the queue."""
        for page in self.server.scan("HSCAN", self.key("unacked")):
            for tag, text in zip(page[::2], page[1::2]):
                held = json_text.loads(raw(text))
                if isinstance(held, list) and len(held) == 3:
                    headers, exchange, route = value_at(held[0], ("headers",)), str(held[1]), str(held[2])
                    task_id = name_in(headers, "id") if isinstance(headers, dict) else None
                    yield self._routes.get((exchange, route), route), task_id or tag
