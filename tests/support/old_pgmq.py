"""Stands in for PGMQ 1.4.4 and 1.5.1, which no package ships: their tables, and the signatures of their `send`.

Neither has `last_read_at` or the notify trigger, and 1.4.4 has no headers at all. In both, a queue generates its
msg_id ALWAYS, also when it is partitioned.
"""

from tests.support.queues import Queue

HAS_HEADERS = {"1.4.4": False, "1.5.1": True}


class OldPgmq:
    def __init__(self, database, version):
        """`database` is one without PGMQ."""
        self.database = database
        self.has_headers = HAS_HEADERS[version]
        database.sql("""CREATE SCHEMA pgmq; CREATE TABLE pgmq.meta (
            queue_name varchar NOT NULL UNIQUE, is_partitioned bool NOT NULL, is_unlogged bool NOT NULL,
            created_at timestamptz NOT NULL DEFAULT now())""")
        self._define_send("delay int DEFAULT 0" if version == "1.4.4" else "delay int", "", "")
        if self.has_headers:
            self._define_send("headers jsonb", ", headers", ", $3", delay="0")

    def create(self, name, ids_a_partition=None):
        key, split = ("", "PARTITION BY RANGE (msg_id)") if ids_a_partition else ("PRIMARY KEY", "")
        front = "read_ct int NOT NULL DEFAULT 0, enqueued_at timestamptz NOT NULL DEFAULT now()"
        back = "vt timestamptz NOT NULL, message jsonb" + ", headers jsonb" * self.has_headers
        self.database.sql(f"""
            CREATE TABLE pgmq.q_{name} (msg_id bigint GENERATED ALWAYS AS IDENTITY {key}, {front}, {back}) {split};
            CREATE TABLE pgmq.a_{name} (
                msg_id bigint NOT NULL {key}, {front}, archived_at timestamptz NOT NULL DEFAULT now(), {back}) {split};
            CREATE INDEX ON pgmq.q_{name} ({"msg_id" if split else "vt"}); CREATE INDEX ON pgmq.a_{name} (archived_at);
            INSERT INTO pgmq.meta VALUES ('{name}', {bool(split)}, false)""")
        if split:
            self.database.sql("CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman")
            self.database.sql(
                """SELECT partman.create_parent(p_parent_table := parent, p_control := 'msg_id', p_interval := %s,
                    p_type := CASE WHEN extversion LIKE '4.%%' THEN 'native' ELSE 'range' END)
                FROM pg_extension, unnest(%s::text[]) parent WHERE extname = 'pg_partman'""",
                [str(ids_a_partition), [f"pgmq.q_{name}", f"pgmq.a_{name}"]],
            )
        return Queue(self.database, name, None)

    def archive_all(self, queue):
        columns = "msg_id, read_ct, enqueued_at, vt, message" + ", headers" * self.has_headers
        self.database.sql(f"""WITH done AS (DELETE FROM {queue.live} RETURNING *)
            INSERT INTO {queue.archive} ({columns}) SELECT {columns} FROM done""")

    def _define_send(self, third, column, value, delay="$3"):
        self.database.sql(f"""
            CREATE FUNCTION pgmq.send(queue_name text, msg jsonb, {third}) RETURNS SETOF bigint LANGUAGE plpgsql AS $$
            BEGIN
                RETURN QUERY EXECUTE 'INSERT INTO pgmq.' || quote_ident('q_' || lower($1)) || ' (vt, message{column})
                    VALUES (clock_timestamp() + {delay} * interval ''1 s'', $2{value}) RETURNING msg_id'
                USING $1, $2, $3;
            END $$""")
