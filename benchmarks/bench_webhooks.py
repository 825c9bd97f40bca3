"""hookd's webhook routes: how fast they verify and store, and their memory with many large bodies at once."""

from __future__ import annotations

import json
import os
import ssl
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import trustme

from benchmarks.harness import Figure, progress
from benchmarks.sink import sink
from benchmarks.wrk import requests_a_second
from tests.support.hookd import Hookd
from tests.support.senders import github
from tests.support.waiting import free_port, wait_for

ROUNDS = 5
SENDERS = 64
VERIFY = {"scheme": "github", "secret": "secret"}
COMMIT = {"id": "6113728f27ae82c7b1a177c8d03f9e96e0adf246", "message": "Mend the build", "added": ["a.py"]}
BODY = json.dumps({"ref": "refs/heads/main", "commits": [COMMIT] * 49}).ljust(5120).encode()
# Every request has a delivery id of its own, so each is stored and remembered.
SCRIPT = """
local count = 0
local before, after = string.match(wrk.format("POST", "/github", %s, [==[%s]==]), "^(.*)DELIVERY(.*)$")
request = function()
  count = count + 1
  return before .. "72d3162e-cc78-11e3-81ab-" .. count .. after
end
"""


def _speed(scratch: str) -> Figure:
    headers = {"Host": "hookd", "Accept": "*/*", **github("secret", BODY, "DELIVERY")}
    table = ", ".join(f'["{name}"] = "{value}"' for name, value in headers.items())
    script = Path(scratch, "webhooks.lua")
    script.write_text(SCRIPT % (f"{{{table}}}", BODY.decode()), encoding="utf-8")
    down = {"type": "http", "url": f"http://127.0.0.1:{free_port()}"}
    routes = {"github": {"mode": "webhook", "verify": VERIFY, "receiver": down}}
    bare_rates, rates = [], []
    with sink() as bare:
        for number in range(ROUNDS):
            progress(f"round {number + 1} of {ROUNDS}: a bare server, and a webhook route")
            bare_rates.append(requests_a_second(bare, script))
            with tempfile.TemporaryDirectory(dir=scratch) as home, Hookd(home, routes) as hookd:
                rates.append(requests_a_second(hookd.url, script))
                if hookd.gauge("repeats_total", "github") or hookd.gauge("backlog_entries", "github") < rates[-1]:
                    raise SystemExit("Not every webhook was stored.")
    return Figure(
        "webhooks: verified and stored, 5 KB / a bare aiohttp server",
        median(rates) / median(bare_rates),
        "x",
        at_least=0.5,
        detail=f"{median(rates):,.0f} and {median(bare_rates):,.0f} a second",
    )


def _memory(scratch: str, tls: bool) -> Figure:
    name = f"webhooks: {SENDERS} bodies of 25 MiB at once{', over TLS' if tls else ''}, memory"
    progress(name)
    body = os.urandom(25 << 20)
    signed = github("secret", body)
    receiver = {"type": "command", "argv": ["sh", "-c", f'[ "$(wc -c)" = {len(body)} ]']}
    route = {"mode": "webhook", "verify": VERIFY, "idempotent": True, "concurrency": 8, "max_bytes": 4 << 30}
    authority, trust, pem = trustme.CA(), ssl.create_default_context(), f"{scratch}/hookd.pem"
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    settings = {"tls_cert": pem, "trust": trust} if tls else {}
    with (
        tempfile.TemporaryDirectory(dir=scratch) as home,
        Hookd(home, {"github": {**route, "receiver": receiver}}, **settings) as hookd,
        ThreadPoolExecutor(SENDERS) as senders,
    ):
        every = [{**signed, "X-GitHub-Delivery": str(number)} for number in range(SENDERS)]
        statuses = set(senders.map(lambda headers: hookd.post("/github", body, headers), every))
        if statuses != {200}:
            raise SystemExit(f"Not every body was accepted: {statuses}")
        wait_for(lambda: hookd.metrics()['hookd_attempts_total{route="github",outcome="accepted"}'] == SENDERS, 300)
        return Figure(name, hookd.peak_megabytes(), "MB", at_most=200, detail="accepted and delivered")


def run() -> list[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        return [_speed(scratch), _memory(scratch, tls=False), _memory(scratch, tls=True)]
