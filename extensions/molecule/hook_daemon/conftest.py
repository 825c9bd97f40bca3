"""The tests share one host, which converge.yml has set up. They run in the order of their files' numbers."""

from pathlib import Path

import pytest

from tests.hosts import CONTROLLER
from tests.hosts.hookd import Hookd
from tests.support.receiver import Receiver


@pytest.fixture(scope="session")
def hookd():
    return Hookd("web1", Path(__file__).with_name("inventory.yml"), token="first-token-7f3a")


@pytest.fixture
def receiver():
    with Receiver(host=CONTROLLER, port=8085) as server:
        yield server


@pytest.fixture
def events():
    """A route to `receiver` on which nothing may arrive twice."""
    return {
        "path": "/events",
        "idempotent": False,
        "receiver": {"type": "http", "url": "http://controller:8085/events"},
    }
