"""The outcome table, for the journal and for the ledger, against real sockets and programs."""

import email.utils
import time

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._delivery.building import build_receiver
from ansible_collections.outage.recovery.plugins.module_utils._delivery.receiver import OutgoingRequest
from tests.support.ansible import run_module
from tests.support.crash import run_forked
from tests.support.stores import append, http, mine, owners_view, quarantined, queued, read_ledger, shell, write_ledger

# outcome: (entries left, entries in quarantine, the record's state, whether one attempt fails the task)
EFFECTS = {
    "accepted": (0, 0, "delivered", False),
    "not_taken": (1, 0, "queued", False),
    "rejected": (0, 1, "uncertain", False),
    "unknown": (1, 0, "uncertain", False),
    "misconfigured": (1, 0, "queued", True),
}
STATUSES = {
    "accepted": [200, 201, 202, 204],
    "not_taken": [408, 421, 423, 425, 429, 503],
    "rejected": [400, 413, 422],
    "unknown": [101, 302, 303, 402, 406, 409, 418, 499, 500, 502, 504, 507],
    "misconfigured": [
        *(300, 301, 304, 305, 307, 308, 401, 403, 404, 405, 407, 410, 411, 412, 414, 415, 416, 417, 426, 428, 431),
        *(501, 505, 511),
    ],
}


def check_journal(tmp_path, options, outcome):
    left, set_aside, dummy, fails = EFFECTS[outcome]
    journal = append(tmp_path / "journal", mine("a"))
    result = run_forked("journal_replay", path=journal, receiver=options)
    assert (len(owners_view(journal)), len(quarantined(journal)), result["failed"]) == (left, set_aside, fails)
    assert (result["attempted"], result["remaining"], result["quarantined"]) == (1, left, set_aside)
    assert [cause["outcome"] for cause in result["causes"]] == ([] if outcome == "accepted" else [outcome])
    assert result["stopped"] == ("receiver" if fails else None)


def check_both(tmp_path, options, outcome):
    check_journal(tmp_path, options, outcome)
    ledger = write_ledger(tmp_path / "state", queued("a"))
    result = run_forked("ledger_dispatch", path=ledger, receiver=options, max_consecutive_failures=2)
    state = EFFECTS[outcome][2]
    assert read_ledger(ledger)["a"].split()[0] == state
    assert result["stopped"] == {"delivered": None, "queued": "receiver", "uncertain": "blocked"}[state]
    assert result["failed"] == (state == "queued") != result["changed"]


def outcome_of(receiver, **options):
    return build_receiver(http(receiver, **options)).send(OutgoingRequest(b"{}", "key"), 30).outcome.value


def test_every_status(receiver):
    receiver.reply = lambda request: (status, b"")
    for outcome, statuses in STATUSES.items():
        for status in statuses:
            assert outcome_of(receiver) == outcome, status


@pytest.mark.parametrize(
    ("outcome", "status"),
    [("accepted", 204), ("not_taken", 408), ("rejected", 413), ("unknown", 303), ("misconfigured", 307)],
)
def test_what_an_outcome_does_to_the_work(tmp_path, receiver, outcome, status):
    receiver.reply = (status, b"", {"Location": f"{receiver.url}/elsewhere"})
    check_both(tmp_path, http(receiver), outcome)
    assert {request.path for request in receiver.requests} == {"/hook"}


@pytest.mark.parametrize(("header", "outcome"), [("0", "not_taken"), ("30", "not_taken"), ("never", "rejected")])
def test_too_large_only_for_now(receiver, header, outcome):
    receiver.reply = (413, b"", {"Retry-After": header})
    assert outcome_of(receiver) == outcome


