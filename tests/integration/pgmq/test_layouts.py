"""Every shape that a PGMQ queue can have."""

from datetime import datetime, timedelta, timezone
from functools import partial

import psycopg
import pytest

from tests.support.ansible import run_module
from tests.support.queues import Queue, job

partman = pytest.mark.partman
PARTITIONS = "SELECT inhrelid::regclass::text FROM pg_inherits ORDER BY 1"


def in_default_partitions(db):
    return db.value("SELECT (SELECT count(*) FROM pgmq.q_billing_default) + count(*) FROM pgmq.a_billing_default")


def round_trip(queue, replay, flush, restore, info, **options):
    """Three archived jobs: look, replay two, flush everything, restore it."""
    [facts] = info(queues=[queue.name.upper()])["queues"].values()
    assert facts["jobs"] == 3
    assert replay(queues=[queue.name], limit=2, **options)["replayed"] == 2
    before = queue.dump()
    flushed = flush(queues=[queue.name], backup=True)
    assert (flushed["flushed_active"], flushed["flushed_archived"], queue.dump()) == (2, 1, ([], []))
    assert restore(run_id=flushed["run_id"])["restored"] == 3
    assert queue.dump() == before and queue.queued() == ["job-1", "job-2"]
    return facts


@pytest.mark.parametrize(
    ("name", "layout", "kind"),
    [
        ('Eu.Mail-out %s "x"', ("create",), "plain"),
        ("n" * 47, ("create_unlogged",), "unlogged"),
        pytest.param("By-Day", ("create_partitioned", "1 day", "7 days"), "partitioned", marks=partman),
        pytest.param("by_id", ("create_partitioned", "100", "1000"), "partitioned", marks=partman),
    ],
)
def test_names_and_kinds(db, replay, flush, restore, info, name, layout, kind):
    queue = Queue(db, name, *layout)
    queue.fail_many(3)
    partitions = db.sql(PARTITIONS)
    assert round_trip(queue, replay, flush, restore, info, status=["Failure"])["kind"] == kind
    assert db.sql(PARTITIONS) == partitions


@pytest.mark.parametrize("dropped", [["last_read_at"], ["last_read_at", "headers"]], ids=["1.5.1", "1.4.4"])
def test_older_column_sets(db, billing, replay, flush, restore, info, dropped):
    billing.fail_many(3)
    for table in (billing.live, billing.archive):
        db.sql(f"ALTER TABLE {table} " + ", ".join(f"DROP COLUMN {column}" for column in dropped))
    assert replay(status=["Failure"], check=True)["failed"] == ("headers" in dropped)
    round_trip(billing, partial(replay, include_successes="headers" in dropped), flush, restore, info)


def test_two_spellings_are_one_queue(db, replay, info):
    queue = Queue(db, "Dup")
    Queue(db, "dup")
    queue.fail_many(2)
    assert db.value("SELECT count(*) FROM pgmq.meta") == 2
    assert {name: facts["jobs"] for name, facts in info()["queues"].items()} == {"Dup": 2}
    result = replay(queues=["dup", "Dup", "DUP"])
    assert (result["found"], queue.queued()) == (2, ["job-1", "job-2"])


def test_workers_are_notified_and_producers_do_not_wait(db, billing, start, trap):
    db.sql("SELECT pgmq.enable_notify_insert('billing', 0)")
    billing.fail_many(2, attempts=2)
    trap.on_row(billing.archive, 1)  # The batch has inserted by then, and would hold the trigger's row.
    process = start("pgmq_replay", lock_timeout=120)
    trap.sprung()
    db.sql("SET lock_timeout = '1ms'; SELECT pgmq.send('billing', '{}')")
    with db.connect() as listener:
        heard = []
        listener.add_notify_handler(heard.append)
        listener.execute('LISTEN "pgmq.q_billing.INSERT"')
        trap.release()
        process.wait()
        listener.execute("SELECT 1")
    assert heard and billing.depth() == 3


