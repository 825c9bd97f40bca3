"""Replays on Redis, against each framework's own bulk retry. Both sides' times include the start of their program."""

from __future__ import annotations

import os
import time
from typing import Any

from benchmarks.harness import Figure, measure_module, progress
from tests.contract.rig import Job
from tests.support.redis_apps import App
from tests.support.redis_jobs import FRAMEWORKS
from tests.support.redis_server import RedisServer

JOBS = int(os.environ.get("JOBS", 100_000))
# Each framework's own command, and how many times as fast a replay is to be.
RIVALS = {"bullmq": ("retry_in_bulk", 0.7), "sidekiq": ("retry_in_bulk", 5.0), "rq": ("retry", 5.0)}


def fill(server: Any, name: str, count: int) -> None:
    """It is saved, so that `reload` gives each side the same data on a server that has just started."""
    progress(f"{count} failed jobs of {name}")
    server.client.flushall()
    store = FRAMEWORKS[name](server.client)
    store.declare("work")
    store.add_failed(Job(number, failed_ago=3600) for number in range(count))
    server.client.save()


def reload(server: Any) -> None:
    server.kill()
    server.start()


def processor_seconds(server: Any) -> float:
    """Of the server, and of the programs that have ended. A busy machine changes it less than the clock."""
    used, times = server.client.info("cpu"), os.times()
    return float(used["used_cpu_sys"] + used["used_cpu_user"] + times.children_user + times.children_system)


def longest_call(server: Any) -> float:
    """In milliseconds. The log has the calls that took one or more."""
    return float(max((entry["duration"] for entry in server.client.slowlog_get(-1)), default=1000) / 1000)


def against_its_own(server: Any, name: str) -> list[Figure]:
    command, factor = RIVALS[name]
    fill(server, name, JOBS)
    reload(server)
    before = processor_seconds(server)
    ours = measure_module("jobs_replay", url=server.url, framework=name, all_queues=True)
    our_work = processor_seconds(server) - before
    longest = longest_call(server)
    reload(server)
    progress(f"{name}'s own retry")
    start, before = time.perf_counter(), processor_seconds(server)
    App(name, server).run(command)
    theirs, their_work = time.perf_counter() - start, processor_seconds(server) - before
    if ours.result["replayed"] != JOBS or FRAMEWORKS[name](server.client).failed("work"):
        raise SystemExit(f"Not every job of {name} was retried.")
    detail = f"{ours.seconds:.1f} s against {theirs:.1f} s for {JOBS} jobs"
    detail += f"; processor time {our_work:.1f} s against {their_work:.1f} s"
    progress(f"{name}: {detail}; longest call {longest:.0f} ms")
    return [
        Figure(f"{name}: replay against its own retry", theirs / ours.seconds, "x", at_least=factor, detail=detail),
        Figure(f"{name}: longest call of a replay", longest, "ms", at_most=50),
    ]


def at_scale(server: Any) -> list[Figure]:
    fill(server, "sidekiq", 10 * JOBS)
    reload(server)
    done = measure_module("jobs_replay", url=server.url, all_queues=True, actor_names=["charge"])
    if done.result["replayed"] != 10 * JOBS:
        raise SystemExit("Not every job was replayed.")
    name = f"filtered replay of {10 * JOBS} jobs"
    return [
        Figure(f"{name}: memory", done.megabytes, "MB", at_most=100, detail=f"{done.seconds:.1f} s"),
        Figure(f"{name}: longest call", longest_call(server), "ms", at_most=50),
    ]


def run() -> list[Figure]:
    with RedisServer("slowlog-log-slower-than 1000", "slowlog-max-len 100000", "rdbcompression no") as server:
        return [figure for name in RIVALS for figure in against_its_own(server, name)] + at_scale(server)
