import pytest
from hypothesis import HealthCheck, settings

from tests.support.postgres import Cluster
from tests.support.receiver import Receiver

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="session")
def cluster():
    with Cluster() as server:
        yield server
