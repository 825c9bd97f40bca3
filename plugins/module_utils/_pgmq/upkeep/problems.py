"""What is wrong with a database itself, apart from its jobs. pgmq_info reports it, and pgmq_repair mends it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..._common.text import some
from ..._postgres.connection import Database
from ..._queues.census import Problem
from ..server.queues import Catalog, Queue
from .bloat import describe_bloat
from .ids import Ids, InUse, count_reused, read_ids
from .partitions import Partitions

UNLISTED, SEQUENCE_BEHIND, DEFAULT_PARTITION, BLOAT = "unlisted", "sequence_behind", "default_partition", "bloat"
# In the order of their repair: partitions are made for the ids to come, and moving rows leaves dead tuples.
KINDS = (UNLISTED, SEQUENCE_BEHIND, DEFAULT_PARTITION, BLOAT)


def find_problems(database: Database, catalog: Catalog, queues: Mapping[Queue, InUse]) -> list[Problem]:
    """Inside a transaction. Unlisted and incomplete queues are reported unasked, since nobody would know to ask."""
    problems = [Problem(name, "missing_table", catalog.explain_missing(name), True) for name in catalog.incomplete]
    details = {
        UNLISTED: {queue: _unlisted(queue) for queue in catalog.queues},
        SEQUENCE_BEHIND: {
            one: _sequence_behind(database, one, ids, queues[one].any_waiting)
            for one, ids in zip(queues, read_ids(database, queues))
        },
        DEFAULT_PARTITION: {queue: _default_partition(database, queue) for queue in queues},
        BLOAT: dict(zip(queues, describe_bloat(database, [queue.live for queue in queues]))),
    }
    for queue in catalog.queues:
        found = ((kind, details[kind].get(queue)) for kind in KINDS)
        # Any queue that was just drained has bloat until autovacuum's next round, so that closes no gate.
        problems += [
            Problem(queue.name, kind, detail, kind != BLOAT, repairable=True) for kind, detail in found if detail
        ]
    return problems


def unchecked_warnings(queues: Iterable[Queue]) -> list[str]:
    """Says what `find_problems` could not look at."""
    names = [queue.name for queue in queues if queue.live.sequence and not queue.live.may_read_sequence]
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


def _sequence_behind(database: Database, queue: Queue, ids: Ids, any_waiting: bool) -> str | None:
    reused = count_reused(database, queue) if any_waiting else 0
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
