"""pgmq_replay beside the one SQL statement that an operator would otherwise write.

Both move the same archive of failed jobs on a server with fsync on and default settings. The statement's time is
taken on an open connection. The replay's is that of its process, less that of a replay from an empty archive.
"""

from __future__ import annotations

import os
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from benchmarks.harness import Figure, measure_module, progress
from tests.support.postgres import Cluster
from tests.support.queues import Queue

ROWS = int(os.environ.get("BENCH_ROWS", "200000"))
MANY_ROWS = 10 * ROWS
ROUNDS = 5

# The statement does less than a replay: it keeps the retry count, and takes every failed attempt of every job.
STATEMENT = """
WITH taken AS (DELETE FROM pgmq.a_billing WHERE headers ->> 'status' = 'Failure' RETURNING msg_id, message, headers)
INSERT INTO pgmq.q_billing (vt, message, headers)
SELECT now(), message, headers - 'status' FROM taken ORDER BY msg_id
"""


class Case(NamedTuple):
    name: str
    partitioned: bool = False
    notify: bool = False  # With the notify trigger, and a producer that sends all the while.
    attempts: int = 1
    target: float = 2  # Times the statement.


class Timing(NamedTuple):
    seconds: float
    stall: float = 0.0
    megabytes: float = 0.0


PLAIN = Case("plain queue", target=1.3)
CASES = (
    PLAIN,
    Case("notify trigger and a producer", notify=True, target=1.3),
    Case("partitioned by day", partitioned=True),
    Case("four attempts a job", attempts=4),
)


def run() -> list[Figure]:
    figures = []
    with Cluster(durable=True) as cluster:
        idle = statistics.median(measure(cluster, PLAIN, 0, by_replay).seconds for dummy in range(ROUNDS))
        figures.append(Figure("pgmq_replay with nothing to do, which is taken off each time below", idle, "s"))
        replays = {}
        for case in CASES:
            progress(f"{ROWS:,} rows, {case.name}")
            methods = (by_statement, by_replay)
            rounds = [[measure(cluster, case, ROWS, how) for how in methods] for dummy in range(ROUNDS)]
            statement, replays[case] = (Timing(*map(statistics.median, zip(*each))) for each in zip(*rounds))
            figures += _compare(case, replays[case]._replace(seconds=replays[case].seconds - idle), statement)
        progress(f"{MANY_ROWS:,} rows, {PLAIN.name}")
        large, small = measure(cluster, PLAIN, MANY_ROWS, by_replay), replays[PLAIN]
    growth = f"{large.seconds:.1f} s against {small.seconds:.2f} s, with the start"
    return [
        *figures,
        Figure("pgmq_replay, 10 times the rows: time", large.seconds / small.seconds, "x", at_most=12, detail=growth),
        Figure(f"pgmq_replay, {MANY_ROWS:,} rows: memory", large.megabytes, "MB", at_most=100),
    ]


def measure(cluster: Cluster, case: Case, rows: int, how: Callable[[Any], Timing]) -> Timing:
    database = cluster.create_database(partman=case.partitioned)
    queue = Queue(database, "billing", *(("create_partitioned", "1 day", "7 days") if case.partitioned else ()))
    queue.fail_many(rows // case.attempts, attempts=case.attempts)
    if case.notify:
        database.sql("SELECT pgmq.enable_notify_insert('billing')")
    database.sql("VACUUM ANALYZE")
    database.sql("CHECKPOINT")
    with producing(database) if case.notify else nullcontext([0.0]) as waits:
        timing = how(database)
    if database.value("SELECT count(*) FROM pgmq.a_billing") or queue.depth() < rows // case.attempts:
        raise SystemExit(f"{how.__name__} did not move every job")
    database.drop()
    return timing._replace(stall=max(waits))


def by_statement(database: Any) -> Timing:
    with database.connect() as connection:
        start = time.perf_counter()
        connection.execute(STATEMENT)
        return Timing(time.perf_counter() - start)


def by_replay(database: Any) -> Timing:
    measured = measure_module("pgmq_replay", dsn=database.dsn, queues=["billing"], status=["Failure"])
    return Timing(measured.seconds, megabytes=measured.megabytes)


@contextmanager
def producing(database: Any) -> Iterator[list[float]]:
    """Send a message every 10 ms, and note how long each send takes."""
    waits: list[float] = []
    stop = threading.Event()

    def produce() -> None:
        while not stop.wait(0.01):
            start = time.perf_counter()
            connection.execute("SELECT pgmq.send('billing', '{}')")
            waits.append(time.perf_counter() - start)

    with database.connect() as connection:
        producer = threading.Thread(target=produce)
        producer.start()
        try:
            yield waits
        finally:
            stop.set()
            producer.join()


def _compare(case: Case, replay: Timing, statement: Timing) -> list[Figure]:
    name = f"pgmq_replay against one statement, {case.name}"
    times = f"{replay.seconds:.2f} s against {statement.seconds:.2f} s"
    figures = [
        Figure(f"{name}: without the start", replay.seconds / statement.seconds, "x", at_most=case.target, detail=times)
    ]
    if case.notify:
        stalls = f"{replay.stall * 1000:.0f} ms against {statement.stall * 1000:.0f} ms"
        figures.append(
            Figure(f"{name}: longest stall", replay.stall / statement.stall, "x", at_most=0.2, detail=stalls)
        )
    return figures
