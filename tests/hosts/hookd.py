"""hookd on a test host: install it as users do, post to it, and ask systemd about it."""

import http.client
import json
import re
import tempfile
from dataclasses import dataclass

from tests.hosts.host import Host
from tests.support.ansible import BIN, run_playbook
from tests.support.hookd import connect

PLAYBOOK = "outage.recovery.install_hook_daemon"
PORT = 8086


@dataclass
class Run:
    ok: bool
    changed: int
    output: str


class Hookd:
    def __init__(self, host, inventory, token):
        self.host = Host(host)
        self.inventory = inventory
        self.variables = {"hook_daemon_token": token}

    def arguments(self, extra_yaml="", **variables):
        """For `ansible-playbook`: what is installed now, with these variables on top. They go without their prefix."""
        merged = {**self.variables, **_prefixed(variables)}
        arguments = ["--inventory", self.inventory]
        for text in filter(None, (json.dumps(merged), extra_yaml)):
            with tempfile.NamedTemporaryFile("w", encoding="utf-8", delete=False) as file:
                file.write(text)
            arguments += ["--extra-vars", f"@{file.name}"]
        return arguments

    def attempt(self, *options, env=None, ansible=BIN, **variables):
        done = run_playbook(PLAYBOOK, *self.arguments(**variables), *options, env=env, ansible=ansible)
        recap = re.search(rf"^{self.host.name} +: ok=\d+ +changed=(\d+)", done.stdout, re.MULTILINE)
        assert recap, done.stdout
        return Run(done.returncode == 0, int(recap[1]), done.stdout)

    def apply(self, *options, env=None, ansible=BIN, extra_yaml="", **variables):
        """Run the playbook, which must pass. Later runs keep these variables."""
        run = self.attempt(*options, env=env, ansible=ansible, extra_yaml=extra_yaml, **variables)
        assert run.ok, run.output
        self.variables.update(_prefixed(variables))
        return run

    def post(self, path, body, token=None, tls=None):
        headers = {"X-API-Key": token or self.variables["hook_daemon_token"], "Content-Type": "application/json"}
        return self.send(path, json.dumps(body), headers, tls)

    def send(self, path, body, headers, tls=None):
        """The status of the answer, or None if there was none."""
        connection = connect(self.host.name, PORT, tls)
        try:
            connection.request("POST", path, body, headers)
            return connection.getresponse().status
        except (OSError, http.client.HTTPException):
            return None
        finally:
            connection.close()

    def show(self, name):
        return self.host.run(f"systemctl show hookd --value --property={name}").strip()

    @property
    def invocation(self):
        """Names this start of the daemon. None while it is not running."""
        lines = self.host.run("systemctl show hookd --property=SubState,InvocationID").splitlines()
        properties = dict(line.split("=") for line in lines)
        return properties["InvocationID"] if properties["SubState"] == "running" else None


def _prefixed(variables):
    return {f"hook_daemon_{name}": value for name, value in variables.items()}
