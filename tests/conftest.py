import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.disks import small_disk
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


@pytest.fixture
def as_root():
    if os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("only root can mount a disk or act for another user")


@pytest.fixture
def disk(as_root, tmp_path):
    with small_disk(tmp_path / "disk") as path:
        yield path
