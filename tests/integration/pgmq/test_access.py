"""How the modules reach a database, and what they say when they may not."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.ansible import HOST_PYTHON, ROOT, finish_module, run_module, run_tasks
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import Replica
from tests.support.queues import Queue
from tests.support.waiting import free_port

SECRET = "s3cr3t-Phrase"


@pytest.fixture
def role(db):
    """A role with no rights at all. Roles belong to the cluster, so its name is the database's."""
    db.sql(f"CREATE ROLE ops_{db.name} LOGIN; REVOKE TEMPORARY ON DATABASE {db.name} FROM PUBLIC")
    return f"ops_{db.name}"


def grant_as_documented(db, role, *sections):
    page = (ROOT / "docs/database-rights.md").read_text(encoding="utf-8")
    for section in sections:
        statements = re.search(rf"^## {section}\n.*?```sql\n(.*?)```", page, re.DOTALL | re.MULTILINE)[1]
        db.sql(re.sub(r"\bops\b", role, statements))


@pytest.mark.parametrize(
    "layout",
    [
        ("create",),
        pytest.param(("create_partitioned", "1 day", "7 days"), marks=pytest.mark.partman),
        pytest.param(("create_partitioned", "100", "1000"), marks=pytest.mark.partman),
    ],
    ids=["plain", "by-day", "by-id"],
)
def test_a_replay_with_only_the_documented_rights(db, role, replay, info, layout):
    billing, dsn = Queue(db, "billing", *layout), db.dsn_for(role)
    db.sql("SELECT pgmq.enable_notify_insert('billing')")
    billing.fail_many(3, attempts=2)
    grant_as_documented(db, role, "Look", *(["Partitioned queues"] if "100" in layout else []))
    assert info(dsn=dsn)["failed_jobs"] == 3
    missing = "DELETE on pgmq.a_billing, INSERT on pgmq.q_billing, UPDATE on pgmq.notify_insert_throttle"
    assert missing in replay(dsn=dsn, check=True, status=["Failure"])["warnings"][0]
    assert missing in replay(dsn=dsn)["msg"]
    grant_as_documented(db, role, "Replay")
    assert replay(dsn=dsn, limit=1, max_queue_depth=10)["replayed"] == 1
    assert "permission denied for database" in replay(dsn=dsn, run_id="r1")["msg"]
    grant_as_documented(db, role, "Runs and backups")
    assert replay(dsn=dsn, run_id="r1")["replayed"] == 2


def test_a_flush_and_a_restore_with_only_the_documented_rights(db, role, billing, replay, flush, restore):
    db.sql("SELECT pgmq.enable_notify_insert('billing')")
    billing.fail_many(3)
    replay(limit=1)
    before, dsn = billing.dump(), db.dsn_for(role)
    grant_as_documented(db, role, "Look", "Flush", "Runs and backups")
    assert flush(dsn=dsn, backup=True, run_id="f1")["found"] == 3 and billing.dump() == ([], [])
    assert "INSERT on pgmq.q_billing, INSERT on pgmq.a_billing" in restore(dsn=dsn, run_id="f1")["msg"]
    grant_as_documented(db, role, "Restore")
    assert restore(dsn=dsn, run_id="f1")["restored"] == 3 and billing.dump() == before


def test_a_redrive_with_only_the_documented_rights(db, role, billing, replay, info):
    Queue(db, "billing_dlq").send({"n": 1})
    db.sql("REVOKE EXECUTE ON FUNCTION pg_control_system() FROM PUBLIC")
    grant_as_documented(db, role, "Look")
    seen = info(session_role=role)["database"]
    assert (seen["id"], seen["instance"]) == (None, info()["database"]["instance"])
    redrive = {"source": "queue", "queues": ["billing_dlq"], "destination": "billing", "session_role": role}
    assert "DELETE on pgmq.q_billing_dlq, UPDATE on pgmq.q_billing_dlq" in replay(**redrive)["msg"]
    grant_as_documented(db, role, "Redrive, park and release")
    assert replay(**redrive)["replayed"] == 1


def test_an_unreadable_queue_is_named(db, role, billing, replay):
    billing.fail_many(1)
    grant_as_documented(db, role, "Look", "Replay")
    Queue(db, "payroll")
    message = replay(session_role=role)["msg"]
    assert re.search("permission denied for table ._payroll", message) and "related_queues" in message
    assert replay(session_role=role, related_queues=[])["replayed"] == 1


@pytest.mark.parametrize("table", ["q_billing", "a_billing"])
def test_hidden_rows_are_never_an_empty_queue(db, role, billing, replay, flush, info, table):
    billing.fail_many(1)
    grant_as_documented(db, role, "Look", "Replay", "Flush")
    db.sql(f"ALTER TABLE pgmq.{table} ENABLE ROW LEVEL SECURITY")
    for module in (info, replay, flush):
        result = module(session_role=role)
        assert result["failed"] and table in result["msg"] and "BYPASSRLS" in result["msg"]


