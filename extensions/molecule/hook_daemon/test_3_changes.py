"""Changing an installation that is running."""

import itertools
import json
import os
import shlex
import shutil
import signal
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import trustme
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.hosts import CHECKOUT
from tests.hosts.hookd import PLAYBOOK
from tests.support.ansible import BIN, OLDEST_BIN, environment
from tests.support.waiting import wait_for


def test_the_oldest_ansible_writes_the_same_files(hookd):
    assert hookd.apply(ansible=OLDEST_BIN).changed == 0


def test_a_change_under_load_refuses_and_loses_no_hook_and_shows_no_secret(hookd, receiver, events):
    events["receiver"]["secret_headers"] = {"Authorization": "second-header-0be2"}
    before = hookd.invocation
    numbers, accepted, refused, done = itertools.count(), [], [], threading.Event()

    def client():
        while not done.wait(0.04):
            number = next(numbers)
            (accepted if hookd.post("/events", {"n": number}) == 202 else refused).append(number)

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(client) for dummy in range(2)]
        try:
            run = hookd.apply("--diff", "-vvv", routes={"events": events}, watchdog=45)
            so_far = len(accepted)
            wait_for(lambda: len(accepted) > so_far + 10)
        finally:
            done.set()
    assert [client.result() for client in clients] == [None, None]
    assert refused == []

    assert hookd.invocation not in (before, None)
    wait_for(lambda: set(accepted) <= {body["n"] for body in receiver.bodies})
    arrived = [body["n"] for body in receiver.bodies]
    assert len(arrived) == len(set(arrived))
    headers = {request.headers["Authorization"] for request in receiver.requests}
    assert headers == {"first-header-91c4", "second-header-0be2"}

    assert "+WatchdogSec=45" in run.output
    for secret in ("first-token", "first-header", "second-header"):
        assert secret not in run.output
        assert secret not in hookd.host.run("journalctl")


def test_a_run_killed_before_the_restart_is_finished_by_the_next(hookd):
    before = hookd.invocation
    command = [BIN / "ansible-playbook", PLAYBOOK, "--step", *hookd.arguments(token="third-token-c81e")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=environment(), start_new_session=True, bufsize=0, **pipes) as playbook:
        # --step asks before each task, so the kill falls exactly before this one.
        while b"start or restart it" not in read_until(playbook.stdout, b"(c)ontinue: "):
            playbook.stdin.write(b"y\n")
            # Ansible repeats the question as a banner.
            read_until(playbook.stdout, b"(c)ontinue: ")
        os.killpg(playbook.pid, signal.SIGKILL)
    assert "third-token" in hookd.host.run("cat /etc/hookd/hookd.yml")
    assert hookd.invocation == before

    hookd.apply(token="third-token-c81e")
    assert hookd.invocation not in (before, None)
    assert hookd.post("/events", [], token="first-token-7f3a") == 401
    assert hookd.post("/events", [], token="third-token-c81e") == 400


def read_until(stream, ending):
    seen = b""
    while not seen.endswith(ending):
        byte = stream.read(1)
        assert byte, seen.decode()
        seen += byte
    return seen


def test_new_code_restarts_it_and_leaves_no_stale_file(hookd, tmp_path):
    collection = tmp_path / "ansible_collections/outage/recovery"
    for part in ("hookd", "meta", "playbooks", "plugins", "roles"):
        shutil.copytree(CHECKOUT / part, collection / part)
    shutil.copy(CHECKOUT / "requirements.txt", collection)
    (collection / "hookd/only_in_one_version.py").touch()
    other_version = {"ANSIBLE_COLLECTIONS_PATH": str(tmp_path)}
    find = "find /opt/hookd -name only_in_one_version.py"
    listing, first = hookd.host.run("ls /opt/hookd"), hookd.invocation

    assert hookd.attempt("--check", env=other_version).changed > 0
    assert (hookd.host.run("ls /opt/hookd"), hookd.invocation) == (listing, first)

    hookd.apply(env=other_version)
    second = hookd.invocation
    assert hookd.host.run(find).startswith(hookd.show("WorkingDirectory"))

    hookd.apply()
    assert hookd.host.run(find) == ""
    assert hookd.host.run("ls /opt/hookd") == listing
    assert len({first, second, hookd.invocation, None}) == 4


def test_a_pgmq_route_brings_psycopg(hookd, events):
    before = hookd.invocation
    jobs = {"path": "/jobs", "idempotent": True, "receiver": {"type": "pgmq", "queue": "jobs"}}
    hookd.apply(routes={"events": events, "jobs": jobs}, ansible=OLDEST_BIN)
    assert hookd.invocation not in (before, None)
    (python,) = hookd.host.run("ls /opt/hookd/venv-*/bin/python").split()
    assert python in hookd.show("ExecStart")
    assert hookd.host.run(f"runuser -u hookd -- {python} -c 'import psycopg; print(psycopg.pq.__impl__)'") == "binary\n"
    assert "amqp" not in hookd.host.run("ls /opt/hookd/venv-*/lib/*/site-packages").split()


