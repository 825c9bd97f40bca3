"""Why a replay leaves out a job that passes the filters. pgmq_info counts by the same SQL, so the two agree."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..._postgres.connection import Database
from ..options import QUEUE, Planning, Taking
from ..server.dead_letters import is_for_parking
from ..server.queues import Queue, Table
from ..server.scans import any_rare_row, union
from . import remoulade
from .changes import UNWRAPPED, Changes
from .copies import Copies
from .fifo import fifo_group
from .filters import UNKNOWN_OUTCOME, names_outcomes, narrows
from .jobs import IN_FLIGHT, Columns, jobs_sql, key_of, narrowed, rows_of
from .scope import Scope
from .statuses import has_failed, has_succeeded
from .tracking import replays


@dataclass(frozen=True)
class Exclusions:
    """With its defaults it leaves out only the archived jobs that also have a row on a queue, as a flush does."""

    changes: Changes = field(default_factory=Changes)
    include_in_flight: bool = True
    include_side_effects: bool = True
    include_successes: bool = True
    keep_order: bool = False
    max_replays: int | None = None
    for_replay: bool = False
    needs_origin: bool = False  # Whether a dead letter stays if it is not known where it failed.
    once_per_job: bool = False  # Whether the live messages of one job count, and move, as one.
    copies: Copies | None = None

    @classmethod
    def of(cls, options: Taking, scope: Scope) -> Exclusions:
        includes = options.include_in_flight, options.include_side_effects
        found = cls(Changes(), *includes, keep_order=options.keep_order, for_replay=True)
        if not isinstance(options, Planning):
            return found
        once_per_job = options.per == "job" and scope.source == QUEUE and not scope.in_place
        is_redrive = once_per_job and not (scope.destination and is_for_parking(scope.destination.name))
        means_successes = options.include_successes or names_outcomes(scope.filters)
        return replace(
            found,
            changes=Changes.of(options, scope),
            max_replays=options.max_replays,
            include_successes=options.include_successes,
            needs_origin=True,
            once_per_job=once_per_job,
            copies=Copies(scope, scope.destination, means_successes) if is_redrive and scope.destination else None,
        )

    @property
    def parameters(self) -> dict[str, object]:
        of_copies = self.copies.parameters if self.copies else {}
        return {**self.changes.parameters, **of_copies, "max_replays": self.max_replays}

    def sql(
        self,
        database: Database,
        scope: Scope,
        columns: Columns,
        leaving: Mapping[Queue, str] | None = None,
        listing: str = "",
    ) -> str:
        """As `jobs_sql`, and defines `judged`: `job` with `excluded`, a reason or null, and `in_group`.

        With `once_per_job` it has a job's first selected message, and all of its msg_ids as `duplicates`, or null.

        Call it inside a snapshot. The statement takes the scope's parameters and these.
        """
        live, whole, scope = scope.source == QUEUE, scope, narrowed(database, scope)
        archives = [queue.archive for queue in scope.searched]
        composed = self.for_replay and not live
        if composed and not scope.few_jobs:  # For a few jobs, the tests cost less than this look for a need of them.
            composed = any_rare_row(database, archives, lambda table: remoulade.COMPOSED)
        reasons, joins, more = ["WHEN on_queue THEN 'on_queue'", "WHEN reason IS NOT NULL THEN reason"], [], {}
        if composed and not self.include_side_effects:
            more["next_step"] = key_of(remoulade.NEXT_STEP)
            joins.append(f"({_steps_begun(scope, whole)}) begun (step) ON step = next_step")
            reasons.append("WHEN step IS NOT NULL THEN 'side_effects'")
        if self.max_replays and scope.per_job:
            joins.append(f"({_replayed_enough(scope)}) enough (spent) ON spent = key")
            reasons.append("WHEN spent IS NOT NULL THEN 'max_replays'")
        has_jobs = self.copies.are_possible(database) if self.copies else self.once_per_job
        if has_jobs:
            joins.append(f"({self._duplicates(scope)}) repeats USING (queue, msg_id)")
            reasons.append("WHEN job_reason IS NOT NULL THEN job_reason")
        if has_jobs and self.copies:
            copies = self.copies.sql(changes_content=bool(self.changes.patch or self.changes.refresh_timestamp))
            joins.append(f"({copies}) copies USING (queue, msg_id)")
            reasons.append("WHEN copy_reason IS NOT NULL THEN copy_reason")
        ordered = live and self.keep_order and not self.include_in_flight and not self.changes.in_place
        if ordered:
            held = "held (held_queue, held_group, held_id) ON (held_queue, held_group) = (queue, fifo_group)"
            joins.append(f"({self._held_groups(scope)}) {held}")
            reasons.append("WHEN msg_id > held_id THEN 'behind_in_flight'")

        def all_columns(queue: Queue) -> dict[str, str]:
            table = scope.table(queue)
            return {
                **columns(queue),
                **more,
                **({"fifo_group": fifo_group(table)} if ordered else {}),
                "reason": self.reason(scope, table, composed),
                "in_group": remoulade.IN_GROUP if composed else "false",
            }

        duplicates, is_first = ("duplicates", "is_first") if has_jobs else ("NULL::bigint[]", "true")
        return f"""{jobs_sql(scope, all_columns, leaving, listing)},
        judged AS (
            SELECT job.*, CASE {" ".join(reasons)} END AS excluded, {duplicates} AS duplicates
            FROM {" LEFT JOIN ".join(["job", *joins])} WHERE {is_first} IS NOT FALSE
        )"""

    def reason(self, scope: Scope, table: Table, composed: bool = False) -> str:
        """SQL for the reason that a row gives by itself, or null."""
        if scope.dead_letters and not scope.dead_letters["taken"]:
            return "'unmapped'::text"
        if scope.dead_letters and self.needs_origin and not scope.destination:
            return "'no_origin'::text"
        tests = {}
        if scope.source != QUEUE and not self.include_successes and not names_outcomes(scope.filters):
            tests["succeeded"] = has_succeeded(table)
            if not narrows(scope.filters):
                tests["may_have_succeeded"] = f"NOT {has_failed(table)}"
        if composed and not self.include_side_effects:
            tests["side_effects"] = _has_side_effects(scope, table)
        if self.max_replays:
            tests["max_replays"] = f"{replays(table.headers)} >= %(max_replays)s"
        if self.changes.unwrap:
            tests["not_wrapped"] = f"coalesce({UNWRAPPED}, 'null') = 'null'"
        if scope.source == QUEUE and not self.include_in_flight:
            tests["in_flight"] = IN_FLIGHT
        elif self.changes.in_place and scope.cutoff and "last_read_at" in table.columns:
            # Whoever read it since the run began may have got it from this very run.
            tests["in_flight"] = f"{IN_FLIGHT} AND last_read_at > %(cutoff)s"
        if self.changes.in_place:
            visible = "vt <= statement_timestamp() + make_interval(secs => %(delay)s)"
            tests["already_visible"] = f"{visible} AND {self.changes.patched} IS NOT DISTINCT FROM message"
            if self.changes.header_patch:
                tests["already_visible"] += f" AND {self.changes.patched_headers} IS NOT DISTINCT FROM headers"
        cases = " ".join(f"WHEN {test} THEN '{reason}'" for reason, test in tests.items())
        return f"CASE {cases} END" if cases else "NULL::text"

    def _duplicates(self, scope: Scope) -> str:
        """The messages whose job's id is repeated on their queue. A reason to leave one of them holds for the job."""
        payload = UNWRAPPED if self.changes.unwrap else "message"
        job = remoulade.job_in(payload)
        key, is_first = key_of(job), "msg_id = min(msg_id) FILTER (WHERE passes) OVER job"
        return union(
            f"""SELECT {queue.number} AS queue, msg_id, {is_first} AS is_first, min(reason) OVER job AS job_reason,
                CASE WHEN {is_first} THEN array_agg(msg_id) OVER job END AS duplicates
            FROM (
                SELECT msg_id, {payload} AS message, {scope.matches(queue.live)} AS passes,
                    {self.reason(scope, queue.live)} AS reason
                FROM {queue.live.sql} WHERE {key} IN (
                    SELECT key FROM (SELECT {key} FROM {queue.live.sql} WHERE {job} IS NOT NULL ORDER BY 1) seen (key)
                    GROUP BY key HAVING count(*) > 1)
            ) repeated WINDOW job AS (PARTITION BY {remoulade.JOB}, {remoulade.CONTENT})"""
            for queue in scope.queues
        )

    def _held_groups(self, scope: Scope) -> str:
        """In each FIFO group, the first message that is selected and in flight. No later one may overtake it."""
        return union(
            f"""SELECT {queue.number}, {fifo_group(queue.live)}, min(msg_id) FROM {queue.live.sql}
            WHERE {IN_FLIGHT} AND {scope.matches(queue.live)} AND {self.reason(scope, queue.live)} = 'in_flight'
            GROUP BY 2"""
            for queue in scope.queues
        )


