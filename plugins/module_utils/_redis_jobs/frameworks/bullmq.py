"""BullMQ 5 and 6, for Node.js. Each queue has the sorted set `failed` of ids, and each job has a hash."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import Any

from ..._queues.census import Problem
from ..._queues.frameworks.framework import Framework
from ..._queues.jobs.job import TRACKING
from ..._queues.messages import json_text
from ..._queues.messages.message import Message, value_at
from ..._queues.runs.follow_up import RETRYING
from ..server import Command, Server, pairs, raw, text_of
from .installation import (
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
_WORKERS_COMMANDS = ("eval", "evalsha", "bzpopmin")


class BullMQ(Installation):
    name = "bullmq"
    patterns = ("*:[dfimu][aden]*",)
    telling_key = re.compile(r"(?P<prefix>.+):(?P<queue>[^:]+):(?:meta|id)", re.DOTALL)
    cannot = MappingProxyType({"destination": "the id of a BullMQ job belongs to its queue"})
    judges_in_lua = True
    score_per_second = 1000
    replay_lua = """
local base = request.base
local meta = call('HMGET', base .. 'meta', 'paused', 'concurrency', 'opts.maxLenEvents')
local list = base .. ((meta[1] and not request.since_6) and 'paused' or 'wait')
local wakes = not meta[1] and not (meta[2] and call('LLEN', base .. 'active') >= tonumber(meta[2]))
local events, most_events = base .. 'events', string.match(meta[3] or '', '^%d+$') or '10000'
local ids, keys, pushed, counter = {}, {}, {'LPUSH', list}
local try, find, since_6, length = redis.pcall, string.find, request.since_6, 2
local may_be_parents = request.may_have_parents or not request.lowest

local function clear_and_announce()
  local resets = request.reset_retries
  for i = 1, #ids do
    call('HDEL', keys[i], 'finishedOn', 'processedOn', 'failedReason')
    if resets then call('HDEL', keys[i], 'atm', 'ats') end
    call('XADD', events, '*', 'event', 'waiting', 'jobId', ids[i], 'prev', 'failed')
  end
  call('XTRIM', events, 'MAXLEN', '~', most_events)
end

