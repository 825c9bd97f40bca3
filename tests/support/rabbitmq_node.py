"""A private RabbitMQ node on 127.0.0.1, with TLS, the management API and the shovel.

A node takes long to start, so all processes that name the same owner share it. A keeper process runs it and its port
mapper, starts it again whenever it ends, and removes everything when the owner has gone.
"""

import base64
import fcntl
import http.client
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import trustme

from tests.support.waiting import free_port, wait_for

ROOT = Path(__file__).resolve().parents[2]
CONDA = ROOT / ".cache/rabbitmq-4"
# For each major version: where its start script is, and where its Erlang is.
INSTALLED = {
    "3": (Path("/usr/lib/rabbitmq/bin"), Path("/usr/lib/erlang/bin")),
    "4": (CONDA / "lib/rabbitmq/sbin", CONDA / "lib/erlang/bin"),
}
USER, PASSWORD = "admin", "admin-s3cret"
CONFIG = """
listeners.tcp.1 = 127.0.0.1:{amqp}
listeners.ssl.1 = 127.0.0.1:{tls}
ssl_options.cacertfile = {home}/ca.pem
ssl_options.certfile = {home}/server.pem
ssl_options.keyfile = {home}/server.pem
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
management.tcp.ip = 127.0.0.1
management.tcp.port = {http}
distribution.listener.interface = 127.0.0.1
default_user = {user}
default_pass = {password}
collect_statistics_interval = {statistics}
"""


class Node:
    def __init__(self, version, owner=None, statistics_ms=500):
        self.version = version
        self._owner = owner or os.getpid()
        self._statistics_ms = statistics_ms
        self.home = Path(tempfile.gettempdir(), f"outage-recovery-rabbitmq-{version}-{self._owner}")

    def __enter__(self):
        return self.start()

    def __exit__(self, *exc_info):
        os.kill(int((self.home / "keeper.pid").read_text()), signal.SIGTERM)
        wait_for(lambda: not self.home.exists())

    def start(self):
        if not (INSTALLED[self.version][0] / "rabbitmq-server").exists():
            raise RuntimeError(f"RabbitMQ {self.version} is not installed. Run `make system-packages rabbitmq`.")
        self.home.mkdir(mode=0o700, exist_ok=True)
        with self.locked("start", fcntl.LOCK_EX):
            if not (self.home / "ports.json").exists():
                self._configure()
                keeper = [sys.executable, "-m", __name__, self.version, str(self._owner)]
                with open(self.home / "output", "w") as log:
                    subprocess.run(keeper, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)
        self.ports = json.loads((self.home / "ports.json").read_text())
        self.management_url = f"http://127.0.0.1:{self.ports['http']}"
        with self.in_use(fcntl.LOCK_SH):
            self.wait_until_up()
        return self

    @contextmanager
    def in_use(self, mode):
        """Whoever waits for the node holds the turn, so one who needs it alone is not overtaken for ever."""
        with ExitStack() as stack:
            with self.locked("turn", fcntl.LOCK_EX):
                stack.enter_context(self.locked("use", mode))
            yield

    @contextmanager
    def locked(self, name, mode):
        with open(self.home / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, mode)
            yield

    def api(self, method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.ports["http"], timeout=60)
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        try:
            connection.request(method, f"/api/{path}", None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            text = reply.read()
        finally:
            connection.close()
        if reply.status >= 300:
            raise OSError(f"{method} {path}: {reply.status} {text}")
        return json.loads(text or "null")

    def call(self, expression):
        """Call `module function [arguments]` inside the node, which is far quicker than rabbitmqctl."""
        address = f"127.0.0.1:{self.ports['distribution']}"
        cookie = (self.home / ".erlang.cookie").read_text().strip()
        command = [INSTALLED[self.version][1] / "erl_call", "-address", address, "-R", "-c", cookie, "-a", expression]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    @contextmanager
    def alarm(self, resource="memory"):
        name = f"{{resource_limit, {resource}, 'rabbit@localhost'}}"
        self.call(f"rabbit_alarm set_alarm [{{{name}, []}}]")
        try:
            yield
        finally:
            self.call(f"rabbit_alarm clear_alarm [{name}]")

    def restart(self, crash):
        pid = int((self.home / "pid").read_text())
        os.kill(pid, signal.SIGKILL if crash else signal.SIGTERM)
        wait_for(lambda: not Path(f"/proc/{pid}").exists())
        self.wait_until_up()

    def wait_until_up(self):
        def up():
            with suppress(OSError, http.client.HTTPException):
                return self.api("GET", f"health/checks/port-listener/{self.ports['amqp']}")
            return select.select([], [], [], 0.2)[0]

        try:
            wait_for(up, timeout=240)
        except AssertionError:
            raise RuntimeError(f"RabbitMQ did not start:\n{(self.home / 'output').read_text()[-3000:]}") from None

    def _configure(self):
        ports = {}
        while len(set(ports.values())) < 5:
            ports = {name: free_port() for name in ("amqp", "tls", "http", "distribution", "mapper")}
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.home / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.home / "server.pem")
        authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(self.home / "client.pem")
        settings = {"home": self.home, "user": USER, "password": PASSWORD, "statistics": self._statistics_ms}
        (self.home / "rabbitmq.conf").write_text(CONFIG.format(**ports, **settings))
        (self.home / "plugins").write_text("[rabbitmq_management,rabbitmq_shovel].")
        (self.home / "ports.json").write_text(json.dumps(ports))


def keep(version, owner):
    home = Node(version, owner).home
    scripts, erlang = INSTALLED[version]
    ports = json.loads((home / "ports.json").read_text())
    environment = {
        "PATH": f"{erlang}:/usr/bin:/bin",
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(ports["mapper"]),
        "RABBITMQ_CONF_ENV_FILE": str(home / "no-env.conf"),
        "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(home / "data"),
        "RABBITMQ_LOG_BASE": str(home / "log"),
        "RABBITMQ_PID_FILE": str(home / "pid"),
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_DIST_PORT": str(ports["distribution"]),
        # Without the first three, idle schedulers spin.
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none +stbt u "
        "-kernel inet_dist_use_interface {127,0,0,1}",
    }

    def start(*command):
        return subprocess.Popen(command, env=environment, cwd=home, start_new_session=True)

    (home / "keeper.pid").write_text(str(os.getpid()))
    signal.signal(signal.SIGTERM, lambda *dummy: sys.exit())
    mapper, server = start(erlang / "epmd"), start(scripts / "rabbitmq-server")
    try:
        while Path(f"/proc/{owner}/exe").exists():  # A process that has ended has none, even before it is reaped.
            time.sleep(0.2)
            if server.poll() is not None:
                server = start(scripts / "rabbitmq-server")
    finally:
        for process in (server, mapper):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__" and os.fork() == 0:
    os.setsid()
    keep(sys.argv[1], int(sys.argv[2]))
