"""Celery, for Python. On Redis it keeps no failed message, so there are only waiting ones to count."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._queues.jobs.job import seconds_of
from ..._queues.messages import json_text
from ..._queues.messages.message import value_at
from ..server import FIRST_PAGE, Server, page_size, pairs, raw
from .installation import Activity, Installation, name_in, number

_SEPARATOR = "\x06\x16"
_PRIORITIES = ("", *(f"{between}{step}" for between in (_SEPARATOR, ":") for step in range(1, 10)))
_CLOCKS_DIFFER_BY = 2  # Seconds. The server gives a client's idle time only in whole ones.
_LATELY = 60
_NEWEST_READ = 1000


class _Held(NamedTuple):
    """A message that a worker has taken and not acknowledged."""

    queue: str
    task_id: str
    eta: float | None  # A worker keeps a task that has a countdown until then.


class _Taken(NamedTuple):
    """From when to when a message can have made its worker stop asking for more."""

    first: float
    last: float  # One with a countdown takes up a place only once it is due.


class Celery(Installation):
    name = "celery"
    patterns = ("*_kombu.binding.*",)
    telling_key = re.compile(r"(?P<prefix>.*)_kombu\.binding\.(?!celeryev$|.*\.pidbox$).+", re.DOTALL)
    about_orphans = (
        "Start a worker, which puts them back once their visibility_timeout, by default an hour, has passed."
    )
    about_no_worker = "no worker is seen to take them"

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
        """No key and no connection says which queues a worker serves, so it shows only in what it takes."""
        if queues:
            unacknowledged = self.server.ask("HLEN", self.key("unacked")) or 0
            self.unseen.append(
                "Celery on Redis keeps no failed message, so its failures are not counted and cannot be replayed. "
                f"Its workers hold {unacknowledged} messages, or did when they died."
            )
        found, next_ones = {}, {}
        for queue in queues:
            lists = [self.key(queue + priority) for priority in _PRIORITIES]
            lengths = self.server.ask_all([("LLEN", key) for key in lists])
            found[queue] = Activity(sum(filter(None, lengths)), held=None)
            next_ones[queue] = [("LINDEX", key, -1) for key, length in zip(lists, lengths) if length]
        unmoved = self.unmoved({queue: commands for queue, commands in next_ones.items() if commands})
        clients, taken = self.server.clients(), self._last_taken()
        busy_since = self._busy_since(clients, [one for some in taken.values() for one in some])
        has_none = clients is not None and not (busy_since or self._may_have_a_ready_worker(clients))
        for queue, one in found.items():
            one.waiting_since = (
                max((last for first, last in taken.get(queue, ())), default=None) if one.active else None
            )
            is_served = any((one.waiting_since or 0) > since - _LATELY for since in busy_since)
            one.consumers = 0 if not is_served and (queue in unmoved or (has_none and not one.active)) else None
        if has_none and unmoved == {queue for queue, one in found.items() if one.active}:
            for held in self._unacknowledged():
                found.setdefault(held.queue, Activity(held=None, consumers=0)).orphans.append(held.task_id)
        return found

    def _busy_since(self, clients: list[dict[str, str]] | None, taken: list[_Taken]) -> list[float]:
        """For each worker that holds all that it may, when it took its last message.

        Its connection for BRPOP has been idle since then. Another client's idle time fits a message only by chance.
        """
        now = self.server.now()
        if clients is None:
            return [now]
        resting = (one for one in clients if one.get("cmd") == "brpop" and "b" not in one.get("flags", ""))
        times = (now - (number(one.get("idle")) or 0) for one in resting)
        spans = [(first - _CLOCKS_DIFFER_BY, last + _CLOCKS_DIFFER_BY) for first, last in taken]
        return [since for since in times if any(first <= since <= last for first, last in spans)]

    def _may_have_a_ready_worker(self, clients: list[dict[str, str]]) -> bool:
        """It keeps asking for messages, and listens for commands from the same host unless remote control is off."""
        listening = {_host(one) for one in clients if one.get("psub", "0") != "0"}
        has_remote_control = self.server.ask("EXISTS", self.key("_kombu.binding.celery.pidbox"))
        return any(
            one.get("cmd") == "brpop"
            and ("b" in one.get("flags", "") or one.get("idle") == "0")
            and (_host(one) in listening or not has_remote_control)
            for one in clients
        )

    def _last_taken(self) -> dict[str, list[_Taken]]:
        """By queue: when its messages were taken, of the newest that are held."""
        times = pairs(self.server.ask("ZREVRANGE", self.key("unacked_index"), 0, _NEWEST_READ - 1, "WITHSCORES"))
        found: dict[str, list[_Taken]] = {}
        tags, most, now = list(times), FIRST_PAGE, self.server.now()
        while tags:
            some, tags = tags[:most], tags[most:]
            texts = self.server.ask("HMGET", self.key("unacked"), *some) or ()
            most = page_size(len(some), sum(len(text or "") for text in texts))
            for tag, held in zip(some, map(self._held, some, texts)):
                if held:
                    first = float(times[tag])
                    last = held.eta if held.eta and first < held.eta <= now else first
                    found.setdefault(held.queue, []).append(_Taken(first, last))
        return found

    def _unacknowledged(self) -> Iterator[_Held]:
        for page in self.server.scan("HSCAN", self.key("unacked")):
            yield from filter(None, map(self._held, page[::2], page[1::2]))

    def _held(self, tag: str, text: str | None) -> _Held | None:
        """Without an exchange, the routing key is the queue."""
        held = json_text.loads(raw(text or ""))
        if not isinstance(held, list) or len(held) != 3:
            return None
        headers, exchange, route = value_at(held[0], ("headers",)), str(held[1]), str(held[2])
        task_id = name_in(headers, "id") if isinstance(headers, dict) else None
        return _Held(
            self._routes.get((exchange, route), route), task_id or tag, seconds_of(value_at(headers, ("eta",)))
        )


def _host(client: dict[str, str]) -> str:
    return client.get("addr", "").rpartition(":")[0]
