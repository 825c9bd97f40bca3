"""Oban's own table, with a worker in SQL. `tests/integration/job_tables` has the real workers of all frameworks."""

import itertools
import json
from contextlib import contextmanager
from functools import cache

from ansible_collections.outage.recovery.plugins.module_utils import _jobs_options as records
from ansible_collections.outage.recovery.plugins.module_utils._job_tables import driver
from tests.contract.rig import WORK, Rig
from tests.support.job_tables import App

ADD = """
INSERT INTO oban_jobs (id, state, queue, worker, args, meta, attempt, max_attempts, errors, discarded_at)
OVERRIDING SYSTEM VALUE VALUES (%s, %s, %s, %s, %s, %s, %s, 1, %s, timezone('UTC', now()) - %s * interval '1 s')"""
RUN = """
UPDATE oban_jobs SET state = %(state)s::oban_job_state, attempt = attempt + 1, attempted_at = timezone('UTC', now()),
    discarded_at = CASE WHEN %(state)s = 'discarded' THEN timezone('UTC', clock_timestamp()) END
WHERE state = 'available' AND queue = 'work' RETURNING id"""


class Killed(BaseException):
    pass


@cache
def shared_app(cluster):
    return App.after_outage(cluster, "oban")


class JobTablesRig(Rig):
    modules = "jobs"
    flushes_live_jobs = False
    options = {
        "info": records.JobsInfo,
        "export": records.JobsExport,
        "replay": records.JobsReplay,
        "flush": records.JobsFlush,
        "restore": records.JobsRestore,
    }

    def __init__(self, request):
        super().__init__(request)
        self._database = shared_app(request.getfixturevalue("cluster")).database
        self._sql = self.cleanup.enter_context(self._database.connect()).execute
        self._sql("DELETE FROM oban_jobs; DROP SCHEMA IF EXISTS outage_recovery CASCADE")
        self._steps_left = None

    def connect(self, options, seconds_left):
        connected = driver.JobTablesDriver(options, seconds_left)
        if self._steps_left is not None:
            self._cut_off(connected._database)
        return connected

    def settings(self, operation):
        return {"url": self._database.dsn}

    def add_failed(self, jobs):
        for job in jobs:
            self._add(job, "discarded", [{"attempt": 1, "error": job.error}], job.failed_ago)

    def add_live(self, jobs):
        for job in jobs:
            self._add(job, "available", [], None)

    def live_jobs(self, queue=WORK):
        return self._sql("SELECT id, args FROM oban_jobs WHERE state = 'available' AND queue = %s", [queue]).fetchall()

    def failed(self, queue=WORK):
        rows = self._sql("SELECT id FROM oban_jobs WHERE state = 'discarded' AND queue = %s ORDER BY id", [queue])
        return [number for (number,) in rows]

    def work(self, succeeds):
        return [number for (number,) in self._sql(RUN, {"state": "completed" if succeeds else "discarded"})]

    def interrupt(self, step, operation, **options):
        self._steps_left = itertools.count(step - 1, -1)
        try:
            self.ok(operation, **options)
        except Killed:
            return True
        finally:
            self._steps_left = None
        return False

    def id_of(self, number):
        return str(number)

    def payload(self, data):
        return data

    def path(self, key):
        return key

    def _add(self, job, state, errors, failed_ago):
        texts = (json.dumps(job.data), json.dumps(job.headers))
        self._sql(ADD, [job.number, state, job.queue, job.name, *texts, len(errors), json.dumps(errors), failed_ago])

    def _cut_off(self, database):
        """Only a commit writes. The connection is dropped just before one, or just after it."""
        transaction = database.transaction

        def step(write):
            if write and next(self._steps_left) == 0:
                database.close()
                raise Killed

        @contextmanager
        def interrupted(write=False, **options):
            with transaction(write, **options):
                yield
                step(write)
            step(write)

        database.transaction = interrupted
