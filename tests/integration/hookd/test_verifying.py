"""Each scheme, against its maker's own library where there is one."""

import base64
import hmac
import json
import time
from datetime import datetime, timezone

import pytest
import stripe
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook

from tests.support.ansible import run_module
from tests.support.hookd import Hookd
from tests.support.receiver import Receiver
from tests.support.senders import github, shopify
from tests.support.stores import http, shell
from tests.support.waiting import wait_for

OLD, NEW, WRONG = ("whsec_" + base64.b64encode(word * 8).decode() for word in (b"old", b"new", b"bad"))


def by_stripe(secret, body, when):
    return {"Stripe-Signature": stripe.WebhookSignature.generate_signature_header(body.decode(), secret, when)}


def by_slack(secret, body, when):
    signature = SignatureVerifier(secret).generate_signature(timestamp=str(when), body=body)
    return {"X-Slack-Request-Timestamp": str(when), "X-Slack-Signature": signature}


def by_standard(secret, body, when):
    name = json.loads(body)["id"]
    signature = Webhook(secret).sign(name, datetime.fromtimestamp(when, timezone.utc), body.decode())
    return {"webhook-id": name, "webhook-timestamp": str(when), "webhook-signature": signature}


def accepts(scheme, secret, body, headers):
    """What a receiver that uses the maker's library would say."""
    try:
        if scheme == "stripe":
            return bool(stripe.Webhook.construct_event(body, headers["Stripe-Signature"], secret))
        if scheme == "standard":
            return bool(Webhook(secret).verify(body, headers))
        return SignatureVerifier(secret).is_valid_request(body, headers)
    except Exception as error:
        assert "Verification" in type(error).__name__
        return False


TIMED = {"stripe": by_stripe, "slack": by_slack, "standard": by_standard}
SIGNERS = {
    **TIMED,
    "github": lambda secret, body, when: github(secret, body),
    "shopify": lambda secret, body, when: shopify(secret, body),
    "hmac": lambda secret, body, when: {"X-Sig": hmac.new(secret.encode(), body, "sha512").hexdigest().upper()},
}
PASSWORDS = {
    "gitlab": lambda secret: ("", {"X-Gitlab-Token": secret}),
    "basic": lambda secret: ("", {"Authorization": "Basic " + base64.b64encode(f"am:{secret}".encode()).decode()}),
    "query": lambda secret: (f"&key={secret}", {}),
}
OPTIONS = {"hmac": {"header": "X-Sig", "algorithm": "sha512"}, "basic": {"username": "am"}, "query": {"param": "key"}}


def event(name, size=0):
    return json.dumps(
        {"id": name, "event_id": name, "object": "event", "text": "é" + "x" * size}, ensure_ascii=False
    ).encode()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Receiver() as receiver:
        routes = {
            scheme: {
                "mode": "webhook",
                "verify": {"scheme": scheme, "secret": [NEW, f"{OLD}\n"], **OPTIONS.get(scheme, {})},
                "receiver": http(receiver),
            }
            for scheme in [*SIGNERS, *PASSWORDS]
        }
        routes["example"] = {**routes["github"], "verify": {"scheme": "github", "secret": "It's a Secret to Everybody"}}
        with Hookd(tmp_path_factory.mktemp("verifying"), routes, token="t0ken") as hookd:
            yield hookd, receiver
        assert not any(text in hookd.log.read_text() for text in (OLD, NEW, "Traceback"))


def delivered(shared, route):
    hookd, receiver = shared
    wait_for(lambda: hookd.gauge("backlog_entries", route) == 0)
    requests, receiver.requests = receiver.requests, []
    return requests


@pytest.mark.parametrize("scheme", SIGNERS)
def test_a_signature_must_be_of_this_body_by_a_known_secret(shared, scheme):
    hookd, sign, now = shared[0], SIGNERS[scheme], int(time.time())
    good = [(OLD, event("a")), (NEW, event("b")), (OLD, event("c", 200_000))]
    for secret, body in good:
        headers = sign(secret, body, now)
        # `post` adds hookd's token, which does not stand in for a signature.
        assert hookd.post(f"/{scheme}", body + b" ", headers) == 401
        assert hookd.post(f"/{scheme}", body, sign(WRONG, body, now)) == 401
        for value in ("", "\xe9", "t=,v1=", "v1,", "t=" + "9" * 5000):
            assert hookd.post(f"/{scheme}", body, dict.fromkeys(headers, value)) == 401
        assert hookd.request("POST", f"/{scheme}", body, headers)[0] == 200
        assert scheme == "hmac" or hookd.post(f"/{scheme}", body, headers) == 200  # A repeat.
    for off in (-400, 400) if scheme in TIMED else ():
        assert hookd.post(f"/{scheme}", event("d"), sign(NEW, event("d"), now + off)) == 401
    requests = delivered(shared, scheme)
    assert [request.raw for request in requests] == [body for dummy, body in good]
    for (secret, body), request in zip(good, requests):
        assert scheme not in TIMED or accepts(scheme, secret, body, dict(request.headers))
    wait_for(lambda: not list((hookd.state / scheme / "bodies").iterdir()))


def test_the_example_in_githubs_manual(shared):
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert shared[0].post("/example", b"Hello, World!", {"X-Hub-Signature-256": signature}) == 200
    (request,) = delivered(shared, "example")
    assert (request.headers["X-Hub-Signature-256"], request.headers["X-API-Key"]) == (signature, None)