@pytest.mark.parametrize(
    ("final", "outcome"),
    [(b"HTTP/1.1 200 OK\r\n\r\n", "accepted"), (b"HTTP/1.1 503 No\r\n\r\n", "not_taken"), (b"", "unknown")],
)
def test_interim_replies_are_not_the_answer(receiver, final, outcome):
    receiver.reply = b"".join(b"HTTP/1.1 %d Wait\r\nLink: </a>\r\n\r\n" % code for code in (102, 100, 103, 199)) + final
    assert outcome_of(receiver) == outcome


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (303, "accepted"),
        (404, "rejected"),
        (410, "rejected"),
        (500, "not_taken"),
        (504, "unknown"),
        (401, "misconfigured"),
    ],
)
def test_chosen_outcomes(receiver, status, outcome):
    receiver.reply = (status, b"")
    chosen = {"accepted": 303, "rejected": "404, 410", "unknown": ["504"], "not_taken": ["5xx"]}
    assert outcome_of(receiver, outcomes=chosen) == outcome


@pytest.mark.parametrize("pattern", [r'"ok":\s*false', '*"ok": false*', '"ok": false\n'])
def test_failure_body(receiver, pattern):
    for reply, outcome in [
        ((200, b'{\n"ok": false}'), "unknown"),
        ((200, {"ok": True}), "accepted"),
        ((200, b'{"ok": fa', {"Content-Length": 13}), "unknown"),
        ((503, {"ok": False}), "not_taken"),
    ]:
        receiver.reply = reply
        assert outcome_of(receiver, failure_body=pattern) == outcome, reply


def test_the_user_agent_can_be_replaced(receiver):
    outcome_of(receiver)
    outcome_of(receiver, headers={"user-agent": "mine"})
    assert [request.headers.get_all("User-Agent") for request in receiver.requests] == [["outage.recovery"], ["mine"]]


def test_never_connected(tmp_path, receiver):
    receiver.stop()
    check_both(tmp_path, http(receiver), "not_taken")


def test_hung_up_after_the_request(tmp_path, receiver):
    receiver.reply = None
    check_both(tmp_path, http(receiver), "unknown")


def test_timed_out_after_the_request(tmp_path, receiver):
    receiver.reply = lambda request: time.sleep(5)
    check_both(tmp_path, http(receiver, timeout=0.5), "unknown")


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        (shell("exit 0"), "accepted"),
        (shell("exit 7"), "unknown"),
        (shell("kill -9 $$"), "unknown"),
        (shell("sleep 600", timeout=0.3), "unknown"),
        ({"type": "command", "argv": ["/no/such/program"]}, "misconfigured"),
        ({"type": "command", "argv": ["/etc/passwd"]}, "misconfigured"),
    ],
)
def test_command(tmp_path, options, outcome):
    check_both(tmp_path, options, outcome)


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ((200, {"returncode": 0, "stdout": "", "stderr": ""}), "accepted"),
        ((200, {"returncode": 1, "stdout": "", "stderr": "boom"}), "unknown"),
        ((200, {"returncode": -9}), "unknown"),
        ((200, {"skipped": True, "reason": "paused"}), "not_taken"),
        ((200, {"queued": True, "reason": "rebuilding"}), "accepted"),
        ((200, b"<html>Sign in</html>"), "unknown"),
        ((200, {}), "unknown"),
        ((400, {"detail": "not a directory"}), "rejected"),
        ((401, {"detail": "Invalid API key"}), "misconfigured"),
        ((422, {"detail": [{"loc": ["mode"]}]}), "rejected"),
    ],
)
def test_palace_reply(tmp_path, receiver, reply, outcome):
    receiver.reply = reply
    check_journal(tmp_path, {"type": "palace", "url": receiver.url}, outcome)


def test_the_palace_is_the_default_and_gets_its_own_fields(tmp_path, receiver):
    journal = append(tmp_path, mine("a", limit=5))
    run_module("journal_replay", path=journal, env={"PALACE_DAEMON_URL": f"{receiver.url}/", "PALACE_API_KEY": "k3y\n"})
    (request,) = receiver.requests
    assert (request.path, request.headers["X-API-Key"]) == ("/mine", "k3y")
    assert request.body == {"dir": "/srv/a", "wing": "atlas", "mode": "convos", "limit": 5}


