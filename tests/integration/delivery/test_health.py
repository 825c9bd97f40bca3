"""A receiver that is up but unwell."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._delivery.options import build_receiver
from ansible_collections.outage.recovery.plugins.module_utils._delivery.receiver import Parcel
from ansible_collections.outage.recovery.plugins.module_utils._delivery.receiver_health import why_unhealthy
from tests.support.ansible import start_module
from tests.support.crash import run_forked
from tests.support.hookd import Hookd
from tests.support.receiver import MINED, Palace
from tests.support.stores import append, http, mine, names, owners_view, queued, read_ledger, shell, write_ledger
from tests.support.waiting import wait_for

SAVE = Parcel(b'{"entry": "checkpoint", "wing": "atlas"}', "key")


@pytest.fixture
def palace():
    with Palace() as daemon:
        daemon.options = {"type": "palace", "url": daemon.url}
        yield daemon


def sessions(tmp_path, *letters):
    return append(tmp_path / "journal", *(mine(name, n, mode="session") for n, name in enumerate(letters)))


def fall_ill_at(server, number, reply=None):
    """The backend goes down just as the request with this number arrives, so after the check before it."""
    answer = server.reply

    def falling(request):
        if len(server.requests) == number:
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
    assert "fails its health check" in result["msg"]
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
    assert (result["remaining"], result["causes"][0]["detail"]) == (1, "psycopg.OperationalError: connection refused")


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
    assert sender.send(Parcel(b'{"entry": "x", "wing": "a/b"}', "key"), 30).outcome.value == "unknown"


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
        attempts = list(pool.map(sender.send, [Parcel(b"{}", "key", repeatable=True)] * 8, [60] * 8))
    assert {attempt.outcome.value for attempt in attempts} == {"accepted"}
    assert len(began) < 8 and began[-1] > max(ended)


@pytest.mark.parametrize(
    ("path", "idempotent"), [("silent-save", False), ("mine", False), ("mine", True)], ids=["save", "mine once", "mine"]
)
def test_a_route_drains_by_itself_after_the_backend_was_down(tmp_path, palace, path, idempotent):
    hooks = [{"entry": name, "dir": f"/srv/{name}", "wing": "atlas", "mode": "session"} for name in "abc"]
    route = {"receiver": {**palace.options, "health": "/health"}, "idempotent": idempotent, "backoff_max": 0.1}
    fall_ill_at(palace, 1)
    with Hookd(tmp_path, {path: route}) as hookd:
        assert all(hookd.post(f"/{path}", hook) < 300 for hook in hooks)
        wait_for(lambda: len(palace.checks) > 4)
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
