"""rabbitmq_replay beside RabbitMQ's own shovel with `ack-mode: on-confirm`, on the same node and the same messages.

The replay's time is that of the whole module process. The shovel's runs from its creation until the destination has
all messages. It runs inside the broker, and resets no retries.
"""

from __future__ import annotations

import statistics
import time

from benchmarks.harness import Figure, Measured, measure_module, progress
from tests.support.rabbitmq import VirtualHost, job
from tests.support.rabbitmq_node import Node
from tests.support.waiting import wait_for

MESSAGES = 100_000
ROUNDS = 3
DEATH = {"x-death": [{"queue": "work", "reason": "rejected", "count": 1, "exchange": "", "routing-keys": ["work"]}]}


def fill(host: VirtualHost, count: int) -> None:
    host.work_queue()
    for start in range(0, count, 10_000):
        bodies = (job(number, tenant="acme") for number in range(start, min(count, start + 10_000)))
        host.publish("work.XQ", bodies, application_headers=DEATH)


def shovel(node: Node, count: int) -> float:
    with VirtualHost(node) as host:
        fill(host, count)
        direct = f"amqp:///{host.path}"
        definition = {"src-uri": direct, "src-queue": "work.XQ", "dest-uri": direct, "dest-queue": "work"}
        start = time.perf_counter()
        node.api("PUT", f"parameters/shovel/{host.path}/s", {"value": {**definition, "ack-mode": "on-confirm"}})
        wait_for(lambda: host.depth("work") == count, timeout=900)
        return time.perf_counter() - start


def replay(node: Node, count: int) -> Measured:
    with VirtualHost(node) as host:
        fill(host, count)
        measured = measure_module("rabbitmq_replay", url=host.url, queues=["work"], **host.managed)
        if host.depths("work", "work.XQ") != [count, 0]:
            raise SystemExit(f"The replay did not move all {count} messages: {measured.result}")
        return measured


def run() -> list[Figure]:
    figures = []
    for version in ("3", "4"):
        with Node(version, statistics_ms=5000) as node:
            rounds = []
            for number in range(1, ROUNDS + 1):
                progress(f"RabbitMQ {version}, round {number} of {ROUNDS}")
                rounds.append((shovel(node, MESSAGES), replay(node, MESSAGES)))
            theirs = statistics.median(seconds for seconds, dummy in rounds)
            ours = statistics.median(measured.seconds for dummy, measured in rounds)
            megabytes = max(measured.megabytes for dummy, measured in rounds)
            name, detail = f"rabbitmq {version}: replay", f"{ours:.1f} s against {theirs:.1f} s"
            figures.append(Figure(f"{name}, speed against the shovel", theirs / ours, "x", at_least=1, detail=detail))
            figures.append(Figure(f"{name}, memory", megabytes, "MB", at_most=100))
            if version == "4":
                progress("ten times as many")
                many = replay(node, 10 * MESSAGES)
                detail = f"{many.megabytes:.0f} MB, {many.seconds:.0f} s"
                figures.append(
                    Figure(f"{name}, memory at ten times", many.megabytes / megabytes, "x", 1.2, detail=detail)
                )
    return figures
