"""Replays on Redis, against each framework's own bulk retry. Both sides' times include the start of their program."""

from __future__ import annotations

import os
import statistics
import time
from typing import Any

from benchmarks.harness import Figure, measure_module, progress
from tests.contract.rig import Job
from tests.support.redis_apps import App
from tests.support.redis_jobs import FRAMEWORKS
from tests.support.redis_server import RedisServer

JOBS = int(os.environ.get("JOBS", 100_000))
# Each framework's own command, how many times as fast a replay is to be, and the rounds that give a steady figure.
RIVALS = {"bullmq": ("retry_in_bulk", 0.7, 25), "sidekiq": ("retry_in_bulk", 5.0, 1), "rq": ("retry", 5.0, 1)}
LARGE_JOBS, LARGE_BYTES = 200, 200_000


def fill(server: Any, name: str, count: int, size: int = 0) -> None:
    """It is saved, so that `reload` gives each side the same data on a server that has just started."""
    progress(f"{count} failed jobs of {name}")
    server.client.flushall()
    store = FRAMEWORKS[name](server.client)
    store.declare("work")
    data = {"text": os.urandom(size // 2).hex()} if size else {}
    store.add_failed(Job(number, failed_ago=3600, data=data) for number in range(count))
    server.client.save()


def reload(server: Any) -> None:
    server.kill()
    server.start()


def longest_call(server: Any) -> float:
    """In milliseconds. The log has the calls that took one or more."""
    return float(max((entry["duration"] for entry in server.client.slowlog_get(-1)), default=1000) / 1000)


def one_round(server: Any, name: str) -> tuple[float, float, float]:
    """The seconds of a replay and of the framework's own retry, and the replay's longest call."""
    reload(server)
    ours = measure_module("jobs_replay", url=server.url, framework=name, all_queues=True)
    longest = longest_call(server)
    reload(server)
    start = time.perf_counter()
    App(name, server).run(RIVALS[name][0])
    theirs = time.perf_counter() - start
    if ours.result["replayed"] != JOBS or FRAMEWORKS[name](server.client).failed("work"):
        raise SystemExit(f"Not every job of {name} was retried.")
    return ours.seconds, theirs, longest


def against_its_own(server: Any, name: str) -> list[Figure]:
    factor, rounds = RIVALS[name][1:]
    fill(server, name, JOBS)
    our_times, their_times, calls = zip(*(one_round(server, name) for dummy in range(rounds)))
    ours, theirs = statistics.median(our_times), statistics.median(their_times)
    detail = f"{ours:.2f} s against {theirs:.2f} s for {JOBS} jobs"
    progress(f"{name}: {detail}; longest call {max(calls):.0f} ms")
    return [
        Figure(f"{name}: replay against its own retry", theirs / ours, "x", at_least=factor, detail=detail),
        Figure(f"{name}: longest call of a replay", max(calls), "ms", at_most=50),
    ]


def every_operation(server: Any, count: int, size: int) -> Figure:
    calls = {}
    for name in FRAMEWORKS:
        fill(server, name, count, size)
        server.client.slowlog_reset()
        measure_module("jobs_info", url=server.url)
        measure_module("jobs_flush", url=server.url, all_queues=True, run_id="f")
        measure_module("jobs_restore", url=server.url, run_id="f")
        if measure_module("jobs_replay", url=server.url, all_queues=True).result["replayed"] != count:
            raise SystemExit(f"Not every job of {name} was restored and replayed.")
        calls[name] = longest_call(server)
    name = "survey, flush, restore and replay of " + (f"jobs of {size // 1000} kB" if size else "small jobs")
    detail = ", ".join(f"{framework} {longest:.0f} ms" for framework, longest in calls.items())
    return Figure(f"{name}: longest call", max(calls.values()), "ms", at_most=50, detail=detail)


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
        figures = [figure for name in RIVALS for figure in against_its_own(server, name)]
        figures += [every_operation(server, JOBS // 20, 0), every_operation(server, LARGE_JOBS, LARGE_BYTES)]
        return figures + at_scale(server)
