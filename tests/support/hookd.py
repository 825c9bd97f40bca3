"""hookd as a process of its own on loopback."""

import http.client
import json
import os
import subprocess
from pathlib import Path

import yaml

from tests.support.ansible import COLLECTIONS, HOST_PYTHON
from tests.support.waiting import free_port, wait_for

COMMAND = [HOST_PYTHON, "-m", "ansible_collections.outage.recovery.hookd"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(COLLECTIONS)}


def connect(host, port, tls=None):
    if tls:
        return http.client.HTTPSConnection(host, port, timeout=60, context=tls)
    return http.client.HTTPConnection(host, port, timeout=60)


class Hookd:
    """Its configuration and log go into `home`, and so does its state unless `state_dir` is among the settings."""

    def __init__(self, home, routes, env=None, prefix=(), trust=None, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.config = {"listen": f"127.0.0.1:{self.port}", "state_dir": f"{home}/state", "routes": routes}
        self.config.update({"metrics_token": "for-prometheus", **settings})
        self.config = {name: value for name, value in self.config.items() if value is not None}
        self.state = Path(self.config["state_dir"])
        self.file = Path(home, "hookd.yml")
        self.log = Path(home, "hookd.log")
        self.process = None
        self.trust = trust  # The client's TLS context, for a hookd with `tls_cert`.
        self._env = env or {}
        self._prefix = prefix

    def write_config(self):
        self.file.write_text(yaml.safe_dump(self.config), encoding="utf-8")

    def launch(self):
        self.write_config()
        with self.log.open("a") as log:
            command = [*self._prefix, *COMMAND, "--config", self.file]
            self.process = subprocess.Popen(command, stderr=log, env={**ENVIRONMENT, **self._env})

    def start(self):
        self.launch()
        try:
            wait_for(self._answers)
        except AssertionError:
            self.kill()
            raise
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text(encoding="utf-8")
        try:
            return self.request("GET", "/_hookd/health")[0] == 200
        except OSError:
            return False

    def stop(self):
        self.process.terminate()
        assert self.process.wait() == 0

    def kill(self, *exc_info):
        self.process.kill()
        self.process.wait()

    __enter__ = start
    __exit__ = kill

    def request(self, method, path, body=None, headers=None):
        """Returns the status, the body and the headers."""
        connection = connect("127.0.0.1", self.port, self.trust)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read(), response.headers
        finally:
            connection.close()

    def post(self, path, body, headers=None):
        """Post a hook with the right token, and return the status."""
        token = {"X-API-Key": self.config["token"]} if "token" in self.config else {}
        raw = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.request("POST", path, raw, {**token, **(headers or {})})[0]

    def _monitored(self, page):
        bearer = {"Authorization": f"Bearer {self.config['metrics_token']}"}
        return self.request("GET", f"/_hookd/{page}", None, bearer)[1].decode()

    def health(self):
        return json.loads(self._monitored("health"))

    def metrics(self):
        lines = self._monitored("metrics").splitlines()
        return {line.split()[0]: float(line.split()[1]) for line in lines if not line.startswith("#")}

    def gauge(self, name, route):
        return self.metrics().get(f'hookd_{name}{{route="{route}"}}')

    def peak_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text(encoding="utf-8")
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
