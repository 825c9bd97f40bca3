"""Replays, flushes and restores of all four job tables of one database are killed, and the server crashes, while jobs
keep failing, a worker fails a third of them again, and another host replays too.

The tables are the frameworks' own. The worker is SQL, so that it can count in the transaction in which a job succeeds.
"""

from collections import Counter
from itertools import count

from tests.chaos.pgmq import PgmqTrial
from tests.chaos.trial import Verdict
from tests.support.job_tables import TABLES, App
from tests.support.postgres import Cluster

SET_UP = """
CREATE TABLE owed (n serial); CREATE TABLE ran (n int);
INSERT INTO graphile_worker._private_tasks (identifier) VALUES ('work')"""
_NEW = "WITH new AS (INSERT INTO owed SELECT FROM generate_series(1, 3) RETURNING jsonb_build_object('n', n) AS args)"
FAIL_JOBS = f"""
{_NEW} INSERT INTO oban_jobs (state, queue, worker, args, attempt, max_attempts, discarded_at)
SELECT 'discarded', 'work', 'Charge', args, 1, 1, timezone('UTC', now()) FROM new;
{_NEW} INSERT INTO pgboss.job (name, state, data, completed_on) SELECT 'work', 'failed', args, now() FROM new;
{_NEW} INSERT INTO graphile_worker._private_jobs (task_id, payload, attempts, max_attempts)
SELECT 1, args, 1, 1 FROM new;
{_NEW} INSERT INTO procrastinate_jobs (queue_name, task_name, args, status) SELECT 'work', 'charge', args, 'failed'
FROM new"""
FAIL_AGAIN = """
UPDATE oban_jobs SET state = 'discarded', discarded_at = timezone('UTC', now())
WHERE state = 'available' AND random() < 0.3;
UPDATE pgboss.job SET state = 'failed', completed_on = now() WHERE state = 'retry' AND random() < 0.3;
UPDATE graphile_worker._private_jobs SET attempts = 1, run_at = greatest(now(), run_at) + exp(1) * interval '1 s'
WHERE attempts = 0 AND random() < 0.3;
UPDATE procrastinate_jobs SET status = 'doing' WHERE status = 'todo' AND random() < 0.3;
UPDATE procrastinate_jobs SET status = 'failed' WHERE status = 'doing';"""
WORK = """
WITH a AS (UPDATE oban_jobs SET state = 'completed' WHERE state = 'available' RETURNING args),
    b AS (UPDATE pgboss.job SET state = 'completed' WHERE state = 'retry' RETURNING data),
    c AS (DELETE FROM graphile_worker._private_jobs WHERE attempts = 0 RETURNING payload::jsonb),
    d AS (UPDATE procrastinate_jobs SET status = 'succeeded' WHERE status = 'todo' RETURNING args)
INSERT INTO ran SELECT (args ->> 'n')::int FROM (TABLE a UNION ALL TABLE b UNION ALL TABLE c UNION ALL TABLE d) done"""
UNFINISHED = """
SELECT (args ->> 'n')::int FROM (
    SELECT args FROM oban_jobs WHERE state <> 'completed'
    UNION ALL SELECT data FROM pgboss.job WHERE state <> 'completed'
    UNION ALL SELECT payload::jsonb FROM graphile_worker._private_jobs
    UNION ALL SELECT args FROM procrastinate_jobs WHERE status <> 'succeeded'
) jobs"""


class JobTablesTrial(PgmqTrial):
    """It has the faults of the trial of PGMQ."""

    def set_up(self):
        self.cluster = self.stack.enter_context(Cluster())
        self.database = self.cluster.create_database(pgmq=False)
        for framework in TABLES:
            App(framework, self.database).run("install")
        self.database.sql(SET_UP)
        self.database.sql(FAIL_JOBS)
        self.failed = {"url": self.database.dsn, "all_queues": True, "batch_size": 2}
        self.runs = count()
        self.produce(FAIL_JOBS)
        self.repeat(lambda own: self.try_sql(FAIL_AGAIN + WORK), 0.2)
        self.repeat(self.crash, 15)
        rival = self.new_launcher()
        self.repeat(lambda own: self.launch("plugins.modules.jobs_replay", {**self.failed, "limit": 4}, None, rival), 2)

    def step(self):
        luck, run_id = self.random.random(), f"run-{next(self.runs)}"
        if luck < 0.4:
            self.risk("jobs_replay", **self.failed)
        elif luck < 0.55:
            self.until_done("jobs_replay", run_id=run_id, **self.failed)
        elif luck < 0.7:
            self.until_done("jobs_replay", run_id=run_id, patch={"mended": True}, **self.failed)
        else:
            self.until_done("jobs_flush", run_id=run_id, **self.failed)
            self.until_done("jobs_restore", url=self.database.dsn, run_id=run_id, batch_size=2)

    def finish(self):
        if left_out := self.module("jobs_replay", **self.failed)["excluded"]:
            print("The last replay left:", left_out)
        self.database.sql(WORK)
        owed, ran, left = (
            [number for (number,) in self.database.sql(query)] for query in ("TABLE owed", "TABLE ran", UNFINISHED)
        )
        return {"job tables": Verdict.of(owed, Counter(ran), left)}
