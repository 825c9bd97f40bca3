"""The causes that the server has counted, as a survey and pgmq_info show them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypedDict

from ..._common.text import MOST_GROUPS
from ..._common.times import parse_stamp
from ..._queues.jobs.job import Job
from ..._queues.jobs.labels import cause_id
from ..._queues.jobs.summary import Series, Summary
from ..._queues.messages.message import Message
from ..options import PgmqInfo
from ..server.queues import Queue
from .samples import Sample
from .summary import Cause


class ShownCause(TypedDict):
    id: str
    cause: str | None
    count: int
    first: str
    last: str
    sample: dict[str, object]


class SqlSummary(Summary):
    """The server has counted, so that no payload has to travel."""

    def __init__(self, options: PgmqInfo, queue: str) -> None:
        super().__init__(options, queue)
        self.series: dict[str, Series] = {}

    @property
    def by_label(self) -> dict[str, Series]:
        return self.series

    def add_cause(self, cause: Cause, sample: Sample | None) -> None:
        stored = Message(
            str(sample["message"] or "null").encode() if sample else b"", {"error": sample and sample["error"]}, {}
        )
        series = self.series.setdefault(cause["label"], Series(Job(stored), payloads=bool(sample)))
        series.count += cause["count"]
        series.replayable += cause["replayable"]
        for time in filter(None, (cause["first"], cause["last"])):
            series.deaths.reach(parse_stamp(time).timestamp())
        for minute, count in cause["minutes"] or ():
            series.deaths.count(minute, count)


def shown_cause(cause: Cause, queue: Queue, sample: Sample) -> ShownCause:
    job = {"message_id": sample["message_id"], "actor_name": sample["actor_name"]}
    return ShownCause(
        id=cause_id(cause["label"]),
        cause=cause["cause"],
        count=cause["count"],
        first=cause["first"],
        last=cause["last"],
        sample={"queue": queue.name, "msg_id": sample["msg_id"], **job, "error": cause["error"]},
    )


def merged_causes(causes: Iterable[ShownCause]) -> list[ShownCause]:
    merged: dict[str, ShownCause] = {}
    for cause in sorted(causes, key=lambda cause: cause["last"] or ""):
        known, merged[cause["id"]] = merged.get(cause["id"]), cause.copy()
        if known:
            first = min(filter(None, (known["first"], cause["first"])), default=cause["first"])
            merged[cause["id"]].update({"count": known["count"] + cause["count"], "first": first})
    return sorted(merged.values(), key=lambda cause: (-cause["count"], cause["cause"] or ""))[:MOST_GROUPS]