def archive_beyond_the_partitions(db, count):
    """Partitions of 100 ids, and `count` failed jobs. The queue's partitions end a few hundred ids ahead."""
    billing = Queue(db, "billing", "create_partitioned", "100", "100000")
    for table in ("pgmq.q_billing", "pgmq.a_billing"):
        db.sql(
            "SELECT partman.create_partition_id(%s, ARRAY(SELECT generate_series(0, %s::bigint + 300, 100)))",
            [table, count],
        )
    billing.fail_many(count)
    return billing


@partman
def test_a_replay_has_pg_partman_make_room(db, replay):
    billing = archive_beyond_the_partitions(db, 2000)
    result = replay()
    assert (result["replayed"], result["warnings"]) == (2000, [])
    billing.send(job("next"))
    assert len(billing.work()) == 2001 and in_default_partitions(db) == 0
    db.sql("SELECT partman.run_maintenance()")


@partman
def test_a_replay_that_may_not_make_room_stops_with_the_reason(db, replay):
    billing = archive_beyond_the_partitions(db, 1000)
    role = f"tenant_{db.name}"
    db.sql(f"""CREATE ROLE {role}; GRANT USAGE ON SCHEMA pgmq, partman TO {role};
        GRANT ALL ON ALL TABLES IN SCHEMA pgmq, partman TO {role};
        GRANT SELECT ON ALL SEQUENCES IN SCHEMA pgmq TO {role}""")
    result = replay(session_role=role)
    assert result["failed"] and "pg_partman could not add one: permission denied" in result["msg"]
    assert (result["replayed"], result["remaining"]) == (299, 701)
    billing.send(job("a producer still has room"))
    assert in_default_partitions(db) == 0


@partman
def test_a_queue_whose_maintenance_has_lapsed(db, replay, info):
    billing = Queue(db, "billing", "create_partitioned", "1 day", "7 days")
    billing.fail_many(2)
    for (partition,) in db.sql("SELECT partition_tablename FROM partman.show_partitions('pgmq.q_billing') OFFSET 1"):
        db.sql(f"DROP TABLE pgmq.{partition}")
    billing.send(job("spilled"))
    facts = info()
    assert facts["queues"]["billing"]["partitions"]["active"]["default_rows"] == 1
    assert "pgmq_repair" in facts["warnings"][0]
    refused = replay()
    assert refused["failed"] and "pgmq_repair" in refused["msg"] and refused["remaining"] == 2
    db.sql("DELETE FROM pgmq.q_billing")
    assert replay()["replayed"] == 2 and in_default_partitions(db) == 0


@partman
def test_a_replay_does_not_outrun_the_retention(db, replay):
    billing, dead = Queue(db, "billing", "create_partitioned", "100", "200"), Queue(db, "dead")
    dead.fail_many(450)
    options, ran = {"queues": ["dead"], "destination": "billing", "backlog_timeout": 0, "run_id": "r1"}, []
    assert "keeps only its last 200 ids" in replay(**options, check=True)["warnings"][0]
    for dummy in range(5):
        result = replay(**options)
        db.sql("SELECT partman.run_maintenance()")
        ran += billing.work()
        assert (result["stopped"], result["remaining"]) == ("backlog" if len(ran) < 450 else None, 450 - len(ran))
    assert ran == [f"job-{n}" for n in range(1, 451)]

    dead.fail_many(1, prefix="late")
    role = f"ops_{db.name}"
    db.sql(
        f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA pgmq TO {role}; GRANT ALL ON ALL TABLES IN SCHEMA pgmq TO {role}"
    )
    assert "may not read its retention" in replay(queues=["dead"], destination="billing", session_role=role)["msg"]


