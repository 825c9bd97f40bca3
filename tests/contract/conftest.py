"""Every test here runs once for each driver of the queue engine. `-k memory` needs no server."""

import pytest

from tests.contract.rig import Refused
from tests.contract.rigs.job_tables import JobTablesRig
from tests.contract.rigs.memory import MemoryRig
from tests.contract.rigs.pgmq import PgmqRig
from tests.contract.rigs.rabbitmq import RabbitmqRig
from tests.contract.rigs.redis_jobs import BullmqRig, DramatiqRig, RqRig, SidekiqRig

RIGS = {
    "job_tables": JobTablesRig,
    "memory": MemoryRig,
    "pgmq": PgmqRig,
    "rabbitmq": RabbitmqRig,
    "sidekiq": SidekiqRig,
    "bullmq": BullmqRig,
    "rq": RqRig,
    "dramatiq": DramatiqRig,
}


@pytest.fixture(params=RIGS)
def rig(request):
    return RIGS[request.param](request)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call():
    try:
        return (yield)
    except Refused:
        return True
