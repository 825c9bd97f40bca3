"""The RabbitMQ modules, each beside the plainest way to do the same on the same node with the same messages.

A module's time is that of its whole process. The shovel runs inside the broker with `ack-mode: on-confirm`. Its time
is from its creation until the destination has all messages. It keeps no backup, and resets no retries.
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
        numbers = range(start, min(count, start + 10_000))
        bodies = (job(number, "mail" if number % 100 else "charge", tenant="acme") for number in numbers)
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


def plain_consumer(node: Node, count: int) -> float:
    with VirtualHost(node) as host:
        fill(host, count)
        start = time.perf_counter()
        host.drain("work.XQ")
        return time.perf_counter() - start


def replay(node: Node, count: int, moved: int, **options: object) -> Measured:
    with VirtualHost(node) as host:
        host.replay_once()
        fill(host, count)
        measured = measure_module("rabbitmq_replay", url=host.url, queues=["work"], **host.managed, **options)
        if host.depths("work", "work.XQ") != [moved, count - moved]:
            raise SystemExit(f"The replay did not move {moved} of {count} messages: {measured.result}")
        return measured


def run() -> list[Figure]:
    with Node("4", statistics_ms=5000) as node:
        rounds = []
        for number in range(1, ROUNDS + 1):
            progress(f"RabbitMQ, round {number} of {ROUNDS}")
            rounds.append(
                (
                    shovel(node, MESSAGES),
                    replay(node, MESSAGES, MESSAGES, backup=False).seconds,
                    replay(node, MESSAGES, MESSAGES).seconds,
                    plain_consumer(node, MESSAGES),
                    replay(node, MESSAGES, MESSAGES // 100, actor_names=["charge"]).seconds,
                )
            )
        shovelled, bare, backed_up, consumed, selected = map(statistics.median, zip(*rounds))
        progress("ten times as many")
        many = replay(node, 10 * MESSAGES, 10 * MESSAGES)

    def against(ours: float, theirs: float) -> str:
        return f"{ours:.1f} s against {theirs:.1f} s"

    return [
        Figure("replay without a backup", shovelled / bare, "x", at_least=0.8, detail=against(bare, shovelled)),
        Figure("replay", shovelled / backed_up, "x", at_least=0.5, detail=against(backed_up, shovelled)),
        Figure("selecting 1%", selected / consumed, "x", at_most=3, detail=against(selected, consumed)),
        Figure("memory for 1,000,000", many.megabytes, "MB", at_most=100, detail=f"{many.seconds:.0f} s"),
    ]
