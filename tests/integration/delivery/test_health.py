"""A receiver that is up but unwell."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._delivery.building import build_receiver
from ansible_collections.outage.recovery.plugins.module_utils._delivery.receiver import OutgoingRequest
from ansible_collections.outage.recovery.plugins.module_utils._delivery.receiver_health import why_unhealthy
from tests.support.ansible import start_module
from tests.support.crash import run_forked
from tests.support.hookd import Hookd
from tests.support.postgres import Database
from tests.support.receiver import DOWN, MINED, READ_ONLY, TRACEBACK, Palace
from tests.support.stores import append, http, mine, names, owners_view, queued, read_ledger, shell, write_ledger
from tests.support.waiting import free_port, wait_for

SAVE = OutgoingRequest(b'{"entry": "checkpoint", "wing": "atlas"}', "key")


def sessions(tmp_path, *letters):
    return append(tmp_path / "journal", *(mine(name, n, mode="session") for n, name in enumerate(letters)))


def fall_ill_at(server, number, reply=None):
    """The backend goes down just as the request with this number arrives, so after the check before it."""
    answer = server.reply

    def falling(request):
        if len(server.requests) == number:
            if isinstance(server, Palace):
                server.backend(up=False)
            else:
                server.health = 503
            if reply:
                return reply
        return answer(request) if callable(answer) else answer

    server.reply = falling


def test_nothing_is_sent_while_the_backend_is_down(tmp_path, palace):
    journal = sessions(tmp_path, *"abcdef")
    palace.backend(up=False)
    result = run_forked("journal_replay", path=journal, receiver=palace.options)
    assert (result["stopped"], result["remaining"], palace.requests) == ("receiver", 6, [])
    assert "fails its health check" in result["msg"] and "Connection refused" in result["msg"]
    palace.backend(up=True)
    run_forked("journal_replay", path=journal, receiver=palace.options)
    assert (names(palace.stored), owners_view(journal)) == (list("abcdef"), [])


@pytest.mark.parametrize("reply", [None, MINED, (400, {})])
@pytest.mark.parametrize("concurrency", [1, 4])
def test_no_mine_is_lost_when_the_backend_goes_down_during_a_run(tmp_path, palace, reply, concurrency):
    journal = sessions(tmp_path, *"abcdefgh")
    fall_ill_at(palace, 3, reply)
    palace.in_turn = True
    run_forked("journal_replay", path=journal, receiver=palace.options, concurrency=concurrency)
    assert len(palace.stored) == 2
    palace.backend(up=True)
    run_forked("journal_replay", path=journal, receiver=palace.options)
    assert (set(names(palace.stored)), owners_view(journal)) == (set("abcdefgh"), [])


def test_a_mine_is_kept_though_the_backend_is_back_for_the_check(tmp_path, palace):
    def blip(request):
        palace.backend(up=False)
        reply = palace.answer(request)
        palace.backend(up=True)
        return reply

    palace.reply = blip
    result = run_forked("journal_replay", path=sessions(tmp_path, "a"), receiver=palace.options)
    assert result["remaining"] == 1 and result["causes"][0]["detail"].startswith(f"psycopg.OperationalError: {DOWN}")


@pytest.mark.parametrize("health", [None, False])
@pytest.mark.parametrize("error", [READ_ONLY, "the connection is closed"])
def test_a_session_mine_that_could_not_write_is_kept(tmp_path, palace, error, health):
    journal, palace.write_error = sessions(tmp_path, "a"), error
    result = run_forked("journal_replay", path=journal, receiver={**palace.options, "health": health})
    assert (result["succeeded"], names(owners_view(journal))) == (0, ["a"])
    assert result["causes"][0]["detail"] == f"2 not stored, such as 5f1c.jsonl: {error}"


@pytest.mark.parametrize("kind", ["mine", "page", "json", "command"])
def test_a_cause_shows_the_error_at_the_end_of_a_traceback(tmp_path, receiver, kind):
    text = f"Starting.\n{TRACEBACK.replace('psycopg.Operational', 'First')}\nDuring handling...\n\n{TRACEBACK}"
    replies = {"mine": (200, {"returncode": 1, "stderr": text}), "page": (500, text.encode())}
    receiver.reply = replies.get(kind, (500, {"detail": text}))
    (tmp_path / "output").write_text(text)
    options = {"mine": {"type": "palace", "url": receiver.url}, "command": shell(f"cat {tmp_path}/output; exit 1")}
    attempt = build_receiver(options.get(kind, http(receiver))).send(OutgoingRequest(b"{}", "key"), 30)
    assert attempt.detail.removeprefix(f"{receiver.url}: ").startswith("psycopg.OperationalError: connection failed")


@pytest.mark.parametrize(
    ("reply", "healthy"),
    [
        ((503, {"detail": "postgres backend not configured"}), True),
        ((500, {"detail": 'relation "mempalace_drawers" does not exist'}), True),
        ((500, {"detail": 'FATAL:  database "palace" does not exist'}), False),
        ((503, b"no healthy upstream"), False),
    ],
)
def test_a_palace_without_a_table_to_search_is_not_down(palace, reply, healthy):
    palace.search = lambda request: reply
    assert (why_unhealthy(palace.options) is None) == healthy


def test_a_save_that_postgresql_refused_may_go_again_though_the_check_passes(palace, cluster):
    with pytest.raises(psycopg.OperationalError) as down:
        psycopg.connect(host="127.0.0.1", port=free_port())
    with Database(cluster, "postgres").connect() as connection, pytest.raises(psycopg.Error) as read_only:
        connection.execute("SET TRANSACTION READ ONLY; CREATE TABLE drawers ()")
    sender, outcomes = build_receiver({**palace.options, "endpoint": "/silent-save"}), []
    for palace.write_error in (str(down.value), str(read_only.value), "server closed the connection unexpectedly"):
        outcomes.append(sender.send(SAVE, 30).outcome.value)
    assert outcomes == ["not_taken", "not_taken", "unknown"]


@pytest.mark.parametrize(
    ("health", "status", "sent"),
    [(None, 404, 1), (None, 401, 1), (None, 501, 1), (None, 429, 0), (None, 302, 0), (None, 500, 0), (False, 503, 1)],
)
def test_the_palaces_default_check(tmp_path, receiver, health, status, sent):
    receiver.health = status
    options = {"type": "palace", "url": receiver.url, "health": health}
    result = run_forked("journal_replay", path=sessions(tmp_path, "a"), receiver=options)
    assert (result["succeeded"], len(receiver.requests), bool(receiver.checks)) == (sent, sent, health is None)


def test_a_path_that_was_asked_for_must_answer(receiver):
    receiver.reply = (404, {})
    options = {"type": "palace", "url": f"{receiver.url}/base/", "health": "/ready now?deep=1", "api_key": "k3y"}
    assert "HTTP 404" in why_unhealthy(options)
    (check,) = receiver.requests
    assert (check.method, check.path, check.headers["X-API-Key"]) == ("GET", "/base/ready%20now?deep=1", "k3y")


def test_a_save_that_met_a_dead_backend_may_go_again_and_a_bad_one_may_not(palace):
    sender = build_receiver({**palace.options, "endpoint": "/silent-save"})
    fall_ill_at(palace, 1)
    assert [sender.send(SAVE, 30).outcome.value for dummy in range(2)] == ["not_taken"] * 2
    palace.backend(up=True)
    assert (sender.send(SAVE, 30).outcome.value, len(palace.requests), len(palace.stored)) == ("accepted", 2, 1)
    assert sender.send(OutgoingRequest(b'{"entry": "x", "wing": "a/b"}', "key"), 30).outcome.value == "unknown"


@pytest.mark.parametrize(("status", "after"), [(200, "delivered"), (500, "uncertain"), (400, "queued")])
def test_an_id_that_may_have_been_processed_never_goes_again(tmp_path, receiver, status, after):
    ledger = write_ledger(tmp_path / "state", queued("a", "b"))
    fall_ill_at(receiver, 1, (status, {}))
    run_forked("ledger_dispatch", path=ledger, receiver=http(receiver, health="/health"), max_consecutive_failures=2)
    assert [value.split()[0] for value in read_ledger(ledger).values()] == [after, "queued"]
    assert receiver.bodies == [{"id": "a"}]


def test_a_kill_during_a_check_leaves_nothing_in_doubt(tmp_path, receiver):
    ledger, killed = write_ledger(tmp_path / "state", queued("a")), threading.Event()
    receiver.health = lambda: killed.wait(60) and None
    with start_module("ledger_dispatch", path=ledger, receiver=http(receiver, health="/health")) as process:
        wait_for(lambda: receiver.checks)
        os.kill(process.pid, signal.SIGKILL)
    killed.set()
    assert read_ledger(ledger) == {"a": "queued"}


def test_sends_that_end_together_share_a_check_that_began_after_them(receiver):
    together, began, ended = threading.Barrier(8), [], []

    def check():
        began.append(time.monotonic())
        time.sleep(0.2)
        return 200, {}

    def reply(request):
        together.wait(60)
        ended.append(time.monotonic())
        return 200, {}

    receiver.health, receiver.reply = check, reply
    sender = build_receiver(http(receiver, health="/health"))
    with ThreadPoolExecutor(8) as pool:
        attempts = list(pool.map(sender.send, [OutgoingRequest(b"{}", "key", repeatable=True)] * 8, [60] * 8))
    assert {attempt.outcome.value for attempt in attempts} == {"accepted"}
    assert len(began) < 8 and began[-1] > max(ended)


@pytest.mark.parametrize(
    ("path", "idempotent"), [("silent-save", False), ("mine", False), ("mine", True)], ids=["save", "mine once", "mine"]
)
def test_a_route_drains_by_itself_after_the_backend_was_down(tmp_path, palace, path, idempotent):
    hooks = [{"entry": name, "dir": f"/srv/{name}", "wing": "atlas", "mode": "session"} for name in "abc"]
    route = {"receiver": palace.options, "idempotent": idempotent, "backoff_max": 0.1}
    fall_ill_at(palace, 1)
    with Hookd(tmp_path, {path: route}) as hookd:
        assert all(hookd.post(f"/{path}", hook) < 300 for hook in hooks)
        wait_for(lambda: len(palace.checks) > 8)
        assert (len(palace.requests), palace.stored) == (1, [])
        palace.backend(up=True)
        wait_for(lambda: len(palace.stored) == 3)
    assert sorted(names(palace.stored)) == list("abc")


def test_diagnosis_delivers_nothing(receiver):
    kinds = [http(receiver), http(receiver, health="/health"), {"type": "palace", "url": receiver.url}]
    assert [why_unhealthy(options) for options in [*kinds, shell("false")]] == [None] * 4
    receiver.health = 503
    assert all(why_unhealthy(options).startswith("HTTP 503") for options in kinds)
    assert why_unhealthy(shell("true"), url=f"{receiver.url}/health").startswith("HTTP 503")
    receiver.stop()
    assert all(why_unhealthy(options).startswith("never connected") for options in kinds)
    assert receiver.requests == []
    with pytest.raises(RecoveryError, match="not a URL"):
        why_unhealthy({"type": "http", "url": "palace:8085"})
