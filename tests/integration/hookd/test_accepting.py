import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.ansible import run_module
from tests.support.disks import fill
from tests.support.stores import http, mine
from tests.support.waiting import wait_for


def pending(hookd, route):
    return run_module("journal_info", path=hookd.state / route / "journal")["pending"]


def test_what_is_refused_is_not_stored(start, receiver):
    receiver.stop()
    hookd = start(token="t0ken", max_body_bytes=1000)
    fits = json.dumps({"a": "x" * 991}).encode()
    for body, headers, status in [
        *((body, {}, 400) for body in [b"", b"[1]", b"1", b"{", b'{"a": NaN}', b'{"a": "\xff"}', b"{}{}"]),
        (b'{"a":' + b"[" * 300 + b"]" * 300 + b"}", {}, 400),
        (b"{}", {"Idempotency-Key": "k" * 256}, 400),
        (fits + b" ", {}, 413),
        (b"{}", {"X-API-Key": "wrong"}, 401),
        (b"{}", {"X-API-Key": "t\xf6ken"}, 401),
        (b"{}", {"X-API-Key": "", "Authorization": "Bearer t0ken"}, 202),
        (b"\xef\xbb\xbf{}\r\n", {}, 202),
        (fits, {}, 202),
    ]:
        assert hookd.post("/once", body, headers) == status, body
    token = {"X-API-Key": "t0ken"}
    assert hookd.request("POST", "/once", iter([fits, b" "]), token)[0] == 413
    assert hookd.request("POST", "/once", iter([b"{", b"}"]), token)[0] == 202
    assert (hookd.request("GET", "/once", None, token)[0], hookd.post("/other", {})) == (405, 404)
    assert pending(hookd, "once") == 4
    assert hookd.metrics()['hookd_hooks_total{route="once",code="400"}'] == 9


def test_202_follows_the_fsync_and_hooks_share_one(start, receiver, tmp_path):
    receiver.stop()
    trace = tmp_path / "trace"
    slow_disk = ["-e", "inject=fsync:delay_enter=50ms", "-e", "trace=fsync,write,sendto,sendmsg,writev"]
    hookd = start(prefix=["strace", "-D", "-f", "--seccomp-bpf", "-s", "9000", "-o", trace, *slow_disk])
    run_module("hookd_route", state_dir=hookd.state, state="held")
    with ThreadPoolExecutor(16) as clients:
        assert set(clients.map(lambda n: hookd.post("/again", {"n": n}), range(64))) == {202}
    wait_for(lambda: trace.read_text().count("202 Accepted") == 64)
    written, durable, answered, writes = set(), set(), set(), 0
    for call in trace.read_text().splitlines():
        ids = set(re.findall(r'id\\": \\"(\w{24})', call))
        if "hookd\\" in call and "queued" not in call and ids:
            written, writes = written | ids, writes + 1
        elif "fsync" in call and "= 0" in call:
            durable |= written
        elif ids:
            assert ids <= durable
            answered |= ids
    assert len(answered) == 64 and writes < 64


def test_slow_clients_hold_nobody_up(start):
    hookd = start()
    head = b"POST /once HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n"
    clients = [socket.create_connection(("127.0.0.1", hookd.port)) for dummy in range(40)]
    for number, client in enumerate(clients):
        client.sendall(head + b"Expect: 100-continue\r\n\r\n" if number % 2 else head)
    assert hookd.post("/once", {}) == 202
    assert clients[1].recv(100).startswith(b"HTTP/1.1 100")
    clients[1].sendall(b"{}")
    assert clients[1].recv(100).startswith(b"HTTP/1.1 202")
    for client in clients:
        client.close()
    assert hookd.post("/once", {}) == 202
    assert "Traceback" not in hookd.log.read_text()


@pytest.mark.parametrize("route", ["again", "once"])
def test_past_the_cap_new_hooks_are_refused_and_old_ones_kept(start, receiver, route):
    receiver.stop()
    hookd = start(route={"max_bytes": 1000})
    answers = [hookd.request("POST", f"/{route}", b'{"n": %d}' % n) for n in range(20)]
    accepted = [n for n, (status, dummy, dummy) in enumerate(answers) if status == 202]
    assert 0 < len(accepted) < 20 and (answers[-1][0], answers[-1][2]["Retry-After"]) == (503, "30")
    receiver.start()
    wait_for(lambda: hookd.gauge("backlog_bytes", route) == 0)
    assert sorted(body["n"] for body in receiver.bodies) == accepted
    wait_for(lambda: hookd.post(f"/{route}", {}) == 202)