def test_a_replica_is_named(cluster, db, billing, replay, flush, info):
    billing.fail_many(1)
    with Replica(cluster) as replica:
        seen = info(login_port=replica.port)
        assert seen["database"]["replica"] and seen["failed_jobs"] == 1
        assert replay(login_port=replica.port, check=True)["replayed"] == 1
        for module in (replay, flush):
            assert "is a read-only replica" in module(login_port=replica.port)["msg"]


def test_through_pgbouncer_in_transaction_mode(db, billing, flush, restore, info, start):
    billing.fail_many(200, attempts=2)
    with pgbouncer(db) as dsn:
        hosts = [start("pgmq_replay", dsn=dsn, run_id="r1", batch_size=5) for dummy in range(3)]
        assert sum(finish_module(host)["replayed"] for host in hosts) == 200
        assert flush(dsn=dsn, backup=True, run_id="f1", batch_size=20)["flushed_active"] == 200
        assert restore(dsn=dsn, run_id="f1")["restored"] == 200
        assert info(dsn=dsn)["queues"]["billing"]["active"] == 200
    assert billing.queued() == [f"job-{n}" for n in range(1, 201)]


def test_what_is_not_given_is_left_to_libpq(cluster, db, billing):
    env = {"PGHOST": "127.0.0.1", "PGPORT": str(cluster.port), "PGUSER": "postgres", "PGDATABASE": db.name}
    assert list(run_module("pgmq_info", env=env)["queues"]) == ["billing"]
    assert "has no PGMQ" in run_module("pgmq_info", env=env, login_db="postgres")["msg"]
    assert "Cannot connect" in run_module("pgmq_info", env=env, login_port=free_port())["msg"]


def test_no_password_shows_and_nothing_else_is_masked(db, role, billing, info):
    if not db.sql("SELECT FROM pg_roles WHERE rolname = 'with_password'"):
        db.sql("CREATE ROLE with_password")
    db.sql(f"ALTER ROLE {role} PASSWORD '{SECRET}'; GRANT with_password TO {role}")
    grant_as_documented(db, role, "Look")
    billing.fail_many(120)
    plain = db.dsn_for(role)
    good = [
        {"dsn": db.dsn_for(f"{role}:{SECRET}")},
        {"dsn": plain, "login_password": SECRET},
        {"dsn": plain, "connect_params": {"password": SECRET, "connect_timeout": 120, "application_name": "billing"}},
        {"dsn": plain, "connect_params": json.dumps({"password": SECRET, "connect_timeout": 120})},
    ]
    bad = [
        {"dsn": db.dsn_for(f"{role}:{SECRET}-wrong")},
        {"dsn": f"password={SECRET} 'torn"},
        {"dsn": plain, "connect_params": {"password": SECRET}, "samples": "not a number"},
        {"dsn": plain, "connect_params": f"password={SECRET} no_such_parameter=1"},
    ]
    for options in good + bad:
        result = info(**options)
        assert result.get("failed_jobs") == (120 if options in good else None), result
        assert SECRET not in json.dumps(result)


def test_without_psycopg(tmp_path):
    subprocess.run([HOST_PYTHON, "-m", "venv", "--without-pip", tmp_path], check=True)
    [result] = run_tasks({"outage.recovery.pgmq_info": {}}, python=str(tmp_path / "bin/python"))
    assert result["failed"] and f"The Python at {tmp_path}/bin/python" in result["msg"]
    assert "can also run on the controller" in result["msg"]


def test_the_receiver_imports_neither_ansible_nor_psycopg():
    code = """import sys, ansible_collections.outage.recovery.plugins.module_utils._delivery.pgmq
print({"ansible", "psycopg"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / ".collections", text=True) == "set()\n"


def test_an_incident_through_ansible_with_module_defaults(db, billing):
    billing.fail_many(3, attempts=2)
    defaults = {"module_defaults": {"group/outage.recovery.pgmq": {"dsn": db.dsn}}}
    replay = {"outage.recovery.pgmq_replay": {"queue": "billing", "status": "Failure", "archived_after": "2h"}}
    tasks = [
        {**replay, "check_mode": True, "diff": True},
        replay,
        replay,
        {"outage.recovery.pgmq_flush": {"all_queues": True, "backup": True, "run_id": "f1"}},
        {"outage.recovery.pgmq_restore": {"run_id": "f1"}},
        {"outage.recovery.pgmq_info": {}},
        {"outage.recovery.pgmq_flush": {"queue": "billing", "actor_names": "{{ none }}"}},
    ]
    results = run_tasks(*({**task, **defaults} for task in tasks))
    assert [each["changed"] for each in results] == [True, True, False, True, True, False, False]
    assert [each["failed"] for each in results] == [False] * 6 + [True]
    assert results[0]["diff"]["after"] == "jobs_to_replay: 0\n"
    assert results[5]["queues"]["billing"]["active"] == 3
