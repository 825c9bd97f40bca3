"""journal_replay: what concurrency gains, and what a large journal costs."""

from __future__ import annotations

import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import Figure, Measured, measure_module, progress
from benchmarks.sink import sink

LINE = '{"dir": "/srv/notes/%d", "mode": "convos", "ts": "2026-12-%02dT03:%02d:%02d.%06d+00:00", "wing": "atlas"}\n'
DAYS = 10


@contextmanager
def _journal(lines: int, targets: int) -> Iterator[Path]:
    """Ten daily files, in which the targets take turns."""
    with tempfile.TemporaryDirectory() as path:
        for day in range(DAYS):
            numbers = range(day * lines // DAYS, (day + 1) * lines // DAYS)
            with Path(path, f"2026-12-{day + 10}.jsonl").open("w", encoding="utf-8") as stream:
                stream.writelines(LINE % (n % targets, day + 10, n // 60 % 60, n % 60, n % 10**6) for n in numbers)
                stream.flush()
                os.fsync(stream.fileno())
        yield Path(path)


def _drain(journal: Path, url: str, targets: int, concurrency: int = 1) -> Measured:
    run = measure_module("journal_replay", path=journal, receiver={"type": "http", "url": url}, concurrency=concurrency)
    if (run.result["succeeded"], run.result["remaining"]) != (targets, 0):
        raise SystemExit(f"The journal was not drained: {run.result}")
    return run


def _parse_seconds(journal: Path) -> float:
    """Only `json.loads` is timed: the lines are in memory, as text."""
    total = 0.0
    for file in journal.iterdir():
        lines = file.read_text(encoding="utf-8").splitlines()
        start = time.perf_counter()
        for line in lines:
            json.loads(line)
        total += time.perf_counter() - start
    return total


def _against_a_deadline(url: str, kind: str, targets: int) -> list[Figure]:
    """Five runs in a row. Their time includes the interpreter's start."""
    progress(f"deadline: 1 on 500,000 lines, {kind}")
    with _journal(500_000, targets) as journal:
        receiver = {"type": "http", "url": url}
        runs = [measure_module("journal_replay", path=journal, receiver=receiver, deadline=1) for dummy in range(5)]
        left = sum(
            not line.isspace() for file in journal.glob("*.jsonl") for line in file.read_bytes().splitlines(True)
        )
    if left != runs[-1].result["remaining"]:
        raise SystemExit(f"{left} entries are left, but the last run said: {runs[-1].result}")
    sent = [run.result["succeeded"] for run in runs if run.result["found"]]
    name = f"journal: deadline 1 s, 500,000 lines {kind}"
    return [
        Figure(f"{name}, longest overrun", max(run.seconds for run in runs) - 1, "s", at_most=2),
        Figure(f"{name}, fewest sends of a run", min(sent), "", at_least=1, detail=f"{sent}, {left} entries left"),
    ]


def run() -> list[Figure]:
    seconds = {}
    with sink(0.02) as url:
        for concurrency in (1, 16):
            progress(f"1,000 entries to a receiver that takes 20 ms, concurrency {concurrency}")
            with _journal(1000, 1000) as journal:
                seconds[concurrency] = _drain(journal, url, 1000, concurrency).seconds
                start = min(_drain(journal, url, 0).seconds for dummy in range(3))  # There is nothing left to do.
    with sink() as url:
        progress("1,000,000 lines for 1,000 targets")
        with _journal(10**6, 1000) as journal:
            parse, large = _parse_seconds(journal), _drain(journal, url, 1000)
        progress("10,000,000 lines for 1,000 targets")
        with _journal(10**7, 1000) as journal:
            huge = _drain(journal, url, 1000)
        hurried = [
            *_against_a_deadline(url, "all different", 500_000),
            *_against_a_deadline(url, "for 5,000 targets", 5000),
        ]
        progress("2,000,000 lines that are all different")
        with _journal(2 * 10**6, 2 * 10**6) as journal:
            counted = measure_module("journal_info", path=journal)
            planned = measure_module("journal_replay", path=journal, receiver={"type": "http", "url": url}, limit=5000)
    if (counted.result["distinct"], planned.result["remaining"]) != (2 * 10**6, 2 * 10**6 - 5000):
        raise SystemExit(f"Wrong counts: {counted.result} and {planned.result}")
    return [
        Figure(
            "journal: concurrency 16 / one at a time, speed",
            seconds[1] / seconds[16],
            "x",
            at_least=14,
            detail=f"{seconds[16]:.2f} s and {seconds[1]:.1f} s",
        ),
        Figure(
            "journal: the same, without the module's start",
            (seconds[1] - start) / (seconds[16] - start),
            "x",
            at_least=14,
            detail=f"{start:.2f} s less for each",
        ),
        Figure(
            "journal: 1,000,000 lines / json.loads, time",
            large.seconds / parse,
            "x",
            at_most=3,
            detail=f"{large.seconds:.2f} s and {parse:.2f} s",
        ),
        Figure("journal: 1,000,000 lines, memory", large.megabytes, "MB", at_most=100),
        Figure("journal: 10,000,000 / 1,000,000 lines, time", huge.seconds / large.seconds, "x", at_most=12),
        Figure("journal: 10,000,000 lines, memory", huge.megabytes, "MB"),
        *hurried,
        Figure(
            "journal: 2,000,000 different entries, replay's memory",
            planned.megabytes,
            "MB",
            at_most=100,
            detail=f"{planned.seconds:.0f} s, with limit 5,000",
        ),
        Figure(
            "journal: 2,000,000 different entries, journal_info's memory",
            counted.megabytes,
            "MB",
            at_most=100,
            detail=f"{counted.seconds:.0f} s",
        ),
    ]
