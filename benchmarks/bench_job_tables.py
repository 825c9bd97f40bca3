"""jobs_replay beside the one UPDATE that an operator would otherwise write, on each framework's own tables.

Both retry the same failed jobs on a server with fsync on and default settings. The replay's time is that of the whole
module process, from the interpreter's start; the statement's is taken on an open connection.
"""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.harness import Cost, Figure, measure_module, progress
from tests.support.job_tables import App, copy_of
from tests.support.postgres import Cluster

ROWS = int(os.environ.get("BENCH_ROWS", "200000"))
ROUNDS = int(os.environ.get("BENCH_ROUNDS", "7"))
LARGE_ROUNDS = 3
GROWS = "oban"  # It is also measured with ten times the rows.


class Case(NamedTuple):
    fill: str  # Copies a job that the real worker has failed.
    statement: str


CASES = {
    "oban": Case(
        """INSERT INTO oban_jobs (state, queue, worker, attempt, max_attempts, args, errors, attempted_at, discarded_at)
        SELECT state, queue, worker, attempt, max_attempts, jsonb_build_object('n', n),
            jsonb_build_array(jsonb_build_object('error', 'Timeout after 30 s')), attempted_at, discarded_at
        FROM oban_jobs, generate_series(1, {rows}) n WHERE id = 1""",
        """UPDATE oban_jobs SET state = 'available', max_attempts = greatest(max_attempts, attempt + 1),
            scheduled_at = timezone('UTC', now()), discarded_at = NULL, meta = jsonb_set(meta, '{uniq_bmp}', '[]')
        WHERE state = 'discarded'""",
    ),
    "pg-boss": Case(
        """INSERT INTO pgboss.job (name, data, state, retry_limit, policy, output, created_on, started_on, completed_on)
        SELECT name, jsonb_build_object('n', n), state, retry_limit, policy, '{{"message": "Timeout after 30 s"}}',
            created_on - ({rows} - n) * interval '1 ms', started_on, completed_on
        FROM (SELECT * FROM pgboss.job LIMIT 1) j, generate_series(1, {rows}) n""",
        """UPDATE pgboss.job SET state = 'retry', retry_limit = retry_limit + 1, completed_on = NULL,
            start_after = now(), keep_until = now() + (keep_until - start_after) WHERE state = 'failed'""",
    ),
    "graphile-worker": Case(
        """INSERT INTO graphile_worker._private_jobs (task_id, payload, attempts, max_attempts, last_error)
        SELECT task_id, json_build_object('n', n), attempts, max_attempts, last_error
        FROM graphile_worker._private_jobs, generate_series(1, {rows}) n WHERE id = 1""",
        """UPDATE graphile_worker._private_jobs SET attempts = 0, run_at = now(), updated_at = now()
        WHERE attempts >= max_attempts AND locked_at IS NULL""",
    ),
    "procrastinate": Case(
        """WITH jobs AS (INSERT INTO procrastinate_jobs (queue_name, task_name, args, status, attempts)
            SELECT queue_name, task_name, jsonb_build_object('n', n), status, attempts
            FROM procrastinate_jobs, generate_series(1, {rows}) n WHERE id = 1 RETURNING id)
        INSERT INTO procrastinate_events (job_id, type) SELECT jobs.id, type FROM jobs, procrastinate_events
        WHERE job_id = 1""",
        """UPDATE procrastinate_jobs SET status = 'todo', attempts = attempts + 1, scheduled_at = now()
        WHERE status = 'failed'""",
    ),
}


def run() -> list[Figure]:
    figures = []
    with Cluster(durable=True) as cluster:
        for framework in os.environ.get("BENCH_FRAMEWORKS", " ".join(CASES)).split():
            progress(f"{ROWS:,} jobs of {framework}")
            filled = fill(cluster, framework, ROWS)
            rounds = [[measure(filled, how) for how in (by_statement, by_replay)] for dummy in range(ROUNDS)]
            statement, replay = (Cost(*map(statistics.median, zip(*each))) for each in zip(*rounds))
            # Round by round, since a machine's speed drifts.
            ratio = statistics.median(ours.seconds / theirs.seconds for theirs, ours in rounds)
            filled.database.drop()
            name, times = f"jobs_replay, {framework}", f"{replay.seconds:.2f} s against {statement.seconds:.2f} s"
            figures += [
                Figure(f"{name}: time", ratio, "x", at_most=1.5, detail=times),
                Figure(f"{name}: memory", replay.megabytes, "MB", at_most=100),
            ]
            if framework == GROWS:
                progress(f"{10 * ROWS:,} jobs of {framework}")
                filled = fill(cluster, framework, 10 * ROWS)
                large_rounds = [measure(filled, by_replay) for dummy in range(LARGE_ROUNDS)]
                large, large_statement = (
                    Cost(*map(statistics.median, zip(*large_rounds))),
                    measure(filled, by_statement),
                )
                filled.database.drop()
                spread = ", ".join(f"{one.seconds:.1f}" for one in large_rounds)
                name, times = f"{name}, 10 times the jobs", f"{spread} s against {replay.seconds:.2f} s"
                figures += [
                    Figure(f"{name}: time", large.seconds / replay.seconds, "x", at_most=12, detail=times),
                    Figure(f"{name}: memory", large.megabytes, "MB", at_most=100),
                    Figure(f"{name}: the statement's time", large_statement.seconds / statement.seconds, "x"),
                ]
    return figures


def fill(cluster: Cluster, framework: str, rows: int) -> Any:
    app = App.after_outage(cluster, framework)
    app.sql(CASES[framework].fill.format(rows=rows))
    app.sql("VACUUM ANALYZE")
    return app


def measure(filled: Any, how: Callable[[Any], Cost]) -> Cost:
    app = App(filled.framework, copy_of(filled.database))
    app.sql("CHECKPOINT")
    cost = how(app)
    queue = app.queue(scan_limit=0)
    if queue["dead"] or queue["active"] < ROWS:
        raise SystemExit(f"{how.__name__} did not retry every job")
    app.database.drop()
    return cost


def by_statement(app: Any) -> Cost:
    with app.database.connect() as connection:
        start = time.perf_counter()
        connection.execute(CASES[app.framework].statement)
        return Cost(time.perf_counter() - start, 0)


def by_replay(app: Any) -> Cost:
    measured = measure_module("jobs_replay", url=app.dsn, queues=["work"])
    return Cost(measured.seconds, measured.megabytes)
