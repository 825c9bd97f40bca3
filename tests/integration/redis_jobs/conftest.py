import json

import pytest
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._jobs_connect import connect
from ansible_collections.outage.recovery.plugins.module_utils._queues import operations
from tests.contract.rigs.redis_jobs import RedisRig


class Tasks:
    """Calls what the modules call, without the start of a process. A task that fails has `msg`."""

    def __init__(self, url):
        self.url = url

    def options(self, operation, **given):
        everywhere = {"all_queues": True} if operation not in ("info", "restore") and "queues" not in given else {}
        kind = RedisRig.options[operation]
        checked = ArgumentSpecValidator(kind.spec()).validate({"url": self.url, **everywhere, **given})
        assert not checked.error_messages
        return kind.of(checked.validated_parameters)

    def attempt(self, operation, check=False, **given):
        try:
            result = getattr(operations, operation)(connect, self.options(operation, **given), check)
        except RecoveryError as error:
            result = {**error.result, "msg": str(error)}
        return json.loads(json.dumps(result, ensure_ascii=False).encode())

    def __call__(self, operation, **given):
        result = self.attempt(operation, **given)
        assert "msg" not in result, result["msg"]
        return result

    def error(self, operation, **given):
        return self.attempt(operation, **given)["msg"]

    def fates(self, receipt):
        with operations.connected(connect, self.options("info")) as driver:
            return driver.follow_up(receipt)


@pytest.fixture
def task(redis_server):
    return Tasks(redis_server.url)