-- It runs for each of very many jobs, so the usual one calls no helper.
local function replay(job, number)
  local id = job[1]
  local key = base .. id
  local fields = try('HMGET', key, 'opts', 'priority', 'parentKey')
  if not fields[1] then
    read('HMGET', key, 'opts')  -- It raises the error, unless that is about the key's type.
    return 'unreadable'
  end
  if may_be_parents and call('EXISTS', key .. ':dependencies', key .. ':failed', key .. ':unsuccessful') > 0 then
    if call('EXISTS', key .. ':dependencies', key .. ':unsuccessful') > 0 then return 'waits_for_children' end
    for _, child in ipairs(read('HKEYS', key .. ':failed') or {}) do  -- It ignores their failure. Some may be gone.
      if call('EXISTS', child) == 1 then return 'waits_for_children' end
    end
  end

  if number == 1 then
    check(nil, {'HDEL', key, 'finishedOn'})
    check('stream', {'XADD', events, '*', 'event', 'waiting'})
    check('stream', {'XTRIM', events, 'MAXLEN', '~', most_events})
    steps[1] = clear_and_announce
  end
  ids[number], keys[number] = id, key
  if job[4] then later(nil, 'HSET', key, unpack(job, 4)) end
  local priority = since_6 and fields[2] ~= '0' and tonumber(fields[2]) or 0
  if priority ~= 0 then
    counter = (counter or tonumber(call('GET', base .. 'pc')) or 0) + 1
    later('string', 'INCR', base .. 'pc')
    later('zset', 'ZADD', base .. 'prioritized', string.format('%.0f', priority * 2^32 + counter % 2^32), id)
  elseif find(fields[1], '"lifo":true', 1, true) then
    together('list', 'RPUSH', list, id)
  else
    length = length + 1
    pushed[length] = id
    if length == 3 then writes[#writes + 1] = check('list', pushed) end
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

    @classmethod
    def shows_a_parent(cls, server: Server, key: str) -> bool:
        if key.endswith(":failed"):  # That of a queue is a sorted set.
            return bool(server.ask("TYPE", key) == "hash")
        return key.endswith((":dependencies", ":unsuccessful"))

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
        for keys in (failure.keys for failure in failures):
            commands += [("HMGET", keys[0], *_FIELDS), ("EXISTS", keys[2], keys[4], keys[5])]
        replies, jobs, children = self.server.ask_all(commands), [], []
        for failure, fields, has_children in zip(failures, replies[::2], replies[1::2]):
            data, name, error, options, parent, tracking = fields or [None] * len(_FIELDS)
            message = Message(raw(data or ""), tracking_in(tracking), {"opts": options})
            job = FailedJob(message, _JOB, place.queue or "")
            job.id, job.name, job.recorded_error = failure.member, name, error
            job.failed_at = (moment := number(failure.score)) and moment / 1000
            age = value_at(options, ("removeOnFail", "age")) if "removeOnFail" in (options or "") else None
            job.deleted_at = job.failed_at + min(age, 1e10) if job.failed_at and isinstance(age, int) else None
            waits = has_children and self._has_unfinished_children(failure.keys)
            job.why_not_replayed = UNREADABLE if options is None else "waits_for_children" if waits else None
            if parent:
                children.append((job, ("SISMEMBER", f"{parent}:dependencies", failure.keys[0])))
            jobs.append(job)
        for (job, dummy), is_awaited in zip(children, self.server.ask_all([asked for job, asked in children])):
            job.why_not_flushed = "parent_waits" if is_awaited else None
        return jobs

    def _has_unfinished_children(self, keys: Sequence[str]) -> bool:
        """A child whose failure it ignores counts only while that can still be replayed."""
        ignored = self.server.ask("HKEYS", keys[4]) or ()
        return any(self.server.ask_all([("EXISTS", key) for key in (keys[2], keys[5], *ignored)]))

    def replay_settings(self, place: FailureSet) -> dict[str, Any]:
        base, since_6 = self._base(place.queue or ""), self._version(place.queue or "") == "6"
        return {"base": base, "since_6": since_6, "may_have_parents": self.may_have_parents}

    def replay_arguments(self, job: FailedJob, changed: Message, queue: str) -> list[Any]:
        fields = ["data", text_of(changed.body)] if changed.body != job.message.body else []
        tracking = changed.headers.get(TRACKING)
        return [*fields, TRACKING, json_text.dumps(tracking)] if tracking else fields

    def depth(self, queue: str) -> int:
        base = self._base(queue)
        return self.server.total([("LLEN", base + "wait"), ("LLEN", base + "paused"), ("ZCARD", base + "prioritized")])

    def activity(self, queues: Sequence[str]) -> dict[str, Activity]:
        clients = self.server.clients()
        return {queue: self._activity(queue, clients) for queue in queues}

    def most_failures(self, job_keys: Sequence[str]) -> float:
        options = self.server.ask("HGET", job_keys[0], "opts")
        counts = (value_at(options, keys) for keys in (("removeOnFail",), ("removeOnFail", "count")))
        return next((n for n in counts if isinstance(n, int) and not isinstance(n, bool) and n > 0), math.inf)

    def problems(self, queues: Sequence[str]) -> list[Problem]:
        found = []
        newest = self.server.ask_all([("ZRANGE", self._base(queue) + "failed", -1, -1) for queue in queues])
        for queue, ids in zip(queues, newest):
            most = self.most_failures([self._base(queue) + ids[0]]) if ids else math.inf
            if most < math.inf and (failed := self.server.ask("ZCARD", self._base(queue) + "failed")) >= 0.9 * most:
                detail = (
                    f"BullMQ's queue {queue!r} has {failed} failed jobs, and its `removeOnFail` keeps only {most}. "
                    "From there on, each new one erases the oldest. Replay them, or flush them to a backup."
                )
                found.append(Problem("", "nearly_full", detail))
        return found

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

    def _activity(self, queue: str, clients: Sequence[Mapping[str, str]] | None) -> Activity:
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
        one.waiting_since = self._waiting_since(base)
        if clients is not None:
            own = self.key(base64.b64encode(raw(queue)).decode())
            names = [client.get("name", "") for client in clients]
            one.consumers = sum(name == own or name.startswith(f"{own}:w:") for name in names)
            if not one.consumers and one.held:
                # A proxy can hide a worker's name. But a lock alone shows nothing, as it outlasts its worker.
                may_work = any(not other.get("name") and other.get("cmd") in _WORKERS_COMMANDS for other in clients)
                if not may_work:
                    one.held, one.orphans = 0, active
                elif server.ask("EXISTS", base + "stalled-check"):  # Without, it is at best finishing its last job.
                    one.consumers = None
        elif one.active and not one.held and not server.ask("EXISTS", base + "stalled-check"):
            one.consumers = 0  # A worker sets that key twice a minute, and would have taken a job.
        return one

    def _waiting_since(self, base: str) -> float | None:
        """Of the jobs that are next with a priority, without one, and after a delay."""
        plain, prioritized, delayed = self.server.ask_all(
            [("LINDEX", base + "wait", -1), ("ZRANGE", base + "prioritized", 0, 0), ("ZRANGE", base + "delayed", 0, 0)]
        )
        ready = filter(None, [plain, *(prioritized or ())])
        times = [(number(self.server.ask("HGET", base + one, "timestamp")) or 0) / 1000 for one in ready]
        scores = (self.server.ask("ZSCORE", base + "delayed", one) for one in delayed or ())
        times += [float(score) / _DELAY_SCORES_A_SECOND for score in scores if score]
        return min((one for one in times if 0 < one <= self.server.now()), default=None)
