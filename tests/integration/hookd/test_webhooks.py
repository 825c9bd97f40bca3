"""Webhook routes: what arrives is what was sent, once."""

import base64
import gzip
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.ansible import run_module
from tests.support.senders import github
from tests.support.stores import http, shell
from tests.support.waiting import wait_for

WEBHOOK = {"mode": "webhook"}
EVERY_BYTE = bytes(range(256))


def drained(hookd, route):
    wait_for(lambda: hookd.gauge("backlog_bytes", route) == 0)


def stored_bytes(hookd):
    return b"".join(path.read_bytes() for path in hookd.state.rglob("*") if path.is_file())


@pytest.mark.parametrize("route", ["again", "once"])
def test_any_request_arrives_intact_after_an_outage_and_a_kill(start, receiver, route):
    sent = [
        ("POST", "", {"Content-Type": "application/json", "X-GitHub-Event": "push"}, b'{"ref": "refs/heads/main"}'),
        ("POST", "", {"Content-Type": "application/x-www-form-urlencoded"}, b"payload=%7B%22n%22%3A1%7D"),
        ("POST", "", {"Content-Type": "application/json"}, b'\xef\xbb\xbf[{"event":"open"} ]\r\n'),
        ("PUT", "?tenant=7&tag=a&tag=b&q=%2f%7e+[1]|&empty=&bare", {"X-Note": "caf\xe9  \"ts\": 'x'"}, b"{}"),
        ("PATCH", "", {"Content-Encoding": "gzip", "Accept-Encoding": "br"}, gzip.compress(b"{}")),
        ("POST", "", {"Content-Type": "text/xml; charset=utf-16", "User-Agent": "Sender/1"}, "<é/>".encode("utf-16")),
        ("DELETE", "?id=1", {"Idempotency-Key": "own"}, b""),
        ("GET", "?ping", {}, b""),
        *(("POST", "", {}, os.urandom(size)) for size in (65_536, 65_537, 25 << 20)),
    ]
    receiver.stop()
    hookd = start(route=WEBHOOK)
    for method, query, headers, body in sent:
        assert hookd.request(method, f"/{route}{query}", body, headers)[0] == 200
    run_module("hookd_route", state_dir=hookd.state, state="held")
    hookd.kill()
    hookd.start()
    receiver.start()
    run_module("hookd_route", state_dir=hookd.state, state="running")
    drained(hookd, route)

    got = {(request.method, request.path, request.raw): request.headers for request in receiver.requests}
    assert len(got) == len(receiver.requests) == len(sent)
    for method, query, headers, body in sent:
        arrived = got[method, f"/hook{query}", body]
        assert {name: arrived.get_all(name) for name in headers} == {name: [text] for name, text in headers.items()}
        assert arrived["Content-Type"] == headers.get("Content-Type") and arrived["Idempotency-Key"]
    assert route == "again" or [request.raw for request in receiver.requests] == [body for *dummy, body in sent]
    assert list((hookd.state / route / "bodies").iterdir()) == []


def test_only_end_to_end_headers_pass_and_never_hookds_token(start, receiver):
    own = {"type": "http", "url": f"{receiver.url}/hook?via=hookd", "secret_headers": {"X-Team": "ours"}}
    receiver.stop()
    hookd = start({"in": {**WEBHOOK, "receiver": own, "backoff_max": 0.1}}, token="t0ken")
    with socket.create_connection(("127.0.0.1", hookd.port)) as client:
        client.sendall(
            b"POST /in?a=1 HTTP/1.1\r\nHost: front\r\nAuthorization: Bearer t0ken\r\nX-API-Key: the receiver's\r\n"
            b"X-Tag: 1\r\nx-tag: 2\r\nx-team: theirs\r\nConnection: X-Hop\r\nX-Hop: 1\r\nX-Empty:\r\n"
            b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\n\r\n"
        )
        assert client.recv(99).startswith(b"HTTP/1.1 200")
    assert hookd.post("/in", b"second", {"Authorization": "Basic theirs"}) == 200
    assert hookd.post("/in", b"", {"X-API-Key": "wrong"}) == 401
    assert hookd.post("/in", b"", {f"X-{n}": "x" * 8000 for n in range(5)}) == 431
    assert hookd.request("HEAD", "/in", None, {"X-API-Key": "t0ken"})[0] == 405
    run_module("hookd_route", state_dir=hookd.state, state="held")
    assert b"t0ken" not in stored_bytes(hookd) and b"X-Tag" in stored_bytes(hookd)
    receiver.start()
    run_module("hookd_route", state_dir=hookd.state, state="running")
    drained(hookd, "in")

    first, second = receiver.requests
    assert (first.path, first.raw, first.headers["Host"]) == ("/hook?via=hookd&a=1", b"abc", receiver.url[7:])
    names = ("X-Tag", "X-Team", "X-Empty", "X-API-Key", "Authorization", "X-Hop", "Transfer-Encoding")
    assert [first.headers.get_all(name) for name in names] == [
        ["1", "2"],
        ["ours"],
        [""],
        ["the receiver's"],
        *[None] * 3,
    ]
    assert (second.headers["Authorization"], second.headers["X-API-Key"]) == ("Basic theirs", None)


