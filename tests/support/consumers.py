"""PGMQ as people use it without Remoulade: read, work, then delete or archive, or move to a dead-letter queue."""

from psycopg.types.json import Jsonb


def send_many(queue, count, first=1):
    """Enqueue `{"n": first}` and so on."""
    queue.database.sql(
        f"INSERT INTO {queue.live} (vt, message) SELECT now(), jsonb_build_object('n', n) "
        "FROM generate_series(%s::int, %s::int) n",
        [first, first + count - 1],
    )


class Consumer:
    """`finish` is `delete` or `archive`. `wrap` makes a dead letter of a payload, which keeps its headers."""

    def __init__(self, database, queue, finish="delete", dead_letters=None, wrap=lambda payload: payload):
        self.done = []
        self._database = database
        self._queue = queue
        self._finish = finish
        self._dead_letters = dead_letters or f"{queue}_dlq"
        self._wrap = wrap

    def work(self, fails=lambda payload: False, most=1_000_000):
        with self._database.connect() as connection:
            reading = "SELECT msg_id, message, headers FROM pgmq.read(%s::text, 30, %s::int)"
            for msg_id, payload, headers in connection.execute(reading, [self._queue, most]).fetchall():
                with connection.transaction():
                    if fails(payload):
                        letter = [self._dead_letters, Jsonb(self._wrap(payload)), headers and Jsonb(headers)]
                        connection.execute("SELECT pgmq.send(%s::text, %s::jsonb, %s::jsonb)", letter)
                    else:
                        self.done.append(payload)
                    connection.execute(f"SELECT pgmq.{self._finish}(%s::text, %s::bigint)", [self._queue, msg_id])
