"""Remoulade's jobs on PGMQ: a failure is an archived row with the status Failure."""

import itertools
import json
from unittest.mock import patch

import psycopg

from ansible_collections.outage.recovery.plugins.module_utils._pgmq import options
from ansible_collections.outage.recovery.plugins.module_utils._pgmq.driver import PgmqDriver
from tests.contract.rig import WORK, Rig, dramatiq_body, read_dramatiq_body


class Killed(BaseException):
    pass


class PgmqRig(Rig):
    modules = "pgmq"
    options = {
        "info": options.PgmqInfo,
        "export": options.PgmqExport,
        "replay": options.PgmqReplay,
        "flush": options.PgmqFlush,
        "restore": options.PgmqRestore,
    }

    def __init__(self, request):
        super().__init__(request)
        self._database = request.getfixturevalue("cluster").create_database()
        self.cleanup.callback(self._database.drop)
        self._connection = self.cleanup.enter_context(self._database.connect())
        self._connection.execute("SELECT pgmq.create('work'), pgmq.create('other')")

    def connect(self, options, seconds_left):
        return PgmqDriver(options, seconds_left)

    def settings(self, operation):
        """As the playbooks call the modules."""
        own = {"replay": {"receipt": True}}.get(operation, {})
        return {"dsn": self._database.dsn, **own, **({} if operation == "restore" else {"only_failures": True})}

    def add_failed(self, jobs):
        for job in jobs:
            self._connection.execute(
                f"""INSERT INTO pgmq.a_{job.queue} (msg_id, read_ct, enqueued_at, archived_at, vt, message, headers)
                SELECT nextval('pgmq.q_{job.queue}_msg_id_seq'), 1, at, at, at, %s::jsonb, %s::jsonb
                FROM (SELECT now() - make_interval(secs => %s) AS at) failure""",
                [dramatiq_body(job, True).decode(), json.dumps({**job.headers, "status": "Failure"}), job.failed_ago],
            )

    def add_live(self, jobs):
        for job in jobs:
            message = [job.queue, dramatiq_body(job).decode(), json.dumps(job.headers)]
            self._connection.execute("SELECT pgmq.send(%s::text, %s::jsonb, %s::jsonb)", message)

    def live_jobs(self, queue=WORK):
        return self._jobs(f"SELECT message::text FROM pgmq.q_{queue}")

    def failed(self, queue=WORK):
        found = self._jobs(f"SELECT message::text FROM pgmq.a_{queue} WHERE headers ->> 'status' = 'Failure'")
        return sorted(number for number, data in found)

    def work(self, succeeds):
        status = json.dumps({"status": "Success" if succeeds else "Failure"})
        statement = f"""WITH taken AS (DELETE FROM pgmq.q_work RETURNING *)
            INSERT INTO pgmq.a_work (msg_id, read_ct, enqueued_at, vt, message, headers)
            SELECT msg_id, read_ct + 1, enqueued_at, vt, message, coalesce(headers, '{{}}') || '{status}' FROM taken
            RETURNING message::text"""
        return [number for number, data in self._jobs(statement)]

    def interrupt(self, step, operation, **options):
        """Only a commit writes. The connection is closed just before it, or just after it."""
        steps, execute = itertools.count(1), psycopg.Connection.execute

        def cut_off(connection, statement, *more):
            writes = statement == "COMMIT" and execute(connection, "SELECT txid_current_if_assigned()").fetchone()[0]
            is_before = writes and next(steps) == step
            result = None if is_before else execute(connection, statement, *more)
            if is_before or (writes and next(steps) == step):
                connection.close()
                raise Killed
            return result

        with patch.object(psycopg.Connection, "execute", cut_off):
            try:
                self.ok(operation, **options)
            except Killed:
                return True
        return False

    def described(self, line):
        message = line["message"]
        return {**line, **message, "error": message["options"]["traceback"]}

    def groups(self, queue, field):
        return {group["key"][field]: group["count"] for group in queue["groups"]}

    def _jobs(self, statement):
        return [read_dramatiq_body(body) for (body,) in self._connection.execute(statement).fetchall()]
