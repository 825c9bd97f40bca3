"""Health and Prometheus metrics."""

from __future__ import annotations

import asyncio
import math
import os
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, NamedTuple

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._common.errors import RecoveryError
from ..plugins.module_utils._common.route_marker import LEDGER
from ..plugins.module_utils._hookd.progress import is_stalled
from ..plugins.module_utils._hookd.state import LEDGER_PREFIX, holders
from ..plugins.module_utils._journal.formats.entry import stamp_seconds
from ..plugins.module_utils._journal.formats.lines import first_stamp
from ..plugins.module_utils._journal.listing.files import JournalFile, file_lines, read_files
from ..plugins.module_utils._journal.storage import quarantine
from ..plugins.module_utils._ledger.record import DISPATCHING, UNCERTAIN
from ..plugins.module_utils._ledger.store import open_ledger
from .config import Route
from .reading import REFUSALS
from .worker import Worker

_GAUGES = {
    "backlog_entries": "Requests that are stored and not delivered yet.",
    "backlog_bytes": "The size of the route's journals.",
    "large_bodies_bytes": "The size of the webhooks' bodies that have files of their own.",
    "backlog_oldest_age_seconds": "How long the first of them has waited.",
    "quarantined_entries": "Rejected requests and damaged pieces in the route's quarantines.",
    "route_blocked": "1 if a request that is uncertain, or keeps being refused, stops the route.",
    "route_stalled": "1 if the route has made no progress on its backlog for stalled_after.",
    "route_held": "1 if hookd_route holds the route.",
    "route_failing": "1 if hookd cannot work on all of the route's files. Its log says why.",
}


class _Count(NamedTuple):
    lines: int
    first: float


class Monitor:
    """Reads the files in a thread of its own, and counts again only those that have changed."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        self.answers: Counter[tuple[str, int]] = Counter()
        self._workers = workers
        self._thread = ThreadPoolExecutor(1)
        self._counts: dict[str, dict[object, _Count]] = {}

    async def health(self) -> dict[str, Any]:
        """hookd is healthy if it answers: a receiver's outage is what it is for."""
        gauges = await self._gauges()
        failing = any(route["route_failing"] for route in gauges.values())
        stalled = any(route.get("route_stalled") for route in gauges.values())
        return {"status": "degraded" if failing else "stalled" if stalled else "ok", "routes": gauges}

    async def metrics(self) -> str:
        gauges = await self._gauges()
        lines = []

        def family(name: str, kind: str, meaning: str, samples: dict[str, Any]) -> None:
            lines.extend([f"# HELP hookd_{name} {meaning}", f"# TYPE hookd_{name} {kind}"])
            lines.extend(f"hookd_{name}{{{labels}}} {value}" for labels, value in samples.items())

        for name, meaning in _GAUGES.items():
            family(name, "gauge", meaning, {f'route="{r}"': of[name] for r, of in gauges.items() if name in of})
        routes = [worker.route for worker in self._workers]
        # Each starts at 0, since Prometheus sees no increase in a counter's first sample.
        usual = {(route.name, status): 0 for route in routes for status in (route.reply.status, *REFUSALS)}
        answers = usual | self.answers
        hooks = {f'route="{route}",code="{status}"': count for (route, status), count in answers.items()}
        family("hooks_total", "counter", "Hooks, by the status of hookd's answer.", hooks)
        repeats = {f'route="{worker.route.name}"': worker.intake.repeats_total for worker in self._workers}
        family("repeats_total", "counter", "Hooks that were acknowledged as repeats, and not stored again.", repeats)
        attempts = {
            f'route="{worker.route.name}",outcome="{outcome.value}"': count
            for worker in self._workers
            for outcome, count in worker.outcomes.items()
        }
        family("attempts_total", "counter", "Attempts to deliver, by outcome.", attempts)
        return "\n".join([*lines, ""])

    async def _gauges(self) -> dict[str, dict[str, int]]:
        def read() -> dict[str, dict[str, int]]:
            return {worker.route.name: self._read_route(worker) for worker in self._workers}

        return await asyncio.get_running_loop().run_in_executor(self._thread, read)

    def _read_route(self, worker: Worker) -> dict[str, int]:
        """What cannot be read is left out, never given as zero."""
        route = worker.route
        gauges = Counter(dict.fromkeys(_GAUGES, 0))
        try:
            oldest = min(self._read_journal(route, path, gauges) for path in route.journals)
            with open_ledger(os.path.join(route.directory, LEDGER), LEDGER_PREFIX) as file:
                blocking = (UNCERTAIN, DISPATCHING) if worker.refused else (UNCERTAIN,)
                gauges["route_blocked"] = int(not route.idempotent and bool(file.load().ids(*blocking)))
                gauges["route_stalled"] = int(is_stalled(file.directory, oldest, route.stalled_after))
                gauges["route_held"] = int(bool(holders(file.directory)))
            gauges["large_bodies_bytes"] = sum(worker.intake.bodies.sizes().values())
        except RecoveryError:
            return {"route_failing": 1}
        gauges["backlog_oldest_age_seconds"] = int(max(0, time.time() - oldest))
        gauges["route_failing"] = int(worker.failing)
        return dict(gauges)

    def _read_journal(self, route: Route, path: str, gauges: Counter[str]) -> float:
        """Add to the gauges, and return the time of the oldest entry."""
        known, counts = self._counts.get(path, {}), {}
        journal = Directory.find(path)
        if journal:
            with journal:
                for file, stream in read_files(journal, patterns=route.selection(path).files):
                    version: object = (file.info.st_ino, file.info.st_size, file.info.st_mtime_ns)
                    counts[version] = known.get(version) or _count(file, stream)
                    gauges["backlog_entries"] += counts[version].lines
                    gauges["backlog_bytes"] += file.info.st_size
                info = quarantine.stat(journal)
                version = info and (info.st_ino, info.st_size, info.st_mtime_ns)
                counts[version] = known.get(version) or _count_quarantined(journal)
                gauges["quarantined_entries"] += counts[version].lines
        self._counts[path] = counts
        return min((count.first for count in counts.values()), default=math.inf)


def _count(file: JournalFile, stream: BinaryIO) -> _Count:
    """By lines, which is much quicker than parsing them and differs only until damage has been set aside."""
    lines = (line for dummy, line in file_lines(file, stream) if isinstance(line, bytes) and not line.isspace())
    first = next(lines, None)
    if first is None:
        return _Count(0, math.inf)
    return _Count(1 + sum(1 for line in lines), stamp_seconds(first_stamp(first)) or file.time)


def _count_quarantined(journal: Directory) -> _Count:
    return _Count(sum(map(quarantine.holds_data, quarantine.records(journal))), math.inf)
