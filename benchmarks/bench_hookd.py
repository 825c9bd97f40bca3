"""hookd: how fast it acknowledges, empty and with a large backlog. The load comes from wrk."""

from __future__ import annotations

import signal
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.bench_hookd_info import wait_until_counted
from benchmarks.harness import Figure, progress
from benchmarks.sink import sink
from benchmarks.wrk import requests_a_second
from tests.support.hookd import Hookd
from tests.support.receiver import Receiver
from tests.support.waiting import wait_for

# Every request differs, so none is merged.
SCRIPT = """
local count = 0
wrk.headers["Content-Type"] = "application/json"
wrk.headers["X-API-Key"] = "token"
request = function()
  count = count + 1
  return wrk.format("POST", nil, nil, '{"dir": "/srv/notes/' .. count .. '", "wing": "atlas", "mode": "convos"}')
end
"""
ROUNDS = 5
SECONDS = 3
FORGETFUL = [sys.executable, str(Path(__file__).with_name("forgetful_hookd.py"))]


def _load(url: str, script: Path, seconds: int = SECONDS) -> float:
    return requests_a_second(f"{url}/mine", script, seconds)


def _hookd(home: str, receiver_url: str, prefix: Sequence[str] = ()) -> Hookd:
    Path(home).mkdir()
    route = {"idempotent": True, "backoff_max": 2, "receiver": {"type": "http", "url": receiver_url}}
    return Hookd(home, {"mine": route}, token="token", prefix=prefix)


def run() -> list[Figure]:
    receiver = Receiver()  # Down, until it is started below.
    rates = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch, sink() as bare, _hookd(f"{scratch}/full", receiver.url) as full:
        script = Path(scratch, "hooks.lua")
        script.write_text(SCRIPT, encoding="utf-8")
        while (waiting := full.gauge("backlog_entries", "mine")) < 1_000_000:
            progress(f"filling a backlog: {waiting:,.0f} of 1,000,000")
            _load(full.url, script, 10)
        for number in range(ROUNDS):
            wait_until_counted(full)  # Else that would slow the baselines.
            progress(f"round {number + 1} of {ROUNDS}: no storing, an empty hookd, and one with the backlog")
            rates["bare"].append(_load(bare, script))
            for name, prefix in (("forgetful", FORGETFUL), ("empty", [])):
                with _hookd(f"{scratch}/{name}{number}", receiver.url, prefix) as fresh:
                    rates[name].append(_load(fresh.url, script))
            rates["full"].append(_load(full.url, script))
        progress("the receiver is back, and the backlog drains")
        with receiver:
            wait_for(lambda: len(receiver.requests) > 45_000, timeout=600)
            for number in range(ROUNDS):
                # The machine's speed drifts, so each round has a baseline of its own, with both cores free.
                full.process.send_signal(signal.SIGSTOP)
                with _hookd(f"{scratch}/baseline{number}", Receiver().url) as fresh:
                    baseline = _load(fresh.url, script)
                full.process.send_signal(signal.SIGCONT)
                before = len(receiver.requests)
                rates["draining"].append(_load(full.url, script) / baseline)
                rates["delivered"].append((len(receiver.requests) - before) / SECONDS)
        megabytes = full.peak_megabytes()
    bare_rate, plain, empty_rate, full_rate = (median(rates[name]) for name in ("bare", "forgetful", "empty", "full"))
    return [
        Figure(
            "hookd: storing / not storing, requests a second",
            empty_rate / plain,
            "x",
            at_least=0.85,
            detail=f"{empty_rate:,.0f} and {plain:,.0f}",
        ),
        Figure("hookd: storing / a bare aiohttp server", empty_rate / bare_rate, "x", detail=f"{bare_rate:,.0f}"),
        # "As fast" allows for the spread between rounds.
        Figure("hookd: 1,000,000 waiting / empty, requests a second", full_rate / empty_rate, "x", at_least=0.9),
        Figure("hookd: draining / empty, requests a second", median(rates["draining"]), "x", at_least=0.8),
        Figure("hookd: delivered meanwhile", median(rates["delivered"]), "/s", at_least=20),
        Figure("hookd: 1,000,000 waiting and draining, memory", megabytes, "MB", at_most=150),
    ]
