import itertools
import json
import threading

import pytest

from tests.support.ansible import finish_module, run_module, run_tasks, start_module
from tests.support.stores import append, copy_sample, http, mine, queued, read_ledger, shell, write_ledger
from tests.support.waiting import wait_for


def drained(hookd, route):
    wait_for(lambda: hookd.gauge("backlog_bytes", route) == 0)


def hang(receiver):
    """The receiver answers only once the returned event is set."""
    release = threading.Event()
    receiver.reply = lambda request: (200, release.wait(120))
    return release


@pytest.mark.parametrize("route", ["again", "once"])
def test_a_backlog_survives_an_outage_and_a_kill_and_drains_by_itself(start, receiver, route):
    hookd = start()
    run_module("hookd_route", state_dir=hookd.state, state="held")
    bodies = [b'{ "z": 1.10,\n"ts": "own" }', *[b'{"same": true}'] * 3]
    assert [hookd.post(f"/{route}", body) for body in bodies] == [202] * 4
    assert hookd.post(f"/{route}", b"{}", {"Idempotency-Key": "from the caller"}) == 202
    hookd.kill()
    receiver.stop()
    hookd.start()
    assert (hookd.gauge("route_held", route), hookd.gauge("backlog_entries", route)) == (1, 5)
    run_module("hookd_route", state_dir=hookd.state, state="running")
    wait_for(lambda: hookd.metrics()[f'hookd_attempts_total{{route="{route}",outcome="not_taken"}}'] > 3)
    receiver.start()
    drained(hookd, route)
    order = sorted if route == "again" else list
    assert order(request.raw for request in receiver.requests) == order([*bodies, b"{}"])
    keys = {request.headers["Idempotency-Key"] for request in receiver.requests}
    assert len(keys) == 5 and "from the caller" in keys


@pytest.mark.parametrize(("resolution", "sends"), [("delivered", 1), ("dismiss", 1), ("requeue", 2), ("redeliver", 2)])
def test_a_kill_in_flight_blocks_one_route_until_it_is_resolved(start, receiver, resolution, sends):
    release = hang(receiver)
    hookd = start()
    ledger = hookd.state / "once/ledger"
    hookd.post("/once", {"n": 1})
    hookd.post("/once", {"n": 2})
    wait_for(lambda: receiver.requests)
    assert not run_module("ledger_info", path=ledger)["blocked"]
    hookd.kill()
    release.set()
    hookd.start()
    wait_for(lambda: hookd.gauge("route_blocked", "once"))
    hookd.post("/again", {"n": 3})
    drained(hookd, "again")

    (record,) = run_module("ledger_info", path=ledger, payloads=True)["records"]
    assert (record["state"], record["request"]["body"]) == ("uncertain", '{"n": 1}')
    assert "body" not in run_module("ledger_info", path=ledger)["records"][0]["request"]
    assert run_module("hookd_info", state_dir=hookd.state)["routes"]["once"]["blocked_by"] == [record["id"]]
    options = {"path": ledger, "ids": [record["id"]], "resolution": resolution, "reason": "x"}
    assert run_module("ledger_resolve", **options)["changed"]
    drained(hookd, "once")
    assert [body["n"] for body in receiver.bodies] == ([1, 3, 1, 2] if sends == 2 else [1, 3, 2])
    assert ledger.read_bytes() == b""
    again = run_module("ledger_resolve", **options)
    assert not again["failed"] and not again["changed"]


def test_records_that_a_kill_left_are_finished_without_a_send(start, receiver):
    hookd = start()
    run_module("hookd_route", state_dir=hookd.state, state="held")
    stored = json.loads(hookd.request("POST", "/once", b"{}")[1])["id"]
    hookd.kill()
    done = "delivered|2026-12-24T03:00:00Z|rc=0|redelivered=0"
    ledger = write_ledger(hookd.state / "once/ledger", {stored: done, "entry-already-removed": done})
    run_module("hookd_route", state_dir=hookd.state, state="running")
    drained(hookd.start(), "once")
    assert (read_ledger(ledger), receiver.requests) == ({}, [])


def test_equal_lines_put_into_the_journal_are_separate_events(start, receiver):
    hookd = start()
    append(hookd.state / "once/journal", mine("a"), mine("a"))
    wait_for(lambda: len(receiver.requests) == 2)


