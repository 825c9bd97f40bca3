"""The service as converge.yml left it."""

from tests.support.senders import github
from tests.support.waiting import wait_for


def test_a_hook_needs_the_token_and_reaches_the_receiver(hookd, receiver):
    assert hookd.post("/events", {"n": "stranger"}, token="wrong") == 401
    assert hookd.post("/events", {"n": "first"}) == 202
    wait_for(lambda: receiver.requests)
    assert receiver.bodies == [{"n": "first"}]
    assert receiver.requests[0].headers["Authorization"] == "first-header-91c4"


def test_a_webhook_is_verified_and_arrives_whole_and_once(hookd, receiver):
    body = bytes(range(256)) * 4096
    headers = github("first-secret-2e6b", body)
    assert hookd.send("/github", body + b"!", headers) == 401
    assert [hookd.send("/github?a=1", body, headers) for dummy in range(2)] == [200, 200]
    wait_for(lambda: receiver.requests and not hookd.host.run("ls /var/lib/hookd/github/bodies"))
    (request,) = receiver.requests
    assert (request.path, request.raw) == ("/github?a=1", body)
    assert {name: request.headers[name] for name in headers} == headers


def test_it_is_enabled_and_runs_as_a_system_user(hookd):
    assert hookd.show("UnitFileState") == "enabled"
    assert hookd.host.run(f"ps -o user= -p {hookd.show('MainPID')}") == "hookd\n"
    assert 0 < int(hookd.host.run("id -u hookd")) < 1000


def test_other_users_can_read_neither_secrets_nor_hooks(hookd):
    search = "grep -rlsE 'first-(token|header|secret)' /etc /opt /var/lib/hookd /var/log /run/log /home /tmp || true"
    assert hookd.host.run(search) == "/etc/hookd/hookd.yml\n"
    assert hookd.host.run("runuser -u deploy -- find /etc/hookd/hookd.yml /var/lib/hookd -prune -readable") == ""


def test_the_daemon_cannot_change_its_own_code(hookd):
    assert hookd.host.run("runuser -u hookd -- find /opt/hookd /etc/hookd -writable") == ""


def test_systemd_finds_the_unit_sound_and_hardened(hookd):
    assert hookd.host.run("systemd-analyze verify --recursive-errors=no hookd.service hookd.socket 2>&1") == ""
    assert " OK" in hookd.host.run("systemd-analyze security --threshold=25 hookd.service").splitlines()[-1]


def test_psycopg_is_left_out_without_a_pgmq_route(hookd):
    packages = hookd.host.run("ls /opt/hookd/venv-*/lib/*/site-packages").split()
    assert "aiohttp" in packages
    assert "psycopg" not in packages


def test_after_sigkill_it_comes_back_and_delivers_what_it_had_accepted(hookd, receiver):
    receiver.stop()
    assert [hookd.post("/facts", {"n": n}) for n in range(10)] == [202] * 10
    before = hookd.invocation
    hookd.host.run(f"kill -KILL {hookd.show('MainPID')}")
    wait_for(lambda: hookd.invocation not in (before, None))
    receiver.start()
    wait_for(lambda: len(receiver.requests) >= 10)
    assert sorted(body["n"] for body in receiver.bodies) == list(range(10))


def test_the_watchdog_replaces_a_daemon_that_hangs(hookd, receiver):
    before = hookd.invocation
    hookd.host.run(f"kill -STOP {hookd.show('MainPID')}")
    wait_for(lambda: hookd.invocation not in (before, None))
    assert "Watchdog timeout" in hookd.host.run("journalctl --unit=hookd")
    assert hookd.post("/events", {"n": "awake"}) == 202
    wait_for(lambda: {"n": "awake"} in receiver.bodies)
