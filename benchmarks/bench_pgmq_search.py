"""Searching an archive for a text, beside one SQL scan for that text. The method is that of `bench_pgmq_one_job`."""

from __future__ import annotations

import statistics

from benchmarks.bench_pgmq import ROUNDS
from benchmarks.bench_pgmq_one_job import ARCHIVED, filled, time_psql
from benchmarks.harness import Figure, Measured, measure_module, progress
from tests.support.postgres import Cluster, Database

SCAN = "SELECT * FROM pgmq.a_billing WHERE message::text ILIKE '%needle%' OR headers::text ILIKE '%needle%'"


def run() -> list[Figure]:
    with Cluster(durable=True) as cluster:
        progress(f"a search of {ARCHIVED:,}")
        large, small = filled(cluster, ARCHIVED), filled(cluster, ROUNDS)
        for database in (large, small):
            database.sql("""UPDATE pgmq.a_billing SET message = message || '{"customer": "Needle"}' WHERE msg_id < 4""")
        rounds = [(time_psql(large, SCAN), _search(small), _search(large)) for dummy in range(ROUNDS)]
    times = [(scan, start.seconds, search.seconds) for scan, start, search in rounds]
    scan, start, search = map(statistics.median, zip(*times))
    name, detail = f"pgmq_info with `search` among {ARCHIVED:,}", f"{search - start:.2f} s against {scan:.2f} s"
    return [
        Figure(f"{name}, against one scan: without the start", (search - start) / scan, "x", at_most=2, detail=detail),
        Figure(f"{name}: memory", max(each[2].megabytes for each in rounds), "MB", at_most=100),
    ]


def _search(database: Database) -> Measured:
    measured = measure_module("pgmq_info", dsn=database.dsn, only_failures=True, search="NEEDLE")
    if measured.result["failed_jobs"] != 3:
        raise SystemExit("pgmq_info did not find the jobs")
    return measured
