"""What is wrong with a database itself, apart from its jobs. pgmq_info reports it, and pgmq_repair mends it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypedDict

from ..._common.text import some
from ..._postgres.connection import Database
from ..server.queues import Catalog, Queue
from .bloat import describe_bloat
from .ids import count_reused, may_use_sequence, read_ids
from .partitions import Partitions

UNLISTED, SEQUENCE_BEHIND, DEFAULT_PARTITION, BLOAT = "unlisted", "sequence_behind", "default_partition", "bloat"
MISSING_TABLE = "missing_table"


class Problem(TypedDict):
    queue: str
    kind: str
    detail: str


def find_problems(database: Database, catalog: Catalog, queues: Sequence[Queue]) -> list[Problem]:
    """Inside a transaction. Unlisted and incomplete queues are reported unasked, since nobody would know to ask."""
    problems = [
        Problem(queue=name, kind=MISSING_TABLE, detail=catalog.explain_missing(name)) for name in catalog.incomplete
    ]
    for queue in catalog.queues:
        for kind in KINDS if queue in queues else [UNLISTED]:
            if problem := find_problem(database, queue, kind):
                problems.append(problem)
    return problems


def find_problem(database: Database, queue: Queue, kind: str) -> Problem | None:
    detail = _FINDERS[kind](database, queue)
    return Problem(queue=queue.name, kind=kind, detail=detail) if detail else None


def unchecked_warnings(database: Database, queues: Sequence[Queue]) -> list[str]:
    """Says what `find_problems` could not look at."""
    names = [each.name for each in queues if each.live.sequence and not may_use_sequence(database, each, "SELECT")]
    if not names:
        return []
    return [
        f"Whether the sequence of {some(names)} is behind is not known, because this role may not read it. "
        "Grant it SELECT ON ALL SEQUENCES IN SCHEMA pgmq."
    ]


def _unlisted(database: Database, queue: Queue) -> str | None:
    if queue.listed:
        return None
    return (
        f"{queue.live} and {queue.archive} have no row in pgmq.meta. Workers can use the queue, but PGMQ's list of "
        "queues and its metrics leave it out."
    )


def _sequence_behind(database: Database, queue: Queue) -> str | None:
    ids, reused = read_ids(database, queue), count_reused(database, queue)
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


def _bloat(database: Database, queue: Queue) -> str | None:
    return describe_bloat(database, queue.live)


# In the order of their repair: partitions are made for the ids to come, and moving rows leaves dead tuples.
_FINDERS: dict[str, Callable[[Database, Queue], str | None]] = {
    UNLISTED: _unlisted,
    SEQUENCE_BEHIND: _sequence_behind,
    DEFAULT_PARTITION: _default_partition,
    BLOAT: _bloat,
}
KINDS = tuple(_FINDERS)
