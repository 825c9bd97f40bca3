"""Who may read health and metrics, and what they show."""

import json

import pytest

from tests.support.ansible import run_module
from tests.support.stores import http
from tests.support.waiting import wait_for


@pytest.mark.parametrize(
    ("mode", "settings", "admitted"),
    [
        ("webhook", {"metrics_token": None}, []),
        ("webhook", {"metrics_token": "reader", "token": "sender"}, ["reader", "sender"]),
        ("json", {"metrics_token": "reader"}, ["reader"]),
        ("json", {"metrics_token": None, "token": "sender"}, ["", "wrong", "reader", "sender"]),
    ],
)
def test_names_and_counts_need_a_token_where_the_port_may_be_public(start, receiver, mode, settings, admitted):
    hookd = start({"payroll": {"mode": mode, "receiver": http(receiver)}}, **settings)
    for token in ("", "wrong", "reader", "sender"):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        health, metrics = (hookd.request("GET", f"/_hookd/{page}", None, headers) for page in ("health", "metrics"))
        assert (health[0], metrics[0]) == (200, 200 if token in admitted else 401)
        assert (b"payroll" in health[1], b"payroll" in metrics[1]) == (token in admitted,) * 2
        assert json.loads(health[1])["status"] == ("ok" if token in admitted else "up")
    if "token" in settings:
        assert hookd.post("/payroll", {}, {"X-API-Key": "reader"}) == 401


def test_every_refusal_is_counted_from_zero(start):
    hookd = start(route={"mode": "webhook"})

    def counts():
        metrics = hookd.metrics()
        return [metrics[f'hookd_hooks_total{{route="once",code="{code}"}}'] for code in (405, 408, 431)]

    assert counts() == [0, 0, 0]
    hookd.request("HEAD", "/once")
    hookd.post("/once", b"", {f"X-{n}": "x" * 8000 for n in range(5)})
    assert counts() == [1, 0, 1]


def test_another_programs_journal_is_counted_and_sent_by_the_routes_patterns(start, receiver, tmp_path):
    spool = tmp_path / "spool"
    spool.mkdir()
    for name in ("a.ndjson", "debug.ndjson", "b.jsonl"):
        (spool / name).write_text(json.dumps({"file": name}) + "\n")
    options = {"journal": str(spool), "files": ["*.ndjson"], "ignore_files": "debug.*", "backoff_max": 0.05}
    receiver.stop()
    hookd = start({"in": {"idempotent": True, "receiver": http(receiver), **options}})
    hookd.post("/in", {"file": "own"})
    run_module("hookd_route", state_dir=hookd.state, state="held")
    seen = run_module("hookd_info", state_dir=hookd.state, samples=5, payloads=True)["routes"]["in"]
    assert (seen["pending"], hookd.gauge("backlog_entries", "in"), seen["unrecognised_files"]) == (2, 2, ["b.jsonl"])
    assert [json.loads(sample["body"])["file"] for sample in seen["samples"]["pending"]] == ["own", "a.ndjson"]
    receiver.start()
    run_module("hookd_route", state_dir=hookd.state, state="running")
    wait_for(lambda: hookd.gauge("backlog_bytes", "in") == 0)
    (spool / "later.ndjson").write_text('{"file": "later.ndjson"}\n')
    wait_for(lambda: len(receiver.requests) == 3 and hookd.gauge("backlog_bytes", "in") == 0)
    assert sorted(body["file"] for body in receiver.bodies) == ["a.ndjson", "later.ndjson", "own"]
    assert sorted(path.name for path in spool.glob("[!.]*")) == ["b.jsonl", "debug.ndjson"]
