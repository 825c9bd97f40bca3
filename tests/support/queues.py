"""Fill and read PGMQ queues the way Remoulade and its workers do, without running either."""

import json


def job(message_id, queue="billing", actor="charge", retries=None, **kwargs):
    """A Remoulade message."""
    return {
        "queue_name": queue,
        "actor_name": actor,
        "args": [],
        "kwargs": kwargs,
        "options": {} if retries is None else {"retries": retries},
        "message_id": message_id,
        "message_timestamp": 1700000000000,
    }


class Queue:
    """`create` names PGMQ's function for it, or is None: `Queue(db, "q", "create_partitioned", "1 day")`."""

    def __init__(self, database, name, create="create", *arguments):
        self.database = database
        self.name = name
        self.live, self.archive = (
            'pgmq."{}_{}"'.format(prefix, name.lower().replace('"', '""').replace("%", "%%")) for prefix in "qa"
        )
        if create:
            places = ", ".join(["%s::text"] * (1 + len(arguments)))
            database.sql(f"SELECT pgmq.{create}({places})", [name, *arguments])

    def send(self, message, headers=None, delay=0):
        return self.database.value(
            "SELECT pgmq.send(%s::text, %s::jsonb, %s::jsonb, %s::int)",
            [self.name, json.dumps(message), headers and json.dumps(headers), delay],
        )

    def attempt(self, message, status="Failure", headers=None, ago=None):
        """One message that was sent, worked on and archived; `ago` is an interval. Returns its msg_id."""
        headers = {**(headers or {}), **({"status": status} if status else {})} or None
        msg_id = self.send(message, headers)
        self.database.sql("SELECT pgmq.archive(%s::text, %s::bigint)", [self.name, msg_id])
        if ago:
            self.database.sql(
                f"""UPDATE {self.archive} SET archived_at = now() - %(ago)s::interval,
                    enqueued_at = now() - %(ago)s::interval WHERE msg_id = %(id)s""",
                {"ago": ago, "id": msg_id},
            )
        return msg_id

    def fail_many(self, count, prefix="job", attempts=1):
        """Archive `count` jobs named `<prefix>-1` and so on, each of which failed `attempts` times."""
        self.database.sql(
            f"""INSERT INTO {self.archive} (msg_id, read_ct, enqueued_at, archived_at, vt, message, headers)
            SELECT nextval(pg_get_serial_sequence(%(table)s, 'msg_id')), 1, now(), now(), now(),
                %(job)s::jsonb || jsonb_build_object(
                    'message_id', %(prefix)s || '-' || n, 'options', jsonb_build_object('retries', retry)),
                '{{"status": "Failure"}}'
            FROM (SELECT * FROM generate_series(0, %(attempts)s::int - 1) retry, generate_series(1, %(count)s::int) n
                  ORDER BY retry, n) attempt""",
            {
                "table": self.live.replace("%%", "%"),
                "job": json.dumps(job("", self.name)),
                "prefix": prefix,
                "count": count,
                "attempts": attempts,
            },
        )

    def work(self, status="Success", most=1_000_000):
        """Do as a worker does with the first messages. Returns their message_ids."""
        with self.database.connect(autocommit=False) as connection:
            rows = connection.execute(
                "SELECT msg_id, message ->> 'message_id' FROM pgmq.read(%s::text, 30, %s::int) ORDER BY 1",
                [self.name, most],
            ).fetchall()
            ids = [row[0] for row in rows]
            if status:
                connection.execute(
                    f"""UPDATE {self.live} SET headers = coalesce(headers, '{{}}') || %s::jsonb
                    WHERE msg_id = ANY(%s::bigint[])""",
                    [json.dumps({"status": status}), ids],
                )
            connection.execute("SELECT pgmq.archive(%s::text, %s::bigint[])", [self.name, ids])
        return [row[1] for row in rows]

    def column(self, expression, table=None):
        return [
            row[0] for row in self.database.sql(f"SELECT {expression} FROM {table or self.live} t ORDER BY msg_id", [])
        ]

    def queued(self):
        return self.column("message ->> 'message_id'")

    def archived(self):
        return self.column("message ->> 'message_id'", self.archive)

    def depth(self):
        return self.database.value(f"SELECT count(*) FROM {self.live}", [])

    def dump(self):
        """Every column of every row, as text."""
        return self.column("t::text"), self.column("t::text", self.archive)