@pytest.mark.parametrize("scheme", PASSWORDS)
def test_a_password_is_checked_and_arrives_as_the_sender_showed_it(shared, scheme):
    for secret, status in [(OLD, 200), (NEW, 200), (WRONG, 401), ("", 401), (NEW[:-1], 401)]:
        query, headers = PASSWORDS[scheme](secret)
        path = f"/{scheme}?a=1{query}&b=2"
        assert shared[0].post(path, b"x", {**headers, "X-Original-URL": path}) == status
    assert shared[0].post(f"/{scheme}", b"x") == 401
    for secret, got in zip((OLD, NEW), delivered(shared, scheme), strict=True):
        query, headers = PASSWORDS[scheme](secret)
        assert got.path == f"/hook?a=1&b=2{query}"
        assert {
            name: got.headers[name] for name in ("Authorization", "X-Gitlab-Token") if name in got.headers
        } == headers
        assert got.headers["X-Original-URL"] == (None if scheme == "query" else f"/{scheme}?a=1&b=2")


def test_a_password_is_never_stored_even_if_the_receiver_echoes_it(start, receiver):
    receiver.reply = lambda request: (422, f"{request.path} {request.headers}".encode())
    routes = {
        scheme: {
            "mode": "webhook",
            "verify": {"scheme": scheme, "secret": OLD, **OPTIONS.get(scheme, {})},
            "receiver": http(receiver),
        }
        for scheme in PASSWORDS
    }
    echo = shell('echo "$WEBHOOK_HEADER_X_GITLAB_TOKEN"; exit 3')
    hookd = start({**routes, "command": {**routes["gitlab"], "receiver": echo}})
    for scheme, show in PASSWORDS.items():
        assert hookd.post(f"/{scheme}?a=1{show(OLD)[0]}", b"x", show(OLD)[1]) == 200
        wait_for(lambda scheme=scheme: hookd.gauge("quarantined_entries", scheme))
    hookd.post("/command", b"x", PASSWORDS["gitlab"](OLD)[1])
    wait_for(lambda: "exit 3 (********)" in hookd.log.read_text())
    hookd.stop()
    stored = b"".join(path.read_bytes() for path in [hookd.log, *hookd.state.rglob("*")] if path.is_file()).decode()
    assert all(words in stored for words in ("key=********", "Basic ********", "X-Gitlab-Token: ********"))
    assert OLD not in stored and PASSWORDS["basic"](OLD)[1]["Authorization"] not in stored

    # The sender's secret has been retired since, and one receiver has a password of its own.
    receiver.reply, receiver.requests = (200, {}), []
    for scheme in PASSWORDS:
        routes[scheme]["verify"]["secret"] = NEW
        run_module("journal_quarantine", path=hookd.state / scheme / "journal", state="absent")
    routes["query"]["receiver"] = {"type": "http", "secret_url": f"{receiver.url}/own?key=own"}
    routes["basic"]["receiver"]["secret_headers"] = {"Authorization": "own"}
    hookd.start()
    wait_for(lambda: len(receiver.requests) == 3)
    names = ("Authorization", "X-Gitlab-Token")
    assert {(got.path, *(",".join(got.headers.get_all(name, [])) for name in names)) for got in receiver.requests} == {
        ("/own?key=own&a=1", "", ""),
        ("/hook?a=1", "own", ""),
        ("/hook?a=1", "", NEW),
    }


def test_handshakes_are_answered_and_not_stored(shared):
    hookd, body = shared[0], b'{"type":"url_verification","challenge":"abc123"}'
    assert hookd.post("/slack", body) == 401
    status, reply, dummy = hookd.request("POST", "/slack", body, by_slack(NEW, body, int(time.time())))
    assert (status, json.loads(reply)) == (200, {"challenge": "abc123"})
    headers = hookd.request("POST", "/standard", b"", {"webhook-challenge": "abc123"})[2]
    Webhook(NEW).verify_endpoint_verification_response("abc123", headers["webhook-challenge-response"])
    assert delivered(shared, "slack") + delivered(shared, "standard") == []


def test_after_a_long_outage_only_what_was_verified_is_signed_afresh(start, receiver):
    """The signatures are an hour old from the start, which to a receiver is the same as an hour in the backlog."""
    receiver.stop()
    routes = {}
    for scheme in TIMED:
        verify = {"scheme": scheme, "secret": NEW, "tolerance": "2h"}
        route = {"mode": "webhook", "receiver": http(receiver), "backoff_max": 0.1, "idempotent": True}
        routes[f"{scheme}-fresh"] = {**route, "verify": verify}
        routes[f"{scheme}-unasked"] = {**route, "verify": verify, "resign": False}
        routes[f"{scheme}-unverified"] = route
    hookd = start(routes)
    for name in routes:
        headers = TIMED[name.partition("-")[0]](NEW, event(name), int(time.time()) - 3600)
        assert hookd.post(f"/{name}", event(name), headers) == 200
    hookd.kill()
    routes.update({f"{scheme}-unverified": routes[f"{scheme}-fresh"] for scheme in TIMED})
    receiver.start()
    hookd.start()
    wait_for(lambda: len(receiver.requests) == len(routes))
    for request in receiver.requests:
        scheme, kind = request.body["id"].split("-")
        assert accepts(scheme, NEW, request.raw, dict(request.headers)) == (kind == "fresh"), request.body["id"]
