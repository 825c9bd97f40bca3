"""What a release has stored must open in every later one. Never change these samples: add new ones beside them."""

import json
from collections import Counter

import pytest
import stripe

from tests.support.ansible import run_module
from tests.support.hookd import Hookd
from tests.support.queues import Queue
from tests.support.stores import SAMPLES, copy_sample, http, names, read_ledger
from tests.support.waiting import wait_for


def test_a_killed_replay_of_format_1(tmp_path, receiver):
    journal = copy_sample("format-1/journal", tmp_path)
    info = run_module("journal_info", path=journal)
    assert (info["pending"], info["stranded"], info["quarantined"]) == (2, 2, 2)
    assert run_module("journal_quarantine", path=journal, state="absent")["moved"] == 1
    run_module("journal_replay", path=journal, receiver=http(receiver))
    assert names(receiver.bodies) == ["rejected", "waiting", "failed"]


def test_a_replay_of_rotated_files_that_release_1_1_was_killed_in(tmp_path, receiver):
    """It had sent one entry from each of a file of lines, a gzipped file and an array."""
    journal = {"path": copy_sample("rotated-journal-1", tmp_path), "files": ["events.*", "*.json"]}
    info = run_module("journal_info", **journal)
    assert (info["pending"], info["stranded"], info["quarantined"]) == (3, 3, 2)
    assert run_module("journal_quarantine", **journal, state="absent")["moved"] == 1
    run_module("journal_replay", **journal, receiver=http(receiver))
    assert [body["name"] for body in receiver.bodies] == ["rejected", "in flight", "gzipped", "member"]


def test_a_dispatch_that_release_1_1_was_killed_in(tmp_path, receiver):
    """The ledger is large, so it has the blank lines in which its records were being changed."""
    ledger = copy_sample("ledger-1", tmp_path) / "state"
    audit = ledger.with_name("state.audit.jsonl")
    earlier = audit.read_bytes()
    blocked = run_module("ledger_dispatch", path=ledger, receiver=http(receiver))
    assert (blocked["blocked_by"], receiver.requests) == (["in-flight"], [])
    run_module("ledger_resolve", path=ledger, ids=["in-flight"], resolution="requeue", reason="x")
    run_module("ledger_dispatch", path=ledger, receiver=http(receiver))
    assert [body["id"] for body in receiver.bodies] == ["in-flight", "waiting"]
    assert Counter(record.split()[0] for record in read_ledger(ledger).values()) == {"delivered": 504, "cc": 1}
    assert audit.read_bytes().startswith(earlier)


def test_an_import_that_release_1_1_began_in_its_own_schema(cluster):
    database = cluster.create_database()
    jobs = Queue(database, "jobs")
    database.sql((SAMPLES / "pgmq-1/outage_recovery.sql").read_text(encoding="utf-8"))
    file = SAMPLES / "pgmq-1/import.jsonl"
    result = run_module("pgmq_import", dsn=database.dsn, src=file, queue="jobs", run_id="i1", originals="keep")
    assert (result["run_imported"], jobs.column("message")) == (3, [{"n": 1}, {"n": 2}])
    database.drop()


@pytest.mark.parametrize("mode", ["json", "webhook"])
def test_a_held_and_blocked_route_of_format_1(tmp_path, receiver, mode):
    state = copy_sample("format-1/hookd", tmp_path)
    route = run_module("hookd_info", state_dir=state)["routes"]["once"]
    assert (route["pending"], route["held_by"], route["blocked"]) == (1, ["migration"], True)
    pruned = json.loads((state / "once/ledger.audit.jsonl").read_bytes())["id"]
    ids = [pruned, *route["blocked_by"]]
    assert run_module("ledger_resolve", path=route["ledger"], ids=ids, resolution="requeue", reason="x")["changed"]
    run_module("hookd_route", state_dir=state, state="running", owner="migration")
    with Hookd(tmp_path, {"once": {"mode": mode, "receiver": http(receiver)}}, state_dir=str(state)) as hookd:
        hookd.post("/once", {"n": 3})
        wait_for(lambda: len(receiver.requests) == 2)
    request, later = receiver.requests
    assert (request.headers["Content-Type"], later.body) == ("application/json", {"n": 3})
    # Release 1.0 reads only format 1, so it can take over a JSON route again, but never a webhook route.
    assert json.loads((state / "once/hookd-route.json").read_bytes())["format"] == (1 if mode == "json" else 3)
    assert (request.body, request.headers["Idempotency-Key"]) == ({"n": 2}, "two")


