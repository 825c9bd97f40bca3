"""Read the few jobs that a result or a report shows one by one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TypedDict

from ..._common.text import printable
from ..._postgres.connection import Database
from ..._queues.jobs.item import Item
from ..jobs import remoulade
from ..jobs.fields import time_text
from ..jobs.labels import LONGEST, Labels
from ..server.queues import Queue, Table
from .summary import Place

_LONGEST_TEXT = 2000


class Sample(TypedDict):
    msg_id: int
    read_ct: int
    enqueued_at: str
    archived_at: str | None
    message_id: str | None
    actor_name: str | None
    status: str | None
    error: str | None  # These three as text that is cut short, or with `whole` the last two as they are.
    message: object
    headers: object


def read_samples(
    database: Database, tables: dict[int, Table], places: Iterable[Place], labels: Labels, whole: bool
) -> dict[tuple[int, int], Sample]:
    """By the number of the queue and the msg_id. It reads each table once."""
    wanted, found = defaultdict(list), {}
    for place in places:
        wanted[place["queue"]].append(place["msg_id"])
    for number, ids in wanted.items():
        table = tables[number]
        message, headers = (
            one if whole else f"left({one}::text, {_LONGEST_TEXT})" for one in ("message", table.headers)
        )
        # Python names its exception at the end of a trace.
        error = f"""(SELECT CASE WHEN length(whole) <= {_LONGEST_TEXT} THEN whole ELSE
            concat_ws(chr(10), left(whole, {_LONGEST_TEXT // 2}), '...', right(whole, {_LONGEST_TEXT // 2})) END
            FROM (SELECT {labels.error(table)} AS whole) error)"""
        statement = f"""SELECT to_json(sample) FROM (
            SELECT msg_id, read_ct, {time_text("enqueued_at")} AS enqueued_at,
                {time_text("archived_at") if table.is_archive else "NULL"} AS archived_at,
                left({remoulade.ID}, {LONGEST}) AS message_id, left({remoulade.NAME}, {LONGEST}) AS actor_name,
                left({table.status}, {LONGEST}) AS status, {error} AS error,
                {message} AS message, {headers} AS headers
            FROM {table.sql} WHERE msg_id = ANY(%(ids)s::bigint[])) sample"""
        for (sample,) in database.rows(statement, {**labels.parameters, "ids": ids}):
            found[number, sample["msg_id"]] = sample
    return found


def as_item(queue: Queue, sample: Sample, label: str) -> Item:
    job_id, name, error = (
        text and printable(text) for text in (sample["message_id"], sample["actor_name"], sample["error"])
    )
    return Item(
        queue=queue.name.lower(),
        id=job_id or str(sample["msg_id"]),
        name=name,
        time=sample["archived_at"] or sample["enqueued_at"],
        cause=label,
        error=error,
        payload=printable(str(sample["message"] or "null")),
        headers=printable(str(sample["headers"] or "{}")),
    )
