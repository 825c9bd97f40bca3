"""One bad event never stops a route silently."""

import itertools
import json

import pytest

from tests.support.ansible import run_module
from tests.support.senders import github
from tests.support.stores import http
from tests.support.waiting import wait_for

WEBHOOK = {"mode": "webhook", "backoff_max": 0.05}


@pytest.fixture
def receiver(receiver):
    receiver.reply = lambda request: (request.body["status"], b"no such order")
    return receiver


def info(hookd, route, **options):
    return run_module("hookd_info", state_dir=hookd.state, **options)["routes"][route]


def statuses(receiver):
    return [body["status"] for body in receiver.bodies]


@pytest.mark.parametrize("route", ["again", "once"])
def test_a_rejected_webhook_is_set_aside_and_can_be_seen_and_put_back(start, receiver, route):
    hookd = start(route={**WEBHOOK, "receiver": http(receiver, outcomes={"rejected": [404]})})
    large = json.dumps({"status": 404, "pad": "x" * 100_000}).encode()
    for body, event in [(large, "push"), (b'{"status": 415}', "ping"), (b'{"status": 200}', "push")]:
        hookd.post(f"/{route}?a=1", body, github("", b"", event=event))
    wait_for(lambda: hookd.gauge("backlog_bytes", route) == 0)
    seen = info(hookd, route, samples=5, payloads=True)
    assert (seen["mode"], seen["blocked"], seen["quarantined"], statuses(receiver)) == (
        "webhook",
        False,
        2,
        [404, 415, 200],
    )
    first, second = seen["samples"]["quarantined"]
    assert "HTTP 404" in first["reason"] and "no such order" in first["reason"]
    assert (first["bytes"], first["truncated"], first["body"]) == (len(large), True, large[:65536].decode())
    assert (second["event"], second["query"], second["headers"]["x-github-event"]) == ("ping", "a=1", "ping")
    assert not {"body", "headers", "query"} & set(info(hookd, route, samples=1)["samples"]["quarantined"][0])

    receiver.reply = (200, {})
    back = run_module(
        "journal_quarantine", path=hookd.state / route / "journal", state="absent", match={"id": first["id"]}
    )
    assert back["moved"] == 1
    wait_for(lambda: len(receiver.requests) == 4)
    assert (receiver.requests[-1].raw, receiver.requests[-1].path) == (large, "/hook?a=1")


@pytest.mark.parametrize(("options", "status"), [({"on_rejected": "block"}, 422), ({}, 500), ({}, 303)])
def test_a_webhook_in_doubt_blocks_and_is_sent_again_only_when_asked(start, receiver, options, status):
    hookd = start({"once": {**WEBHOOK, "receiver": http(receiver), **options}})
    stored = json.loads(hookd.request("POST", "/once", json.dumps({"status": status}))[1])["id"]
    hookd.post("/once", {"status": 200})
    wait_for(lambda: hookd.gauge("route_blocked", "once"))
    ledger = hookd.state / "once/ledger"
    (record,) = run_module("ledger_info", path=ledger, payloads=True)["records"]
    assert (record["id"], json.loads(record["request"]["body"]), statuses(receiver)) == (
        stored,
        {"status": status},
        [status],
    )
    receiver.reply = (200, {})
    decision = {"resolution": "requeue", "reason": "x", "expected_stamp": record["stamp"]}
    run_module("ledger_resolve", path=ledger, ids=[stored], **decision)
    wait_for(lambda: statuses(receiver) == [status, status, 200])


