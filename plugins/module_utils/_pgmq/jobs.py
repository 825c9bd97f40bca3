"""The one definition of a job, as SQL. pgmq_info, pgmq_replay and pgmq_flush all select through it."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from .._postgres.connection import Database
from .queues import Queue, Table
from .scope import Scope

# Null for a row that is not Remoulade's, which is then a job of its own.
JOB = """CASE WHEN message ->> 'actor_name' IS NOT NULL THEN nullif(message ->> 'message_id', '') END COLLATE "C\""""
RETRIES = "message #> '{options,retries}'"
LATEST_FIRST = "enqueued_at DESC, retries DESC NULLS LAST, archived_at DESC, msg_id DESC"
IN_FLIGHT = "(vt > statement_timestamp() AND read_ct > 0)"

Columns = Callable[[Table], Mapping[str, str]]


def key_of(job: str) -> str:
    """A short stand-in for a job's id. Should two ever collide, a job is left out, never sent twice."""
    return f"hashtextextended({job}, 0)"


def prepare_for_scan(database: Database) -> None:
    """The planner cannot estimate JSON fields. A nested loop chosen on such a guess would take hours."""
    database.execute("SET LOCAL enable_nestloop = off; SET LOCAL work_mem = '64MB'")


def jobs_sql(scope: Scope, columns: Columns, leaving: Mapping[Queue, str] | None = None, listing: str = "") -> str:
    """A WITH clause that defines `job`: one row for each job whose latest archived attempt matches the scope.

    Its columns are `job`, `queue`, `msg_id`, `archived_at`, `status` and `columns(archive)` of that attempt, and:

        asked_by   the queue of `scope.queues` that made the job a candidate
        place      its place in the original order of `queue`
        attempts   how many archive rows it has
        queues     the queue of each of those rows, if there are several
        on_queue   whether it also has a live row, not counting those for which `leaving[queue]` is true
        listing    the column named by `listing` of all its archive rows, latest first, joined by tabs

    Most jobs have one row. Only the others are sorted.
    """
    extra = list(columns(scope.queues[0].archive))
    scans = [_archive_scan(scope, queue, columns(queue.archive)) for queue in scope.related]
    carried = ", ".join(["job", "queue", "msg_id", "archived_at", "status", *extra])
    single = f"""
        SELECT {carried}, queue AS asked_by, msg_id AS place, 1::bigint AS attempts, NULL::int[] AS queues,
            false AS on_queue, {listing or "NULL::text"} AS listing
        FROM attempt WHERE matches AND candidate"""
    if not scope.per_job:
        return f"WITH attempt AS ({' UNION ALL '.join(scans)}), job AS ({single})"
    live = [
        f"SELECT {JOB} AS job FROM {queue.live.sql} WHERE ({(leaving or {}).get(queue, 'false')}) IS NOT TRUE"
        for queue in scope.related
    ]
    return f"""
    WITH attempt AS MATERIALIZED ({" UNION ALL ".join(scans)}),
    entangled AS MATERIALIZED (
        SELECT job, bool_or(live) AS on_queue
        FROM (
            SELECT job, matches, false AS live FROM attempt
            UNION ALL SELECT job, false, true FROM ({" UNION ALL ".join(live)}) queued
        ) seen
        WHERE job IS NOT NULL GROUP BY job HAVING count(*) > 1 AND bool_or(matches)
    ),
    history AS (
        SELECT attempt.*, on_queue, row_number() OVER whole AS nth, count(*) OVER whole AS attempts,
            min(queue) FILTER (WHERE candidate) OVER whole AS first_candidate,
            array_agg(queue) OVER whole AS queues, array_agg(msg_id) OVER whole AS msg_ids,
            string_agg({listing or "NULL::text"}, chr(9)) OVER whole AS listing
        FROM attempt JOIN entangled USING (job)
        WINDOW whole AS (
            PARTITION BY job ORDER BY {LATEST_FIRST} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
        )
    ),
    job AS (
        {single} AND NOT EXISTS (SELECT FROM entangled WHERE entangled.job = attempt.job)
        UNION ALL
        SELECT {carried}, CASE WHEN candidate THEN queue ELSE first_candidate END,
            msg_ids[(array_positions(queues, queue))[cardinality(array_positions(queues, queue))]],
            attempts, queues, on_queue, listing
        FROM history WHERE nth = 1 AND matches AND first_candidate IS NOT NULL
    )"""


def _archive_scan(scope: Scope, queue: Queue, columns: Mapping[str, str]) -> str:
    archive, candidate = queue.archive, queue in scope.queues
    # A job's other attempts can be of any age, so only `per: row` lets the filters prune partitions.
    job, matches, where = (
        (JOB, scope.matches(archive), "true") if scope.per_job else ("NULL::text", "true", scope.matches(archive))
    )
    extra = "".join(f", {expression} AS {name}" for name, expression in columns.items())
    return f"""
        SELECT {queue.number} AS queue, {candidate} AS candidate, {job} AS job, {matches} AS matches, msg_id,
            enqueued_at, archived_at, {RETRIES} AS retries, {archive.headers} ->> 'status' AS status{extra}
        FROM {archive.sql} WHERE {where}"""