def test_only_hookd_sends_a_routes_requests(start, receiver):
    hookd = start()
    hookd.kill()
    journal = append(hookd.state / "once/journal", mine("a"))
    ledger = write_ledger(hookd.state / "once/ledger", queued("a"))
    for module, path in [("journal_replay", journal), ("journal_replay", f"{journal}/"), ("ledger_dispatch", ledger)]:
        assert "only hookd sends" in run_module(module, path=path, receiver=http(receiver))["msg"]
    assert not receiver.requests


def test_a_bad_request_is_retried_or_set_aside_and_delays_no_other(start, receiver):
    receiver.reply = lambda request: (request.body["status"], {})
    hookd = start()
    for status in [500] * 5 + [422] * 5 + [200]:
        hookd.post("/again", {"status": status})
    wait_for(lambda: {"status": 200} in receiver.bodies and receiver.bodies.count({"status": 500}) > 10)
    assert (hookd.gauge("quarantined_entries", "again"), receiver.bodies.count({"status": 422})) == (5, 5)
    receiver.reply = (200, {})
    drained(hookd, "again")
    run_module("journal_quarantine", path=hookd.state / "again/journal", state="absent")
    wait_for(lambda: receiver.bodies.count({"status": 422}) == 10)


@pytest.mark.parametrize("route", ["again", "once"])
@pytest.mark.parametrize("brake", ["rate", "Retry-After"])
def test_a_rate_and_retry_after_slow_only_their_own_route(start, receiver, tmp_path, route, brake):
    receiver.reply = (429, {}, {"Retry-After": 100}) if brake == "Retry-After" else (200, {})
    slow = {"receiver": http(receiver), "idempotent": route == "again", "backoff_max": 0.01}
    hookd = start({"slow": {**slow, "rate": 0.01 if brake == "rate" else None}, "quick": {"receiver": shell("cat")}})
    for n in range(5):
        hookd.post("/slow", {"n": n})
        hookd.post("/quick", {"n": n})
        drained(hookd, "quick")
    assert len(receiver.requests) == 1
    hookd.process.terminate()
    assert hookd.process.wait(30) == 0


@pytest.mark.parametrize(("status", "bad"), [(404, 1), (500, 100), (503, 300)])
def test_a_good_request_gets_past_bad_ones_without_waiting_out_their_back_off(start, receiver, status, bad):
    receiver.reply = lambda request: (request.body["status"], {})
    hookd = start(route={"backoff_max": 600})
    run_module("hookd_route", state_dir=hookd.state, state="held")
    for answer in [status] * bad + [200]:
        hookd.post("/again", {"status": answer})
    run_module("hookd_route", state_dir=hookd.state, state="running")
    wait_for(lambda: {"status": 200} in receiver.bodies)
    assert receiver.bodies.index({"status": 200}) <= 3


@pytest.mark.parametrize("route", ["again", "once"])
def test_back_off_does_not_grow_while_some_requests_are_accepted(start, receiver, route):
    answers = itertools.cycle([200, 200, 429, 429, 429] if route == "again" else [200, 200, 429])
    receiver.reply = lambda request: (next(answers), {})
    hookd = start(route={"backoff_max": 600})
    for n in range(20):
        hookd.post(f"/{route}", {"n": n})
    drained(hookd, route)  # Nine pauses that doubled would take minutes.


def test_a_clock_that_is_set_back_changes_no_order(start, receiver):
    hookd = start()
    hookd.kill()
    stored = (
        {"hookd": 1, "id": str(n), "ts": f"209{9 - n}-01-01T00:00:00Z", "body": f'{{"n": {n}}}'} for n in range(2)
    )
    append(hookd.state / "once/journal", *stored, name="2099-01-01.4070908800000000000.jsonl")
    run_module("hookd_route", state_dir=hookd.state, state="held")
    hookd.start().post("/once", {"n": 2})
    run_module("hookd_route", state_dir=hookd.state, state="running")
    drained(hookd, "once")
    assert [body["n"] for body in receiver.bodies] == [0, 1, 2]


def test_a_mistyped_journal_is_reported_and_stops_no_hook(start, receiver, tmp_path):
    hookd = start({"mine": {"idempotent": True, "journal": f"{tmp_path}/typo/pending", "receiver": http(receiver)}})
    wait_for(lambda: hookd.health()["status"] == "degraded")
    hookd.post("/mine", {})
    wait_for(lambda: receiver.requests)
    assert hookd.log.read_text().count("typo does not exist") == 1


