"""Whether a queue's sequence is ahead of every msg_id in use, and moving it there.

A sequence falls behind when a restore leaves it out, or when a crash resets an unlogged queue. A message that then gets
an archived id cannot be archived, so its worker fails after the work is done, and it runs again and again.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..._common.errors import RecoveryError
from ..._postgres.connection import Database
from ..._postgres.errors import DatabaseError
from ..._postgres.exclusive import exclusive_transaction
from ..server.queues import Queue
from ..server.scans import rows_of_all
from ..storage.schema import may_read

_UNIQUE_VIOLATION = "23505"
# setval could move the sequence back, if producers passed the value first. They cannot draw this many within the
# one statement that looks and sets, and a shorter way is gone with nextval, which is safe beside them.
_SAFE_JUMP = 1_000_000

# A backup that is older than the queue is of an earlier queue with the same name.
_HIGHEST_IN_BACKUPS = """
SELECT name, max(msg_id) FROM outage_recovery.backups JOIN outage_recovery.runs USING (run_id)
    JOIN unnest(%(names)s::text[], %(created)s::timestamptz[]) asked (name, created) ON lower(queue) = lower(name)
WHERE cutoff >= coalesce(created, '-infinity') GROUP BY name"""
# It lacks a sequence that has handed out nothing since it was made or set.
_LAST_IDS = """
SELECT oid, last_value FROM (
    SELECT oid, last_value FROM unnest(%(oids)s::bigint[], %(names)s::text[]) asked (oid, name)
        JOIN pg_sequences ON format('%%I.%%I', schemaname, sequencename) = name OFFSET 0
) found WHERE last_value IS NOT NULL"""


class InUse(NamedTuple):
    highest: int  # The msg_id, on the queue or in its archive.
    any_waiting: bool


class Ids(NamedTuple):
    highest: int  # On the queue, in its archive or in a backup. 0 if there is none.
    last: int | None  # That the sequence has handed out. None if this role may not read it.

    @property
    def behind(self) -> bool:
        return self.last is not None and self.last < self.highest


class _Drawn(Exception):
    """Rolls back the message that was inserted to learn its id."""


def ids_in_use(database: Database, queues: Sequence[Queue]) -> dict[Queue, InUse]:
    """Inside a transaction."""
    statements = []
    for queue in queues:
        highest = ", ".join(f"(SELECT max(msg_id) FROM {table.sql})" for table in (queue.live, *queue.archives))
        statements.append(f"SELECT {queue.number}, greatest(0, {highest}), EXISTS (SELECT FROM {queue.live.sql})")
    found = {number: InUse(*row) for number, *row in rows_of_all(database, statements)}
    return {queue: found[queue.number] for queue in queues}


def read_ids(database: Database, in_use: Mapping[Queue, InUse]) -> list[Ids]:
    """Inside a transaction. A sequence is read after the rows, so that a busy queue never looks behind."""
    kept: dict[str, int] = {}
    if may_read(database, "runs", "backups"):
        asked = {"names": [queue.name for queue in in_use], "created": [queue.created_at for queue in in_use]}
        kept = dict(database.rows(_HIGHEST_IN_BACKUPS, asked))
    readable = [queue.live for queue in in_use if queue.live.may_read_sequence]
    last: dict[int, int] = dict(
        database.rows(_LAST_IDS, {"oids": [one.oid for one in readable], "names": [one.sequence for one in readable]})
    )
    last.update(
        rows_of_all(database, [f"SELECT {one.oid}::bigint, {one.last_id}" for one in readable if one.oid not in last])
    )
    return [Ids(max(rows.highest, kept.get(queue.name, 0)), last.get(queue.live.oid)) for queue, rows in in_use.items()]


def count_reused(database: Database, queue: Queue) -> int:
    """Inside a transaction: the waiting messages that the archive will refuse, because it has their id."""
    if not queue.archive.has_id_index:
        return 0
    return int(database.value(f"SELECT count(*) FROM {queue.archive.sql} WHERE {_reused(queue)}"))


def require_unused_ids(database: Database, queue: Queue, check_mode: bool) -> None:
    """Outside a transaction, before anything is put on `queue`."""
    with database.transaction():
        (ids,) = read_ids(database, ids_in_use(database, [queue]))
    if ids.last is None and ids.highest and not check_mode:
        ids = ids._replace(last=_draw_id(database, queue) - 1)
    if ids.behind:
        raise RecoveryError(
            f"{database.where}: the sequence of queue {queue.name!r} is behind. Ids up to {ids.highest} are in use, "
            "and a new message would get one of them, so nothing was enqueued. Mend it with "
            "outage.recovery.pgmq_repair and `kinds: [sequence_behind]`, then run this task again."
        )


def move_sequence(database: Database, queue: Queue) -> None:
    """Outside a transaction. It takes no lock that producers wait for, and never moves the sequence back."""
    with database.transaction():
        highest = read_ids(database, ids_in_use(database, [queue]))[0].highest
    parameters = {"sequence": queue.live.sequence, "highest": highest}
    gap = f"%(highest)s::bigint - {queue.live.last_id}"
    with exclusive_transaction(database):
        database.execute(f"SELECT setval(%(sequence)s::text, %(highest)s) WHERE {gap} > {_SAFE_JUMP}", parameters)
        database.execute(f"SELECT count(nextval(%(sequence)s::text)) FROM generate_series(1, {gap})", parameters)


def renumber_reused(database: Database, queue: Queue) -> None:
    """After `move_sequence`. The archived twin gets the new id: a worker may hold the other, whose id is its place."""
    if queue.archive.has_id_index:
        with exclusive_transaction(database):
            database.execute(
                f"""WITH twin AS MATERIALIZED (
                    SELECT msg_id AS old, nextval(%(sequence)s::text) AS new
                    FROM (SELECT msg_id FROM {queue.archive.sql} WHERE {_reused(queue)} ORDER BY msg_id) reused
                )
                UPDATE {queue.archive.sql} SET msg_id = new FROM twin WHERE msg_id = old""",
                {"sequence": queue.live.sequence},
            )


def _reused(queue: Queue) -> str:
    """SQL for those rows of the archive. In a sound queue the bound leaves few to look at."""
    live = queue.live.sql
    return f"msg_id >= (SELECT min(msg_id) FROM {live}) AND msg_id IN (SELECT msg_id FROM {live})"


def _draw_id(database: Database, queue: Queue) -> int:
    """The next id, for a role that may insert but not read the sequence. 0 if a waiting message has it."""
    drawn = 0
    try:
        with suppress(_Drawn), exclusive_transaction(database):
            drawn = database.value(
                f"INSERT INTO {queue.live.sql} (vt, message) VALUES (now(), '{{}}') RETURNING msg_id"
            )
            raise _Drawn
    except DatabaseError as error:
        if error.sqlstate != _UNIQUE_VIOLATION:
            raise
    return drawn
