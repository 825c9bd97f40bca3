"""The survey of a virtual host with 2,000 queues, beside fetching their list from the management API.

Half are work queues with a worker, and half their dead-letter queues, of which 20 have dead letters. The time of a play
with one `ping`, which is Ansible's start, is taken off the survey's.
"""

from __future__ import annotations

import statistics
import tempfile
from pathlib import Path

from benchmarks.harness import Figure, progress, seconds
from benchmarks.one_line import OneLine
from tests.support.rabbitmq import VirtualHost, job
from tests.support.rabbitmq_node import Node
from tests.support.waiting import wait_for

PAIRS, WITH_FAILURES, ROUNDS = 1000, 20, 15


def run() -> list[Figure]:
    with Node("4", statistics_ms=5000) as node, VirtualHost(node) as host, tempfile.TemporaryDirectory() as home:
        progress("declaring the queues")
        workers = host.connect()
        for number in range(PAIRS):
            name = f"service-{number}"
            host.work_queue(name, dead=f"{name}.dlq")
            if number < WITH_FAILURES:
                host.dead_letters(map(job, range(10)), name, f"{name}.dlq")
            workers.basic_consume(name, callback=lambda message: None)
        wait_for(lambda: all("messages" in queue for queue in node.api("GET", f"queues/{host.path}")))
        addresses = {"recovery_amqp_url": host.url, "recovery_management_url": node.management_url}
        line = OneLine(Path(home), 10 * WITH_FAILURES, **addresses)
        actions = (line.survey, line.ping, lambda: node.api("GET", f"queues/{host.path}"))
        rounds = [[seconds(one) for one in actions] for dummy in range(ROUNDS)]
    ratio = statistics.median((ours - start) / listing for ours, start, listing in rounds)
    ours, start, listing = map(statistics.median, zip(*rounds))
    detail = f"{ours:.1f} s, of which {start:.1f} s are Ansible's start, against {listing:.2f} s"
    return [Figure("survey of 2,000 queues", ratio, "x", at_most=5, detail=detail)]
