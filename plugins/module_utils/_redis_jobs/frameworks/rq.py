"""RQ, for Python. Each queue has a sorted set of failed ids, scored by their expiry, and each job has a hash.

A job's call is usually a pickle, which is never loaded. Its `description` stands for it wherever people read it.
"""

from __future__ import annotations

import base64
import re
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from types import MappingProxyType
from typing import Any

from ..._queues.frameworks.framework import Framework
from ..._queues.jobs.job import TRACKING, seconds_of
from ..._queues.messages import json_text
from ..._queues.messages.message import Message
from ..._queues.runs.follow_up import RETRYING
from ..server import LARGEST_PAGE, Command, pairs, raw, text_of
from ..walk import Walk
from .installation import (
    UNREADABLE,
    Activity,
    FailedJob,
    Failure,
    FailureSet,
    Installation,
    Replayed,
    tracking_in,
)

_JOB = Framework("RQ", lambda message: True, parts=("function", "instance", "args", "kwargs"))
_FIELDS = ("data", "description", "status", "ended_at", "exc_info", "rate_limit_key", TRACKING)
_FAILED = ("failed", "stopped")
_FATES = {"finished": "succeeded", "scheduled": RETRYING, "canceled": "unknown"}
_FATES |= dict.fromkeys(_FAILED, "failed_again")
_MOST_INFLATED = 1_000_000
_HEARTBEAT_SECONDS = 60  # A busy worker has one every 30.


