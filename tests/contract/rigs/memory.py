"""The engine's own logic, on the driver in memory."""

import itertools
import time

from ansible_collections.outage.recovery.plugins.module_utils._queues import options
from ansible_collections.outage.recovery.plugins.module_utils._queues.messages.message import Message
from tests.contract.memory_driver import FAILED, LIVE, SUCCEEDED, MemoryDriver, Row, Store
from tests.contract.rig import WORK, Rig, dramatiq_body, read_dramatiq_body


class Killed(BaseException):
    pass


class MemoryRig(Rig):
    options = {
        "info": options.InfoOptions,
        "export": options.ExportOptions,
        "replay": options.ReplayOptions,
        "flush": options.FlushOptions,
        "restore": options.RestoreOptions,
    }

    def __init__(self, request):
        super().__init__(request)
        self._store = Store([WORK, "other"])

    def connect(self, options, seconds_left):
        return MemoryDriver(self._store)

    def settings(self, operation):
        return {}

    def add_failed(self, jobs):
        for job in jobs:
            message = Message(dramatiq_body(job, failed=True), job.headers, {})
            self._store.rows.append(Row(job.queue, message, FAILED, time.time() - job.failed_ago))

    def add_live(self, jobs):
        self._store.rows += [Row(job.queue, Message(dramatiq_body(job), job.headers, {}), LIVE) for job in jobs]

    def live_jobs(self, queue=WORK):
        return [read_dramatiq_body(row.message.body) for row in self._store.find([queue], LIVE).values()]

    def failed(self, queue=WORK):
        return sorted(read_dramatiq_body(row.message.body)[0] for row in self._store.find([queue], FAILED).values())

    def work(self, succeeds):
        rows = self._store.find([WORK], LIVE).values()
        for row in rows:
            row.state, row.failed_at = (SUCCEEDED, None) if succeeds else (FAILED, time.time())
        return [read_dramatiq_body(row.message.body)[0] for row in rows]

    def interrupt(self, step, operation, **options):
        steps = itertools.count(1)

        def on_step():
            if next(steps) == step:
                raise Killed

        self._store.on_step = on_step
        try:
            self.ok(operation, **options)
        except Killed:
            return True
        finally:
            self._store.on_step = lambda: None
        return False
