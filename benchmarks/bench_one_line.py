"""The one-line survey of a small PGMQ database, against a play of one `ping`."""

from __future__ import annotations

import statistics
import tempfile
from pathlib import Path

from benchmarks.harness import Figure, seconds
from benchmarks.one_line import OneLine
from tests.support.postgres import Cluster
from tests.support.queues import Queue

JOBS, ROUNDS = 100, 7


def run() -> list[Figure]:
    with tempfile.TemporaryDirectory() as home, Cluster() as cluster:
        database = cluster.create_database()
        Queue(database, "billing").fail_many(JOBS, attempts=3)
        line = OneLine(Path(home), JOBS, recovery_dsn=database.dsn)
        rounds = [(seconds(line.survey), seconds(line.ping)) for dummy in range(ROUNDS)]
    survey, ping = map(statistics.median, zip(*rounds))
    detail = f"{survey:.2f} s against {ping:.2f} s"
    return [Figure("one-line survey / ping", survey / ping, "x", at_most=1.3, detail=detail)]
