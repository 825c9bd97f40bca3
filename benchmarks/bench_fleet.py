"""`survey` on a simulated fleet, against a play of one `ping` on the same hosts."""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path
from statistics import mean

from benchmarks.harness import Cost, Figure, installed_collection, measure, progress
from tests.support.fleet import Fleet
from tests.support.hookd import Hookd
from tests.support.postgres import Cluster
from tests.support.queues import Queue
from tests.support.stores import doubtful, queued, shell, write_ledger

HOSTS, MANY_HOSTS = 100, 1000


def run() -> list[Figure]:
    """Every host has a journal, a ledger, hookd's routes and the shared database. Ansible pipelines, with 5 forks."""
    routes = {name: {"path": f"/{name}", "idempotent": False, "receiver": shell("exit 0")} for name in ("a", "b")}
    with tempfile.TemporaryDirectory() as scratch, Cluster() as cluster, Hookd(scratch, routes) as hookd:
        database = cluster.create_database()
        Queue(database, "billing").fail_many(100, attempts=3)
        entry = {"dsn": database.dsn, "queues": ["billing"]}
        fleet, large = (_fleet(Path(scratch, str(size)), size, hookd.state) for size in (HOSTS, MANY_HOSTS))
        # The small fleet runs before and after the large one, since a machine's speed drifts over these minutes.
        before = _round(fleet, entry)
        progress(f"{MANY_HOSTS} hosts")
        many = _survey(large, {**entry, "run_on": "controller"})
        after = _round(fleet, entry)
    ping, by_hosts, few = map(_mean, zip(before, after))
    return [
        _against_ping(f"survey / ping, {HOSTS} hosts that each read the database", by_hosts, ping),
        _against_ping("the same, with `run_on: controller`", few, ping),
        _growth("time", many.seconds, few.seconds, "s"),
        _growth("memory", many.megabytes, few.megabytes, "MB"),
    ]


def _round(fleet: Fleet, entry: dict[str, object]) -> tuple[Cost, Cost, Cost]:
    progress(f"{HOSTS} hosts: ping, a survey by the hosts, and one by the controller")
    return _ping(fleet), _survey(fleet, entry), _survey(fleet, {**entry, "run_on": "controller"})


def _mean(costs: tuple[Cost, ...]) -> Cost:
    return Cost(*map(mean, zip(*costs)))


def _against_ping(name: str, survey: Cost, ping: Cost) -> Figure:
    detail = f"{survey.seconds:.1f} s against {ping.seconds:.1f} s"
    return Figure(name, survey.seconds / ping.seconds, "x", at_most=1.5, detail=detail)


def _growth(what: str, many: float, few: float, unit: str) -> Figure:
    name = f"survey's {what} per host, {MANY_HOSTS} hosts / {HOSTS} hosts"
    detail = f"{many:.0f} {unit} against {few:.0f} {unit}; 1 or less is linear"
    return Figure(name, many / MANY_HOSTS / (few / HOSTS), "x", at_most=1.2, detail=detail)


def _fleet(home: Path, size: int, hookd: Path) -> Fleet:
    fleet = Fleet(home)
    fleet.env.update(installed_collection(home))
    fleet.variables.update(recovery_hookd=str(hookd), ansible_python_interpreter=sys.executable)
    for host in (f"web{number}" for number in range(size)):
        fleet.add_journal(host, shell("exit 0"), entries=100)
        ledger = write_ledger(fleet.add(host) / "state", {**queued(*"abcdefgh"), **doubtful("z")})
        fleet.add(host, ledgers=[{"path": str(ledger)}])
    return fleet


def _ping(fleet: Fleet) -> Cost:
    play = fleet.home / "ping.yml"
    play.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": [{"ping": None}]}]), encoding="utf-8")
    return measure(lambda prefix: fleet.execute([*prefix, *fleet.command(play)], "none", status=0))[1]


def _survey(fleet: Fleet, database: dict[str, object]) -> Cost:
    fleet.variables["recovery_databases"] = [database]
    survey, cost = measure(lambda prefix: fleet.execute([*prefix, *fleet.command("survey")], "survey", status=0))
    backlog = survey.report["totals"]["now"]["backlog"]
    if backlog != len(fleet.hosts) * 109 + 100:
        raise SystemExit(f"The survey counted {backlog}.")
    return cost
