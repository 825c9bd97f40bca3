"""A sender sends an event again. The receiver accepts it once, whatever became of the first copy."""

import json

import pytest
import stripe

from tests.support.ansible import run_module
from tests.support.senders import github
from tests.support.stores import http
from tests.support.waiting import wait_for

WEBHOOK = {"mode": "webhook", "backoff_max": 0.05}


def send(hookd, route, delivery, size=0):
    """Whether hookd took it as new."""
    body = json.dumps({"id": delivery, "pad": "x" * size})
    headers = {**github("", b"", delivery), "Idempotency-Key": delivery}
    status, reply, dummy = hookd.request("POST", f"/{route}", body, headers)
    assert status in (200, 202)
    assert (b"will deliver it" in reply) != json.loads(reply).get("repeat", False)
    return b"will deliver it" in reply


def quarantined_once_drained(hookd, route):
    wait_for(lambda: hookd.gauge("backlog_bytes", route) == 0)
    return hookd.gauge("quarantined_entries", route)


def arrived(receiver):
    requests, receiver.requests = receiver.requests, []
    return sorted(request.body["id"] for request in requests)


def set_state(hookd, state):
    run_module("hookd_route", state_dir=hookd.state, state=state)


@pytest.mark.parametrize(("route", "mode"), [("again", "webhook"), ("once", "webhook"), ("again", "json")])
def test_a_rejected_event_can_be_sent_again_and_leaves_the_quarantine(start, receiver, route, mode):
    receiver.reply = (422, {})
    hookd = start(route={**WEBHOOK, "mode": mode, "dedupe_for": "1h"})
    for dummy in range(2):
        assert send(hookd, route, "a", 100_000)
        assert quarantined_once_drained(hookd, route) == 1
    assert send(hookd, route, "other")
    assert (quarantined_once_drained(hookd, route), arrived(receiver)) == (2, ["a", "a", "other"])

    receiver.reply = (200, {})
    set_state(hookd, "held")
    assert [send(hookd, route, "a", 100_000) for dummy in range(2)] == [True, False]
    hookd.kill()
    assert not send(hookd.start(), route, "a", 100_000)
    set_state(hookd, "running")
    assert (quarantined_once_drained(hookd, route), arrived(receiver)) == (1, ["a"])
    assert not send(hookd, route, "a") and not list(hookd.state.glob(f"{route}/bodies/*"))


@pytest.mark.parametrize("route", ["again", "once"])
def test_an_event_that_is_both_put_back_and_sent_again_arrives_once(start, receiver, route):
    receiver.reply = (422, {})
    hookd = start(route=WEBHOOK)
    assert send(hookd, route, "early", 100_000) and send(hookd, route, "late")
    assert (quarantined_once_drained(hookd, route), arrived(receiver)) == (2, ["early", "late"])
    receiver.reply = (200, {})
    set_state(hookd, "held")
    assert send(hookd, route, "early")
    assert run_module("journal_quarantine", path=hookd.state / route / "journal", state="absent")["moved"] == 2
    assert not send(hookd, route, "late")
    set_state(hookd, "running")
    assert (quarantined_once_drained(hookd, route), arrived(receiver)) == (0, ["early", "late"])
    assert not list(hookd.state.glob(f"{route}/bodies/*"))


@pytest.mark.parametrize("way_out", ["dismissed", "dismissed while held", "set aside", "delivered"])
def test_an_event_that_an_operator_took_out_can_be_sent_again(start, receiver, way_out):
    receiver.reply = (404 if way_out == "set aside" else 500, {})
    hookd = start(route=WEBHOOK)
    assert send(hookd, "once", "a")
    wait_for(lambda: hookd.gauge("route_blocked", "once"))
    set_state(hookd, "held")
    assert not send(hookd, "once", "a")
    receiver.reply, receiver.requests = (200, {}), []
    if way_out == "set aside":
        run_module("journal_quarantine", path=hookd.state / "once/journal", state="present")
    else:
        decision = {"resolution": "delivered" if way_out == "delivered" else "dismiss", "reason": "x"}
        run_module("ledger_resolve", path=hookd.state / "once/ledger", all_uncertain=True, **decision)
    if way_out == "dismissed":
        set_state(hookd, "running")
        quarantined_once_drained(hookd, "once")
        hookd.kill()
        hookd.start()
    assert send(hookd, "once", "a") == (way_out != "delivered")
    set_state(hookd, "running")
    assert (quarantined_once_drained(hookd, "once"), arrived(receiver)) == (0, [] if way_out == "delivered" else ["a"])
    assert not send(hookd, "once", "a")


def test_one_stripe_event_arrives_once_at_each_address(start, receiver):
    hookd = start({"in": {**WEBHOOK, "verify": {"scheme": "stripe", "secret": "whsec_x"}, "receiver": http(receiver)}})
    addresses = ["", "?version=2024-06-20", "?version=2026-09-30", "/connect"]
    large = json.dumps({"id": "evt_2", "pad": "x" * 2_000_000})
    for address, body in [*((address, '{"id": "evt_1"}') for address in addresses), ("/large", large)] * 2:
        signed = {"Stripe-Signature": stripe.WebhookSignature.generate_signature_header(body, "whsec_x")}
        assert hookd.post(f"/in{address}", body.encode(), signed) == 200
    quarantined_once_drained(hookd, "in")
    assert [request.path for request in receiver.requests] == [f"/hook{address}" for address in [*addresses, "/large"]]
