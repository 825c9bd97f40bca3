"""BullMQ 5 and 6, for Node.js. Each queue has the sorted set `failed` of ids, and each job has a hash."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import Any

from ..._queues.frameworks.framework import Framework
from ..._queues.jobs import json_text
from ..._queues.jobs.job import TRACKING
from ..._queues.jobs.message import Message
from ..server import Command, Server, pairs, raw, text_of
from .installation import (
    RETRYING,
    UNREADABLE,
    Activity,
    FailedJob,
    Failure,
    FailureSet,
    Installation,
    Replayed,
    number,
    tracking_in,
)

_JOB = Framework("BullMQ", lambda message: True)
_KNOWN_VERSION = re.compile(r"bullmq:([56])\.")
_JOB_KEYS = ("", ":logs", ":dependencies", ":processed", ":failed", ":unsuccessful")
_FIELDS = ("data", "name", "failedReason", "opts", "parentKey", TRACKING)
_TYPES = {"wait": "list", "paused": "list", "active": "list", "meta": "hash", "events": "stream", "pc": "string"}
_TYPES |= dict.fromkeys(("failed", "prioritized", "delayed", "marker"), "zset")
_DELAY_SCORES_A_SECOND = 1000 * 0x1000


class BullMQ(Installation):
    name = "bullmq"
    patterns = ("*:[im][de]*",)
    telling_key = re.compile(r"(?P<prefix>.+):(?P<queue>[^:]+):(?:meta|id)", re.DOTALL)
    cannot = MappingProxyType({"destination": "the id of a BullMQ job belongs to its queue"})
    judges_in_lua = True
    score_per_second = 1000
    replay_lua = """
local base = request.base
local meta = call('HMGET', base .. 'meta', 'paused', 'concurrency', 'opts.maxLenEvents')
local list = base .. ((meta[1] and not request.since_6) and 'paused' or 'wait')
local wakes = not meta[1] and not (meta[2] and call('LLEN', base .. 'active') >= tonumber(meta[2]))
local events, most_events = base .. 'events', meta[3] or '10000'
local ids, keys, counter, may_be_parents = {}, {}

local function has_parents()
  local signs = {}
  for i, job in ipairs(request.jobs) do
    signs[2 * i - 1], signs[2 * i] = base .. job[1] .. ':dependencies', base .. job[1] .. ':unsuccessful'
  end
  return call('EXISTS', unpack(signs)) > 0
end

local function clear_and_announce()
  for i, id in ipairs(ids) do
    call('HDEL', keys[i], 'finishedOn', 'processedOn', 'failedReason')
    if request.reset_retries then call('HDEL', keys[i], 'atm', 'ats') end
    call('XADD', events, 'MAXLEN', '~', most_events, '*', 'event', 'waiting', 'jobId', id, 'prev', 'failed')
  end
end

