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
# For each major version: the conda environment that has it, or None for Debian's. `make matrix` names another 3.
_PREFIXES = {"3": os.environ.get("RABBITMQ_3_PREFIX"), "4": ROOT / ".cache/rabbitmq-4"}
# Where its start script is, and where its Erlang is.
INSTALLED = {
    version: (Path(prefix, "lib/rabbitmq/sbin"), Path(prefix, "lib/erlang/bin"))
    if prefix
    else (Path("/usr/lib/rabbitmq/bin"), Path("/usr/lib/erlang/bin"))
    for version, prefix in _PREFIXES.items()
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
COOKIE = "only-for-tests-on-loopback"


class Node:
    def __init__(self, version, owner=None, statistics_ms=500, name="rabbit", peers=(), mapper=None):
        """The nodes of a cluster have the names of all as `peers`, and one port `mapper`."""
        self.version, self.name = version, name
        self._peers, self._mapper = peers, mapper
        self._owner = owner or os.getpid()
        self._statistics_ms = statistics_ms
        self.home = Path(tempfile.gettempdir(), f"outage-recovery-{name}mq-{version}-{self._owner}")

    def __enter__(self):
        return self.start()

    def __exit__(self, *exc_info):
        os.kill(int((self.home / "keeper.pid").read_text()), signal.SIGTERM)
        wait_for(lambda: not self.home.exists())

    def start(self):
        self.launch()
        with self.in_use(fcntl.LOCK_SH):
            self.wait_until_up()
        return self

    def launch(self):
        if not (INSTALLED[self.version][0] / "rabbitmq-server").exists():
            raise RuntimeError(f"RabbitMQ {self.version} is not installed. Run `make system-packages rabbitmq`.")
        self.home.mkdir(mode=0o700, exist_ok=True)
        with self.locked("start", fcntl.LOCK_EX):
            if not (self.home / "ports.json").exists():
                self._configure()
                keeper = [sys.executable, "-m", __name__, self.version, str(self._owner), self.name]
                with open(self.home / "output", "w") as log:
                    subprocess.run(keeper, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)
        self.ports = json.loads((self.home / "ports.json").read_text())
        self.management_url = f"http://127.0.0.1:{self.ports['http']}"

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
        command = [INSTALLED[self.version][1] / "erl_call", "-address", address, "-R", "-c", COOKIE, "-a", expression]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def restart_queue(self, vhost, queue):
        """A classic queue starts anew from its files, as after a crash of its node, while all connections stay."""
        name = f'{{resource, <<"{vhost}">>, queue, <<"{queue}">>}}'
        address = f"127.0.0.1:{self.ports['distribution']}"
        command = [INSTALLED[self.version][1] / "erl_call", "-address", address, "-R", "-c", COOKIE, "-e"]
        find = f"P = amqqueue:get_pid(element(2, rabbit_amqqueue:lookup({name})))"

        def evaluate(program):
            return subprocess.run(command, input=f"{program}.\n", capture_output=True, text=True, check=True).stdout

        assert "true" in evaluate(f"{find}, exit(P, kill)")
        wait_for(lambda: "{ok, true}" in evaluate(f"{find}, is_process_alive(P)"))

    @contextmanager
    def alarm(self, resource="memory"):
        name = f"{{resource_limit, {resource}, '{self.name}@localhost'}}"
        self.call(f"rabbit_alarm set_alarm [{{{name}, []}}]")
        try:
            yield
        finally:
            self.call(f"rabbit_alarm clear_alarm [{name}]")

    def stop(self, crash=True):
        """It stays down until `revive`."""
        (self.home / "down").touch()
        pid = int((self.home / "pid").read_text())
        os.kill(pid, signal.SIGKILL if crash else signal.SIGTERM)
        wait_for(lambda: not Path(f"/proc/{pid}/exe").exists())

    def revive(self):
        (self.home / "down").unlink(missing_ok=True)

    def restart(self, crash):
        self.stop(crash)
        self.revive()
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
        ports["mapper"] = self._mapper or ports["mapper"]
        (self.home / ".erlang.cookie").write_text(COOKIE)
        (self.home / ".erlang.cookie").chmod(0o400)
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.home / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.home / "server.pem")
        authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(self.home / "client.pem")
        settings = {"home": self.home, "user": USER, "password": PASSWORD, "statistics": self._statistics_ms}
        peers = [
            f"cluster_formation.classic_config.nodes.{n} = {peer}@localhost\n" for n, peer in enumerate(self._peers)
        ]
        (self.home / "rabbitmq.conf").write_text(CONFIG.format(**ports, **settings) + "".join(peers))
        (self.home / "plugins").write_text("[rabbitmq_management,rabbitmq_shovel].")
        (self.home / "ports.json").write_text(json.dumps(ports))


class NodeCluster:
    """Three nodes. A queue lives on, or is led from, the node through which it was declared."""

    def __init__(self, version="4"):
        names, mapper = ("one", "two", "three"), free_port()
        self.nodes = [Node(version, name=name, peers=names, mapper=mapper) for name in names]

    def __enter__(self):
        with ExitStack() as stack:
            for node in self.nodes:
                node.launch()
                stack.push(node)
            self.heal()
            self._start_stream_coordinator()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exc_info):
        self._stack.close()

    def _start_stream_coordinator(self):
        """The first stream starts it. A node that crashes just after that comes back without its share of it."""
        self.nodes[0].api("PUT", "queues/%2F/first", {"durable": True, "arguments": {"x-queue-type": "stream"}})
        time.sleep(5)

    def heal(self):
        for node in self.nodes:
            node.revive()
        for node in self.nodes:
            node.wait_until_up()
        for node in self.nodes:
            wait_for(lambda node=node: node.call("rabbit_nodes list_running []").count("@localhost") == 3)


def keep(version, owner, name):
    home = Node(version, owner, name=name).home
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
        "RABBITMQ_NODENAME": f"{name}@localhost",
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
            if server.poll() is not None and not (home / "down").exists():
                server = start(scripts / "rabbitmq-server")
    finally:
        for process in (server, mapper):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__" and os.fork() == 0:
    os.setsid()
    keep(sys.argv[1], int(sys.argv[2]), sys.argv[3])
