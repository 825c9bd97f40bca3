"""A redrive of dead letters beside the one SQL statement that does it. The method is that of `bench_pgmq`."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

from benchmarks.bench_pgmq import ROUNDS, ROWS, Timing
from benchmarks.harness import Figure, measure_module, progress
from tests.support.postgres import Cluster
from tests.support.queues import Queue

FILL = """
INSERT INTO pgmq.q_jobs_dlq (vt, read_ct, message, headers)
SELECT now(), 3, jsonb_build_object('order', n, 'customer', md5(n::text), 'note', repeat('x', 100)),
    jsonb_build_object('error', 'order ' || n || ' timed out')
FROM generate_series(1, %s::int) n
"""
STATEMENT = """
WITH taken AS (DELETE FROM pgmq.q_jobs_dlq RETURNING msg_id, message, headers)
INSERT INTO pgmq.q_jobs (vt, message, headers) SELECT now(), message, headers FROM taken ORDER BY msg_id
"""


def run() -> list[Figure]:
    with Cluster(durable=True) as cluster:
        progress(f"{ROWS:,} dead letters")
        rounds = [[measure(cluster, how) for how in (by_statement, by_redrive)] for dummy in range(ROUNDS)]
    statement, redrive = (Timing(*map(statistics.median, zip(*each))) for each in zip(*rounds))
    times = f"{redrive.seconds:.2f} s against {statement.seconds:.2f} s"
    return [
        Figure("redrive against one statement: time", redrive.seconds / statement.seconds, "x", 1.5, detail=times),
        Figure(f"redrive, {ROWS:,} messages: memory", redrive.megabytes, "MB", at_most=100),
    ]


def measure(cluster: Cluster, how: Callable[[Any], Timing]) -> Timing:
    database = cluster.create_database()
    jobs, dead = Queue(database, "jobs"), Queue(database, "jobs_dlq")
    database.sql(FILL, [ROWS])
    database.sql("VACUUM ANALYZE")
    database.sql("CHECKPOINT")
    timing = how(database)
    if (dead.depth(), jobs.depth()) != (0, ROWS):
        raise SystemExit(f"{how.__name__} did not move every message")
    database.drop()
    return timing


def by_statement(database: Any) -> Timing:
    with database.connect() as connection:
        start = time.perf_counter()
        connection.execute(STATEMENT)
        return Timing(time.perf_counter() - start)


def by_redrive(database: Any) -> Timing:
    measured = measure_module("pgmq_replay", dsn=database.dsn, source="queue", queues=["jobs_dlq"], destination="jobs")
    return Timing(measured.seconds, megabytes=measured.megabytes)
