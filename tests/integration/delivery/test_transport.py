"""TLS, time limits, and what a command sees."""

import json
import os
import socket
import ssl
import threading
import time
from contextlib import suppress

import pytest
import trustme

from ansible_collections.outage.recovery.plugins.module_utils._common.processes import find_process
from ansible_collections.outage.recovery.plugins.module_utils._delivery.building import build_receiver
from ansible_collections.outage.recovery.plugins.module_utils._delivery.outcome import Outcome
from ansible_collections.outage.recovery.plugins.module_utils._delivery.receiver import OutgoingRequest
from tests.support.ansible import run_module
from tests.support.receiver import Receiver
from tests.support.stores import append, http, mine, owners_view, queued, read_ledger, shell, write_ledger
from tests.support.waiting import free_port, wait_for


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    return authority


@pytest.mark.parametrize(
    ("name", "mutual", "given", "accepted"),
    [
        ("127.0.0.1", False, [], False),
        ("127.0.0.1", False, ["ca_path"], True),
        ("127.0.0.1", False, ["validate_certs"], True),
        ("other.example", False, ["ca_path"], False),
        ("127.0.0.1", True, ["ca_path"], False),
        ("127.0.0.1", True, ["ca_path", "client_cert"], True),
    ],
)
def test_tls(tmp_path, authority, name, mutual, given, accepted):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED if mutual else ssl.CERT_NONE
    options = {"ca_path": tmp_path / "ca.pem", "client_cert": tmp_path / "client.pem", "validate_certs": False}
    journal = append(tmp_path / "journal", mine("a"))
    with Receiver(tls=context) as server:
        result = run_module("journal_replay", path=journal, receiver=http(server, **{k: options[k] for k in given}))
    assert (result["succeeded"], len(server.requests), result["failed"]) == (accepted, accepted, not accepted)
    assert accepted or "TLS failure" in result["msg"]


