"""The queues of a database, and the tables behind them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from ..._common.errors import NotInstalled, RecoveryError
from ..._common.text import some
from ..._postgres.connection import Database, identifier

# pgmq.meta keeps a name as typed and the tables have it in lower case, so `Dup` and `dup` are one queue.
_QUEUES = """
SELECT (array_agg(queue_name::text ORDER BY created_at, queue_name))[1], lower(queue_name), min(created_at)
FROM pgmq.meta GROUP BY 2 ORDER BY 2
"""
COLUMNS = ("msg_id", "read_ct", "enqueued_at", "last_read_at", "archived_at", "vt", "message", "headers")
_LIVE_COLUMNS = frozenset(["msg_id", "read_ct", "enqueued_at", "vt", "message"])
_TABLES = """
SELECT c.relname::text, c.oid::bigint, c.relpersistence = 'u',
    ARRAY(SELECT attname::text FROM pg_attribute
          WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
    (SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum = p.partattrs[0]),
    EXISTS (SELECT FROM pg_index i JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[0]
            WHERE i.indrelid = c.oid AND a.attname = 'msg_id' AND i.indisvalid AND i.indpred IS NULL),
    sequence, coalesce(has_sequence_privilege(sequence, 'SELECT'), false), coalesce(p.partdefid, 0)::bigint
FROM pg_class c LEFT JOIN pg_partitioned_table p ON p.partrelid = c.oid LEFT JOIN LATERAL (
    SELECT pg_get_serial_sequence(format('pgmq.%%I', c.relname), attname) FROM pg_attribute
    WHERE attrelid = c.oid AND attname = 'msg_id' AND starts_with(c.relname, 'q_')
        AND c.relnamespace = 'pgmq'::regnamespace OFFSET 0
) ids (sequence) ON true
WHERE c.relnamespace = 'pgmq'::regnamespace AND c.relkind IN ('r', 'p') AND NOT c.relispartition
"""


@dataclass(frozen=True)
class Table:
    name: str
    oid: int
    unlogged: bool
    columns: tuple[str, ...]
    partitioned_by: str | None = None
    has_id_index: bool = False
    sequence: str | None = None
    may_read_sequence: bool = False
    default_oid: int = 0  # Of its default partition, if it has one.

    def __str__(self) -> str:
        return f"pgmq.{self.name}"

    @property
    def sql(self) -> str:
        return f"pgmq.{identifier(self.name)}"

    @property
    def is_archive(self) -> bool:
        return "archived_at" in self.columns

    @property
    def failed_at(self) -> str:
        """The column. A dead letter was enqueued when it failed."""
        return "archived_at" if self.is_archive else "enqueued_at"

    @property
    def last_id(self) -> str:
        """An expression for the last msg_id that a live table has handed out. Unlike nextval, it uses up nothing."""
        return f"(SELECT last_value - (NOT is_called)::int FROM {(self.sequence or '').replace('%', '%%')})"

    @property
    def headers(self) -> str:
        """An expression for the column, which PGMQ 1.4 does not have."""
        return "headers" if "headers" in self.columns else "NULL::jsonb"

    @property
    def status(self) -> str:
        return f"({self.headers} ->> 'status')"


@dataclass(frozen=True)
class Queue:
    number: int  # Stands for the queue in SQL and in a selection.
    name: str
    created_at: datetime | None  # None if pgmq.meta does not list it.
    live: Table
    archive: Table
    # convert_archive_partitioned leaves the old rows in a_<name>_old. This is the same queue with that archive.
    former: Queue | None = None

    def __hash__(self) -> int:
        return self.number

    @property
    def listed(self) -> bool:
        return self.created_at is not None

    @property
    def archives(self) -> list[Table]:
        return [self.archive, self.former.archive] if self.former else [self.archive]

    @property
    def owner(self) -> int:
        """The number of the queue itself, also for a `former`, whose own number is negative."""
        return max(self.number, -1 - self.number)


def _former(queue: Queue, tables: Mapping[str, Table]) -> Queue | None:
    old = tables.get(f"{queue.archive.name}_old")
    if old is None or not queue.archive.partitioned_by or f"{queue.live.name}_old" in tables:
        return None
    return replace(queue, number=-1 - queue.number, archive=old)


class Catalog:
    """The queues as they were when it was made, which is inside a transaction.

    Workers need only the tables, so those decide what a queue is. A restore can bring them back without pgmq.meta.
    """

    def __init__(self, database: Database) -> None:
        self._where = database.where
        if not database.value("SELECT to_regclass('pgmq.meta') IS NOT NULL"):
            raise NotInstalled(
                f"{database.where} has no PGMQ: there is no table pgmq.meta. Check the name in login_db or dsn."
            )
        tables = {
            name: Table(name, oid, unlogged, tuple(columns), *more)
            for name, oid, unlogged, columns, *more in database.rows(_TABLES)
        }
        listed = {stem: (name, created_at) for name, stem, created_at in database.rows(_QUEUES)}
        # A copy that someone made of a queue's table has no sequence.
        in_use = {
            name[2:]
            for name, table in tables.items()
            if name.startswith("q_") and table.sequence and _LIVE_COLUMNS.issubset(table.columns)
        }
        self.queues: list[Queue] = []
        self.incomplete: dict[str, Table] = {}  # The one table that is left, by the name of its queue.
        for stem in sorted({*listed, *in_use}):
            name, created_at = listed.get(stem, (stem, None))
            live, archive = tables.get(f"q_{stem}"), tables.get(f"a_{stem}")
            if live and archive:
                queue = Queue(len(self.queues), name, created_at, live, archive)
                self.queues.append(replace(queue, former=_former(queue, tables)))
            elif left := live or archive:
                self.incomplete[name] = left

        self._by_name = {queue.name.lower(): queue for queue in self.queues}

    def explain_missing(self, name: str) -> str:
        left = self.incomplete[name].name
        missing = ("a" if left.startswith("q") else "q") + left[1:]
        return (
            f"The table pgmq.{missing} is missing, so none of the queue's messages are counted. "
            "Restore it, or make an empty one by creating the queue again with PGMQ."
        )

    def find(self, name: str) -> Queue:
        if found := self._by_name.get(name.lower()):
            return found
        for other in self.incomplete:
            if other.lower() == name.lower():
                raise RecoveryError(f"{self._where}: queue {other!r} is incomplete. {self.explain_missing(other)}")
        known = f"It has {some([queue.name for queue in self.queues], 30)}" if self.queues else "It has no queues"
        hint = " YAML may have turned the name into a number: quote it." if name.isdigit() else ""
        raise RecoveryError(f"{self._where} has no queue {name!r}. {known}.{hint}")

    def find_all(self, names: Iterable[str] | None) -> list[Queue]:
        """None stands for every queue."""
        return self.queues if names is None else list(dict.fromkeys(map(self.find, names)))
