import fcntl
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.disks import small_disk
from tests.support.postgres import Cluster
from tests.support.rabbitmq import VirtualHost
from tests.support.rabbitmq_node import Node
from tests.support.receiver import Palace, Receiver
from tests.support.redis_server import RedisServer

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def palace():
    with Palace() as daemon:
        daemon.options = {"type": "palace", "url": daemon.url}
        yield daemon


@pytest.fixture(scope="session")
def cluster():
    with Cluster() as server:
        yield server


@pytest.fixture(params=["3", "4"], ids="rabbitmq-{}".format)
def vhost(request):
    """A virtual host of its own, on a node that all of pytest's workers share. The node ends with pytest."""
    owner = os.getppid() if "PYTEST_XDIST_WORKER" in os.environ else os.getpid()
    node = Node(request.param, int(os.environ.get("RABBITMQ_NODES_OWNER", owner))).start()
    alone = request.node.get_closest_marker("disturbs_broker")
    with node.in_use(fcntl.LOCK_EX if alone else fcntl.LOCK_SH), VirtualHost(node) as host:
        yield host


@pytest.fixture(scope="session")
def shared_redis():
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis_server(shared_redis):
    """Empty, and with its first settings."""
    yield shared_redis
    shared_redis.reset()


@pytest.fixture
def as_root():
    if os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("only root can mount a disk or act for another user")


@pytest.fixture
def disk(as_root, tmp_path):
    with small_disk(tmp_path / "disk") as path:
        yield path
