"""PGMQ folds an error in SQL and RabbitMQ in Python. One fault must be one cause in a report that has both."""

import psycopg

from ansible_collections.outage.recovery.plugins.module_utils._pgmq.jobs import causes
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.causes import cause_of

ERRORS = [
    "S3Error: no key 10.0.0.1:9000/a1",
    "No  customer cus_NffrFeUfNV\tfor a.b+c@example.org.",
    "job 123e4567-e89b-12d3-a456-426614174000 of deadbeefcafe failed at 2026-12-24T03:00:00Z",
    "HTTP503Exception: 1,024.5 ms",
    'Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 7\n',
    'Traceback (most recent call last):\n  File "a.py", line 1',
    "first line\nsecond line 2",
    "long " * 300,
]


def test_both_fold_an_error_alike(cluster):
    database = cluster.create_database()
    query = f"SELECT {causes.cause(causes.gist('%(error)s::text'))}"
    with psycopg.connect(database.dsn) as connection:
        in_sql = [connection.execute(query, {**causes.PARAMETERS, "error": error}).fetchone()[0] for error in ERRORS]
    database.drop()
    assert in_sql == list(map(cause_of, ERRORS))
