"""The parts of the incident: receivers that can stall, traffic, a Remoulade application, and the person on call."""

import itertools
import json
import threading
import time
from pathlib import Path

import pytest

from tests.hosts import CONTROLLER
from tests.hosts.hookd import Hookd
from tests.support.ansible import BIN
from tests.support.fleet import Fleet
from tests.support.postgres import Cluster
from tests.support.receiver import MINED, Receiver
from tests.support.remoulade_rig import Remoulade
from tests.support.waiting import wait_for

INVENTORY = Path(__file__).with_name("inventory.yml")


class Stalling(Receiver):
    """It can keep one request in flight: that has arrived, and its sender does not know."""

    def __init__(self, port):
        super().__init__(self._answer, host=CONTROLLER, port=port)
        self._wanted = None
        self.stalled, self.go_on = threading.Event(), threading.Event()

    def stall(self, wanted):
        self.stalled, self.go_on, self._wanted = threading.Event(), threading.Event(), wanted

    def await_stall(self):
        wait_for(self.stalled.is_set, timeout=180)

    def _answer(self, request):
        if self._wanted and self._wanted(request.body):
            self._wanted = None
            self.stalled.set()
            self.go_on.wait(180)
        return MINED


class Traffic:
    """Posts to both routes of every host, and notes which hooks got a 202."""

    def __init__(self, hosts):
        self.accepted = {"/mine": set(), "/notify": set()}
        self._ended = threading.Event()
        self._threads = [threading.Thread(target=self._post, args=(host,), daemon=True) for host in hosts]
        for thread in self._threads:
            thread.start()

    def _post(self, host):
        hookd = Hookd(host, INVENTORY, token="hook-token-5c1e")
        for number in itertools.count():
            for path, accepted in self.accepted.items():
                name = f"/srv/{host}/hook-{number}"
                if hookd.post(path, {"dir": name, "wing": "atlas", "mode": "convos"}) in (200, 202):
                    accepted.add(name)
            if self._ended.wait(0.3):
                return

    def stop(self):
        self._ended.set()
        for thread in self._threads:
            thread.join()


class OnCall(Fleet):
    """Runs the playbooks on the scenario's inventory, and keeps a log of the incident."""

    started = time.monotonic()

    def command(self, playbook, *options, **variables):
        print(f"[{time.monotonic() - self.started:3.0f} s] {playbook} {' '.join(options)}", flush=True)
        extra = json.dumps({f"recovery_{name}": value for name, value in variables.items()})
        return [BIN / "ansible-playbook", "-i", INVENTORY, f"outage.recovery.{playbook}", *options, "-e", extra]


@pytest.fixture
def palace():
    with Stalling(8085) as receiver:
        yield receiver


@pytest.fixture
def inbox():
    """Takes the hooks and the notes that must never arrive twice."""
    with Stalling(8087) as receiver:
        yield receiver


@pytest.fixture
def traffic(palace, inbox):
    hooks = Traffic(("web1", "web2", "web3"))
    yield hooks
    hooks.stop()


@pytest.fixture
def app():
    with Cluster(listen=CONTROLLER) as cluster, Remoulade(cluster.create_database(partman=True)) as rig:
        yield rig


@pytest.fixture
def on_call(app, tmp_path):
    person = OnCall(tmp_path)
    person.env.update(INCIDENT_DSN=app.database.dsn_for("postgres", "controller"), ANSIBLE_TIMEOUT="3")
    return person
