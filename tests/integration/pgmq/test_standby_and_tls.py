"""A reading counts only if it is of the right server: current, and verified when a CA is given."""

import os
import signal
from functools import partial
from unittest.mock import patch

import pytest
import trustme

from ansible_collections.outage.recovery.plugins.module_utils._postgres import standby as standby_checks
from ansible_collections.outage.recovery.plugins.module_utils._survey.readers import read_entry
from tests.support.ansible import run_module
from tests.support.postgres import Cluster, Database, Replica
from tests.support.stores import append, mine
from tests.support.waiting import wait_for


def test_a_standby_is_unknown_unless_it_proves_to_be_current(cluster, db, billing, info):
    role = f"ops_{db.name}"
    db.sql(f"""CREATE ROLE {role}; GRANT USAGE ON SCHEMA pgmq TO {role};
        GRANT SELECT ON ALL TABLES IN SCHEMA pgmq TO {role}""")
    with Replica(cluster) as replica:
        standby = Database(replica, db.name)

        def survey(**more):
            (reading,) = read_entry("database", {"dsn": standby.dsn, "queues": ["billing"], **more})
            return reading.error or reading.backlog

        def configure(setting):
            standby.sql(f"ALTER SYSTEM SET {setting}")
            standby.sql("SELECT pg_reload_conf()")

        assert survey() == 0
        assert "pg_read_all_stats" in survey(session_role=role)

        standby.sql("SELECT pg_wal_replay_pause()")
        billing.fail_many(500)
        assert "its replay is paused" in survey()
        paused = info(dsn=standby.dsn)
        assert (paused["failed_jobs"], paused["queues"]["billing"]["failed_jobs"]) == (None, None)
        standby.sql("SELECT pg_wal_replay_resume()")
        assert survey() == 500

        # A link that has gone silent still shows as streaming.
        sender = db.value("SELECT pid FROM pg_stat_replication")
        os.kill(sender, signal.SIGSTOP)
        try:
            billing.fail_many(1, prefix="unseen")
            assert standby.value("SELECT status FROM pg_stat_wal_receiver") == "streaming"
            with patch.object(standby_checks, "_REPLAY_SECONDS", 0):
                seen = survey()  # The standby may connect anew meanwhile, and is then current.
            assert seen == 501 or "not known to be current" in str(seen)
        finally:
            os.kill(sender, signal.SIGCONT)

        configure("recovery_min_apply_delay = '1h'")
        wait_for(lambda: standby.value("SHOW recovery_min_apply_delay") == "1h" and replica.is_streaming())
        billing.fail_many(1, prefix="delayed")
        assert "bytes behind its primary" in survey()

        configure("recovery_min_apply_delay = 0")
        configure("primary_conninfo = ''")
        wait_for(lambda: not replica.is_streaming())
        assert "not streaming from a primary" in survey()


def test_a_ca_alone_makes_the_connection_encrypted_and_verified(tmp_path):
    authority, ca, other_ca = trustme.CA(), tmp_path / "ca.pem", tmp_path / "other.pem"
    authority.cert_pem.write_to_path(ca)
    trustme.CA().cert_pem.write_to_path(other_ca)
    with Cluster() as cluster:
        database = cluster.create_database()
        database.sql("SELECT pgmq.create('billing')")
        info = partial(run_module, "pgmq_info", dsn=database.dsn)
        journal, receiver = append(tmp_path / "journal", mine("a")), {"type": "pgmq", "queue": "billing"}
        send = partial(run_module, "journal_replay", path=journal)

        for options in ({"ca_cert": ca}, {"dsn": f"{database.dsn}?sslrootcert={ca}"}):
            assert "does not support SSL" in info(**options)["msg"]
        assert send(receiver={**receiver, "dsn": database.dsn, "ca_cert": ca})["succeeded"] == 0
        assert not info(ca_cert=ca, ssl_mode="prefer")["failed"]

        def serve(name):
            for file in ("server.crt", "server.key"):
                path, owner = cluster.directory / "data" / file, cluster.directory.stat()
                path.write_bytes(certificates[name].private_key_and_cert_chain_pem.bytes())
                path.chmod(0o600)
                os.chown(path, owner.st_uid, owner.st_gid)
            database.sql("ALTER SYSTEM SET ssl = on")
            cluster.restart()

        certificates = {name: authority.issue_cert(name) for name in ("other.example", "127.0.0.1")}
        serve("other.example")
        assert "does not match host name" in info(ca_cert=ca)["msg"]
        assert not info(ca_cert=ca, ssl_mode="verify-ca")["failed"]
        serve("127.0.0.1")
        assert "certificate verify failed" in info(ca_cert=other_ca)["msg"]
        assert info(ca_cert=ca)["failed_jobs"] == 0
        assert send(receiver={**receiver, "dsn": database.dsn, "ca_cert": ca})["succeeded"] == 1


@pytest.mark.parametrize(
    "blank",
    [
        {"login_db": ""},
        {"login_db": None},
        {"login_host": " "},
        {"ca_cert": ""},
        {"dsn": "dbname=''"},
        {"connect_params": {"host": ""}},
    ],
    ids=str,
)
def test_a_blank_address_chooses_no_other_database(cluster, db, billing, blank):
    billing.send({"n": 1})
    env = {"PGHOST": "127.0.0.1", "PGPORT": str(cluster.port), "PGUSER": "postgres", "PGDATABASE": db.name}
    result = run_module("pgmq_flush", env=env, all_queues=True, **blank)
    assert "failed lookup" in result["msg"] and billing.depth() == 1