def test_a_command_gets_the_body_on_standard_input_and_the_rest_in_its_environment(start, tmp_path):
    hookd = start(
        {"run": {**WEBHOOK, "receiver": shell(f'cd {tmp_path}; echo "$#" > count; cat > body; env -0 > env')}}
    )
    headers = {"X-GitHub-Event": "$(id) é".encode(), "X_GitHub_Event": "forged", "Proxy": "elsewhere"}
    reply = hookd.request("PUT", "/run/a%2Fb?a=%20", EVERY_BYTE * 1000, headers)[1]
    drained(hookd, "run")
    env = dict(item.split("=", 1) for item in (tmp_path / "env").read_text().split("\0") if item)
    assert ((tmp_path / "body").read_bytes(), (tmp_path / "count").read_text()) == (EVERY_BYTE * 1000, "0\n")
    names = ("WEBHOOK_METHOD", "WEBHOOK_QUERY", "WEBHOOK_HEADER_X_GITHUB_EVENT", "WEBHOOK_ID", "IDEMPOTENCY_KEY")
    assert [env[name] for name in names] == ["PUT", "a=%20", "$(id) é", *[json.loads(reply)["id"]] * 2]
    assert env["WEBHOOK_PATH"] == "/a%2Fb" and env.get("HTTP_PROXY") != "elsewhere"


def test_pgmq_gets_an_envelope_and_a_message_that_it_never_takes_blocks(start, cluster):
    database = cluster.create_database()
    database.sql("SELECT pgmq.create('hooks')")
    database.sql("ALTER TABLE pgmq.q_hooks ADD CHECK (message->>'body' <> 'bad')")
    queue = {"type": "pgmq", "queue": "hooks", "dsn": database.dsn}
    verify = {"scheme": "query", "secret": "not-for-the-table"}
    hookd = start({"in": {**WEBHOOK, "receiver": queue, "backoff_max": 0.05, "verify": verify}})
    texts = [b'{"n": 1.10, "nul": "\\u0000"}', b"", ("x" + "é" * 600_000).encode()]
    others = [b"a\0b", b"cut \xc3", EVERY_BYTE * 5000]
    for body in [*texts, *others, b"bad"]:
        hookd.post("/in/x?a=1&token=not-for-the-table", body, {"X-Event": "push"})
    wait_for(lambda: hookd.gauge("route_blocked", "in"))
    messages = [message for (message,) in database.sql("SELECT message FROM pgmq.q_hooks ORDER BY msg_id")]
    assert [message["body"].encode() for message in messages[:3]] == texts
    assert [base64.b64decode(message["body_base64"], validate=True) for message in messages[3:]] == others
    about = {(m["method"], m["path"], m["query"], m["headers"]["x-event"]) for m in messages}
    assert about == {("POST", "/x", "a=1", "push")}


def test_a_path_below_the_routes_is_stored_and_passed_on(start, receiver):
    def route(url, **options):
        return {**WEBHOOK, "receiver": {"type": "http", "url": receiver.url + url}, **options}

    routes = {
        "in": route("/hook?own=1"),
        "deeper": route("/deep/", path="/in/deeper/"),
        "root": route("", path="/"),
        "json": {"receiver": http(receiver)},
    }
    expected = {
        "/in": "/hook?own=1",
        "/in/": "/hook/?own=1",
        "/in/topic/a%2Fb/caf%C3%A9//v1.2?x=1": "/hook/topic/a%2Fb/caf%C3%A9//v1.2?own=1&x=1",
        "/%69n/..x": "/hook/..x?own=1",
        "/in/deeper": "/deep/",
        "/in/deeper/": "/deep/",
        "/in/deeper/x": "/deep/x",
        "/inside": "/inside",
        "/json/": "/hook",
        "/json/x": "/json/x",
    }
    hookd = start(routes)
    run_module("hookd_route", state_dir=hookd.state, state="held")
    assert {hookd.post(path, {"sent": path}) for path in expected} == {200, 202}
    for way_out in ("/..", "/../admin", "/a/%2e%2E/b", "/a%2f..%2fb", "/..;/b", "/..%5Cb", "/./"):
        assert hookd.post(f"/in{way_out}", {}) == 400
    assert hookd.post("/_hookd/other", {}) == 404
    samples = run_module("hookd_info", state_dir=hookd.state, samples=2, payloads=True)["routes"]["in"]["samples"]
    assert [sample["path"] for sample in samples["pending"]] == ["", "/"]
    hookd.kill()
    run_module("hookd_route", state_dir=hookd.state, state="running")
    hookd.start()
    for name in routes:
        drained(hookd, name)
    assert {request.body["sent"]: request.path for request in receiver.requests} == expected


