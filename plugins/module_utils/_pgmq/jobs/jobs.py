"""The one definition of a job, as SQL. pgmq_info, pgmq_replay and pgmq_flush all select through it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from ..._postgres.connection import Database
from ..server.queues import Queue, Table
from ..server.scans import MANY, possibly_filled, queues_with, short_unions, union
from .remoulade import ID, JOB, RETRIES
from .scope import Scope

LATEST_FIRST = "enqueued_at DESC, retries DESC NULLS LAST, archived_at DESC, msg_id DESC"
IN_FLIGHT = "(vt > statement_timestamp() AND read_ct > 0)"

Columns = Callable[[Queue], Mapping[str, str]]


def key_of(job: str) -> str:
    """A short stand-in for a job's id. Should two ever collide, a job is left out, never sent twice."""
    return f"hashtextextended({job}, 0)"


_ANY_KEY = key_of(f'({ID}) COLLATE "C"')  # Also of a row that is no job.


def narrowed(database: Database, scope: Scope) -> Scope:
    """Inside a snapshot. It has the same jobs, and of many queues only those that hold an attempt of one."""
    if not scope.per_job or len(scope.related) <= MANY:
        return scope
    if set(scope.queues) == set(scope.related):  # Then each job counts for the queue of the attempt that passes.
        passing = queues_with(database, {one: one.archives for one in scope.queues}, scope.matches, scope.parameters)
        scope = replace(scope, queues=passing or scope.queues[:1])
    holding = set(scope.queues)
    others = {table: one for one in scope.related if one not in holding for table in (one.live, *one.archives)}
    if tables := possibly_filled(database, others):
        parts = short_unions([f"SELECT {others[table].number} AS queue, message FROM {table.sql}" for table in tables])
        rows = union(f"(SELECT queue, {_ANY_KEY} FROM ({part}) part OFFSET 0)" for part in parts)
        keys = union(
            f"SELECT {_ANY_KEY} FROM {one.archive.sql} WHERE {scope.few_jobs or True}" for one in scope.sources
        )
        prepare_for_scan(database)
        statement = f"SELECT DISTINCT queue FROM ({rows}) stored (queue, key) WHERE key IN ({keys})"
        holding.update(scope.by_number[number] for (number,) in database.rows(statement, scope.parameters))
    return replace(scope, related=[one for one in scope.related if one in holding])


def rows_of(scope: Scope, table: Table) -> str:
    """What a statement that begins with `jobs_sql` reads in place of `table`, to find the rows of its jobs."""
    return f"named_{table.oid}" if scope.few_jobs else table.sql


def prepare_for_scan(database: Database) -> None:
    """The planner cannot estimate JSON fields. A nested loop chosen on such a guess would take hours.

    It also underrates the cost of reading them, and would not share that out among parallel workers.
    """
    database.execute("SET LOCAL enable_nestloop = off; SET LOCAL work_mem = '64MB'; SET LOCAL parallel_tuple_cost = 0")