def _has_side_effects(scope: Scope, table: Table) -> str:
    """Without a status a job may have failed, unless it is selected as one that no worker knew."""
    never_ran = UNKNOWN_OUTCOME in scope.filters.get("status", ())
    status = f"coalesce({table.status}, '{'' if never_ran else 'Failure'}')"
    return f"""(
        {remoulade.NEXT_STEP} IS NOT NULL
            AND ({status} = 'Success' OR {status} = 'Failure' AND {remoulade.PIPES_ON_ERROR})
        OR {status} IN ('Failure', 'Canceled') AND {remoulade.CANCELS_ON_ERROR})"""


def _steps_begun(scope: Scope, whole: Scope) -> str:
    """The next steps that have a row. `pipe_on_error` can be set on the actor, and then no message shows it."""
    steps = [
        f"SELECT {key_of(remoulade.NEXT_STEP)} AS step FROM {rows_of(scope, one.archive)} WHERE {remoulade.COMPOSED}"
        for one in scope.searched
    ]
    tables = [queue.archive for queue in whole.searched] + [queue.live for queue in whole.related]
    rows = [f"SELECT {key_of(remoulade.JOB)} FROM {table.sql}" for table in tables]
    return f"""
        WITH piped AS MATERIALIZED (SELECT step FROM ({union(steps)}) steps WHERE step IS NOT NULL)
        TABLE piped INTERSECT SELECT * FROM ({union(rows)}) stored WHERE EXISTS (TABLE piped)"""


def _replayed_enough(scope: Scope) -> str:
    scans = union(
        f"""SELECT {key_of(remoulade.JOB)} AS key FROM {rows_of(scope, queue.archive)}
        WHERE {replays(queue.archive.headers)} >= %(max_replays)s"""
        for queue in scope.searched
    )
    return f"SELECT DISTINCT key FROM ({scans}) tracked"
