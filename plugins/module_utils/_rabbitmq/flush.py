"""rabbitmq_flush: remove messages from work queues, their delayed companions and their dead letters."""

from __future__ import annotations

from typing import Any

from .._common.errors import RecoveryError
from . import plan
from .backup import UNCERTAIN, backup_queue, make_backup, wrap
from .filters import Filters, resolve_times
from .layout import DeadLetters, Layout
from .message import Message
from .options import Params
from .properties import PERSISTENT
from .runs import request_of
from .session import state_queue
from .task import DROP, NOT_SELECTED, Decision, Send, Source, Task, start_task

_IDENTIFYING = ("all_queues", "dead_letters", "target", "backup")
_NEED_A_PASS = ("run_id", "limit", "rate")


def flush(params: Params, check_mode: bool) -> dict[str, Any]:
    times = resolve_times(params)
    if params["backup"] and params["run_id"] in (None, UNCERTAIN):
        raise RecoveryError(f"backup needs a run_id, by which rabbitmq_restore finds it. {UNCERTAIN!r} is reserved.")
    with start_task(params, check_mode) as task:
        job = _Flush(task)
        with task.reporting(job.result):
            task.identify(params["run_id"], request_of("flush", params, _IDENTIFYING), times)
            job.run()
        return job.result()


class _Flush:
    def __init__(self, task: Task) -> None:
        self.task, self.params, self.broker = task, task.params, task.broker
        self.layout = Layout.find(task.broker, task.params)
        target = task.params["target"]
        live = [name for queue in self.layout.queues for name in (queue.name, queue.delayed) if name]
        self.active = [] if target == "dead-only" else live
        self.dead = [] if target == "active-only" else self.layout.dead_letters
        self.backup = backup_queue(task.params["run_id"]) if task.params["backup"] else None
        self.held: int | None = 0

    def run(self) -> None:
        task = self.task
        filters = Filters(self.params, task.run.times)
        if self.params["target"] != "active-only":
            task.warnings += self.layout.warnings(bare_is_usual=self.params["all_queues"] or bool(self.active))
        sources = [self._source(name, None, filters) for name in self.active]
        sources += [self._source(dead.name, dead, filters) for dead in self.dead]
        sources = [] if filters.selects_nothing else sources
        self._count_held([source.queue for source in sources])
        task.claim([source.queue for source in sources])
        sources = plan.count(task, sources, bool(filters))
        if not task.check_mode and all(self.params[name] is None for name in _NEED_A_PASS):
            for source in [source for source in sources if not source.selective]:
                self._purge(source.queue)
            sources = [source for source in sources if source.selective]
        if self.backup and sources and not task.check_mode:
            self._make_backup_queue(self.backup)
        plan.carry_out(task, sources)

    def result(self) -> dict[str, Any]:
        task = self.task
        active, dead = sum(task.moved[name] for name in self.active), sum(task.moved[dead.name] for dead in self.dead)
        before, after = (f"messages to flush: {count}\n" for count in (task.remaining + active + dead, task.remaining))
        counts = {"flushed_active": active, "flushed_dead": dead, "held": self.held}
        found = active + dead + task.remaining + sum(task.excluded.values())
        kept = "kept" if self.backup and task.run.moved and not task.check_mode else None
        return {**task.result(), **counts, "found": found, "backup": kept, "diff": {"before": before, "after": after}}

    def _source(self, queue: str, dead: DeadLetters | None, filters: Filters) -> Source:
        backup, named = self.backup, set(self.layout.names)
        shared = dead if dead and dead.mapped else None

        def decide(message: Message) -> Decision:
            if not filters.accept(message):
                return NOT_SELECTED
            if shared and not self.params["all_queues"]:
                origin = shared.origin(message)
                if not named.issuperset([origin] if origin else shared.owners):
                    return "other_queue" if origin else "no_origin"
            return Send(backup, PERSISTENT, wrap(message, queue)) if backup else DROP

        selective = bool(filters) or (shared is not None and not self.params["all_queues"])
        return Source(queue, decide, [backup] if backup else [], dead=dead is not None, selective=selective)

    def _purge(self, queue: str) -> None:
        self.task.run.left[queue] = 0
        self.task.count_moved(queue, self.broker.ask("queue_purge", queue))
        self.task.session.delete(state_queue(queue))

    def _make_backup_queue(self, queue: str) -> None:
        make_backup(self.broker, queue)
        ttl = self.broker.traits(queue).ttl
        if ttl is not None:
            self.task.warnings.append(f"A policy gives {queue} a message TTL, so the backup lasts only {ttl:g} s.")

    def _count_held(self, queues: list[str]) -> None:
        for queue in queues:
            counts, described = self.broker.counts(queue), self.broker.describe(queue)
            if counts and counts.consumers and self.held is not None:
                held = described.unacknowledged if described else None
                self.held = None if held is None else self.held + held
        if self.held != 0:
            how_many = (
                "may hold messages, which only the management API counts"
                if self.held is None
                else f"hold {self.held} messages"
            )
            self.task.warnings.append(
                f"Workers {how_many}. A flush leaves those, and workers hold all delayed jobs. To flush them too, "
                "stop the workers and flush again."
            )
