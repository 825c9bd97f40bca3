"""pgmq_export beside psql's COPY of the same rows as JSON, and the memory of an export and an import.

Both are timed as whole processes that write a file, on a server with fsync on and default settings. COPY does less: it
takes every failed row without looking for a job's other attempts, and does not sync the file.
"""

from __future__ import annotations

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.bench_pgmq import ROUNDS, ROWS, producing
from benchmarks.harness import Figure, Measured, measure_module, progress
from tests.support.postgres import Cluster, Database
from tests.support.queues import Queue

GROWTH = 5
COPY = """COPY (
    SELECT row_to_json(a) FROM pgmq.a_billing a WHERE headers ->> 'status' = 'Failure' ORDER BY msg_id
) TO STDOUT"""


def run() -> list[Figure]:
    with Cluster(durable=True) as cluster, tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "export.jsonl")
        progress(f"{ROWS:,} rows")
        database = _filled(cluster, ROWS)
        rounds = [(_copy(database, path), _export(database, path, ROWS).seconds) for dummy in range(ROUNDS)]
        copy, export = map(statistics.median, zip(*rounds))
        small, stall = _import(database, path, ROWS)
        many = ROWS * GROWTH
        progress(f"{many:,} rows")
        database = _filled(cluster, many)
        large_export = _export(database, path, many)
        large, dummy = _import(database, path, many)
    times = f"{export:.2f} s against {copy:.2f} s"
    growth = f"{large.seconds:.1f} s against {small.seconds:.1f} s"
    return [
        Figure("pgmq_export against COPY: time", export / copy, "x", at_most=2, detail=times),
        Figure(f"pgmq_export, {many:,} rows: memory", large_export.megabytes, "MB", at_most=100),
        Figure(f"pgmq_import, {many:,} rows: memory", large.megabytes, "MB", at_most=100),
        Figure(
            f"pgmq_import, {GROWTH} times the rows: time",
            large.seconds / small.seconds,
            "x",
            at_most=GROWTH * 1.2,
            detail=growth,
        ),
        Figure("pgmq_import, notify trigger: a producer's longest wait", stall * 1000, "ms"),
    ]


def _filled(cluster: Cluster, rows: int) -> Database:
    database: Database = cluster.create_database()
    Queue(database, "billing").fail_many(rows)
    database.sql("SELECT pgmq.enable_notify_insert('billing')")
    database.sql("VACUUM ANALYZE")
    database.sql("CHECKPOINT")
    return database


def _copy(database: Database, path: Path) -> float:
    path.unlink(missing_ok=True)
    start = time.perf_counter()
    subprocess.run([database.cluster.bindir / "psql", "-X", "-c", COPY, "-o", path, database.dsn], check=True)
    return time.perf_counter() - start


def _export(database: Database, path: Path, rows: int) -> Measured:
    path.unlink(missing_ok=True)
    measured = measure_module("pgmq_export", dsn=database.dsn, queues=["billing"], status=["Failure"], dest=path)
    if measured.result["exported"] != rows:
        raise SystemExit("pgmq_export did not write every job")
    return measured


def _import(database: Database, path: Path, rows: int) -> tuple[Measured, float]:
    """With `originals: replace`, which does the most. Also returns the longest wait of a producer beside it."""
    with producing(database) as waits:
        measured = measure_module("pgmq_import", dsn=database.dsn, src=path, run_id="bench", originals="replace")
    if measured.result["imported"] != rows or database.value("SELECT count(*) FROM pgmq.a_billing"):
        raise SystemExit("pgmq_import did not replace every job")
    database.drop()
    return measured, max(waits)
