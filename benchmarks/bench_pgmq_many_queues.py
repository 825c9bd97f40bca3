"""A database of many queues: a look at all of them beside `pgmq.metrics_all()`, and a small replay beside that look.

Every queue has ten archived successes, and one also has failures. Each time is that of a whole process.
"""

from __future__ import annotations

import statistics

from benchmarks.bench_pgmq import ROUNDS, ROWS
from benchmarks.bench_pgmq_one_job import time_psql
from benchmarks.harness import Figure, measure_module, progress
from tests.support.postgres import Cluster, Database
from tests.support.queues import Queue

QUEUES = ROWS // 200
SUCCESSES = """
INSERT INTO pgmq.a_{name} (msg_id, enqueued_at, vt, message, headers)
SELECT nextval('pgmq.q_{name}_msg_id_seq'), now(), now(),
    jsonb_build_object('actor_name', 'charge', 'message_id', '{name}-' || n), '{{"status": "Success"}}'
FROM generate_series(1, 10) n"""


def run() -> list[Figure]:
    with Cluster(durable=True) as cluster:
        progress(f"{QUEUES:,} queues")
        database = filled(cluster)
        rounds = [
            (time_psql(database, "SELECT * FROM pgmq.metrics_all()"), _look(database), _replay(database))
            for dummy in range(ROUNDS)
        ]
    metrics, look, replay = map(statistics.median, zip(*rounds))
    details = f"{look:.2f} s against {metrics:.2f} s", f"{replay:.2f} s against {look:.2f} s"
    return [
        Figure(f"pgmq_info of {QUEUES:,} queues, against metrics_all()", look / metrics, "x", 3, detail=details[0]),
        Figure("pgmq_replay of 3 jobs there, against that look", replay / look, "x", 2, detail=details[1]),
    ]


def filled(cluster: Cluster) -> Database:
    database: Database = cluster.create_database()
    Queue(database, "billing").fail_many(3 * ROUNDS)
    with database.connect() as connection:
        connection.execute("SET synchronous_commit = off")
        for number in range(1, QUEUES):
            connection.execute(f"SELECT pgmq.create('q{number}'); {SUCCESSES.format(name=f'q{number}')}")
    database.sql("ANALYZE")
    return database


def _look(database: Database) -> float:
    measured = measure_module("pgmq_info", dsn=database.dsn, only_failures=True)
    if len(measured.result["queues"]) != QUEUES or not measured.result["failed_jobs"]:
        raise SystemExit("pgmq_info did not count every queue")
    return measured.seconds


def _replay(database: Database) -> float:
    measured = measure_module("pgmq_replay", dsn=database.dsn, queues=["billing"], status=["Failure"], limit=3)
    if measured.result["replayed"] != 3:
        raise SystemExit("pgmq_replay did not move the jobs")
    return measured.seconds