@pytest.fixture
def trickling_url():
    """A server whose reply never ends, and never pauses long enough for a socket's time-out."""

    def trickle(connection):
        with connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nX-Endless: ")
            for dummy in range(6000):
                connection.sendall(b"x")
                time.sleep(0.1)

    def serve(server):
        with suppress(OSError):
            while True:
                threading.Thread(target=trickle, args=(server.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, args=(server,), daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        server.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("kind", ["http", "command"])
def test_the_deadline_holds_against_a_receiver_that_hangs(tmp_path, trickling_url, kind):
    options = {"type": "http", "url": trickling_url} if kind == "http" else shell("sleep 600")
    options["timeout"] = 600
    journal = append(tmp_path / "journal", *(mine(n) for n in range(20)))
    result = run_module("journal_replay", path=journal, receiver=options, deadline=1.5, concurrency=8)
    assert (result["stopped"], result["failed"], len(owners_view(journal))) == ("deadline", False, 20)
    ledger = write_ledger(tmp_path / "state", queued("a"))
    result = run_module("ledger_dispatch", path=ledger, receiver=options, deadline=1.5)
    assert (result["stopped"], read_ledger(ledger)) == ("deadline", {"a": "uncertain attempt=1 rc=124"})


def test_the_time_limit_holds_against_a_receiver_that_reads_nothing():
    with socket.create_server(("127.0.0.1", 0)) as server:
        sender = build_receiver({"type": "http", "url": f"http://127.0.0.1:{server.getsockname()[1]}"})
        attempt = sender.send(OutgoingRequest(bytes(32 << 20), "key"), 1)
    assert (attempt.outcome, attempt.cause) == (Outcome.UNKNOWN, "timed out")


def test_a_name_is_tried_at_each_address_and_its_lookup_ends_on_time(receiver, monkeypatch):
    real, answers = socket.getaddrinfo, threading.Event()

    def look_up(host, port, flags=0, **options):
        if flags & socket.AI_NUMERICHOST:
            return real(host, port, flags=flags, **options)
        answers.wait()
        return [*real("127.0.0.1", free_port(), **options), *real("127.0.0.1", port, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    sender = build_receiver({"type": "http", "url": f"http://localhost:{receiver.address[1]}"})
    late = sender.send(OutgoingRequest(b"{}", "late"), 0.05)
    answers.set()
    assert (late.outcome, sender.send(OutgoingRequest(b"{}", "key"), 60).outcome) == (
        Outcome.NOT_TAKEN,
        Outcome.ACCEPTED,
    )
    [request] = receiver.requests
    assert request.headers["Host"] == f"localhost:{receiver.address[1]}"


def test_a_command_that_times_out_is_ended_with_its_children(tmp_path):
    pids = tmp_path / "pids"
    script = f"sleep 600 & echo $! >> {pids}; setsid sleep 600 & echo $! $$ >> {pids}; wait"
    run_module("ledger_dispatch", path=write_ledger(tmp_path / "s", queued("a")), receiver=shell(script, timeout=2))
    family = [int(pid) for pid in pids.read_text().split()]
    assert len(family) == 3
    wait_for(lambda: not any(map(find_process, family)))


def test_a_child_in_the_background_does_not_delay_the_outcome(tmp_path):
    script = f"sleep 600 & echo $! > {tmp_path}/pid"
    result = run_module("journal_replay", path=append(tmp_path / "j", mine("a")), receiver=shell(script))
    os.kill(int((tmp_path / "pid").read_text()), 9)
    assert result["succeeded"] == 1


def test_a_command_gets_the_entry_on_standard_input_however_large(tmp_path):
    entry = mine("$(reboot) é", notes="x" * 2_000_000)
    script = f'echo "$# $IDEMPOTENCY_KEY" > {tmp_path}/seen; tee {tmp_path}/input'
    run_module("journal_replay", path=append(tmp_path / "j", entry), receiver=shell(script))
    assert json.loads((tmp_path / "input").read_bytes()) == entry
    arguments, key = (tmp_path / "seen").read_text().split()
    assert (arguments, len(key)) == ("0", 32)


def test_the_key_is_the_same_on_every_attempt_and_differs_between_requests(tmp_path, receiver):
    journal = append(tmp_path / "journal", mine("a"), mine("a", 1), {"event": "ping"}, {"event": "ping"})
    receiver.reply = (500, {})
    run_module("journal_replay", path=journal, receiver=http(receiver))
    failed = {request.headers["Idempotency-Key"] for request in receiver.requests}
    receiver.reply, receiver.requests = (200, {}), []
    for dummy in range(3):
        run_module("journal_replay", path=journal, receiver=http(receiver), limit=1)
    run_module("journal_replay", path=append(journal, mine("a", 2)), receiver=http(receiver))
    keys = [request.headers["Idempotency-Key"] for request in receiver.requests]
    assert len(set(keys)) == 4 and failed < set(keys[:3])


def test_equal_entries_never_inherit_each_others_key(tmp_path, receiver):
    journal, statuses, accepted = append(tmp_path, *[{"pay": 1}] * 3), iter([503, 200, 503, 200, 200]), []

    def reply(request):
        status = next(statuses)
        accepted.extend([request.headers["Idempotency-Key"]] * (status == 200))
        return status, {}

    receiver.reply = reply
    for dummy in range(3):
        run_module("journal_replay", path=journal, receiver=http(receiver), concurrency=3)
    assert len(set(accepted)) == 3


@pytest.mark.parametrize("module", ["journal_replay", "ledger_dispatch"])
def test_a_password_among_the_connect_params_is_shown_nowhere(tmp_path, module):
    options = {"type": "pgmq", "queue": "q", "login_unix_socket": tmp_path, "connect_params": {"password": "s3cret"}}
    result = run_module(module, path=tmp_path / "missing", receiver=options)
    assert not result["failed"] and "s3cret" not in str(result)


def test_a_secret_url_is_shown_nowhere(tmp_path, receiver):
    receiver.reply = (500, {})
    options = {"type": "http", "secret_url": f"{receiver.url}/s3cret"}
    result = run_module("journal_replay", path=append(tmp_path, mine("a")), receiver=options)
    assert receiver.requests[0].path == "/s3cret" and "s3cret" not in str(result)


def test_an_ids_key_is_the_same_on_a_redelivery(tmp_path, receiver):
    ledger = write_ledger(tmp_path / "state", queued("a", "b"))
    receiver.reply = (500, {})
    run_module("ledger_dispatch", path=ledger, receiver=http(receiver))
    receiver.reply = (200, {})
    (tmp_path / "link").symlink_to(".")
    ledger = tmp_path / "link/state"
    run_module("ledger_resolve", path=ledger, ids=["a"], resolution="redeliver", reason="r", receiver=http(receiver))
    run_module("ledger_dispatch", path=ledger, receiver=http(receiver))
    first, again, other = (request.headers["Idempotency-Key"] for request in receiver.requests)
    assert receiver.bodies == [{"id": "a"}, {"id": "a"}, {"id": "b"}] and first == again != other