@pytest.mark.parametrize("how", ["api_key", "environment", "secret_headers"])
def test_a_wrong_key_fails_at_once_and_is_shown_nowhere(tmp_path, receiver, how):
    receiver.reply = (401, {"detail": "s3cret is wrong"})
    journal = append(tmp_path, mine("a"), mine("b"))
    given = {"api_key": {"api_key": "s3cret"}, "secret_headers": {"secret_headers": {"Authorization": "Bearer s3cret"}}}
    options = {"type": "palace", "url": receiver.url, **given.get(how, {})}
    env = {"PALACE_API_KEY": "s3cret"} if how == "environment" else {}
    result = run_module("journal_replay", path=journal, receiver=options, env=env)
    assert result["failed"] and "HTTP 401" in result["msg"] and "s3cret" not in str(result)
    assert (result["attempted"], len(owners_view(journal))) == (1, 2)


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [("7", 7, 7), ("date", 3000, 3600), ("soon", 0, 0), ("-5", 0, 0), ("9" * 400, 0, 0)],
)
def test_retry_after_is_read_in_both_forms(receiver, header, least, most):
    header = email.utils.formatdate(time.time() + 3600, usegmt=True) if header == "date" else header
    receiver.reply = (429, {}, {"Retry-After": header})
    assert least <= build_receiver(http(receiver)).send(OutgoingRequest(b"{}", "key"), 30).retry_after <= most


@pytest.mark.parametrize(("pause", "stopped"), [(100, "deadline"), (1000, "receiver")])
def test_nothing_is_sent_during_a_retry_after(tmp_path, receiver, pause, stopped):
    receiver.reply = (503, {}, {"Retry-After": pause})
    journal, ledger = append(tmp_path / "j", mine("a"), mine("b")), write_ledger(tmp_path / "state", queued("a"))
    assert run_forked("journal_replay", path=journal, receiver=http(receiver), deadline=60)["stopped"] == stopped
    assert run_forked("ledger_dispatch", path=ledger, receiver=http(receiver), deadline=60)["stopped"] == stopped
    assert len(receiver.requests) == 2


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"type": "palace"}, "PALACE_DAEMON_URL"),
        ({"type": "http", "url": "palace:8085"}, "not a URL"),
        ({"type": "http", "url": "http://me:pw@127.0.0.1"}, "holds credentials"),
        ({"type": "http", "url": "http://127.0.0.1", "argv": ["x"]}, "argv does not apply"),
        ({"type": "http", "url": "http://127.0.0.1", "headers": {"A": "1\r\nB: 2"}}, "not a valid header"),
        ({"type": "http", "url": "https://127.0.0.1", "ca_path": "/no/such"}, "cannot load"),
        ({"type": "http", "url": "http://127.0.0.1", "health": "health"}, "must be a path"),
        ({"type": "http", "url": "http://127.0.0.1", "health": True}, "must be a path"),
        ({"type": "http", "url": "http://127.0.0.1", "outcomes": {"ok": [303]}}, "ok is not an outcome"),
        ({"type": "http", "url": "http://127.0.0.1", "outcomes": {"accepted": [33]}}, "33 is not a status"),
        ({"type": "http", "url": "http://127.0.0.1", "outcomes": {"accepted": 303, "unknown": 303}}, "Choose one"),
        ({"type": "http", "url": "http://127.0.0.1", "failure_body": "("}, "not a regular expression"),
        ({"type": "http", "url": "http://127.0.0.1", "failure_body": ""}, "is empty"),
        ({"type": "command", "argv": []}, "argv is required"),
        ({"type": "command", "argv": ["true"], "timeout": 0}, "timeout"),
    ],
)
def test_a_bad_receiver_is_refused_before_anything_is_touched(tmp_path, options, problem):
    result = run_forked("journal_replay", path=append(tmp_path, mine("a")), receiver=options)
    assert result["failed"] and problem in result["msg"] and not result["changed"]
