"""Sidekiq, for Ruby. All queues share the sorted set `dead`, whose members are whole jobs."""

from __future__ import annotations

import math
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ..._queues.census import Problem
from ..._queues.frameworks.framework import Framework, body
from ..._queues.messages.message import Message
from ..._queues.runs.follow_up import RETRYING
from ..server import raw, text_of
from ..walk import Walk
from .installation import (
    DAY,
    NO_QUEUE,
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
from .json_fields import with_field, with_present_field

_JOB = Framework(
    "Sidekiq",
    lambda message: True,
    queue_name=body("queue"),
    tracking=body("x-recovery"),
    retry_marks=(body("retry_count"),),
)
_NO_HEADERS: dict[str, Any] = {}
_MOST_DEAD = 9999
_MOST_DELAYED_READ = 200_000
_SILENT_WITH_SECONDS_LEFT = 30  # A process renews its key for 60 seconds, at least every 10.
_FIRST_MILLISECONDS = 1e11  # Sidekiq 8 writes those, and earlier versions write seconds.


class _Process(NamedTuple):
    is_alive: bool
    queues: list[str]  # From which it takes jobs.
    jobs: list[dict[str, Any]]


class Sidekiq(Installation):
    name = "sidekiq"
    patterns = ("*queues", "*dead", "*retry", "*schedule", "*processes")
    telling_key = re.compile(r"(?:(?P<prefix>.+):)?(?:queues|dead|retry|schedule|processes)", re.DOTALL)
    hides_running_jobs = True
    retention = 180 * DAY
    about_orphans = "Sidekiq does not put them back, and forgets them within a minute. Enqueue them again."
    replay_lua = """
local function replay(job)
  together('list', 'LPUSH', request.prefix .. 'queue:' .. job[4], job[5])
  together('set', 'SADD', request.prefix .. 'queues', job[4])
end
"""

    def claim(self, key: str, queue: str | None) -> bool:
        if key == self.key("queues"):
            queues = self.server.members(key)
            # RQ and Resque have a set of this name too.
            heads = self.server.ask_all([("LINDEX", self._list(name), 0) for name in islice(queues, 500)])
            is_bare = not self.prefix and bool(queues) and not any(heads)
            is_ours = is_bare or any("jid" in json_object(head) for head in heads)
            is_ours = is_ours or bool(queues and self._has_daily_statistics())
        elif key == self.key("processes"):
            is_ours = any(process.queues for process in self._processes())
        else:
            ends = self.server.ask_all([("ZRANGE", key, 0, 4), ("ZRANGE", key, -5, -1)])
            is_ours = any("jid" in json_object(member) for members in ends for member in members or ())
        if is_ours:
            self.queues.update(
                self.server.members(self.key("queues")), *(process.queues for process in self._processes())
            )
        return is_ours

    def failure_sets(self, queues: Iterable[str]) -> list[FailureSet]:
        return [FailureSet(self, self.key("dead"), None)]

    def key_types(self, queue: str) -> dict[str, str]:
        return {self._list(queue): "list", self.key("queues"): "set", self.key("dead"): "zset"}

    def read(self, place: FailureSet, failures: Sequence[Failure]) -> list[FailedJob]:
        jobs = []
        for member, score, dummy in failures:
            message = Message(raw(member), _NO_HEADERS, _NO_HEADERS)
            fields = message.payload if isinstance(message.payload, dict) else {}
            queue = name_in(fields, "queue")
            job = FailedJob(message, _JOB, queue or NO_QUEUE)
            job.id, job.name = name_in(fields, "jid"), name_in(fields, "wrapped") or name_in(fields, "class")
            kind, text = fields.get("error_class"), fields.get("error_message")
            job.recorded_error = f"{kind}: {text}" if kind and text else str(kind or text or "") or None
            job.failed_at = number(score)
            if not (queue and job.id and job.name):
                job.why_not_replayed = UNREADABLE
            jobs.append(job)
        return jobs

    def replay_arguments(self, job: FailedJob, changed: Message, queue: str) -> list[Any]:
        fields, text, now = changed.payload, text_of(changed.body), self.server.now()
        if isinstance(count := fields.get("retry_count"), int):
            text = with_present_field(text, "retry_count", str(count - 1))
        before = fields.get("enqueued_at", fields.get("created_at"))
        moment = str(int(now * 1000) if isinstance(before, int) and before > _FIRST_MILLISECONDS else now)
        if "enqueued_at" in fields:
            return [queue, with_present_field(text, "enqueued_at", moment)]
        return [queue, with_field(text, ("enqueued_at",), moment)]

    def depth(self, queue: str) -> int:
        return self.server.ask("LLEN", self._list(queue)) or 0

    def activity(self, queues: Sequence[str]) -> dict[str, Activity]:
        """Also of the queues that only a delayed job names."""
        delayed: Counter[str] = Counter()
        due: Counter[str] = Counter()
        due_since: dict[str, float] = {}
        now, processes = self.server.now(), self._processes()
        for name in ("retry", "schedule"):
            for fields, score in islice(self._jobs_in(name), _MOST_DELAYED_READ):
                queue = name_in(fields, "queue") or NO_QUEUE
                delayed[queue] += 1
                if score <= now:
                    due[queue] += 1
                    due_since[queue] = min(score, due_since.get(queue, score))
            if (more := (self.server.ask("ZCARD", self.key(name)) or 0) - _MOST_DELAYED_READ) > 0:
                self.unseen.append(f"Sidekiq's set {name!r} has {more} further jobs, which are not counted.")
        found = {}
        for queue in dict.fromkeys([*queues, *delayed]):
            found[queue] = one = Activity(self.depth(queue), delayed[queue], due[queue])
            one.consumers = sum(process.is_alive and queue in process.queues for process in processes)
            running = [(own.is_alive, job) for own in processes for job in own.jobs if job.get("queue") == queue]
            one.held = sum(is_alive for is_alive, job in running)
            one.orphans = [str(job.get("jid")) for is_alive, job in running if not is_alive]
            since = number(json_object(self.server.ask("LINDEX", self._list(queue), -1)).get("enqueued_at"))
            one.waiting_since = since and (since / 1000 if since > _FIRST_MILLISECONDS else since)
            one.waiting_since = one.waiting_since if one.active else due_since.get(queue)
        return found

    def most_failures(self, job_keys: Sequence[str]) -> float:
        return _MOST_DEAD

    def problems(self, queues: Sequence[str]) -> list[Problem]:
        dead = self.server.ask("ZCARD", self.key("dead")) or 0
        if not 0.9 * _MOST_DEAD <= dead <= _MOST_DEAD + 1:
            return []
        detail = (
            f"Sidekiq has {dead} dead jobs, and by default keeps only 10,000. From there on, each new one erases the "
            "oldest. Replay them, flush them to a backup, or raise dead_max_jobs."
        )
        return [Problem("", "nearly_full", detail)]

    def fates(self, replayed: Replayed) -> dict[str, str]:
        """The places are read in the order in which a job passes through them."""
        found = {}

        def note(jobs: Iterable[dict[str, Any]], fate: str) -> None:
            found.update({jid: fate for job in jobs if (jid := name_in(job, "jid")) and jid in replayed.ids})

        for queue in replayed.queues:
            for page in self.server.items(self._list(queue)):
                note(map(json_object, page), "waiting")
        for process in self._processes():
            if process.is_alive:
                note(process.jobs, "waiting")
            else:  # Its last heartbeat can still list the attempt that failed before the replay.
                later = (job for job in process.jobs if (number(job["run_at"]) or math.inf) + 1 > replayed.since)
                note(later, "unknown")
        note((job for job, score in self._jobs_in("retry")), RETRYING)
        note((job for job, score in self._jobs_in("dead")), "failed_again")
        return found

    def fate_without_trace(self, replayed: Replayed) -> str:
        """A queue that someone has emptied is no longer in the set of queues."""
        listed = self.server.members(self.key("queues"))
        served = {queue for process in self._processes() if process.is_alive for queue in process.queues}
        return "consumed" if replayed.queues <= listed & served else "unknown"

    def _list(self, queue: str) -> str:
        return self.key(f"queue:{queue}")

    def _jobs_in(self, name: str) -> Iterator[tuple[dict[str, Any], float]]:
        for page in Walk(self.server, self.key(name)):
            yield from ((json_object(member), float(score)) for member, score in page)

    def _has_daily_statistics(self) -> bool:
        today = int(self.server.now() // DAY)
        days = (f"stat:processed:{time.strftime('%Y-%m-%d', time.gmtime((today - n) * DAY))}" for n in range(30))
        return bool(self.server.ask("EXISTS", *map(self.key, days)))

    def _processes(self) -> list[_Process]:
        processes = []
        for key in map(self.key, self.server.members(self.key("processes"))):
            left, fields, *work = self.server.ask_all(
                [("TTL", key), ("HMGET", key, "info", "quiet"), ("HVALS", f"{key}:work"), ("HVALS", f"{key}:workers")]
            )
            info, quiet = fields or (None, None)
            queues = json_object(info).get("queues") if quiet != "true" else None
            jobs = [_running_job(json_object(text)) for texts in work for text in texts or ()]
            names = [name for name in queues if isinstance(name, str)] if isinstance(queues, list) else []
            processes.append(_Process(left > _SILENT_WITH_SECONDS_LEFT, names, jobs))
        return processes


def _running_job(work: dict[str, Any]) -> dict[str, Any]:
    """Its payload, with `run_at`, the second in which it was started."""
    payload = work.get("payload")
    return {**(payload if isinstance(payload, dict) else json_object(str(payload))), "run_at": work.get("run_at")}
