import re
import socket
import subprocess
import threading

import pytest
import yaml

from tests.support.ansible import ROOT, run_module
from tests.support.hookd import COMMAND, ENVIRONMENT, Hookd
from tests.support.stores import read_ledger, shell
from tests.support.waiting import wait_for


def test_it_tells_systemd_and_its_commands_cannot(start, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{tmp_path.name}")
        systemd.settimeout(60)
        env = {"NOTIFY_SOCKET": f"@{tmp_path.name}", "WATCHDOG_USEC": "300000"}
        hookd = start({"env": {"receiver": shell(f"env > {tmp_path}/e; mv {tmp_path}/e {tmp_path}/env")}}, env=env)
        assert [systemd.recv(99) for dummy in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        hookd.post("/env", {})
        wait_for(lambda: systemd.recv(99) and (tmp_path / "env").exists())
        hookd.process.terminate()
        wait_for(lambda: systemd.recv(99) == b"STOPPING=1\nEXTEND_TIMEOUT_USEC=320000000")
    assert "NOTIFY_SOCKET" not in (tmp_path / "env").read_text()


@pytest.mark.parametrize("patient", [True, False])
def test_sigterm_finishes_what_is_in_flight_and_starts_no_more(start, receiver, patient):
    release = threading.Event()
    receiver.reply = lambda request: (200, release.wait(120))
    hookd = start(shutdown_timeout=60 if patient else 0.2)
    for route in ("again", "once") * 2:
        hookd.post(f"/{route}", {})
    wait_for(lambda: len(receiver.requests) == 2)
    hookd.process.terminate()
    wait_for(lambda: "stopping" in hookd.log.read_text())
    if patient:
        assert (hookd.post("/again", {}), hookd.post("/once", {})) == (202, 202)
        release.set()
    assert hookd.process.wait() == (0 if patient else 1)
    release.set()
    routes = run_module("hookd_info", state_dir=hookd.state)["routes"]
    assert [route["pending"] for route in routes.values()] == [2, 2]
    assert len(read_ledger(hookd.state / "once/ledger")) == routes["once"]["blocked"] == (not patient)


def test_a_second_hookd_is_refused(start, tmp_path):
    first = start()
    (tmp_path / "second").mkdir()
    for settings, problem in [
        ({"state_dir": str(first.state)}, f"(pid {first.process.pid}) is running"),
        ({"listen": first.config["listen"]}, "listen: cannot use"),
    ]:
        second = Hookd(tmp_path / "second", first.config["routes"], **settings)
        second.launch()
        assert second.process.wait() == 1 and problem in second.log.read_text()


def test_a_route_that_is_taken_out_keeps_its_requests_and_says_so(start, receiver):
    receiver.stop()
    hookd = start()
    hookd.post("/again", {})
    hookd.kill()
    del hookd.config["routes"]["again"]
    route = run_module("hookd_info", state_dir=hookd.start().state)["routes"]["again"]
    assert (route["configured"], route["pending"]) == (False, 1) and "not configured" in hookd.log.read_text()


def test_making_a_blocked_route_idempotent_resends_nothing(start, receiver):
    receiver.reply = (500, {})
    hookd = start()
    hookd.post("/once", {})
    wait_for(lambda: hookd.gauge("route_blocked", "once"))
    hookd.kill()
    hookd.config["routes"]["once"]["idempotent"] = True
    (hookd.state / "again/hookd-route.json").write_text("{")
    hookd.start()
    wait_for(lambda: "blocked by" in hookd.log.read_text().partition("one request at a time")[2])
    assert (hookd.gauge("route_blocked", "once"), len(receiver.requests)) == (1, 1)
    assert run_module("hookd_info", state_dir=hookd.state)["routes"]["again"]["idempotent"]


def test_a_malformed_request_leaves_no_token_in_the_log(start):
    hookd = start(token="s3cret")
    with socket.create_connection(("127.0.0.1", hookd.port)) as client:
        client.sendall(b"POST /once HTTP/1.1\r\nHost: x\r\nX-API-Key: s3cret\n\r\n\r\n")
        assert b" 400 " in client.recv(99)
    assert "s3cret" not in hookd.log.read_text()


def test_check_starts_nothing(tmp_path):
    config = tmp_path / "hookd.yml"
    for receiver, status in [("argv: [true]", 2), ("argv: [/bin/true]", 0)]:
        config.write_text(f"state_dir: {tmp_path}/state\nroutes: {{a: {{receiver: {{type: command, {receiver}}}}}}}")
        done = subprocess.run(
            [*COMMAND, "--config", config, "--check"], env=ENVIRONMENT, capture_output=True, check=False
        )
        assert (done.returncode, b"routes.a.receiver.argv" in done.stderr) == (status, status == 2)
    assert list(tmp_path.iterdir()) == [config]


def test_the_alert_rules_use_only_metrics_that_exist(start):
    rules = yaml.safe_load((ROOT / "hookd/alerts.yml").read_text())["groups"][0]["rules"]
    used = {name for rule in rules for name in re.findall(r"hookd_\w+", rule["expr"])}
    assert len(used) == 7 and used <= {name.partition("{")[0] for name in start().metrics()}