class RQ(Installation):
    name = "rq"
    patterns = ("*:queues", "*:failed:*", "*:workers:*")
    telling_key = re.compile(r"(?P<prefix>.+?):(?:queues|(?:failed|workers):(?P<queue>.+))", re.DOTALL)
    cannot = MappingProxyType({"reset_retries": "RQ does not keep how many retries a job had at first"})
    judges_in_lua = True
    score_is_failure_time = False
    retention = 0
    about_orphans = "Its other workers retry them, or mark them as failed."
    about_overdue = "Start one of its workers with --with-scheduler."
    replay_lua = """
local function replay(job)
  local key, queue = request.prefix .. 'job:' .. job[1], job[4] or request.queue
  local fields = read('HMGET', key, 'status', 'rate_limit_key')
  if not (fields and fields[1]) or call('HEXISTS', key, 'data') == 0 then return 'unreadable' end
  if fields[1] ~= 'failed' and fields[1] ~= 'stopped' then return 'queued_again' end
  if fields[2] and fields[2] ~= '' then return 'needs_application' end

  later(nil, 'HSET', key, 'status', 'queued', 'origin', queue, 'enqueued_at', request.now, 'started_at', '',
    'ended_at', '', 'exc_info', request.no_error, unpack(job, 5))
  -- RQ would start the job's own `ttl` again. That, or its `failure_ttl`, could end while it waits.
  if call('TTL', key) < 86400 then later(nil, 'PERSIST', key) end
  together('list', 'RPUSH', request.prefix .. 'queue:' .. queue, job[1])
  together('set', 'SADD', request.prefix .. 'queues', request.prefix .. 'queue:' .. queue)
end
"""
    keeping_lua = """
function has_keys(keys)
  local status = read('HGET', keys[1], 'status')
  return status == 'failed' or status == 'stopped'
end

function why_not_flushed(keys, member)
  if call('TYPE', keys[3]).ok ~= 'set' or not has_keys(keys) then return end
  local start, cursor = string.sub(keys[1], 1, #keys[1] - #member), '0'
  repeat
    local page = call('SSCAN', keys[3], cursor)
    for i, id in ipairs(page[2]) do
      if read('HGET', start .. id, 'status') == 'deferred' then return 'dependants_wait' end
    end
    cursor = page[1]
  until cursor == '0'
end

function renew_expiry(key, score)
  if tonumber(score) > 0 and score ~= 'inf' then later(nil, 'EXPIREAT', key, string.format('%.0f', score)) end
end
"""

    def claim(self, key: str, queue: str | None) -> bool:
        ask, start = self.server.ask, self._list("")
        if queue is None:
            found = {name.removeprefix(start) for name in self.server.members(key) if name.startswith(start)}
        elif key == self.key(f"workers:{queue}"):
            found = {queue for name in self.server.members(key) if name.startswith(self.key("worker:"))}
        else:
            newest = ask("ZRANGE", key, -20, -1) or ()
            has_jobs = self.server.total([("HEXISTS", self._job(one), "origin") for one in newest])
            found = {queue} if has_jobs or (newest and self.prefix == "rq") else set()
        self.queues |= found
        return bool(found)

    def failure_sets(self, queues: Iterable[str]) -> list[FailureSet]:
        return [FailureSet(self, self.key(f"failed:{queue}"), queue) for queue in queues]

    def key_types(self, queue: str) -> dict[str, str]:
        return {self._list(queue): "list", self.key("queues"): "set", self.key(f"failed:{queue}"): "zset"}

    def job_keys(self, place: FailureSet, member: str) -> Sequence[str]:
        key = self._job(member)
        return [key, self.key(f"results:{member}"), f"{key}:dependents", f"{key}:dependencies"]

    def read(self, place: FailureSet, failures: Sequence[Failure]) -> list[FailedJob]:
        commands: list[Command] = []
        for keys in (failure.keys for failure in failures):
            commands += [("HMGET", keys[0], *_FIELDS), ("XREVRANGE", keys[1], "+", "-", "COUNT", 1), ("SCARD", keys[2])]
        replies, jobs = self.server.ask_all(commands), []
        for failure, fields, results, dependants in zip(failures, replies[::3], replies[1::3], replies[2::3]):
            data, description, status, ended_at, old_error, rate_limit, tracking = fields or [None] * len(_FIELDS)
            headers, call = tracking_in(tracking), _inflated(raw(data or ""))
            properties = {"data_base64": base64.b64encode(raw(data or "")).decode()}
            is_json = call.startswith(b"[")
            stored = Message(call if is_json else raw(description or ""), headers, properties)
            job = FailedJob(stored, _JOB, place.queue or "")
            job.message = stored if is_json else Message(call, headers, properties)
            job.id, job.name = failure.member, (description or "").partition("(")[0] or None
            job.recorded_error, job.failed_at = _error(results, old_error), seconds_of(ended_at)
            if data is None or status is None:
                job.why_not_replayed = UNREADABLE
            elif status not in _FAILED or rate_limit:
                job.why_not_replayed = "needs_application" if status in _FAILED else "queued_again"
            if dependants and status in _FAILED:
                pages = self.server.scan("SSCAN", failure.keys[2])
                is_awaited = any("deferred" in self._statuses(page).values() for page in pages)
                job.why_not_flushed = "dependants_wait" if is_awaited else None
            jobs.append(job)
        return jobs

    def replay_settings(self, place: FailureSet) -> dict[str, Any]:
        now = datetime.fromtimestamp(self.server.now(), timezone.utc)
        return {"queue": place.queue, "now": f"{now:%Y-%m-%dT%H:%M:%S.%f}Z", "no_error": text_of(zlib.compress(b""))}

    def replay_arguments(self, job: FailedJob, changed: Message, queue: str) -> list[Any]:
        fields = ["data", text_of(zlib.compress(changed.body))] if changed.body != job.message.body else []
        tracking = changed.headers.get(TRACKING)
        return [queue, *fields, *([TRACKING, json_text.dumps(tracking)] if tracking else [])]

    def depth(self, queue: str) -> int:
        return self.server.ask("LLEN", self._list(queue)) or 0

    def activity(self, queues: Sequence[str]) -> dict[str, Activity]:
        return {queue: self._activity(queue) for queue in queues}

    def fates(self, replayed: Replayed) -> dict[str, str]:
        return {one: _FATES.get(status, "waiting") for one, status in self._statuses(replayed.ids).items()}

    def fate_without_trace(self, replayed: Replayed) -> str:
        """A job that has succeeded is deleted after its `result_ttl`."""
        return "consumed" if all(self._workers(queue) for queue in replayed.queues) else "unknown"

    def _list(self, queue: str) -> str:
        return self.key(f"queue:{queue}")

    def _job(self, job_id: str) -> str:
        return self.key(f"job:{job_id}")

    def _statuses(self, ids: Iterable[str]) -> dict[str, str]:
        """Of those that exist."""
        wanted, found = list(ids), {}
        for at in range(0, len(wanted), LARGEST_PAGE):
            some = wanted[at : at + LARGEST_PAGE]
            statuses = self.server.ask_all([("HGET", self._job(one), "status") for one in some])
            found.update({one: status for one, status in zip(some, statuses) if status})
        return found

    def _stranded(self, queue: str) -> list[str]:
        """RQ enqueues a deferred job only at the moment when a job that it depends on ends."""
        found: list[str] = []
        for page in Walk(self.server, self.key(f"deferred:{queue}")):
            texts = self.server.ask_all([("HGET", self._job(one), "dependency_ids") for one, score in page])
            needs = {one: _ids_in(text) for (one, score), text in zip(page, texts)}
            statuses = self._statuses({needed for ids in needs.values() for needed in ids})
            can_end = {one for one, status in statuses.items() if status not in ("finished", "canceled")}
            suspects = self._statuses(one for one, ids in needs.items() if ids and can_end.isdisjoint(ids))
            found += [one for one, status in suspects.items() if status == "deferred"]
        return found

    def _workers(self, queue: str) -> int:
        """The key of a killed worker lasts for minutes. A live one has a named connection, or a recent heartbeat."""
        keys = list(self.server.members(self.key(f"workers:{queue}")))
        states = self.server.ask_all([("HMGET", key, "birth", "death", "ip_address", "last_heartbeat") for key in keys])
        clients = self.server.clients() if keys else None
        connected = {self.key(f"worker:{client.get('name')}") for client in clients or ()}
        count = 0
        for key, state in zip(keys, states):
            birth, death, address, heartbeat = state or [None] * 4
            can_be_seen = clients is not None and address not in (None, "", "unknown")
            is_recent = (seconds_of(heartbeat) or 0) > self.server.now() - _HEARTBEAT_SECONDS
            count += bool(birth and not death and (key in connected or is_recent or not can_be_seen))
        return count

    def _activity(self, queue: str) -> Activity:
        server, now, running = self.server, self.server.now(), self.key(f"wip:{queue}")
        one = Activity(self.depth(queue), consumers=self._workers(queue))
        one.delayed = server.total(
            [("ZCARD", self.key(f"{name}:{queue}")) for name in ("scheduled", "deferred", "ready")]
        )
        one.stranded = self._stranded(queue)
        one.due = server.ask("ZCOUNT", self.key(f"scheduled:{queue}"), 0, now) or 0
        if one.due and (first := server.ask("ZRANGE", self.key(f"scheduled:{queue}"), 0, 0, "WITHSCORES")):
            one.due_since = float(first[1])
        one.is_paused = bool(server.ask("EXISTS", self.key("suspended")))
        orphans = server.ask("ZRANGEBYSCORE", running, 0, now if one.consumers else "+inf", "LIMIT", 0, 10000) or []
        one.held = max(0, server.total([("ZCARD", running)]) - len(orphans))
        if not one.consumers:  # A worker moves a job there before it starts it.
            orphans += server.ask("LRANGE", self._list(f"{queue}:intermediate"), 0, 9999) or []
        one.orphans = [member.partition(":")[0] for member in orphans]
        following = server.ask("LINDEX", self._list(queue), 0)
        one.waiting_since = seconds_of(server.ask("HGET", self._job(following), "enqueued_at")) if following else None
        return one


def _ids_in(text: str | None) -> list[str]:
    ids = json_text.loads(raw(text or ""))
    return [one for one in ids if isinstance(one, str) and one.isprintable()] if isinstance(ids, list) else []


def _inflated(data: bytes) -> bytes:
    try:
        return zlib.decompressobj().decompress(data, _MOST_INFLATED)
    except zlib.error:
        return data  # Early versions did not compress it.


def _error(results: list[Any] | None, without_streams: str | None) -> str | None:
    packed = raw(without_streams or "")
    with suppress(ValueError):
        packed = base64.b64decode(pairs(results[0][1]).get("exc_string", "")) if results else packed
    return _inflated(packed).decode("utf-8", "replace") or None