def test_a_webhook_route_of_format_2(tmp_path, receiver):
    state = copy_sample("format-2/hookd", tmp_path)
    route = run_module("hookd_info", state_dir=state)["routes"]["stripe"]
    assert (route["mode"], route["pending"], route["quarantined"]) == ("webhook", 2, 1)
    assert [record["refused"] for record in route["records"]] == [True]
    run_module("journal_quarantine", path=state / "stripe/journal", state="absent")
    verify = {"scheme": "stripe", "secret": "whsec_sample"}
    route = {"mode": "webhook", "verify": verify, "dedupe_for": "5000w", "receiver": http(receiver)}
    with Hookd(tmp_path, {"stripe": route}, state_dir=str(state)) as hookd:
        repeat = '{"id": "delivered"}'
        signed = {"Stripe-Signature": stripe.WebhookSignature.generate_signature_header(repeat, "whsec_sample")}
        assert (hookd.post("/stripe", repeat.encode(), signed), hookd.gauge("repeats_total", "stripe")) == (200, 1)
        wait_for(lambda: len(receiver.requests) == 3)
        assert (hookd.post("/stripe?a=1", repeat.encode(), signed), hookd.gauge("repeats_total", "stripe")) == (200, 2)
    for request in receiver.requests:
        assert stripe.Webhook.construct_event(request.raw, request.headers["Stripe-Signature"], "whsec_sample")
    assert sorted(body["id"] for body in receiver.bodies) == ["large", "refused", "rejected"]


def test_an_event_that_format_2_quarantined_is_replaced_by_the_senders_next_copy(tmp_path, receiver):
    state = copy_sample("format-2/hookd", tmp_path)
    verify = {"scheme": "stripe", "secret": "whsec_sample"}
    route = {"mode": "webhook", "verify": verify, "dedupe_for": "5000w", "receiver": http(receiver)}
    again = '{"id": "rejected"}'
    signed = {"Stripe-Signature": stripe.WebhookSignature.generate_signature_header(again, "whsec_sample")}
    with Hookd(tmp_path, {"stripe": route}, state_dir=str(state)) as hookd:
        for query, quarantined in [("a=2", 1), ("a=1", 0), ("a=1", 0)]:
            hookd.post(f"/stripe?{query}", again.encode(), signed)
            wait_for(lambda: hookd.gauge("backlog_bytes", "stripe") == 0)
            assert hookd.gauge("quarantined_entries", "stripe") == quarantined
    assert [one.path for one in receiver.requests if one.body["id"] == "rejected"] == ["/hook?a=2", "/hook?a=1"]


def test_a_webhook_route_of_format_3(tmp_path, receiver):
    state = copy_sample("format-3/hookd", tmp_path)
    route = run_module("hookd_info", state_dir=state)["routes"]["gitlab"]
    assert (route["pending"], route["quarantined"]) == (1, 1)
    verify = {"scheme": "gitlab", "secret": ["newer", "sample"]}
    route = {"mode": "webhook", "verify": verify, "dedupe_for": "5000w", "receiver": http(receiver)}
    with Hookd(tmp_path, {"gitlab": route}, state_dir=str(state)) as hookd:
        for name in ("delivered", "waiting", "dismissed", "rejected"):
            hookd.post("/gitlab/below?a=1", {"id": name}, {"X-Gitlab-Token": "sample", "Idempotency-Key": name})
        wait_for(lambda: hookd.gauge("backlog_bytes", "gitlab") == 0)
        assert hookd.gauge("quarantined_entries", "gitlab") == 0
    assert [body["id"] for body in receiver.bodies] == ["waiting", "dismissed", "rejected"]
    assert {(one.path, one.headers["X-Gitlab-Token"]) for one in receiver.requests} == {("/hook/below?a=1", "sample")}
