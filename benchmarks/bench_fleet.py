"""`survey` on a simulated fleet, against a play of one `ping` on the same hosts."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import Figure, progress
from tests.support.fleet import Fleet
from tests.support.hookd import Hookd
from tests.support.postgres import Cluster
from tests.support.queues import Queue
from tests.support.stores import doubtful, queued, shell, write_ledger

SIZES = (10, 100)
ROUNDS = 2


def run() -> list[Figure]:
    """Every host has a journal, a ledger, hookd's routes and the shared database, which it reads by itself."""
    figures, surveys = [], []
    routes = {name: {"path": f"/{name}", "idempotent": False, "receiver": shell("exit 0")} for name in ("a", "b")}
    with tempfile.TemporaryDirectory() as scratch, Cluster() as cluster, Hookd(scratch, routes) as hookd:
        database = cluster.create_database()
        Queue(database, "billing").fail_many(100, attempts=3)
        for size in SIZES:
            fleet = _fleet(Path(scratch, str(size)), size)
            fleet.variables.update(recovery_hookd=str(hookd.state), ansible_python_interpreter=sys.executable)
            fleet.variables["recovery_databases"] = [{"dsn": database.dsn, "queues": ["billing"]}]
            ping, survey = _race(fleet, size)
            surveys.append(survey)
            detail = f"{survey:.1f} s against {ping:.1f} s"
            figures.append(Figure(f"survey / ping, {size} hosts", survey / ping, "x", at_most=4, detail=detail))
    growth = surveys[1] / SIZES[1] / (surveys[0] / SIZES[0])
    name = f"survey's time per host, {SIZES[1]} hosts / {SIZES[0]} hosts"
    return [*figures, Figure(name, growth, "x", at_most=1.2, detail="1 or less is linear")]


def _fleet(home: Path, size: int) -> Fleet:
    fleet = Fleet(home)
    for host in (f"web{number}" for number in range(size)):
        fleet.add_journal(host, shell("exit 0"), entries=100)
        ledger = write_ledger(fleet.add(host) / "state", {**queued(*"abcdefgh"), **doubtful("z")})
        fleet.add(host, ledgers=[{"path": str(ledger)}])
    return fleet


def _race(fleet: Fleet, size: int) -> tuple[float, float]:
    """The best of a few turns each, with Ansible's default of 5 forks and with pipelining."""
    play = fleet.home / "ping.yml"
    play.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": [{"ping": None}]}]), encoding="utf-8")
    pings, surveys = [], []
    for turn in range(1, ROUNDS + 1):
        progress(f"{size} hosts, round {turn} of {ROUNDS}")
        start = time.perf_counter()
        fleet.run(play, report="none")
        middle = time.perf_counter()
        backlog = fleet.run("survey").report["totals"]["now"]["backlog"]
        pings.append(middle - start)
        surveys.append(time.perf_counter() - middle)
        if backlog != size * 109 + 100:
            raise SystemExit(f"The survey counted {backlog}.")
    return min(pings), min(surveys)