def jobs_sql(scope: Scope, columns: Columns, leaving: Mapping[Queue, str] | None = None, listing: str = "") -> str:
    """A WITH clause that defines `job`: one row for each job whose latest archived attempt matches the scope.

    Its columns are `key`, `queue`, `msg_id`, `archived_at`, `status` and `columns(queue)` of that attempt, and:

        asked_by   the queue of `scope.queues` that made the job a candidate
        place      its place in the original order of `queue`: the msg_id of its first attempt there
        attempts   how many archive rows it has
        queues     the queue of each of those rows, if there are several
        on_queue   whether it also has a live row, not counting those for which `leaving[queue]` is true
        listing    the column named by `listing` of all its archive rows, latest first, joined by tabs

    With `source: queue` each live message is a job, and its `archived_at` is when it was enqueued.

    Most jobs have one row. A first pass finds the others, whose keys are repeated, and sorts only those.
    Of jobs that are known by their ids, one scan of each table finds all rows, and the rest works on those alone.
    """
    carried = ", ".join(["key", "queue", "msg_id", "archived_at", "status", *columns(scope.queues[0])])
    listing = listing or "NULL::text"
    key = key_of(JOB) if scope.per_job else "NULL::bigint"
    matching = union(
        f"{_scan(scope, queue, {'key': key, **columns(queue)})} WHERE {scope.matches(scope.table(queue))}"
        for queue in scope.sources
    )
    # OFFSET 0 keeps the planner from working out each key once for every use.
    single = f"""
        SELECT {carried}, owner AS asked_by, msg_id AS place, 1::bigint AS attempts, NULL::int[] AS queues,
            false AS on_queue, {listing} AS listing
        FROM ({matching} OFFSET 0) matching"""
    if not scope.per_job:
        return f"WITH job AS ({single})"
    tables = [queue.archive for queue in scope.searched] + [queue.live for queue in scope.related]
    named = "".join(
        f"{rows_of(scope, table)} AS MATERIALIZED (SELECT tableoid, ctid, * FROM {table.sql} WHERE {scope.few_jobs}), "
        for table in (tables if scope.few_jobs else ())
    )
    return f"""
    WITH {named}repeated AS MATERIALIZED ({_repeated(scope, leaving or {})}),
    history AS (
        SELECT attempt.*, on_queue, row_number() OVER whole AS nth,
            min(owner) FILTER (WHERE candidate) OVER whole AS first_candidate, array_agg(queue) OVER whole AS queues,
            array_agg(msg_id) OVER whole AS msg_ids, string_agg({listing}, chr(9)) OVER whole AS listing
        FROM ({_attempts(scope, columns)}) attempt JOIN repeated USING (key)
        WHERE EXISTS (SELECT FROM repeated)
        WINDOW whole AS (
            PARTITION BY key, job ORDER BY {LATEST_FIRST} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
        )
    ),
    job AS (
        {single} WHERE NOT EXISTS (SELECT FROM repeated WHERE repeated.key = matching.key)
        UNION ALL
        SELECT {carried}, CASE WHEN candidate THEN owner ELSE first_candidate END,
            msg_ids[(array_positions(queues, queue))[cardinality(array_positions(queues, queue))]],
            cardinality(queues), queues, on_queue, listing
        FROM history WHERE nth = 1 AND matches AND first_candidate IS NOT NULL
    )"""


def _repeated(scope: Scope, leaving: Mapping[Queue, str]) -> str:
    """The keys that occur more than once. It may hold too many, so the archives are spared the full test for a job."""
    scans = [f"SELECT {_ANY_KEY} AS key, false AS live FROM {rows_of(scope, each.archive)}" for each in scope.searched]
    scans += [
        f"""SELECT {key_of(JOB)}, true FROM {rows_of(scope, queue.live)}
        WHERE ({leaving.get(queue, "false")}) IS NOT TRUE"""
        for queue in scope.related
    ]
    # When most keys are unique, sorting them in parallel is faster than the hash table that the planner would choose.
    return f"""
        SELECT key, bool_or(live) AS on_queue FROM ({union(scans)} ORDER BY key) seen
        GROUP BY key HAVING count(key) > 1"""


def _attempts(scope: Scope, columns: Columns) -> str:
    """Every archive row. A job's other attempts can be of any age, so no filter can prune partitions here."""
    sources = set(scope.sources)
    return union(
        _scan(
            scope,
            queue,
            {
                "key": key_of(JOB),
                "job": JOB,
                "candidate": str(queue in sources),
                "matches": scope.matches(queue.archive),
                "enqueued_at": "enqueued_at",
                "retries": RETRIES,
                **columns(queue),
            },
        )
        for queue in scope.searched
    )


def _scan(scope: Scope, queue: Queue, columns: Mapping[str, str]) -> str:
    table = scope.table(queue)
    more = ", ".join(f"{expression} AS {name}" for name, expression in columns.items())
    return f"""
        SELECT {queue.number} AS queue, {queue.owner} AS owner, msg_id, {table.failed_at} AS archived_at,
            {table.status} AS status, {more}
        FROM {rows_of(scope, table)}"""