@pytest.mark.parametrize(
    ("mode", "way_out"), [("json", "mend"), ("json", "dismiss"), ("webhook", "quarantine"), ("webhook", "idempotent")]
)
def test_a_request_that_keeps_being_refused_shows_as_blocking(start, receiver, mode, way_out):
    hookd = start({"once": {"mode": mode, "receiver": http(receiver), "backoff_max": 0.05}})
    hookd.post("/once", {"status": 404}, {"X-GitHub-Event": "bad"})
    hookd.post("/once", {"status": 200})
    wait_for(lambda: hookd.gauge("route_blocked", "once"))
    run_module("hookd_route", state_dir=hookd.state, state="held")
    seen = info(hookd, "once")
    (record,) = seen["records"]
    assert (seen["blocked"], record["refused"], record["rc"], set(statuses(receiver))) == (True, True, 404, {404})
    if way_out == "mend":
        receiver.reply = (200, {})
    elif way_out == "dismiss":
        run_module("ledger_resolve", path=seen["ledger"], ids=seen["blocked_by"], resolution="dismiss", reason="x")
    elif way_out == "quarantine":
        run_module("journal_quarantine", path=hookd.state / "once/journal", state="present", match={"event": "bad"})
    else:
        hookd.kill()
        hookd.config["routes"]["once"]["idempotent"] = True
        hookd.start()
    run_module("hookd_route", state_dir=hookd.state, state="running")
    wait_for(lambda: 200 in statuses(receiver) and not hookd.gauge("route_blocked", "once"))


def test_on_an_idempotent_route_one_that_always_fails_is_set_aside_or_stalls_it(start, receiver):
    common = {"receiver": http(receiver), "idempotent": True, "backoff_max": 0.05, "stalled_after": "1s"}
    hookd = start({"aside": {**common, **WEBHOOK, "set_aside_after": "0.1s"}, "json": common})
    hookd.post("/aside", {"status": 503})
    hookd.post("/aside", {"status": 401})
    numbers = itertools.count()
    for route in ("aside", "json"):
        hookd.post(f"/{route}", {"status": 500})
    wait_for(lambda: statuses(receiver).count(500) > 16)
    assert hookd.gauge("quarantined_entries", "aside") == 0  # For all that hookd knows, this is an outage.

    def with_traffic():
        for route in ("aside", "json"):
            hookd.post(f"/{route}", {"status": 200, "n": next(numbers)})
        return hookd.gauge("quarantined_entries", "aside") == 2 and hookd.gauge("route_stalled", "json")

    wait_for(with_traffic)
    causes = {cause["cause"] for cause in info(hookd, "aside")["causes"]}
    assert causes == {"rejected: always HTTP 401", "rejected: always HTTP 500"}
    assert hookd.gauge("quarantined_entries", "json") == 0


def test_a_damaged_webhook_is_set_aside_with_the_reason(start, receiver):
    hookd = start(route={**WEBHOOK, "on_rejected": "quarantine"})
    run_module("hookd_route", state_dir=hookd.state, state="held")
    for route in ("again", "once"):
        for size in (100_000, 200_000, 0, 1):
            hookd.post(f"/{route}", {"status": 200, "pad": "x" * size}, {"X-Size": f"is {size}."})
        smaller, larger = sorted((hookd.state / route / "bodies").iterdir(), key=lambda path: path.stat().st_size)
        smaller.unlink()
        larger.write_bytes(b"cut")
        for file in (hookd.state / route / "journal").iterdir():
            file.write_bytes(file.read_bytes().replace(b"is 0.", b"is \\r"))
    run_module("hookd_route", state_dir=hookd.state, state="running")
    for route in ("again", "once"):
        wait_for(lambda route=route: hookd.gauge("backlog_bytes", route) == 0)
        reasons = " ".join(sample["reason"] for sample in info(hookd, route, samples=5)["samples"]["quarantined"])
        assert all(words in reasons for words in ("is missing", "has 3 bytes", "headers cannot be read"))
    assert [body["pad"] for body in receiver.bodies] == ["x", "x"]


def test_a_backlog_is_stalled_until_it_moves(start, receiver):
    receiver.stop()
    hookd = start(route={**WEBHOOK, "stalled_after": "2s", "rate": 10})
    for dummy in range(60):
        hookd.post("/once", {"status": 200})
    wait_for(lambda: hookd.gauge("route_stalled", "once"))
    assert hookd.health()["status"] == "stalled"
    assert (info(hookd, "once")["stalled"], hookd.gauge("route_stalled", "again")) == (True, 0)
    receiver.start()
    wait_for(lambda: not hookd.gauge("route_stalled", "once"))
    assert hookd.gauge("backlog_entries", "once") > 0
