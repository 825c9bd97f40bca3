import pytest
from psycopg.conninfo import conninfo_to_dict

from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._postgres.connection import connection_string


def test_nothing_is_decided_for_libpq():
    assert set(conninfo_to_dict(connection_string({}))) == {"client_encoding", "fallback_application_name"}


def test_the_more_specific_option_wins():
    options = {
        "dsn": "postgresql://first:p%40ss@first:1/first",
        "login_user": "second",
        "login_host": "second",
        "login_unix_socket": "/run/postgresql",
        "login_db": "second",
        "connect_params": {"dbname": "it's third", "keepalives": False},
    }
    keywords = conninfo_to_dict(connection_string(options))
    assert [keywords[name] for name in ("user", "password", "host", "port", "dbname", "keepalives")] == [
        "second",
        "p@ss",
        "/run/postgresql",
        "1",
        "it's third",
        "0",
    ]


@pytest.mark.parametrize(
    "dsn",
    [
        "postgresql://ops:top@SECRET@db/app",
        "postgresql://ops:SECRET/top@db/app",
        "postgresql://ops:123/SECRET@db/app",
        "postgresql://ops:SECRET%zz@db/app",
        "postgresql://ops:top@SECRET/more@db/app",
        "postgresql://ops:top@SECRET:1/more@db/app",
        "postgresql://db/app&password=SECRET",
        "host=db user= password=SECRET",
        "host=db;user=ops;Password=SECRET",
        "host=db,user=ops,password=SECRET",
        "dbname=postgresql://ops:SECRET@db/app",
        "password=top SECRET",
        "postgresql+psycopg://ops:SECRET@db/app",
    ],
)
def test_a_dsn_that_would_leak_its_password_is_refused_without_quoting_it(dsn):
    with pytest.raises(RecoveryError, match="dsn is not a valid") as caught:
        connection_string({"dsn": dsn})
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize(
    "dsn",
    [
        "postgresql://db:5432/app?user=ops@example.org",
        "postgresql://ops%40example.org@one:5432,two:5433/app",
        "postgresql://[::1]:5432/app",
        "host=@abstract dbname=app",
        "dbname=app password='password=a://b:c@d'",
        "postgresql://ops:pw@db/app?application_name=ops@bastion",
    ],
)
def test_unusual_but_valid_dsns(dsn):
    assert conninfo_to_dict(connection_string({"dsn": dsn}))["dbname"] == "app"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dsn": ""}, "failed lookup"),
        ({"dsn": " "}, "failed lookup"),
        ({"connect_params": {"conninfo": "host=db"}}, "Use the option dsn"),
    ],
)
def test_options_that_name_no_database_are_refused(options, words):
    with pytest.raises(RecoveryError, match=words):
        connection_string(options)


def test_a_null_in_connect_params_takes_nothing_from_the_dsn():
    options = {"dsn": "postgresql://db/app?sslmode=verify-full", "connect_params": {"sslmode": None, "dbname": None}}
    keywords = conninfo_to_dict(connection_string(options))
    assert (keywords["dbname"], keywords["sslmode"]) == ("app", "verify-full")
