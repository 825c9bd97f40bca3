"""Whether a queue's sequence is ahead of every msg_id in use, and moving it there.

A sequence falls behind when a restore leaves it out, or when a crash resets an unlogged queue. A message that then gets
an archived id cannot be archived, so its worker fails after the work is done, and it runs again and again.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..._common.errors import RecoveryError
from ..._postgres.connection import Database
from ..._postgres.errors import DatabaseError
from ..._postgres.exclusive import exclusive_transaction
from ..server.queues import Queue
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


class Ids(NamedTuple):
    highest: int  # On the queue, in its archive or in a backup. 0 if there is none.
    lowest_waiting: int | None
    last: int | None  # That the sequence has handed out. None if this role may not read it.

    @property
    def behind(self) -> bool:
        return self.last is not None and self.last < self.highest


class _Drawn(Exception):
    """Rolls back the message that was inserted to learn its id."""


def read_ids(database: Database, queues: Sequence[Queue]) -> list[Ids]:
    """Inside a transaction. A sequence is read after the rows, so that a busy queue never looks behind."""
    kept: dict[str, int] = {}
    if may_read(database, "runs", "backups"):
        asked = {"names": [queue.name for queue in queues], "created": [queue.created_at for queue in queues]}
        kept = dict(database.rows(_HIGHEST_IN_BACKUPS, asked))
    statements = []
    for queue, readable in zip(queues, may_use_sequences(database, queues, "SELECT")):
        highest = ", ".join(f"(SELECT max(msg_id) FROM {table.sql})" for table in (queue.live, *queue.archives))
        last = queue.live.last_id if readable else "NULL::bigint"
        lowest = f"(SELECT min(msg_id) FROM {queue.live.sql})"
        statements.append(f"SELECT greatest({kept.get(queue.name, 0)}, {highest}), {lowest}, {last}")
    return [Ids(*row) for row in database.row_of_each(statements)]


def may_use_sequences(database: Database, queues: Sequence[Queue], right: str) -> list[bool]:
    statement = "SELECT has_sequence_privilege(name, %(right)s::text) FROM unnest(%(names)s::text[]) name"
    rows = database.rows(statement, {"names": [queue.live.sequence for queue in queues], "right": right})
    return [bool(allowed) for (allowed,) in rows]


def may_use_sequence(database: Database, queue: Queue, right: str) -> bool:
    return may_use_sequences(database, [queue], right)[0]


def count_reused(database: Database, queue: Queue) -> int:
    """Inside a transaction: the waiting messages that the archive will refuse, because it has their id."""
    if not queue.archive.has_id_index:
        return 0
    return int(database.value(f"SELECT count(*) FROM {queue.archive.sql} WHERE {_reused(queue)}"))


def require_unused_ids(database: Database, queue: Queue, check_mode: bool) -> None:
    """Outside a transaction, before anything is put on `queue`."""
    with database.transaction():
        (ids,) = read_ids(database, [queue])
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
        highest = read_ids(database, [queue])[0].highest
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
