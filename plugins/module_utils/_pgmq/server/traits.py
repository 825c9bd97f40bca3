"""What kind of application uses a queue, as far as its messages tell."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from ..._common.times import parse_stamp
from ..._postgres.connection import Database
from ..jobs.remoulade import JOB
from ..jobs.tracking import first_failed_at
from .queues import Queue, Table


def archives_without_statuses(database: Database, queues: Iterable[Queue]) -> list[Queue]:
    """Those of Remoulade, in which a failure looks like a success."""
    queues = list(queues)
    found = database.row_of_each([f"SELECT {traits(queue)}, {_exists(queue.archives)}" for queue in queues])
    return [queue for queue, (remoulade, statuses, rows) in zip(queues, found) if remoulade and rows and not statuses]


def traits(queue: Queue) -> str:
    """Two columns: whether any message is Remoulade's, and whether any archived one has a `status` header."""
    return f"{_exists([queue.live, *queue.archives], f'{JOB} IS NOT NULL')}, {_statuses(queue.archives)}"


def _exists(tables: Iterable[Table], condition: str = "true") -> str:
    return " OR ".join(f"EXISTS (SELECT FROM {table.sql} WHERE {condition})" for table in tables) or "false"


def _statuses(tables: Iterable[Table]) -> str:
    return _exists([table for table in tables if "headers" in table.columns], "headers ->> 'status' IS NOT NULL")


def any_row(database: Database, tables: Iterable[Table], condition: str = "true") -> bool:
    return bool(database.value(f"SELECT {_exists(tables, condition)}"))


def any_rare_row(database: Database, tables: Iterable[Table], condition: str) -> bool:
    """For when there is mostly none. The planner shares a count among parallel workers, but never an EXISTS."""
    counts = database.row_of_each([f"SELECT count(*) FROM {table.sql} WHERE {condition}" for table in tables])
    return any(count for (count,) in counts)


def has_statuses(database: Database, tables: Iterable[Table]) -> bool:
    return bool(database.value(f"SELECT {_statuses(tables)}"))


def statuses_since(database: Database, queues: Iterable[Queue]) -> dict[str, str]:
    """When each queue's workers began to write statuses, for those with a sign that they do.

    A job counts from when it was taken up, a few minutes before its end at most. A replay removes the oldest
    failures, so what a tracked job remembers of them counts too, also while it waits on the queue.
    """
    queues, found = list(queues), {}
    for queue, (earliest, *memories) in zip(queues, database.row_of_each(list(map(_first_statuses, queues)))):
        times = [earliest]
        for remembered in filter(None, memories):
            with suppress(ValueError):  # Anyone can write a header.
                times.append(parse_stamp(remembered))
        if earliest:
            found[queue.name] = min(times).isoformat()
    return found


def _first_statuses(queue: Queue) -> str:
    rows = " UNION ALL ".join(
        f"""SELECT enqueued_at, archived_at, {table.headers} AS headers FROM {table.sql}
        WHERE {table.headers} ->> 'status' IS NOT NULL"""
        for table in queue.archives
    )
    return f"""SELECT min(greatest(enqueued_at, archived_at - interval '5 minutes')), min({first_failed_at("headers")}),
        (SELECT min({first_failed_at(queue.live.headers)}) FROM {queue.live.sql} WHERE {JOB} IS NOT NULL)
        FROM ({rows}) archived"""
