"""What kind of application uses a queue, as far as its messages tell."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from ..._common.times import parse_stamp
from ..._postgres.connection import Database
from ..jobs.remoulade import JOB
from ..jobs.tracking import first_failed_at
from .queues import Queue, Table


class Traits(NamedTuple):
    remoulade: bool
    has_statuses: bool  # Whether any archived message has a `status` header.


def traits_of(database: Database, queue: Queue) -> Traits:
    remoulade = any_row(database, [queue.live, *queue.archives], f"{JOB} IS NOT NULL")
    return Traits(remoulade, has_statuses(database, queue.archives))


def any_row(database: Database, tables: Iterable[Table], condition: str = "true") -> bool:
    return any(database.value(f"SELECT EXISTS (SELECT FROM {table.sql} WHERE {condition})") for table in tables)


def any_rare_row(database: Database, tables: Iterable[Table], condition: str) -> bool:
    """For when there is mostly none. The planner shares a count among parallel workers, but never an EXISTS."""
    return any(database.value(f"SELECT count(*) FROM {table.sql} WHERE {condition}") for table in tables)


def has_statuses(database: Database, tables: Iterable[Table]) -> bool:
    with_headers = [table for table in tables if "headers" in table.columns]
    return any_row(database, with_headers, "headers ->> 'status' IS NOT NULL")


def statuses_since(database: Database, queue: Queue) -> datetime | None:
    """When the queue's workers began to write statuses, or None if there is no sign that they do.

    A job counts from when it was taken up, a few minutes before its end at most. A replay removes the oldest
    failures, so what a tracked job remembers of them counts too, also while it waits on the queue.
    """
    times, memories = [], []
    for table in queue.archives:
        earliest, remembered = database.row(
            f"""SELECT min(greatest(enqueued_at, archived_at - interval '5 minutes')),
                min({first_failed_at(table.headers)})
            FROM {table.sql} WHERE {table.headers} ->> 'status' IS NOT NULL"""
        )
        times += [earliest] if earliest else []
        memories.append(remembered)
    if times:
        waiting = f"SELECT min({first_failed_at(queue.live.headers)}) FROM {queue.live.sql} WHERE {JOB} IS NOT NULL"
        memories.append(database.value(waiting))
    for remembered in filter(None, memories):
        with suppress(ValueError):  # Anyone can write a header.
            times.append(parse_stamp(remembered))
    return min(times, default=None)
