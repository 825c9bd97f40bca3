"""The four frameworks on Redis. Their real workers are in `tests/integration/redis_jobs`."""

import itertools

from ansible_collections.outage.recovery.plugins.module_utils import _jobs_options as options
from ansible_collections.outage.recovery.plugins.module_utils._redis_jobs import driver, server
from ansible_collections.outage.recovery.plugins.module_utils._redis_jobs.frameworks import installation
from tests.contract.rig import WORK, Rig
from tests.support import redis_jobs


class Killed(BaseException):
    pass


class RedisRig(Rig):
    flushes_live_jobs = False
    options = {
        "info": options.JobsInfo,
        "export": options.JobsExport,
        "replay": options.JobsReplay,
        "flush": options.JobsFlush,
        "restore": options.JobsRestore,
    }

    def __init__(self, request):
        super().__init__(request)
        self._server, self._patch = request.getfixturevalue("redis_server"), request.getfixturevalue("monkeypatch")
        self._patch.setattr(installation, "_LONGEST_POLL", 0)
        self._jobs = self.kind(self._server.client)
        for queue in (WORK, "other"):
            self._jobs.declare(queue)

    def connect(self, options, seconds_left):
        return driver.RedisDriver(options, seconds_left)

    def settings(self, operation):
        own = {"canary_settle": 0.05} if operation == "replay" else {}
        return {"url": self._server.url, "framework": self.kind.name, **own}

    def add_failed(self, jobs):
        self._jobs.add_failed(jobs)

    def add_live(self, jobs):
        for job in jobs:
            self._jobs.add_live(job)

    def live_jobs(self, queue=WORK):
        return self._jobs.live_calls(queue)

    def failed(self, queue=WORK):
        return self._jobs.failed(queue)

    def work(self, succeeds):
        return self._jobs.work(WORK, succeeds)

    def interrupt(self, step, operation, **options):
        steps, ask = itertools.count(1), server.Server.ask

        def ask_or_die(connection, *command):
            if command[0] == "EVAL" and next(steps) == step:
                raise Killed
            reply = ask(connection, *command)
            if command[0] == "EVAL" and next(steps) == step:
                raise Killed
            return reply

        with self._patch.context() as patch:
            patch.setattr(server.Server, "ask", ask_or_die)
            try:
                self.ok(operation, **options)
            except Killed:
                return True
        return False


class SidekiqRig(RedisRig):
    kind = redis_jobs.SidekiqJobs
    modules = "jobs"


class BullmqRig(RedisRig):
    kind = redis_jobs.BullmqJobs


class RqRig(RedisRig):
    kind = redis_jobs.RqJobs


class DramatiqRig(RedisRig):
    kind = redis_jobs.DramatiqJobs
