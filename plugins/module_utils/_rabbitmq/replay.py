"""rabbitmq_replay: put dead letters back on the queue that they died in."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from .._common.errors import RecoveryError
from . import json_text, plan
from .canary import Canary
from .capacity import missing_destination
from .filters import Filters, resolve_times
from .follow_up import receipt_of
from .layout import DEAD, DeadLetters, Layout
from .message import Message
from .options import Params
from .rewrite import Rewrite
from .runs import request_of
from .task import NOT_SELECTED, Decision, Send, Source, Task, start_task

_IDENTIFYING = ("all_queues", "dead_letters", "destination", "patch", "reset_retries", "max_replays")
_DIFF_SAMPLES = 3


def replay(params: Params, check_mode: bool) -> dict[str, Any]:
    times = resolve_times(params)
    with start_task(params, check_mode) as task:
        job = _Replay(task)
        with task.reporting(job.result):
            task.identify(params["run_id"], request_of("replay", params, _IDENTIFYING), times)
            job.run()
        return job.result()


class _Replay:
    def __init__(self, task: Task) -> None:
        self.task, self.params, self.broker = task, task.params, task.broker
        self.rewrite = Rewrite(task.params)
        self.layout = Layout.find(task.broker, task.params)
        self.exists = lru_cache(maxsize=1000)(lambda queue: task.broker.counts(queue) is not None)
        self.patched: dict[bytes, bytes] = {}

    def run(self) -> None:
        task, params, layout = self.task, self.params, self.layout
        filters = Filters(params, task.run.times)
        filtered = bool(filters) or params["max_replays"] is not None or params["patch"] is not None
        self._check_destination()
        task.warnings += layout.warnings(bare_is_usual=params["all_queues"])
        sources = (
            [] if filters.selects_nothing else [self._source(dead, filters, filtered) for dead in layout.dead_letters]
        )
        task.claim([source.queue for source in sources])
        if not task.resumed:
            watched = [source.queue for source in sources] + [f"{params['destination']}{DEAD}"] * bool(
                params["destination"]
            )
            task.run.dead_at_start = {name: task.run.left.get(name) or self.broker.ready(name) for name in watched}
        sources = plan.count(task, sources, filtered)
        canary = Canary(task)
        canary.refuse_if_failed()
        task.gate = canary.places
        plan.carry_out(task, sources)
        if not task.check_mode:
            canary.judge()

    def result(self) -> dict[str, Any]:
        task, run = self.task, self.task.run
        replayed = sum(task.moved.values())
        result = {
            **task.result(),
            "replayed": replayed,
            "run_replayed": run.moved,
            "canary": run.canary,
            "canary_detail": run.canary_detail,
            "receipt": receipt_of(run, replayed) if replayed and not task.check_mode else None,
        }
        if task.excluded["other_queue"]:
            result["warnings"].append(
                f"{task.excluded['other_queue']} dead letters died in queues that `queues` does not name, and stay."
            )
        before, after = (
            b"".join(body + b"\n" for body in side).decode() for side in (self.patched, self.patched.values())
        )
        if not self.patched:
            before, after = (
                f"dead letters to replay: {count}\n" for count in (task.remaining + replayed, task.remaining)
            )
        return {**result, "diff": {"before": before, "after": after}}

    def _check_destination(self) -> None:
        destination = self.params["destination"]
        if destination is None:
            return
        if destination in [dead.name for dead in self.layout.dead_letters]:
            raise RecoveryError(f"destination is {destination!r}, which the messages are taken from. Name another.")
        if not self.exists(destination):
            raise missing_destination(destination)
        if not self.broker.management:
            self.task.warnings.append(
                f"Without management_url, a length limit of {destination!r} cannot be seen. If it has one that drops "
                "the oldest messages, the replay can push messages out of it."
            )

    def _source(self, dead: DeadLetters, filters: Filters, filtered: bool) -> Source:
        rewrite, destination, most = self.rewrite, self.params["destination"], self.params["max_replays"]
        named = None if self.params["queues"] is None else set(self.params["queues"])
        patches = self.params["patch"] is not None

        def decide(message: Message) -> Decision:
            if not filters.accept(message):
                return NOT_SELECTED
            origin = dead.origin(message)
            if origin is not None and named is not None and origin not in named:
                return "other_queue"
            queue = destination or origin
            if queue is None:
                return "no_origin"
            if dead.mapped and not self.exists(queue):
                return "no_queue"
            if most is not None and message.replays >= most:
                return "max_replays"
            user = message.properties.user_id
            if user is not None and not self.broker.may_publish_as(user):
                return "user_id"
            if patches and not rewrite.can_patch(message):
                return "not_patchable"
            body = rewrite.body(message, queue)
            if patches and len(self.patched) < _DIFF_SAMPLES and len(body) + len(message.body) < 1 << 16:
                self.patched[json_text.dumps(message.payload).encode()] = json_text.dumps(
                    json_text.loads(body)
                ).encode()
            return Send(queue, rewrite.properties(message), body)

        destinations = [destination] if destination else [name for name in dead.owners if name in self.layout.names]
        return Source(dead.name, decide, destinations, dead=True, selective=filtered or dead.mapped)
