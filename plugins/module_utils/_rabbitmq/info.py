"""rabbitmq_info: count the messages of work queues and their companions, and say what threatens them."""

from __future__ import annotations

import time
from typing import Any, TypedDict

from .._common.errors import RecoveryError
from .backup import UNCERTAIN, backup_queue
from .broker import Broker, Counts
from .connection import FORBIDDEN, Refused
from .filters import Filters
from .layout import DeadLetters, Layout, WorkQueue
from .message import stamp
from .options import Params
from .peek import peek, why_not_peek
from .session import await_turn
from .summary import Summary

_NEARLY_FULL = 0.9


class Problem(TypedDict):
    queue: str
    kind: str
    detail: str


def describe(params: Params, check_mode: bool = False) -> dict[str, Any]:
    with Broker(params) as broker:
        return Survey(broker, params).result()


class Survey:
    def __init__(self, broker: Broker, params: Params, filters: Filters | None = None) -> None:
        """With `filters` it looks, and `summaries` are of the messages that pass. The counts are still of all."""
        self.broker, self.params, self.filters = broker, params, filters
        self.looks = bool(params["samples"] or params["group_by"] or filters)
        self.problems: list[Problem] = []
        self.unseen: list[str] = []
        self.warnings: list[str] = []
        try:
            broker.use_management()
        except RecoveryError as error:
            if params["queues"] is None and not params["dead_letters"]:
                raise
            self.warnings.append(str(error))
        if not broker.management:
            self.unseen.append(
                "Without the management API, these are not seen: messages that workers hold, among them delayed "
                "jobs, and the TTL and length limits that drop dead letters."
            )
        self.layout = Layout.find(broker, params)
        self.summaries = {
            name: Summary(params["group_by"] or ["actor_name"], params["samples"], params["payloads"])
            for name in self.layout.names
        }
        self.dead = dict.fromkeys(self.layout.names, 0)
        self.unmapped: dict[str, dict[str, int]] = {name: {} for name in self.layout.names}

    def result(self) -> dict[str, Any]:
        broker, connection = self.broker, self.broker.connection
        for dead in sorted(self.layout.dead_letters):
            self._read_dead_letters(dead)
        self._count_unmapped()
        queues = {queue.name: self._queue(queue) for queue in self.layout.queues}
        uncertain = broker.visible_counts(backup_queue(UNCERTAIN))
        prefix = backup_queue("")
        listed = broker.management.queue_names() if broker.management else None
        return {
            "queues": queues,
            "failed_jobs": sum(queue["dead"] for queue in queues.values()),
            "uncertain": uncertain.ready if uncertain else 0,
            "alarms": self._alarms(),
            "problems": self.problems,
            "unseen": self.unseen + self.layout.warnings(bare_is_usual=self.params["queues"] is None),
            "backups": None if listed is None else [name[len(prefix) :] for name in listed if name.startswith(prefix)],
            "broker": {
                "address": connection.address.endpoint,
                "vhost": connection.address.vhost,
                "version": connection.version,
                "cluster_name": connection.cluster_name,
            },
            "warnings": self.warnings,
        }

    def _alarms(self) -> list[str] | None:
        try:
            alarm = self.broker.alarm()
        except Refused as error:
            if error.code != FORBIDDEN:
                raise
            if self.broker.management:
                return self.broker.management.alarms()
            self.unseen.append("Alarms are not seen, as this user may not publish.")
            return None
        return [alarm] if alarm else []

    def _held(self, name: str, counts: Counts) -> int | None:
        described = self.broker.describe(name)
        return (described.unacknowledged if described else None) if counts.consumers else 0

    def _read_dead_letters(self, dead: DeadLetters) -> None:
        """A shared queue counts once: for its first work queue, but for the messages that are seen to be another's."""
        owners = [name for name in dead.owners if name in self.dead]
        alone = await_turn(self.broker, dead.name, self.looks)
        counts = self.broker.counts(dead.name) or Counts(0, 0)
        if not alone:
            detail = f"another task is at work on {dead.name}, and the messages in its hands are not counted"
            self.problems.append({"queue": owners[0], "kind": "in_use", "detail": detail})
        self.dead[owners[0]] += counts.ready + (self._held(dead.name, counts) or 0)
        self._note_dangers(owners[0], dead.name, counts)
        if not (counts.ready and self.looks and alone):
            return
        refusal = why_not_peek(self.broker, dead.name)
        if refusal:
            self.unseen.append(refusal)
            self.warnings.append(f"No causes or samples were read. {refusal}")
            return
        with peek(self.broker, dead.name, min(counts.ready, self.params["scan_limit"])) as messages:
            for message in messages:
                origin = dead.origin(message)
                owner = origin if origin is not None and origin in owners else owners[0]
                if not self.filters or self.filters.accept(message):
                    self.summaries[owner].add(message)
                self.dead[owners[0]] -= 1
                self.dead[owner] += 1

    def _count_unmapped(self) -> None:
        for name, owner in self.layout.unmapped.items():
            counts = self.broker.counts(name) or Counts(0, 0)
            self.unmapped[owner][name] = counts.ready
            self._note_dangers(owner, name, counts)

    def _note_dangers(self, owner: str, name: str, counts: Counts) -> None:
        def note(kind: str, detail: str) -> None:
            self.problems.append({"queue": owner, "kind": kind, "detail": detail})

        if counts.consumers and self._held(name, counts) is None:
            note("in_use", f"{name} has a consumer, and the messages that it holds are not counted")
        described = self.broker.describe(name)
        if not described or not counts.ready:
            return
        traits = self.broker.traits(name)
        if traits.ttl is not None:
            note("ttl", f"{name} drops each dead letter {_span(traits.ttl)} after it arrived")
        fate = "refuses new dead letters" if traits.rejects_when_full else "drops the oldest"
        for used, limit, unit in (
            (counts.ready, traits.max_length, "messages"),
            (described.ready_bytes or 0, traits.max_bytes, "bytes"),
        ):
            if limit is not None:
                kind = "nearly_full" if used >= limit * _NEARLY_FULL else "length_limit"
                note(kind, f"{name} holds {used} of at most {limit} {unit}, and {fate} beyond that")

    def _queue(self, queue: WorkQueue) -> dict[str, Any]:
        broker, summary = self.broker, self.summaries[queue.name]
        active = broker.counts(queue.name) or Counts(0, 0)
        delayed = (broker.counts(queue.delayed) if queue.delayed else None) or Counts(0, 0)
        held = [self._held(queue.name, active), self._held(queue.delayed, delayed) if queue.delayed else 0]
        if active.ready + delayed.ready and not active.consumers:
            detail = f"{active.ready + delayed.ready} messages wait for {queue.name}, which has no consumer"
            self.problems.append({"queue": queue.name, "kind": "no_consumer", "detail": detail})
        ttls = [broker.traits(name).ttl for name in queue.dead] if broker.management else []
        ttl = min((ttl for ttl in ttls if ttl is not None), default=None)
        expiring = ttl if self.dead[queue.name] else None
        return {
            "active": active.ready,
            "delayed": delayed.ready,
            "held": None if None in held else sum(filter(None, held)),
            "dead": self.dead[queue.name] + sum(self.unmapped[queue.name].values()),
            "unmapped": self.unmapped[queue.name],
            "consumers": active.consumers,
            "type": broker.traits(queue.name).type,
            "dead_letter_queues": list(queue.dead),
            "dead_ttl": ttl,
            "dead_expire_from": None
            if expiring is None or summary.oldest is None
            else stamp(summary.oldest + expiring),
            "dead_expire_by": None if expiring is None else stamp(time.time() + expiring),
            "examined": summary.examined,
            "oldest_dead": stamp(summary.oldest),
            "causes": summary.causes,
            "groups": {
                field: {label: series.count for label, series in groups.items()}
                for field, groups in summary.groups.items()
            },
            "samples": summary.samples,
        }


def _span(seconds: float) -> str:
    size, unit = next(
        ((size, unit) for size, unit in ((86400, "d"), (3600, "h"), (60, "m")) if seconds >= size), (1, "s")
    )
    return f"{seconds / size:.3g}{unit}"
