"""Celery, for Python. On Redis it keeps no failed message, so there are only waiting ones to count."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .installation import Activity, Installation

_SEPARATOR = "\x06\x16"
_PRIORITIES = ("", *(f"{between}{step}" for between in (_SEPARATOR, ":") for step in range(1, 10)))


class Celery(Installation):
    name = "celery"
    patterns = ("*_kombu.binding.*",)
    telling_key = re.compile(r"(?P<prefix>.*)_kombu\.binding\.(?!celeryev$|.*\.pidbox$).+", re.DOTALL)

    def key(self, name: str) -> str:
        return self.prefix + name

    def claim(self, key: str, queue: str | None) -> bool:
        bindings = self.server.members(key)
        found = {binding.rpartition(_SEPARATOR)[2] for binding in bindings if _SEPARATOR in binding}
        self.queues |= found
        return bool(found)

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
        return {
            queue: Activity(
                self.server.total([("LLEN", self.key(queue + priority)) for priority in _PRIORITIES]),
                held=None,
                consumers=None if may_have_workers else 0,
            )
            for queue in queues
        }