def test_a_route_at_the_root_leaves_other_paths_to_the_passthrough(start, receiver):
    receiver.reply = (418, {})
    hookd = start({"root": {**WEBHOOK, "path": "/", "receiver": http(receiver)}}, passthrough=receiver.url)
    assert (hookd.post("/", {}), hookd.post("/search", {})) == (200, 418)


@pytest.mark.parametrize("route", ["again", "once"])
def test_a_repeat_is_delivered_once(start, receiver, route):
    hookd = start(route=WEBHOOK)

    def post(delivery, size=10):
        status, reply, dummy = hookd.request("POST", f"/{route}", delivery.encode() * size, github("", b"", delivery))
        assert status == 200
        return json.loads(reply)["id"]

    with ThreadPoolExecutor(12) as senders:
        ids = list(senders.map(post, "aaaaaabbbbbb", [10] * 6 + [100_000] * 6))
    assert len(set(ids)) == 2
    drained(hookd, route)
    assert post("a") == ids[0]
    hookd.kill()
    assert (hookd.start() and post("b", 100_000)) == ids[-1]
    post("c")
    drained(hookd, route)
    assert sorted(request.raw[:1] for request in receiver.requests) == [b"a", b"b", b"c"]
    assert (hookd.gauge("repeats_total", route), list((hookd.state / route / "bodies").iterdir())) == (1, [])


def test_a_repeat_is_known_after_a_kill_that_left_its_id_only_in_the_journal(start, receiver):
    hookd = start(route=WEBHOOK)
    run_module("hookd_route", state_dir=hookd.state, state="held")
    hookd.post("/once", b"a", {"Idempotency-Key": "a"})
    hookd.kill()
    (hookd.state / "once/recent-ids").write_bytes(b"5f3a")  # Torn.
    run_module("hookd_route", state_dir=hookd.state, state="running")
    drained(hookd.start(), "once")
    hookd.kill()
    assert hookd.start().post("/once", b"a", {"Idempotency-Key": "a"}) == 200
    assert (hookd.gauge("backlog_entries", "once"), len(receiver.requests)) == (0, 1)


def test_a_hook_that_was_not_stored_is_no_repeat_and_json_routes_can_dedupe(start, receiver):
    receiver.stop()
    common = {"receiver": http(receiver), "backoff_max": 0.1}
    hookd = start(
        {
            "full": {**common, **WEBHOOK, "max_bytes": 150_000},
            "json": {**common, "dedupe_for": "1h"},
            "plain": common,
            "own": {**common, **WEBHOOK, "dedupe_header": "X-Id"},
            "off": {**common, **WEBHOOK, "dedupe_for": "never"},
        }
    )
    large = [(letter.encode() * 100_000, {"Idempotency-Key": letter}) for letter in "aba"]
    assert [hookd.post("/full", *request) for request in large] == [200, 503, 200]
    routes = ("json", "plain", "own", "off")
    for route in routes:
        for own in "112":
            hookd.post(f"/{route}", {}, {"Idempotency-Key": "k", "X-Id": own})
    assert [hookd.gauge("backlog_entries", route) for route in routes] == [1, 3, 2, 3]
    receiver.start()
    wait_for(lambda: hookd.post("/full", *large[1]) == 200)
    wait_for(lambda: large[1][0] in [request.raw for request in receiver.requests])


def test_bodies_that_a_kill_left_without_a_line_are_swept_and_no_others(start, receiver):
    receiver.reply = lambda request: (422 if request.raw.startswith(b"q") else 503, {})
    hookd = start(route=WEBHOOK)
    for letter in (b"q", b"w"):
        hookd.post("/once", letter * 100_000)
    wait_for(lambda: hookd.gauge("quarantined_entries", "once"))
    run_module("hookd_route", state_dir=hookd.state, state="held")
    hookd.kill()
    bodies = hookd.state / "once/bodies"
    kept = set(bodies.iterdir())
    for name in (f"{'0' * 32}.body", f"{'1' * 32}.body.part"):
        (bodies / name).write_text("left")
    run_module("hookd_route", state_dir=hookd.state, state="running")
    hookd.start()
    wait_for(lambda: set(bodies.iterdir()) == kept)
    assert len(kept) == 2 and hookd.gauge("large_bodies_bytes", "once") == 200_000
