"""Reading the failed jobs of a table, each with what stands in the way of its retry."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from .._postgres.connection import Database
from .failed_job import FailedJob, job_columns
from .storage import ids_in_runs
from .tables import JobTable

_IDS_IN_A_ROW = 1000
# After an outage the statistics still say that nothing has failed, and a nested loop would then take hours.
PLAN_FOR_MANY_ROWS = "SET LOCAL enable_nestloop = off"
_SORT_IN_MEMORY = """SELECT set_config('work_mem', '32MB', true)
WHERE pg_size_bytes(current_setting('work_mem')) < pg_size_bytes('32MB')"""


class Scope(NamedTuple):
    queues: Sequence[str] | None  # As the task names them.
    for_replay: bool = False  # Look for obstacles.
    include_superseded: bool = False
    counts_replays: bool = False
    # For a run that goes on: what it has taken is left, and so is all that has failed since it started.
    run_id: str | None = None
    cutoff: float | None = None


class Failure(NamedTuple):
    queue: str
    job: FailedJob
    obstacle: str | None


class Failures:
    """Inside one transaction with a snapshot."""

    def __init__(self, database: Database, table: JobTable, scope: Scope) -> None:
        self._database, self._table, self._scope = database, table, scope
        layout = self._layout = table.layout
        self._params = {**scope._asdict(), **table.place._asdict(), "queues": table.queues_among(scope.queues)}
        self.has_others = False
        self._where = layout.dead
        if scope.queues is not None:
            self._where += f" AND {layout.queue} = ANY(%(queues)s::text[])"
        if scope.run_id is not None:
            self._where += f""" AND coalesce({layout.failed_at} <= to_timestamp(%(cutoff)s), true) AND NOT EXISTS (
                SELECT FROM {ids_in_runs(table, "r.run_id = %(run_id)s")} taken WHERE {self._is("taken")})"""
        table.enter(database)
        database.execute(PLAN_FOR_MANY_ROWS)

    def plain_ids(self) -> Iterator[tuple[str, list[str]]]:
        """Those that need no closer look: a queue and many ids at a time, oldest first. It sets `has_others`."""
        layout = self._layout
        by_id = layout.order == "j.id"  # Then the server need not sort the jobs.
        place = "j.id" if by_id else f"row_number() OVER (ORDER BY {layout.order})"
        statement = f"""
            SELECT queue, string_agg(id::text, ',' {"" if by_id else "ORDER BY place"}) FILTER (WHERE is_plain),
                bool_and(is_plain)
            FROM (
                SELECT {layout.queue} AS queue, j.id, {place} AS place, coalesce({self._is_plain}, false) AS is_plain
                FROM {self._table.with_archive} j WHERE {self._where} OFFSET 0
            ) j GROUP BY place / {_IDS_IN_A_ROW}, queue ORDER BY place / {_IDS_IN_A_ROW}, queue"""
        self._database.execute(_SORT_IN_MEMORY)
        with self._database.stream(statement, self._params) as rows:
            for queue, ids, are_all_plain in rows:
                self.has_others |= not are_all_plain
                if ids:
                    yield queue, sorted(ids.split(","), key=int) if by_id else ids.split(",")

    @contextmanager
    def read(self, with_plain: bool = True, most_in_a_queue: int | None = None) -> Iterator[Iterator[Failure]]:
        """Oldest first."""
        layout, source = self._layout, f"{self._table.with_archive} j"
        where = self._where if with_plain else f"{self._where} AND NOT coalesce({self._is_plain}, false)"
        if most_in_a_queue is not None:
            place = f"row_number() OVER (PARTITION BY {layout.queue} ORDER BY {layout.order})"
            numbered = f"SELECT {layout.queue} AS queue, j.id, {place} AS place FROM {source} WHERE {where}"
            where += f" AND EXISTS (SELECT FROM ({numbered}) early WHERE place <= %(most)s AND {self._is('early')})"
        (obstacle, joins), replays = self._obstacle(), "0"
        if self._scope.counts_replays:
            runs = "r.run_id IN (SELECT run_id FROM outage_recovery.job_runs WHERE kind = 'replay')"
            joins += f""" LEFT JOIN (SELECT queue, id, count(*) FROM {ids_in_runs(self._table, runs)} taken
                GROUP BY 1, 2) replays ON {self._is("replays")}"""
            replays = "coalesce(replays.count, 0)"
        statement = f"""SELECT {layout.queue}, {obstacle}, {replays}, {job_columns(layout)} FROM {source} {joins}
            WHERE {where} ORDER BY {layout.order}"""
        with self._database.stream(statement, {**self._params, "most": most_in_a_queue}) as rows:
            yield (Failure(row[0], FailedJob(row[3:], row[2]), row[1]) for row in rows)

    @property
    def _is_plain(self) -> str:
        return is_plain(self._table) if self._scope.for_replay else "true"

    def _is(self, other: str) -> str:
        return f"{other}.id = j.id" + (f" AND {other}.queue = {self._layout.queue}" * self._layout.ids_are_per_queue)

    def _obstacle(self) -> tuple[str, str]:
        """The expression, and the joins that it needs."""
        layout = self._layout
        if not self._scope.for_replay:
            return "NULL", ""
        if layout.unique_key is None:
            return layout.obstacle, layout.obstacle_joins
        twins = f"""LEFT JOIN (
            SELECT {layout.queue} AS queue, j.id, bool_or({layout.waiting} OR {layout.running}) OVER same AS is_live,
                {layout.order} < max({layout.order}) OVER same AS is_newer
            FROM {self._table.with_archive} j WHERE {layout.unique_key} IS NOT NULL
                AND ({layout.dead} OR {layout.waiting} OR {layout.running} OR {layout.succeeded})
            WINDOW same AS (PARTITION BY {layout.unique_key})
        ) twin ON {self._is("twin")}"""
        obstacle = f"""coalesce({layout.obstacle}, CASE WHEN twin.is_live THEN 'twin_waiting'
            WHEN twin.is_newer AND NOT %(include_superseded)s THEN 'superseded' END)"""
        return obstacle, f"{layout.obstacle_joins} {twins}"


def is_plain(table: JobTable) -> str:
    """The row `j` shows by itself that nothing speaks against its retry."""
    layout = table.layout
    return f"""{layout.is_plain} AND {layout.unique_key or "NULL"} IS NULL
        AND coalesce(({layout.expires_at})::timestamptz > now() + interval '1 hour', true)"""
