"""Replays, flushes and restores are killed, and the server crashes, while jobs keep failing and a worker works.
Beside them a plain consumer keeps failing into a dead-letter queue, which is redriven.

The count is in the database, written in the same transaction in which a job fails or runs.
"""

import time
from collections import Counter
from contextlib import suppress
from itertools import count

import psycopg

from tests.chaos.trial import Trial, Verdict
from tests.support.postgres import Cluster

# Each job has three attempts. Of every five jobs, one succeeds on the last, and must not run again.
FAIL_JOBS = """
WITH jobs AS (INSERT INTO jobs SELECT gen_random_uuid(), n % 5 > 0 FROM generate_series(1, 10) n RETURNING *)
INSERT INTO pgmq.a_work (msg_id, enqueued_at, vt, message, headers)
SELECT nextval(pg_get_serial_sequence('pgmq.q_work', 'msg_id')), now() - (3 - retries) * interval '1 s', now(),
       jsonb_build_object('message_id', id, 'actor_name', 'a', 'options', jsonb_build_object('retries', retries)),
       jsonb_build_object('status', CASE WHEN failed OR retries < 2 THEN 'Failure' ELSE 'Success' END)
FROM jobs, generate_series(0, 2) retries
"""
WORK = """
WITH taken AS (DELETE FROM pgmq.q_work RETURNING *),
     counted AS (INSERT INTO ran SELECT message->>'message_id' FROM taken)
INSERT INTO pgmq.a_work (msg_id, enqueued_at, vt, message, headers)
SELECT msg_id, enqueued_at, vt, message, '{"status": "Success"}' FROM taken
"""
UNFINISHED = """
SELECT message->>'message_id' FROM pgmq.a_work GROUP BY 1 HAVING bool_and(headers->>'status' = 'Failure')
"""
SEND_ORDERS = """
WITH new AS (INSERT INTO orders SELECT gen_random_uuid() FROM generate_series(1, 10) RETURNING id)
SELECT pgmq.send('orders', jsonb_build_object('id', id)) FROM new
"""
# An order that fails is wrapped with its error.
CONSUME_ORDERS = """
WITH got AS MATERIALIZED (SELECT *, random() < {failing} AS failed FROM pgmq.read('orders', 30, 100000)),
     counted AS (INSERT INTO shipped SELECT message->>'id' FROM got WHERE NOT failed)
SELECT CASE WHEN failed THEN
    (SELECT pgmq.send('orders_dlq', jsonb_build_object('payload', message, 'error', 'down'), headers)) END FROM got;
DELETE FROM pgmq.q_orders WHERE read_ct > 0
"""
ORDERS_LEFT = """
SELECT message->>'id' FROM pgmq.q_orders UNION ALL SELECT message#>>'{payload,id}' FROM pgmq.q_orders_dlq
"""
REDRIVE = {"source": "queue", "queues": ["orders_dlq"], "destination": "orders", "unwrap": "payload", "track": True}


def judge_jobs(database):
    owed = [job for (job,) in database.sql("SELECT id FROM jobs WHERE failed")]
    ran = Counter(job for (job,) in database.sql("SELECT id FROM ran UNION ALL SELECT id FROM jobs WHERE NOT failed"))
    return Verdict.of(owed, ran, [job for (job,) in database.sql(UNFINISHED)])


class PgmqTrial(Trial):
    def set_up(self):
        self.cluster = self.stack.enter_context(Cluster())
        self.database = self.cluster.create_database()
        self.database.sql(
            "SELECT pgmq.create('work'); CREATE TABLE jobs (id text, failed bool); CREATE TABLE ran (id text)"
        )
        self.database.sql("""SELECT pgmq.create('orders'), pgmq.create('orders_dlq');
            CREATE TABLE orders (id text); CREATE TABLE shipped (id text)""")
        self.database.sql(FAIL_JOBS)
        self.database.sql(SEND_ORDERS)
        self.produce(SEND_ORDERS)
        self.repeat(lambda own: self.try_sql(CONSUME_ORDERS.format(failing=0.5)), 0.2)
        self.failed = {"dsn": self.database.dsn, "queues": ["work"], "status": ["Failure"], "assume_status": True}
        self.runs = count()
        self.produce(FAIL_JOBS)
        self.repeat(lambda own: self.try_sql(WORK), 0.2)
        self.repeat(self.crash, 15)
        rival = self.new_launcher()
        replay = {**self.failed, "batch_size": 2, "limit": 10}
        self.repeat(lambda own: self.launch("plugins.modules.pgmq_replay", replay, launcher=rival), 2)

    def produce(self, statement):
        """Add work in the background, but only while kills go on: else a slow task leaves the next one more to do."""
        kills_before = 0

        def add(own):
            nonlocal kills_before
            if self.kills > kills_before:
                kills_before = self.kills
                self.try_sql(statement)

        self.repeat(add, 0.5)

    def try_sql(self, statement):
        with suppress(psycopg.OperationalError):
            self.database.sql(statement)

    def crash(self, own):
        self.cluster.restart(own.choice(["fast", "immediate"]))
        self.faults["database restarts"] += 1

    def until_done(self, module, **options):
        """Jobs keep failing, so on a busy machine a task that is always killed may never catch up."""
        for dummy in range(20):
            if self.risk(module, **options):
                return
        for dummy in range(200):  # The server still crashes.
            if not (result := self.module(module, **options)).get("failed"):
                return
            time.sleep(0.2)
        raise AssertionError(f"{module} never succeeds: {result}")

    def step(self):
        luck, run_id = self.random.random(), f"run-{next(self.runs)}"
        redrive = {**REDRIVE, "dsn": self.database.dsn, "batch_size": 2}
        if luck < 0.2:
            self.risk("pgmq_replay", **redrive)
        elif luck < 0.35:
            self.until_done("pgmq_replay", run_id=run_id, patch={"redriven": True}, **redrive)
        elif luck < 0.65:
            self.risk("pgmq_replay", batch_size=2, **self.failed)
        elif luck < 0.8:
            self.until_done("pgmq_replay", batch_size=2, run_id=run_id, **self.failed)
        else:
            self.until_done("pgmq_flush", target="dead-only", backup=True, batch_size=2, run_id=run_id, **self.failed)
            self.until_done("pgmq_restore", dsn=self.database.dsn, run_id=run_id)

    def finish(self):
        self.module("pgmq_replay", **self.failed)
        self.database.sql(WORK)
        return {"pgmq": judge_jobs(self.database), "pgmq redrive": self.finish_orders()}

    def finish_orders(self):
        self.module("pgmq_replay", dsn=self.database.dsn, **REDRIVE)
        self.database.sql(CONSUME_ORDERS.format(failing=0))
        owed, shipped, left = (
            [order for (order,) in self.database.sql(query)] for query in ("TABLE orders", "TABLE shipped", ORDERS_LEFT)
        )
        return Verdict.of(owed, Counter(shipped), left)
