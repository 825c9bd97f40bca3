"""Replaying one job by its `message_id`, beside one plain scan of the archive for that id.

The scan is timed as a psql process, and the replay as its module's process. Python's start does not grow with the
archive, so the time of the same replay from an archive of a few rows is also shown, and taken off.
"""

from __future__ import annotations

import statistics
import subprocess
import time
from typing import Any

from benchmarks.bench_pgmq import ROUNDS, ROWS
from benchmarks.harness import Figure, measure_module, progress
from tests.support.postgres import Cluster, Database
from tests.support.queues import Queue

ARCHIVED = 5 * ROWS
SCAN = "SELECT * FROM pgmq.a_billing WHERE message ->> 'message_id' = 'job-1'"


def run() -> list[Figure]:
    with Cluster(durable=True) as cluster:
        progress(f"one job among {ARCHIVED:,}")
        large, small = filled(cluster, ARCHIVED), filled(cluster, ROUNDS)
        rounds = [
            (
                time_psql(large, SCAN),
                _replay(small, n),
                _replay(large, n),
                _replay(large, ROUNDS + n, status=["Failure"]),
            )
            for n in range(1, ROUNDS + 1)
        ]
    scan, start, by_id, with_status = map(statistics.median, zip(*rounds))
    name = f"pgmq_replay of one message_id among {ARCHIVED:,}, against one scan"
    return [
        Figure(f"{name}: time", by_id / scan, "x", detail=f"{by_id:.2f} s against {scan:.2f} s"),
        Figure(f"{name}: without the start", (by_id - start) / scan, "x", at_most=2, detail=f"{start:.2f} s less"),
        Figure(f"{name}: the same with `status`", (with_status - start) / scan, "x", at_most=2),
    ]


def filled(cluster: Cluster, rows: int) -> Database:
    database: Database = cluster.create_database()
    Queue(database, "billing").fail_many(rows)
    database.sql("VACUUM ANALYZE")
    database.sql("CHECKPOINT")
    return database


def time_psql(database: Database, statement: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [database.cluster.bindir / "psql", "-X", "-c", statement, database.dsn], check=True, capture_output=True
    )
    return time.perf_counter() - start


def _replay(database: Database, nth: int, **more: Any) -> float:
    measured = measure_module("pgmq_replay", dsn=database.dsn, queues=["billing"], message_ids=[f"job-{nth}"], **more)
    if measured.result["replayed"] != 1:
        raise SystemExit("pgmq_replay did not move the job")
    return measured.seconds