local function replay(job)
  local id = job[1]
  local key = base .. id
  local fields = read('HMGET', key, 'opts', 'priority', 'parentKey')
  if not (fields and fields[1]) then return 'unreadable' end
  if may_be_parents == nil then may_be_parents = has_parents() end
  if may_be_parents and call('EXISTS', key .. ':dependencies', key .. ':unsuccessful') > 0 then
    return 'waits_for_children'
  end

  if #ids == 0 then
    check(nil, {'HDEL', key, 'finishedOn'})
    check('stream', {'XADD', events, '*', 'event', 'waiting'})
    steps[1] = clear_and_announce
  end
  ids[#ids + 1], keys[#keys + 1] = id, key
  if job[4] then later(nil, 'HSET', key, unpack(job, 4)) end
  local priority = request.since_6 and fields[2] ~= '0' and tonumber(fields[2]) or 0
  if priority ~= 0 then
    counter = (counter or tonumber(call('GET', base .. 'pc')) or 0) + 1
    later('string', 'INCR', base .. 'pc')
    later('zset', 'ZADD', base .. 'prioritized', string.format('%.0f', priority * 2^32 + counter % 2^32), id)
  elseif string.find(fields[1], '"lifo":true', 1, true) then
    together('list', 'RPUSH', list, id)
  else
    together('list', 'LPUSH', list, id)
  end
  local parent = fields[3]
  if parent and call('EXISTS', parent) == 1 then
    local was_counted = call('ZSCORE', parent .. ':unsuccessful', key)
    if was_counted or call('HEXISTS', parent .. ':failed', key) == 1 then
      later('set', 'SADD', parent .. ':dependencies', key)
      later(nil, was_counted and 'ZREM' or 'HDEL', parent .. (was_counted and ':unsuccessful' or ':failed'), key)
    end
  end
  if wakes then
    later('zset', 'ZADD', base .. 'marker', '0', '0')
    wakes = false
  end
end
"""
    keeping_lua = """
function has_keys(keys) return read('HEXISTS', keys[1], 'opts') == 1 end

function why_not_flushed(keys)
  local parent = read('HGET', keys[1], 'parentKey')
  return parent and read('SISMEMBER', parent .. ':dependencies', keys[1]) == 1 and 'parent_waits'
end
"""

    def __init__(self, server: Server, prefix: str) -> None:
        super().__init__(server, prefix)
        self._version = lru_cache(maxsize=None)(self._find_version)

    def claim(self, key: str, queue: str | None) -> bool:
        base = self._base(queue or "")
        if key.endswith(":meta"):
            version, most_events = self.server.ask("HMGET", key, "version", "opts.maxLenEvents") or (None, None)
            is_ours = bool(most_events or (version or "").startswith("bull"))
        else:  # Bull, from which BullMQ came, has no `meta`.
            kinds = self.server.ask_all([("TYPE", base + name) for name in ("id", "failed", "wait")])
            is_ours = kinds[0] == "string" and (kinds[1] == "zset" or kinds[2] == "list")
        if is_ours and queue:
            self.queues.add(queue)
        return is_ours

    def failure_sets(self, queues: Iterable[str]) -> list[FailureSet]:
        return [FailureSet(self, self._base(queue) + "failed", queue) for queue in queues]

    def key_types(self, queue: str) -> dict[str, str]:
        return {self._base(queue) + name: kind for name, kind in _TYPES.items()}

    def obstacle(self, queue: str) -> str | None:
        return super().obstacle(queue) or (None if self._version(queue) else "unknown_layout")

    def job_keys(self, place: FailureSet, member: str) -> Sequence[str]:
        key = place.key.removesuffix("failed") + member
        return [key + end for end in _JOB_KEYS]

    def read(self, place: FailureSet, failures: Sequence[Failure]) -> list[FailedJob]:
        commands: list[Command] = []
        for failure in failures:
            commands += [("HMGET", failure.keys[0], *_FIELDS), ("EXISTS", failure.keys[2], failure.keys[5])]
        replies, jobs, children = self.server.ask_all(commands), [], []
        for failure, fields, has_children in zip(failures, replies[::2], replies[1::2]):
            data, name, error, options, parent, tracking = fields or [None] * len(_FIELDS)
            message = Message(raw(data or ""), tracking_in(tracking), {"opts": options})
            job = FailedJob(message, _JOB, place.queue or "")
            job.id, job.name, job.recorded_error = failure.member, name, error
            job.failed_at = (moment := number(failure.score)) and moment / 1000
            job.why_not_replayed = UNREADABLE if options is None else "waits_for_children" if has_children else None
            if parent:
                children.append((job, ("SISMEMBER", f"{parent}:dependencies", failure.keys[0])))
            jobs.append(job)
        for (job, dummy), is_awaited in zip(children, self.server.ask_all([asked for job, asked in children])):
            job.why_not_flushed = "parent_waits" if is_awaited else None
        return jobs

    def replay_settings(self, place: FailureSet) -> dict[str, Any]:
        return {"base": self._base(place.queue or ""), "since_6": self._version(place.queue or "") == "6"}

    def replay_arguments(self, job: FailedJob, changed: Message, queue: str) -> list[Any]:
        fields = ["data", text_of(changed.body)] if changed.body != job.message.body else []
        tracking = changed.headers.get(TRACKING)
        return [*fields, TRACKING, json_text.dumps(tracking)] if tracking else fields

    def depth(self, queue: str) -> int:
        base = self._base(queue)
        return self.server.total([("LLEN", base + "wait"), ("LLEN", base + "paused"), ("ZCARD", base + "prioritized")])

    def activity(self, queues: Sequence[str]) -> dict[str, Activity]:
        clients = self.server.clients()
        names = None if clients is None else [client.get("name", "") for client in clients]
        return {queue: self._activity(queue, names) for queue in queues}

    def fates(self, replayed: Replayed) -> dict[str, str]:
        (queue,), found = replayed.queues, {}
        base, ids = self._base(queue), sorted(replayed.ids)
        for at in range(0, len(ids), 500):
            some = ids[at : at + 500]
            # A job's hash is read first, so one that ends meanwhile is still seen.
            questions: list[list[Command]] = [[("EXISTS", base + one) for one in some]]
            for name in ("delayed", "failed", "completed"):
                questions.append([("ZSCORE", base + name, one) for one in some])
            for one, exists, is_delayed, has_failed, has_completed in zip(some, *map(self.server.ask_all, questions)):
                if has_completed or has_failed:
                    found[one] = "succeeded" if has_completed else "failed_again"
                elif exists:
                    found[one] = RETRYING if is_delayed else "waiting"
        if len(found) < len(ids):  # `removeOnComplete` and `removeOnFail` leave only an event.
            found = {**self._fates_by_events(base, replayed), **found}
        return found

    def fate_without_trace(self, replayed: Replayed) -> str:
        """Only later work trims the stream of events."""
        (queue,) = replayed.queues
        first = self.server.ask("XRANGE", self._base(queue) + "events", "-", "+", "COUNT", 1)
        is_trimmed = first and int(first[0][0].partition("-")[0]) > replayed.since * 1000
        return "consumed" if is_trimmed and self.activity([queue])[queue].consumers != 0 else "unknown"

    def _fates_by_events(self, base: str, replayed: Replayed) -> dict[str, str]:
        by_event = {"completed": "succeeded", "failed": "failed_again", "waiting": "unknown"}
        found, start = {}, f"{int(replayed.since * 1000) - 1000}-0"
        while events := self.server.ask("XRANGE", base + "events", start, "+", "COUNT", 500):
            for event in (pairs(fields) for dummy, fields in events):
                if event.get("jobId") in replayed.ids and event.get("event") in by_event:
                    found[event["jobId"]] = by_event[event["event"]]
            milliseconds, sequence = events[-1][0].split("-")
            start = f"{milliseconds}-{int(sequence) + 1}"
        return found

    def _base(self, queue: str) -> str:
        return self.key(f"{queue}:")

    def _find_version(self, queue: str) -> str | None:
        """5 or 6, or None for any other. A queue that only flows and workers use does not record one."""
        base = self._base(queue)
        has_meta, version, newest = self.server.ask_all(
            [("EXISTS", base + "meta"), ("HGET", base + "meta", "version"), ("ZRANGE", base + "failed", -20, -1)]
        )
        if version or not has_meta:
            known = _KNOWN_VERSION.match(version or "")
            return known[1] if known else None
        is_older = self.server.total([("HEXISTS", base + one, "attemptsMade") for one in newest or ()])
        return None if is_older else "5"  # Version 6 also takes jobs from where 5 puts them.

    def _activity(self, queue: str, client_names: list[str] | None) -> Activity:
        server, base = self.server, self._base(queue)
        one = Activity(self.depth(queue))
        one.delayed = server.total([("ZCARD", base + "delayed"), ("ZCARD", base + "waiting-children")])
        one.due = server.ask("ZCOUNT", base + "delayed", 0, int(server.now() * _DELAY_SCORES_A_SECOND)) or 0
        one.is_paused = bool(server.ask("HEXISTS", base + "meta", "paused"))
        active = [job for page in server.items(base + "active") for job in page]
        locks = server.ask_all([("EXISTS", f"{base}{job}:lock") for job in active])
        unlocked = {job for job, is_locked in zip(active, locks) if not is_locked}
        if unlocked:  # Those that have ended since have no lock either.
            one.orphans = [job for page in server.items(base + "active") for job in page if job in unlocked]
        one.held = sum(locks)
        following = server.ask("LINDEX", base + "wait", -1)
        created = following and number(server.ask("HGET", base + following, "timestamp"))
        one.waiting_since = created / 1000 if created else None
        if client_names is not None:
            own = self.key(base64.b64encode(raw(queue)).decode())
            one.consumers = sum(name == own or name.startswith(f"{own}:w:") for name in client_names)
            if not one.consumers and one.held:  # Some hosted servers do not let workers name their connections.
                one.consumers = None
        elif one.active and not one.held and not server.ask("EXISTS", base + "stalled-check"):
            one.consumers = 0  # A worker sets that key twice a minute, and would have taken a job.
        return one
