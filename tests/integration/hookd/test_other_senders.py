"""Senders that use another's scheme under their own header names, as their manuals and libraries describe it."""

import base64
import hmac
import json
import re
import time
from datetime import datetime, timezone
from urllib.parse import urlencode

import pytest
from standardwebhooks import Webhook

from tests.support.hookd import Hookd
from tests.support.receiver import Receiver
from tests.support.stores import http
from tests.support.waiting import wait_for

OTHER, SECRET, WRONG = ("whsec_" + base64.b64encode(word * 8).decode() for word in (b"new", b"old", b"bad"))


def mac(secret, body, first="", algorithm="sha256"):
    return hmac.digest(secret.encode(), first.encode() + body, algorithm)


def like_stripe(header, comma=","):
    return lambda secret, body, when: {header: f"t={when}{comma}v1={mac(secret, body, f'{when}.').hex()}"}


def like_standard(family, key):
    def sign(secret, body, when):
        name = json.loads(body)["name"]
        signature = Webhook(key(secret)).sign(name, datetime.fromtimestamp(when, timezone.utc), body.decode())
        return {f"{family}-id": name, f"{family}-timestamp": str(when), f"{family}-signature": signature}

    return sign


def zoom(secret, body, when):
    return {"x-zm-request-timestamp": str(when), "x-zm-signature": f"v0={mac(secret, body, f'v0:{when}:').hex()}"}


def gogs(secret, body, when):
    return {"X-Gogs-Signature": mac(secret, body).hex(), "X-Gogs-Delivery": json.loads(body)["name"]}


def gitea(secret, body, when):
    sha1, sha256 = (mac(secret, body, algorithm=name).hex() for name in ("sha1", "sha256"))
    return {**gogs(secret, body, when), "X-Hub-Signature": f"sha1={sha1}", "X-Hub-Signature-256": f"sha256={sha256}"}


def woocommerce(secret, body, when):
    signature = base64.b64encode(mac(secret, body)).decode()
    return {"X-WC-Webhook-Signature": signature, "X-WC-Webhook-Delivery-ID": f"hash of {when}"}


def pagerduty(secret, body, when):
    return {"X-PagerDuty-Signature": f"v1={mac(WRONG, body).hex()},v1={mac(secret, body).hex()}"}


# Each one's `verify`, its headers, and whether it has an id by which its repeats are known.
SENDERS = {
    "bitbucket": (
        {"scheme": "github"},
        lambda s, body, when: {"X-Hub-Signature": f"sha256={mac(s, body).hex()}"},
        False,
    ),
    "gogs": ({"scheme": "github"}, gogs, True),
    "gitea": ({"scheme": "github"}, gitea, True),
    "woocommerce": ({"scheme": "shopify"}, woocommerce, False),
    "pagerduty": ({"scheme": "hmac", "header": "X-PagerDuty-Signature", "prefix": "v1="}, pagerduty, False),
    "own-token": ({"scheme": "gitlab", "header": "X-Own"}, lambda secret, body, when: {"X-Own": secret}, False),
    "mux": ({"scheme": "stripe"}, like_stripe("Mux-Signature"), True),
    "workos": ({"scheme": "stripe"}, like_stripe("WorkOS-Signature", ", "), True),
    "calendly": ({"scheme": "stripe"}, like_stripe("Calendly-Webhook-Signature"), False),
    "persona": ({"scheme": "stripe"}, like_stripe("Persona-Signature"), False),
    "own-signature": ({"scheme": "stripe", "header": "X-Own"}, like_stripe("X-Own"), False),
    "zoom": ({"scheme": "slack"}, zoom, False),
    "svix": ({"scheme": "standard"}, like_standard("svix", str), True),
    "polar": ({"scheme": "standard"}, like_standard("webhook", lambda s: base64.b64encode(s.encode()).decode()), True),
}
TIMED = ("stripe", "slack", "standard")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Receiver() as receiver:
        routes = {
            name: {"mode": "webhook", "verify": {**verify, "secret": [OTHER, SECRET]}, "receiver": http(receiver)}
            for name, (verify, dummy, dummy) in SENDERS.items()
        }
        routes["polar"]["verify"]["secret"].insert(0, "polar_whs_no base64")
        with Hookd(tmp_path_factory.mktemp("senders"), routes) as hookd:
            yield hookd, receiver


def delivered(shared, route):
    hookd, receiver = shared
    wait_for(lambda: hookd.gauge("backlog_entries", route) == 0)
    requests, receiver.requests = receiver.requests, []
    return requests


@pytest.mark.parametrize("name", SENDERS)
def test_its_requests_pass_and_arrive_as_it_would_sign_them_now(shared, name):
    hookd, (verify, sign, has_id) = shared[0], SENDERS[name]
    second = 1000 if name == "workos" else 1
    now = int(time.time()) * second
    sent_at = now - 100 * second
    # A body's `id` that is no event's id is that of an order, which several events share.
    first, other = (json.dumps({"name": one, "id": one if has_id else "order"}).encode() for one in "ab")
    assert hookd.post(f"/{name}", first, sign(WRONG, first, sent_at)) == 401
    if verify["scheme"] in TIMED:
        assert hookd.post(f"/{name}", first, sign(SECRET, first, now - 400 * second)) == 401
    for body in (first, other, first):
        assert hookd.post(f"/{name}", body, sign(SECRET, body, sent_at)) == 200
    requests = delivered(shared, name)
    assert [request.raw for request in requests] == ([first, other] if has_id else [first, other, first])
    for request in requests:
        when = sent_at
        if verify["scheme"] in TIMED:
            times = (re.match(r"(?:t=)?(\d{10,13})\b", request.headers[one]) for one in sign(SECRET, first, now))
            (when,) = (int(found[1]) for found in times if found)
            assert now <= when <= time.time() * second
        for header, value in sign(SECRET, request.raw, when).items():
            (got,) = request.headers.get_all(header)
            assert value in (got.split() if verify["scheme"] == "standard" else [got])


def test_gitea_signs_only_the_field_of_a_form(shared):
    payload = '{"name": "é + &"}'
    form = urlencode({"payload": payload}).encode()
    headers = {**gitea(SECRET, payload.encode(), 0), "Content-Type": "application/x-www-form-urlencoded"}
    assert [shared[0].post("/gitea", body, headers) for body in (form + b"&payload=1", form + b"1", form)] == [
        401,
        401,
        200,
    ]
    assert [request.raw for request in delivered(shared, "gitea")] == [form]


def test_persona_sends_two_sets_during_a_rotation(shared):
    sets = (like_stripe("set")(secret, b"{}", int(time.time()))["set"] for secret in (SECRET, WRONG))
    assert shared[0].post("/persona", b"{}", {"Persona-Signature": " ".join(sets)}) == 200
    assert len(delivered(shared, "persona")) == 1


def test_zooms_handshake_is_answered_only_if_it_is_signed(shared):
    body = b'{"event": "endpoint.url_validation", "payload": {"plainToken": "abc"}}'
    assert shared[0].post("/zoom", body, zoom(WRONG, body, int(time.time()))) == 401
    reply = shared[0].request("POST", "/zoom", body, zoom(SECRET, body, int(time.time())))[1]
    assert json.loads(reply) == {"plainToken": "abc", "encryptedToken": mac(SECRET, b"abc").hex()}
    assert delivered(shared, "zoom") == []
