"""What is wrong with a database itself, apart from its jobs. pgmq_info reports it, and pgmq_repair mends it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict

from ..._common.text import some
from ..._postgres.connection import Database
from ..server.queues import Catalog, Queue
from .bloat import describe_bloat
from .ids import Ids, count_reused, may_use_sequences, read_ids
from .partitions import Partitions

UNLISTED, SEQUENCE_BEHIND, DEFAULT_PARTITION, BLOAT = "unlisted", "sequence_behind", "default_partition", "bloat"
MISSING_TABLE = "missing_table"
# In the order of their repair: partitions are made for the ids to come, and moving rows leaves dead tuples.
KINDS = (UNLISTED, SEQUENCE_BEHIND, DEFAULT_PARTITION, BLOAT)


class Problem(TypedDict):
    queue: str
    kind: str
    detail: str


def find_problems(database: Database, catalog: Catalog, queues: Sequence[Queue]) -> list[Problem]:
    """Inside a transaction. Unlisted and incomplete queues are reported unasked, since nobody would know to ask."""
    problems = [
        Problem(queue=name, kind=MISSING_TABLE, detail=catalog.explain_missing(name)) for name in catalog.incomplete
    ]
    details = {
        UNLISTED: {queue: _unlisted(queue) for queue in catalog.queues},
        SEQUENCE_BEHIND: {
            one: _sequence_behind(database, one, ids) for one, ids in zip(queues, read_ids(database, queues))
        },
        DEFAULT_PARTITION: {queue: _default_partition(database, queue) for queue in queues},
        BLOAT: dict(zip(queues, describe_bloat(database, [queue.live for queue in queues]))),
    }
    for queue in catalog.queues:
        found = ((kind, details[kind].get(queue)) for kind in KINDS)
        problems += [Problem(queue=queue.name, kind=kind, detail=detail) for kind, detail in found if detail]
    return problems


def unchecked_warnings(database: Database, queues: Sequence[Queue]) -> list[str]:
    """Says what `find_problems` could not look at."""
    readable = may_use_sequences(database, queues, "SELECT")
    names = [queue.name for queue, allowed in zip(queues, readable) if queue.live.sequence and not allowed]
    if not names:
        return []
    return [
        f"Whether the sequence of {some(names)} is behind is not known, because this role may not read it. "
        "Grant it SELECT ON ALL SEQUENCES IN SCHEMA pgmq."
    ]


def _unlisted(queue: Queue) -> str | None:
    if queue.listed:
        return None
    return (
        f"{queue.live} and {queue.archive} have no row in pgmq.meta. Workers can use the queue, but PGMQ's list of "
        "queues and its metrics leave it out."
    )


def _sequence_behind(database: Database, queue: Queue, ids: Ids) -> str | None:
    reused = 0 if ids.lowest_waiting is None else count_reused(database, queue)
    details = []
    if ids.behind:
        details.append(f"The sequence is at {ids.last}, but ids up to {ids.highest} are in use.")
    if reused:
        details.append(f"{reused} waiting messages have an id that the archive has too, so archiving them fails.")
    return " ".join(details)


def _default_partition(database: Database, queue: Queue) -> str | None:
    spilled = [
        f"the default partition of {table} holds {rows} rows"
        for table in (queue.live, queue.archive)
        if table.partitioned_by and (rows := Partitions(database, table).default_rows())
    ]
    return f"pg_partman's maintenance fails while {' and '.join(spilled)}." if spilled else None