@partman
def test_retention_and_jobs_across_partitions(db, replay, flush, restore, info):
    billing = Queue(db, "billing", "create_partitioned", "1 day", "7 days")
    for days in (3, 2, 1):  # Each partition then has the same ctids.
        billing.attempt(job("dead", retries=3 - days), ago=f"{days} days")
        billing.attempt(job(f"fine-{days}"), "Success", ago=f"{days} days")
    oldest, end = db.sql("""SELECT tableoid::regclass::text, date_trunc('day', archived_at) + interval '8 days'
        FROM pgmq.a_billing ORDER BY archived_at LIMIT 1""")[0]
    health = info()["queues"]["billing"]["partitions"]["archive"]
    assert health["oldest_dropped_at"] == f"{end.astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"
    assert (health["retention"], health["default_rows"]) == ("7 days", 0)
    assert health["ready_until"] > f"{datetime.now(timezone.utc) + timedelta(days=2):%Y-%m-%d}"
    assert replay(status=["Failure"])["replayed"] == 1
    assert billing.archived() == ["fine-3", "fine-2", "fine-1"]

    before = billing.dump()
    flush(backup=True, run_id="f1")
    db.sql(f"DROP TABLE {oldest}")
    db.sql("UPDATE partman.part_config SET retention = '36 hours' WHERE parent_table = 'pgmq.a_billing'")
    held = restore(run_id="f1")
    assert "fine-1" in billing.archived() and "fine-3" not in billing.archived()
    assert held["excluded"] == {"past_retention": 3 - len(billing.archived())}
    restore(run_id="f1", allow_expiry=True)
    assert billing.dump() == before and in_default_partitions(db) == 0


@pytest.mark.partman
def test_a_retention_in_days_on_a_queue_partitioned_by_id_is_reported(db, replay, info):
    billing = Queue(db, "billing", "create_partitioned", "100", "7 days")
    billing.attempt(job("a"))
    assert replay(check=True).get("replayed") == 1
    result = info()
    health = result["queues"]["billing"]["partitions"]["archive"]
    assert (health["retention"], health["oldest_dropped_at"], result["failed_jobs"]) == ("7 days", None, 1)
    assert "pgmq.a_billing is partitioned by msg_id, but its retention is '7 days'" in result["warnings"][1]
    with pytest.raises(psycopg.Error, match="7 days"):
        db.sql("SELECT partman.run_maintenance()")


def test_among_many_queues_a_job_is_still_judged_by_all_of_its_rows(db, billing, info, replay):
    db.sql("SELECT pgmq.create('q' || n) FROM generate_series(1, 30) n")
    others = [Queue(db, f"q{n}", None) for n in range(1, 6)]
    piped = {**job("piped"), "options": {"pipe_target": [job("next")]}}
    for message in (job("alone"), job("succeeded"), job("waiting"), job("escalated"), piped):
        billing.attempt(message)
    others[0].attempt(job("succeeded", retries=1), "Success")
    others[1].send(job("waiting", retries=1))
    others[2].attempt(job("escalated", retries=1))
    others[3].attempt(job("next"), "Success")
    others[4].attempt(job("unrelated"), "Success")
    expected = (2, {"on_queue": 1, "side_effects": 1})
    seen = info(only_failures=True)
    assert (seen["replayable"], seen["excluded"]) == expected
    assert [seen["queues"][name]["active"] for name in ("q1", "q2")] == [0, 1]
    everywhere = run_module("pgmq_replay", dsn=db.dsn, all_queues=True, only_failures=True, check=True)
    assert (everywhere["replayed"], everywhere["excluded"]) == expected
    result = replay(status=["Failure"])
    assert (result["replayed"], result["excluded"]) == expected
    assert (billing.queued(), others[2].queued()) == (["alone"], ["escalated"])


def test_a_job_far_into_an_archive_shows_that_it_is_remoulades(db, billing, info):
    db.sql("SELECT pgmq.archive('billing', id) FROM generate_series(1, 300) n, pgmq.send('billing', to_jsonb(n)) id")
    assert not info()["queues"]["billing"]["remoulade"]
    billing.attempt(job("late"))
    assert info()["queues"]["billing"]["remoulade"]
