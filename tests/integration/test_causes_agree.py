"""PGMQ folds an error in SQL and the other stores in Python. One fault must be one cause in a report that has both."""

import psycopg
import pytest

from ansible_collections.outage.recovery.plugins.module_utils._pgmq.jobs import causes
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.causes import cause_of, gist
from tests.support.errors import HUGE, PYTHON, RAISED, WRITTEN


@pytest.fixture(scope="module")
def ask(cluster):
    database = cluster.create_database()
    with psycopg.connect(database.dsn, autocommit=True, options="-c statement_timeout=120s -c jit=off") as connection:

        def answers(expression, errors, **more):
            query = f"SELECT {expression} FROM unnest(%(errors)s::text[]) WITH ORDINALITY t (error, n) ORDER BY n"
            return [row[0] for row in connection.execute(query, {**causes.PARAMETERS, "errors": errors, **more})]

        yield answers
    database.drop()


def test_both_fold_an_error_alike(ask):
    whole = [*RAISED, *WRITTEN]
    cut = [part for error in whole for at in (len(error) // 3, -40) for part in (error[:at], error[at:])]
    errors = whole + cut + HUGE
    in_sql = ask(causes.cause(causes.gist("error")), errors)
    assert [(error[:300], one) for error, one in zip(errors, in_sql) if (one or "") != cause_of(error)] == []
    assert ask(causes.headline(causes.gist("error")), whole) == list(map(gist, whole))


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("KeyError: <n> (at a.py:run)", [True, False, False]),
        ("KeyError: <n>", [True, True, False]),
        ("*b.py*", [False, True, False]),
        (causes.WITHOUT_ERROR, [False, False, True]),
    ],
)
def test_error_match_takes_a_cause_with_its_frame_or_without(ask, pattern, matches):
    errors = [PYTHON, PYTHON.replace("a.py", "b.py"), None]
    found = ask(causes.matches("error"), errors, error_match=pattern, error_regex=causes.regex_of(pattern))
    assert list(map(bool, found)) == matches
