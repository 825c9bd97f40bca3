"""Dramatiq, for Python. Each queue has the sorted set `<queue>.XQ` of ids, and their messages in `<queue>.XQ.msgs`.

It has no retry of its own for a dead message. A replay enqueues it as its broker would, and removes the dead copy.
"""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from ..._queues.frameworks.dramatiq import DRAMATIQ
from ..._queues.messages.message import Message, value_at
from ..._queues.runs.follow_up import RETRYING
from ..server import Command, Server, raw, text_of
from .installation import (
    DAY,
    UNREADABLE,
    Activity,
    FailedJob,
    Failure,
    FailureSet,
    Installation,
    Replayed,
    json_object,
    name_in,
    number,
)
from .json_fields import with_field

_HEARTBEAT_SECONDS = 60
_DELAYED_PAGES = 50


class Dramatiq(Installation):
    name = "dramatiq"
    patterns = ("*.msgs", "*.XQ", "*:__[ah]*")
    telling_key = re.compile(
        r"(?P<prefix>.+):(?:__heartbeats__|(?P<acks>__acks__\.[^.]+\.)?(?P<queue>[^:]+?)"
        r"(?(acks)(?:\.DQ)?|(?:\.XQ|(?:\.[DX]Q)?\.msgs)))",
        re.DOTALL,
    )
    lists_empty_queues = False
    score_per_second = 1000
    retention = 7 * DAY
    replay_lua = """
local function replay(job)
  local queue = request.prefix .. job[4]
  later('hash', 'HSET', queue .. '.msgs', job[5], job[6])
  together('list', 'RPUSH', queue, job[5])
  last('hash', 'HDEL', request.source .. '.msgs', job[1])
end
"""
    keeping_lua = """
function take(member, keys, copies)
  local message = read('HGET', keys[1], member)
  if not message then return {} end
  if copies then later(nil, 'HSET', copies .. 1, member, message) end
  last('hash', 'HDEL', keys[1], member)
  return {1}
end

function is_in_use(member, key) return read('HEXISTS', key, member) == 1 end

function give_back(member, key, copy)
  later('hash', 'HSET', key, member, call('HGET', copy, member))
  last(nil, 'UNLINK', copy)
end
"""

    def __init__(self, server: Server, prefix: str) -> None:
        super().__init__(server, prefix)
        self._holders: dict[str, set[str]] = {}  # By queue: the keys in which workers list what they hold.

    def claim(self, key: str, queue: str | None) -> bool:
        has_heartbeats = self.server.ask("TYPE", self.key("__heartbeats__")) == "zset"
        is_ours = has_heartbeats or self.prefix == "dramatiq" or key.endswith(".XQ.msgs")
        if is_ours and queue:
            self.queues.add(queue)
            if key.startswith(self.key("__acks__.")) and not key.endswith(".DQ"):
                self._holders.setdefault(queue, set()).add(key)
        return is_ours

    def failure_sets(self, queues: Iterable[str]) -> list[FailureSet]:
        return [FailureSet(self, self.key(f"{queue}.XQ"), queue) for queue in queues]

    def key_types(self, queue: str) -> dict[str, str]:
        kinds = {"": "list", ".msgs": "hash", ".XQ": "zset", ".XQ.msgs": "hash"}
        return {self.key(queue + ending): kind for ending, kind in kinds.items()}

    def job_keys(self, place: FailureSet, member: str) -> Sequence[str]:
        return [f"{place.key}.msgs"]

    def asking_if_in_use(self, member: str, key: str) -> Command:
        return ("HEXISTS", key, member)

    def read(self, place: FailureSet, failures: Sequence[Failure]) -> list[FailedJob]:
        jobs = []
        for failure, text in zip(
            failures, self.server.ask_all([("HGET", one.keys[0], one.member) for one in failures])
        ):
            message = Message(raw(text or ""), {}, {})
            fields = message.payload if isinstance(message.payload, dict) else {}
            job = FailedJob(message, DRAMATIQ, place.queue or "")
            job.id, job.name = name_in(fields, "message_id"), name_in(fields, "actor_name")
            job.recorded_error = message.text_at(DRAMATIQ.error)
            job.failed_at = (moment := number(failure.score)) and moment / 1000
            if not (job.id and job.name and isinstance(fields.get("options"), dict)):
                job.why_not_replayed = UNREADABLE
            jobs.append(job)
        return jobs

    def replay_arguments(self, job: FailedJob, changed: Message, queue: str) -> list[Any]:
        new_id, text = str(uuid.uuid4()), text_of(changed.body)
        if isinstance(options := changed.payload.get("options"), dict) and options:
            return [queue, new_id, with_field(text, ("options", "redis_message_id"), f'"{new_id}"')]
        return [queue, new_id, with_field(text, ("options",), f'{{"redis_message_id":"{new_id}"}}')]

    def depth(self, queue: str) -> int:
        return self.server.ask("LLEN", self.key(queue)) or 0

    def activity(self, queues: Sequence[str]) -> dict[str, Activity]:
        """Producers have heartbeats too, so a worker shows only in what it holds or takes."""
        server, found, heads = self.server, {}, {}
        alive = set(self._heartbeats_since(server.now() - _HEARTBEAT_SECONDS))
        for queue in queues:
            found[queue] = one = Activity(self.depth(queue), server.total([("HLEN", self.key(f"{queue}.DQ.msgs"))]))
            holders = {key: server.members(key) for key in self._holders.get(queue, ())}
            is_alive = {key: key.removeprefix(self.key("__acks__.")).partition(".")[0] in alive for key in holders}
            one.held = sum(len(ids) for key, ids in holders.items() if is_alive[key])
            left = [
                ("HGET", self.key(f"{queue}.msgs"), i) for key in holders if not is_alive[key] for i in holders[key]
            ]
            one.orphans = [str(json_object(text).get("message_id")) for text in server.ask_all(left) if text]
            one.consumers = sum(bool(ids) and is_alive[key] for key, ids in holders.items()) or (None if alive else 0)
            if one.delayed:
                due = self._due_times(queue)
                one.due, one.due_since = len(due), min(due, default=None)
            if head := server.ask("LINDEX", self.key(queue), 0):
                message = json_object(server.ask("HGET", self.key(f"{queue}.msgs"), head))
                one.waiting_since = (moment := number(message.get("message_timestamp"))) and moment / 1000
                heads.update({queue: [("LINDEX", self.key(queue), 0)]} if one.consumers is None else {})
        for queue in self.unmoved(heads):
            found[queue].consumers = 0
        return found

    def fates(self, replayed: Replayed) -> dict[str, str]:
        found = {}
        for ending, fate in ((".msgs", "waiting"), (".DQ.msgs", RETRYING), (".XQ.msgs", "failed_again")):
            for queue in replayed.queues:
                for page in self.server.scan("HSCAN", self.key(queue + ending)):
                    ids = (name_in(json_object(text), "message_id") for text in page[1::2])
                    found.update({one: fate for one in ids if one and one in replayed.ids})
        return found

    def fate_without_trace(self, replayed: Replayed) -> str:
        """A client that empties a queue has a heartbeat too, so this is no proof of success."""
        return "consumed" if self._heartbeats_since(replayed.since - 1) else "unknown"

    def _due_times(self, queue: str) -> list[float]:
        """Of the delayed messages whose time has come. Of very many, a sample is read."""
        pages, now = islice(self.server.scan("HSCAN", self.key(f"{queue}.DQ.msgs")), _DELAYED_PAGES), self.server.now()
        times = (number(value_at(json_object(text), ("options", "eta"))) or 0 for page in pages for text in page[1::2])
        return [eta / 1000 for eta in times if eta / 1000 <= now]

    def _heartbeats_since(self, moment: float) -> list[str]:
        return self.server.ask("ZRANGEBYSCORE", self.key("__heartbeats__"), int(moment * 1000), "+inf") or []
