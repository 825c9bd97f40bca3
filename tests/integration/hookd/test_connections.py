"""Limits, TLS, and the socket that systemd holds."""

import http.client
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import trustme
import yaml

from tests.support.hookd import COMMAND, ENVIRONMENT, Hookd
from tests.support.stores import http as http_receiver
from tests.support.stores import shell
from tests.support.waiting import wait_for

WEBHOOK = {"mode": "webhook"}


def certify(path):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_pem.write_to_path(path / "key.pem")
    issued.cert_chain_pems[0].write_to_path(path / "cert.pem")
    return {"trust": trust, "tls_cert": f"{path}/cert.pem", "tls_key": f"{path}/key.pem"}


def test_a_body_over_the_routes_limit_is_refused_and_leaves_nothing(start, receiver):
    hookd = start(route={**WEBHOOK, "max_body_bytes": 200_000})
    assert hookd.post("/once", b"x" * 200_001) == 413
    assert hookd.request("POST", "/once", iter([b"x" * 100_000] * 2 + [b"x"]))[0] == 413
    bodies = hookd.state / "once/bodies"
    wait_for(lambda: not list(bodies.iterdir()))
    with socket.create_connection(("127.0.0.1", hookd.port)) as client:
        client.sendall(b"POST /once HTTP/1.1\r\nHost: x\r\nContent-Length: 200000\r\n\r\n" + b"x" * 150_000)
        wait_for(lambda: list(bodies.iterdir()))
    wait_for(lambda: not list(bodies.iterdir()))
    assert hookd.post("/once", b"x" * 200_000) == 200
    wait_for(lambda: receiver.requests)
    assert [len(request.raw) for request in receiver.requests] == [200_000]
    assert "Traceback" not in hookd.log.read_text()


def test_large_bodies_that_fill_the_disk_leave_room_to_deliver_them(start, receiver, disk):
    receiver.stop()
    hookd = start(route=WEBHOOK, state_dir=str(disk / "state"))
    statuses = [hookd.post("/once", b"x" * 200_000) for dummy in range(15)]
    assert set(statuses) == {200, 503}
    receiver.start()
    wait_for(lambda: hookd.gauge("backlog_bytes", "once") == 0)
    assert len(receiver.requests) == statuses.count(200)


@pytest.mark.parametrize("tls", [False, True])
def test_more_idle_and_slow_clients_than_descriptors_starve_nobody(start, receiver, tmp_path, tls):
    hookd = start(route=WEBHOOK, prefix=["prlimit", "--nofile=100"], **(certify(tmp_path) if tls else {}))
    head = b"POST /once HTTP/1.1\r\nHost: x\r\n"
    beginnings = [b"", b"\x16\x03\x01"] if tls else [b"", head, head + b"Content-Length: 9\r\n\r\nx"]
    with ExitStack() as clients:
        for number in range(105):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", hookd.port)))
            client.sendall(beginnings[number % len(beginnings)])
        assert hookd.post("/once", b"patient") == 200
        wait_for(lambda: receiver.requests)
    assert "ERROR" not in hookd.log.read_text()


def test_tls_takes_up_a_renewed_certificate_and_survives_a_broken_one(start, receiver, tmp_path):
    hookd = start(route=WEBHOOK, **certify(tmp_path))
    assert hookd.post("/once", b"x" * 1_000_000) == 200
    (tmp_path / "key.pem").write_text("half written")
    wait_for(lambda: hookd.post("/again", b"") == 200 and "earlier certificate stays" in hookd.log.read_text())
    trust, hookd.trust = certify(tmp_path)["trust"], None
    with pytest.raises((OSError, http.client.HTTPException)):
        hookd.post("/once", b"in clear")

    def accepted():
        try:
            return hookd.post("/once", b"renewed") == 200
        except ssl.SSLCertVerificationError:
            return False

    hookd.trust = trust
    wait_for(accepted)
    assert "Traceback" not in hookd.log.read_text()


def pass_socket(hookd, listening):
    """Start hookd as systemd does, with a socket that outlives it."""
    hookd.file.write_text(yaml.safe_dump(hookd.config))
    script = 'exec 3<&0 </dev/null; LISTEN_FDS=1 LISTEN_PID=$$ exec "$@"'
    command = ["sh", "-c", script, "sh", *COMMAND, "--config", hookd.file]
    with hookd.log.open("a") as log:
        hookd.process = subprocess.Popen(command, stdin=listening, stderr=log, env=ENVIRONMENT)


def test_restarts_on_a_socket_that_is_held_refuse_and_lose_nothing(tmp_path, receiver):
    env = shell(f"env > {tmp_path}/e; mv {tmp_path}/e {tmp_path}/env")
    hookd = Hookd(tmp_path, {"in": {**WEBHOOK, "receiver": http_receiver(receiver)}, "env": {"receiver": env}})
    sent, done = [], threading.Event()

    def sender(keep_alive):
        connection = http.client.HTTPConnection("127.0.0.1", hookd.port, timeout=60)
        while not done.wait(0.02):
            body = f"{keep_alive} {len(sent)}".encode()
            connection.request("POST", "/in", body, {} if keep_alive else {"Connection": "close"})
            with connection.getresponse() as response:
                assert (response.status, bool(response.read())) == (200, True)
            sent.append(body)
        connection.close()

    with socket.create_server(("127.0.0.1", hookd.port)) as held, ThreadPoolExecutor() as pool, ExitStack() as stack:
        senders = [pool.submit(sender, keep_alive) for keep_alive in (True, False)]
        stack.callback(done.set)
        pass_socket(hookd, held)
        stack.callback(hookd.kill)
        for restarts in (1, 2):
            enough = len(sent) + 5
            wait_for(lambda enough=enough: len(sent) > enough)
            with socket.create_connection(("127.0.0.1", hookd.port)) as slow:
                slow.sendall(b"POST /in HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n")
                assert slow.recv(99).startswith(b"HTTP/1.1 100")
                hookd.process.terminate()
                wait_for(lambda restarts=restarts: hookd.log.read_text().count("stopping") == restarts)
                slow.sendall(b"%d" % restarts)
                assert slow.recv(99).startswith(b"HTTP/1.1 200")
            assert hookd.process.wait() == 0
            pass_socket(hookd, held)
        hookd.post("/env", {})
        done.set()
        assert [one.result() for one in senders] == [None, None]
        wait_for(lambda: hookd.gauge("backlog_entries", "in") == 0 and (tmp_path / "env").exists())
    assert sorted(request.raw for request in receiver.requests) == sorted([*sent, b"1", b"2"])
    assert "LISTEN_" not in (tmp_path / "env").read_text()