def test_a_hookd_that_held_its_own_port_is_moved_behind_the_socket_and_to_tls(hookd, receiver):
    hookd.host.run(  # As release 1.0 left a host.
        "systemctl disable --now hookd.socket; cd /etc/systemd/system; rm hookd.socket;"
        "sed -i s/hookd.socket// hookd.service; sed -i 1d /opt/hookd/started;"
        "systemctl daemon-reload; systemctl start hookd"
    )
    assert hookd.post("/events", []) == 400
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    pem = authority.issue_cert("web1").private_key_and_cert_chain_pem.bytes().decode()
    hookd.host.run("cat > /srv/web1.pem", stdin=pem)
    run = hookd.attempt(tls_cert="/srv/web1.pem")
    assert run.ok, run.output
    assert hookd.host.run("systemctl is-active hookd.socket") == "active\n"
    assert hookd.post("/events", {"n": "secure"}, tls=trust) == 202
    wait_for(lambda: {"n": "secure"} in receiver.bodies)


def test_a_daemon_that_cannot_start_fails_the_run_with_its_log(hookd):
    run = hookd.attempt(listen="0.0.0.0:22")
    assert not run.ok
    assert "hookd is not healthy" in run.output
    assert "address already in use" in run.output.lower()


def test_as_another_user_it_drains_a_journal_and_runs_a_command_with_text_intact(hookd, receiver, tmp_path):
    odd = """/home/deploy/a b %h $HOME "q" 'r' \\n {{ 7 * 7 }} café"""
    words = ["0123", "12:30", "no", "{{ 7 * 7 }}", "%h $HOME", "a: b # c", "two\nlines", "\U0001f4e6", ""]
    entry = {"dir": "/srv/left-behind", "wing": "w", "mode": "convos", "ts": "2026-01-01T00:00:00+00:00"}
    hookd.host.run(f"runuser -u deploy -- mkdir -p {shlex.quote(odd)} /home/deploy/pending")
    hookd.host.run("runuser -u deploy -- tee /home/deploy/pending/2026-01-01.jsonl", stdin=json.dumps(entry) + "\n")
    program = (
        "import json, os, sys; writable = [os.access(path, os.W_OK) for path in ('/home/deploy', '/etc/hookd')];"
        "print(json.dumps([sys.argv[2:], json.load(sys.stdin), writable]), file=open(sys.argv[1] + '/seen', 'w'))"
    )
    note = {"type": "command", "argv": ["/usr/bin/python3", "-c", program, odd, *words]}
    mine = {"type": "palace", "url": "http://controller:8085"}
    routes = {
        **hookd.variables["hook_daemon_routes"],
        "note": {"path": "/note", "idempotent": True, "receiver": note},
        "mine": {"path": "/mine", "idempotent": True, "receiver": mine, "journal": "/home/deploy/pending"},
    }
    (tmp_path / "password").write_text("vault password")
    vaulted = VaultLib().encrypt("from-the-vault", VaultSecret(b"vault password")).decode()
    extra_yaml = (
        f"hook_daemon_routes: !unsafe {json.dumps(routes, ensure_ascii=False)}\n"
        f"hook_daemon_writable_paths: !unsafe {json.dumps([odd])}\n"
        f"hook_daemon_token: !vault {json.dumps(vaulted)}\n"
    )

    run = hookd.attempt(f"--vault-password-file={tmp_path}/password", user="deploy", extra_yaml=extra_yaml)

    assert run.ok, run.output
    assert yaml.safe_load(hookd.host.run("cat /etc/hookd/hookd.yml"))["routes"] == routes
    assert hookd.host.run("find /var/lib/hookd -not -user deploy") == ""
    assert hookd.host.run("systemd-analyze verify --recursive-errors=no hookd.service 2>&1") == ""
    assert hookd.post("/note", {"text": "hello"}, token="from-the-vault") == 202
    seen = wait_for(lambda: hookd.host.run(f"cat {shlex.quote(odd)}/seen", check=False))
    assert json.loads(seen) == [words, {"text": "hello"}, [False, False]]
    wait_for(lambda: receiver.requests)
    assert [body["dir"] for body in receiver.bodies] == ["/srv/left-behind"]


def test_a_restart_lets_a_command_in_flight_finish(hookd):
    script = "echo began >> $0/log; until [ -e $0/go ]; do sleep 0.1; done; echo ended >> $0/log"
    slow = {
        "path": "/slow",
        "idempotent": False,
        "receiver": {"type": "command", "argv": ["sh", "-c", script, "/srv/s"]},
    }
    hookd.host.run("install -d -o hookd /srv/s")
    hookd.apply(routes={**hookd.variables["hook_daemon_routes"], "slow": slow}, writable_paths=["/srv/s"])
    assert hookd.post("/slow", {}) == 202
    wait_for(lambda: hookd.host.run("cat /srv/s/log", check=False))

    before = hookd.invocation
    hookd.host.run("systemctl restart --no-block hookd")
    wait_for(lambda: "deactivating" in hookd.host.run("systemctl is-active hookd", check=False))
    hookd.host.run("sleep 17")  # Longer than the unit's TimeoutStopSec, which hookd must have extended.
    assert hookd.post("/slow", {}) == 202
    hookd.host.run("touch /srv/s/go")
    wait_for(lambda: hookd.invocation not in (before, None))

    # Had the first been cut short, it would be uncertain and block the second.
    wait_for(lambda: hookd.host.run("cat /srv/s/log").split() == ["began", "ended"] * 2)
