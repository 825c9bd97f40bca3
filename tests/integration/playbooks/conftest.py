import sys

import pytest

from tests.support.fleet import Fleet, Service
from tests.support.hookd import Hookd
from tests.support.queues import Queue
from tests.support.stores import copy_sample, http
from tests.support.waiting import wait_for


@pytest.fixture
def fleet(tmp_path, request):
    """A test that is marked `pastes` must really have run those commands. test_printed_commands.py relies on it."""
    made, failures = Fleet(tmp_path), request.session.testsfailed
    yield made
    promised = {topic for marker in request.node.iter_markers("pastes") for topic in marker.args}
    assert promised <= made.pasted or request.session.testsfailed > failures


@pytest.fixture
def billing(cluster, fleet):
    fleet.variables["ansible_python_interpreter"] = sys.executable  # It has psycopg.
    database = cluster.create_database()
    yield Queue(database, "billing")
    database.drop()


@pytest.fixture
def ledger(fleet):
    """The sample ledger, on web1."""
    return copy_sample("ledger", fleet.add("web1")) / "state"


@pytest.fixture
def wake(fleet, ledger):
    service = Service(fleet, ledger)
    service.do("start")
    yield service
    service.do("stop")


@pytest.fixture
def hookd(fleet, receiver):
    """On web1, with one route on which nothing may arrive twice."""
    routes = {"notify": {"path": "/notify", "idempotent": False, "backoff_max": 1, "receiver": http(receiver)}}
    with Hookd(fleet.home, routes) as daemon:
        fleet.add("web1", hookd=str(daemon.state))
        wait_for((daemon.state / "notify/ledger.lock").exists)  # The last file that its start makes.
        yield daemon