def test_the_quarantine_counts_towards_the_cap(start, receiver):
    receiver.reply = (422, {})
    hookd = start(route={"max_bytes": 1000})
    hookd.post("/again", {"pad": "x" * 800})
    wait_for(lambda: hookd.gauge("quarantined_entries", "again") and not hookd.gauge("backlog_bytes", "again"))
    hookd.kill()
    assert hookd.start().post("/again", {}) == 503


@pytest.mark.parametrize("route", ["again", "once"])
def test_hooks_that_fill_the_disk_leave_room_to_deliver_them(start, receiver, disk, route):
    receiver.stop()
    hookd = start(state_dir=str(disk / "state"))
    statuses = [hookd.post(f"/{route}", {"n": n, "pad": "x" * 50_000}) for n in range(50)]
    assert set(statuses) == {202, 503}
    receiver.start()
    wait_for(lambda: hookd.gauge("backlog_bytes", route) == 0)
    assert len(receiver.requests) == statuses.count(202)


def test_it_starts_and_can_be_held_on_a_full_disk(start, receiver, disk):
    hookd = start(state_dir=str(disk / "state"))
    hookd.kill()
    ballast = fill(disk)
    hookd.start()
    status, body, headers = hookd.request("POST", "/again", b"{}")
    assert (status, headers["Retry-After"]) == (503, "30") and b"disk is full" in body
    assert run_module("hookd_route", state_dir=hookd.state, state="held")["changed"]
    ballast.unlink()
    assert hookd.post("/again", {}) == 202


def test_a_route_answers_as_it_is_told(start, receiver):
    replies = {
        "ok": {"status": 200},
        "none": {"status": 204},
        "text": {"body": "100% [accepted]"},
        "json": {"body": {"ok": True, "code": 0, "id": "7"}},
        "xml": {"body": "<Response/>", "content_type": "text/xml"},
    }
    hookd = start({name: {"receiver": http(receiver), "reply": reply} for name, reply in replies.items()})
    got = {name: hookd.request("POST", f"/{name}", b"{}") for name in replies}
    assert [status for status, dummy, dummy in got.values()] == [200, 204, 202, 202, 202]
    assert json.loads(got["ok"][1])["queued"] and got["none"][1] == b""
    assert json.loads(got["json"][1]) == replies["json"]["body"] and got["text"][1] == b"100% [accepted]"
    types = [got[name][2].get_content_type() for name in ("text", "json", "xml")]
    assert types == ["text/plain", "application/json", "text/xml"]
    wait_for(lambda: len(receiver.requests) == 5)


def test_a_mempalace_hook_works_unchanged(start, receiver):
    palace = {"type": "palace", "url": receiver.url, "api_key": "palace-key"}
    routes = {"mine": {"idempotent": True, "receiver": palace}, "save": {"path": "/silent-save", "receiver": palace}}
    receiver.stop()
    hookd = start(routes, token="hook-key", passthrough=receiver.url)
    request = {name: value for name, value in mine("a").items() if name != "ts"}
    for path, body in [("/mine", request), ("/mine", request), ("/silent-save", {"entry": "é", "ts": 1})]:
        status, reply, dummy = hookd.request("POST", path, json.dumps(body), {"X-API-Key": "hook-key"})
        assert status == 200 and json.loads(reply)["queued"] is True and json.loads(reply)["systemMessage"]
    assert hookd.request("GET", "/health")[0] == 502
    receiver.reply = lambda request: (200, {"returncode": 0} if request.path == "/mine" else {"count": 1})
    receiver.start()
    wait_for(lambda: hookd.gauge("backlog_entries", "mine") == hookd.gauge("backlog_entries", "save") == 0)
    sent = sorted(((r.path, r.body, r.headers["X-API-Key"]) for r in receiver.requests), key=str)
    assert sent == [("/mine", request, "palace-key"), ("/silent-save", {"entry": "é", "ts": 1}, "palace-key")]

    receiver.reply = (307, b"moved", {"Location": "/there", "X-Palace": "yes"})
    status, body, headers = hookd.request("PUT", "/search?q=a%20b%2F", b"raw", {"X-API-Key": "hook-key", "X-Hook": "1"})
    assert (status, body, headers["X-Palace"]) == (307, b"moved", "yes")
    last = receiver.requests[-1]
    assert (last.method, last.path, last.raw) == ("PUT", "/search?q=a%20b%2F", b"raw")
    assert (last.headers["X-API-Key"], last.headers["X-Hook"]) == ("palace-key", "1")
    assert (hookd.request("GET", "/search")[0], hookd.request("GET", "/health")[0]) == (401, 200)
    assert hookd.request("GET", "/_hookd/other", None, {"X-API-Key": "hook-key"})[0] == 404