def test_a_pgmq_route(start, cluster):
    database = cluster.create_database()
    database.sql("SELECT pgmq.create('hooks')")
    hookd = start({"queue": {"receiver": {"type": "pgmq", "queue": "hooks", "dsn": database.dsn}}})
    hookd.post("/queue", {"n": 1}, {"Idempotency-Key": "k"})
    drained(hookd, "queue")
    assert database.sql("SELECT message, headers FROM pgmq.q_hooks") == [({"n": 1}, {"Idempotency-Key": "k"})]


def test_a_route_drains_another_programs_journal(start, receiver, tmp_path):
    journal = copy_sample("journal", tmp_path)
    hookd = start({"mine": {"idempotent": True, "journal": str(journal), "receiver": http(receiver)}})
    drained(hookd, "mine")
    append(journal, mine("later"))
    wait_for(lambda: len(receiver.requests) == 8)
    assert run_module("hookd_info", state_dir=hookd.state)["routes"]["mine"]["quarantined"] == 2


def test_what_a_replay_would_not_send_from_a_journal_is_not_drained_either(start, receiver, tmp_path):
    project = {**mine("a"), "dir": "/home/ann/.claude/projects/shop", "mode": "convos"}
    note = {"transcript_path": "/home/ann/t.jsonl", "wing": "w", "session_id": "s", "ts": project["ts"]}
    routes = {}
    for name, entry in [("held", project), ("asked", project), ("hook", note)]:
        journal = append(tmp_path / name, entry)
        routes[name] = {
            "idempotent": True,
            "journal": str(journal),
            "receiver": {"type": "palace", "url": receiver.url},
        }
    routes["asked"]["include_project_mines"] = True
    hookd = start(routes)
    wait_for(lambda: all(words in hookd.log.read_text() for words in ("is held back", "hook.py")))
    drained(hookd, "asked")
    assert [hookd.gauge("backlog_entries", name) for name in routes] == [1, 0, 1] and len(receiver.requests) == 1


@pytest.mark.parametrize("idempotent", [True, False])
def test_a_command_gets_the_body_on_standard_input(start, tmp_path, idempotent):
    hookd = start({"run": {"idempotent": idempotent, "receiver": shell(f'{{ echo "$#"; cat; }} >> {tmp_path}/got')}})
    hookd.post("/run", b'{"a": "$(id)"}')
    drained(hookd, "run")
    assert (tmp_path / "got").read_text() == '0\n{"a": "$(id)"}\n'


@pytest.mark.parametrize("route", ["again", "once"])
def test_a_hold_waits_for_what_is_in_flight(start, receiver, route):
    release = hang(receiver)
    hookd = start()
    hookd.post(f"/{route}", {"n": 1})
    hookd.post(f"/{route}", {"n": 2})
    wait_for(lambda: receiver.requests)
    hold = {"state_dir": hookd.state, "name": route, "state": "held"}
    assert "has not ended" in run_module("hookd_route", timeout=0.2, **hold)["msg"]
    holding = start_module("hookd_route", **hold)
    release.set()
    assert not finish_module(holding)["failed"]
    assert hookd.post(f"/{route}", {"n": 3}) == 202
    assert (len(receiver.requests), hookd.gauge("backlog_entries", route)) == (1, 2)


def test_each_owner_has_a_hold_of_its_own(start):
    hookd = start()

    def task(state, owner, name="once", **more):
        options = {"state_dir": str(hookd.state), "name": name, "state": state, "owner": owner}
        return {"outage.recovery.hookd_route": options, **more}

    *results, unknown, info = run_tasks(
        *(task("held", "a/b", check_mode=True), task("held", "a/b"), task("held", "a/b"), task("held", "c")),
        *(task("running", "c"), task("running", "c"), task("held", "c", name="typo")),
        {"outage.recovery.hookd_info": {"state_dir": str(hookd.state)}},
    )
    assert [result["changed"] for result in results] == [True, True, False, True, True, False]
    assert "no route 'typo'" in unknown["msg"]
    assert info["running"] and [route["held_by"] for route in info["routes"].values()] == [[], ["a/b"]]


def test_one_routes_broken_ledger_stalls_no_other(start, receiver):
    hookd = start()
    (hookd.state / "once/ledger").write_text("torn\n")
    assert (hookd.post("/once", {}), hookd.post("/again", {})) == (202, 202)
    drained(hookd, "again")
    assert (hookd.gauge("route_failing", "once"), hookd.gauge("backlog_entries", "once")) == (1, None)
    wait_for(lambda: "line 1" in hookd.log.read_text())
    (hookd.state / "once/ledger").unlink()
    wait_for(lambda: len(receiver.requests) == 2)
