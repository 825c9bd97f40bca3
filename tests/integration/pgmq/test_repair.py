"""A damaged database: nothing acts wrongly because of it, and pgmq_repair mends it."""

import threading
from functools import partial

import pytest

from tests.support.ansible import finish_module, run_module
from tests.support.queues import Queue, job
from tests.support.waiting import wait_for

partman = pytest.mark.partman
RESET = "ALTER SEQUENCE pgmq.q_billing_msg_id_seq RESTART"
SPILLED = "SELECT (SELECT count(*) FROM pgmq.q_billing_default) + count(*) FROM pgmq.a_billing_default"
PATIENT = 120  # As max_pause, so that a busy machine undoes no step.


@pytest.fixture
def repair(db):
    return partial(run_module, "pgmq_repair", dsn=db.dsn, all_queues=True)


def kinds(problems):
    return [(problem["queue"], problem["kind"]) for problem in problems]


def mend(repair, state, **options):
    """Check mode, the real run and a second one. Returns what was repaired."""
    before = state()
    dry = repair(check=True, **options)
    assert state() == before
    real = repair(**options)
    assert not real["failed"], real["msg"]
    assert real["changed"] and dry["changed"] and dry["repaired"] == real["repaired"]
    again = repair(**options)
    assert (again["changed"], again["repaired"], again["problems"]) == (False, [], real["problems"])
    return kinds(real["repaired"])


def send_many(db, count):
    db.sql("SELECT pgmq.send_batch('billing', ARRAY(SELECT to_jsonb(n) FROM generate_series(1, %s::int) n))", [count])


def test_an_unlisted_queue_counts_and_is_listed_again(db, billing, replay, repair):
    escalated = Queue(db, "escalated", "create_unlogged")
    billing.attempt(job("done"))
    escalated.attempt(job("done", "escalated", retries=1), "Success")
    escalated.attempt(job("dead", "escalated"))
    db.sql("CREATE TABLE pgmq.q_copy AS TABLE pgmq.q_billing; CREATE TABLE pgmq.a_copy AS TABLE pgmq.a_billing")
    meta = partial(db.sql, "SELECT queue_name, is_partitioned, is_unlogged FROM pgmq.meta ORDER BY 1")
    listed = meta()
    db.sql("DELETE FROM pgmq.meta WHERE queue_name = 'escalated'")

    assert replay(status=["Failure"])["found"] == 0
    assert run_module("pgmq_replay", dsn=db.dsn, all_queues=True, status=["Failure"])["replayed"] == 1
    assert (billing.queued(), escalated.queued()) == ([], ["dead"])
    for narrowed in (repair(all_queues=False, queues=["billing"]), repair(kinds=["bloat"]), repair(kinds=[])):
        assert (narrowed["changed"], kinds(narrowed["problems"])) == (False, [("escalated", "unlisted")])
    assert mend(repair, meta) == [("escalated", "unlisted")] and meta() == listed


def test_info_reports_problems_and_a_replay_reuses_no_id(db, billing, info, replay, repair):
    billing.fail_many(2)
    Queue(db, "billing_dlq").send("dead")
    assert info()["problems"] == []
    db.sql(f"{RESET}; DELETE FROM pgmq.meta WHERE queue_name = 'billing_dlq'")
    assert kinds(info(queues=["billing"])["problems"]) == [("billing", "sequence_behind"), ("billing_dlq", "unlisted")]
    assert info()["queues"]["billing_dlq"]["active"] == 1
    redrive = partial(replay, source="queue", queues=["billing_dlq"], destination="billing")
    for refused in (replay(check=True), replay(), redrive()):
        assert "kinds: [sequence_behind]" in refused["msg"] and billing.depth() == 0
    repair()
    assert (replay()["replayed"], redrive()["replayed"], billing.column("msg_id")) == (2, 1, [3, 4, 5])


def test_a_queue_with_one_table_is_named(db, billing, replay, repair):
    db.sql("DROP TABLE pgmq.a_billing")
    assert kinds(repair()["problems"]) == [("billing", "missing_table")]
    assert "pgmq.a_billing is missing" in replay()["msg"]


def test_a_retry_on_a_queue_that_lost_its_archive_is_not_run_twice(db, billing, replay):
    billing.attempt(job("escalated"))
    Queue(db, "urgent").send(job("escalated", "urgent", retries=1))
    db.sql("DROP TABLE pgmq.a_urgent")
    assert "pgmq.a_urgent is missing" in replay()["msg"] and billing.depth() == 0
    db.sql("SELECT pgmq.create('urgent')")
    assert replay()["excluded"] == {"on_queue": 1}


@pytest.mark.parametrize("first_id", [1, 5_000_000_000])
def test_a_sequence_moves_past_every_id(db, billing, repair, first_id):
    db.sql(f"{RESET} {first_id}")
    billing.fail_many(3)
    db.sql(RESET)
    assert mend(repair, lambda: db.sql("TABLE pgmq.q_billing_msg_id_seq")) == [("billing", "sequence_behind")]
    assert billing.send(job("next")) == first_id + 3


def test_a_held_message_with_a_reused_id_can_be_archived_after_a_repair(db, billing, repair):
    billing.fail_many(2)
    db.sql(RESET)
    for name in "abc":  # The sequence has caught up by itself.
        billing.send(job(name))
    db.sql("SELECT pgmq.read('billing', 300, 3)")
    waiting = billing.dump()[0]
    assert mend(repair, billing.dump) == [("billing", "sequence_behind")] and billing.dump()[0] == waiting
    db.sql("SELECT pgmq.archive('billing', ARRAY[1, 2, 3]::bigint[])")
    assert billing.archived() == ["a", "b", "c", "job-1", "job-2"]


def test_a_restore_waits_for_the_sequence_and_takes_no_id_in_use(db, billing, flush, restore, repair):
    billing.fail_many(2)
    flush(backup=True, run_id="f1")
    db.sql(RESET)
    assert "pgmq_repair" in restore(run_id="f1")["msg"]
    billing.send(job("a"))
    assert kinds(repair()["repaired"]) == [("billing", "sequence_behind")]
    assert "in use" in restore(run_id="f1")["msg"]
    db.sql("SELECT pgmq.delete('billing', 1)")
    assert restore(run_id="f1")["restored"] == 2 and billing.send(job("b")) == 3


def bloat(db, count):
    db.sql("ALTER TABLE pgmq.q_billing SET (autovacuum_enabled = off)")
    send_many(db, count)
    db.sql("DELETE FROM pgmq.q_billing WHERE msg_id > 5")
    wait_for(lambda: db.value("SELECT pg_stat_get_dead_tuples('pgmq.q_billing'::regclass)") == count - 5)


def test_bloat_is_vacuumed_once_nothing_holds_it(db, billing, repair):
    with db.connect() as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        bloat(db, 12_000)
        held = repair()
        assert held["failed"] and not held["changed"] and f"process {old.info.backend_pid} " in held["msg"]
        old.execute("ROLLBACK")
    dead = partial(db.value, "SELECT pg_stat_get_dead_tuples('pgmq.q_billing'::regclass)")
    assert mend(repair, dead) == [("billing", "bloat")] and (dead(), billing.depth()) == (0, 5)


def test_bloat_is_found_after_a_crash_erased_the_statistics(db, billing, repair):
    db.sql("""ALTER TABLE pgmq.q_billing SET (autovacuum_enabled = off);
        INSERT INTO pgmq.q_billing (vt, message)
        SELECT now(), to_jsonb(repeat('x', 1900)) FROM generate_series(1, 4400)""")
    assert repair(check=True)["repaired"] == []
    db.sql("DELETE FROM pgmq.q_billing WHERE msg_id < 4400")
    db.sql("SELECT pg_stat_reset()")
    assert mend(repair, billing.dump) == [("billing", "bloat")]


def test_missing_rights_are_named_and_the_rest_is_mended(db, billing, repair):
    billing.fail_many(1)
    role = f"ops_{db.name}"
    db.sql(f"""{RESET}; DELETE FROM pgmq.meta; CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA pgmq TO {role};
        GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA pgmq TO {role}""")
    as_role = partial(repair, dsn=db.dsn_for(role))
    assert "is not known" in as_role(check=True)["warnings"][0]
    db.sql(f"GRANT SELECT ON ALL SEQUENCES IN SCHEMA pgmq TO {role}")
    dry, real = as_role(check=True), as_role()
    assert real["failed"] and "UPDATE on the sequence" in real["msg"] and real["msg"] in dry["warnings"][0]
    assert kinds(real["repaired"]) == kinds(dry["repaired"]) == [("billing", "unlisted")]


@partman
def test_a_default_partition_is_emptied_while_a_worker_and_a_producer_run(db, repair):
    billing = Queue(db, "billing", "create_partitioned", "100", "100000")
    send_many(db, 2000)
    db.sql("SELECT pgmq.archive('billing', ARRAY(SELECT generate_series(1, 700)::bigint))")
    stop, rounds, errors = threading.Event(), [], []

    def work():
        try:
            with db.connect() as connection:
                while not stop.wait(0.02) and len(rounds) < 90:
                    connection.execute("SELECT pgmq.send('billing', '0')")
                    [(msg_id,)] = connection.execute("SELECT msg_id FROM pgmq.read('billing', 300, 1)").fetchall()
                    rounds.append(connection.execute("SELECT pgmq.archive('billing', %s::bigint)", [msg_id]).fetchone())
        except Exception as error:
            errors.append(error)

    worker = threading.Thread(target=work)
    worker.start()
    result = repair(max_pause=PATIENT)
    stop.set()
    worker.join()
    assert kinds(result["repaired"]) == [("billing", "default_partition")], result
    assert not errors and set(rounds) == {(True,)}
    assert sorted(billing.column("msg_id") + billing.column("msg_id", billing.archive)) == list(
        range(1, 2001 + len(rounds))
    )
    billing.work()
    assert db.value(SPILLED) == 0
    db.sql("SELECT partman.run_maintenance()")


@partman
def test_a_repair_that_is_killed_loses_nothing_and_goes_on(db, repair, start):
    billing = Queue(db, "billing", "create_partitioned", "1 day", "30 days")
    for days in (0, 12, 13, 20):
        billing.attempt(job(f"{days} days"), ago=f"{days} days")
    db.sql("""CREATE FUNCTION hang() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
        CREATE TRIGGER hang BEFORE INSERT ON pgmq.a_billing FOR EACH ROW EXECUTE FUNCTION hang()""")
    before = billing.dump()
    with db.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        process = start("pgmq_repair", max_pause=PATIENT)
        wait_for(lambda: db.sql("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))
        process.kill()
    assert billing.dump() == before and db.value(SPILLED) == 3
    assert mend(repair, billing.dump, max_pause=PATIENT) == [("billing", "default_partition")]
    assert billing.dump() == before and db.value(SPILLED) == 0
    db.sql("SELECT partman.run_maintenance()")


@partman
def test_a_repair_neither_pauses_for_long_nor_lets_messages_expire_unasked(db, repair, start):
    billing = Queue(db, "billing", "create_partitioned", "100", "250")
    send_many(db, 700)
    before = billing.dump()
    assert "100 rows of pgmq.q_billing must move at once" in repair(max_pause=0.003)["msg"]
    assert "399 waiting messages are past the retention" in repair()["msg"]
    assert repair(allow_expiry=True, deadline=1e-9)["stopped"] == "deadline"
    with db.connect(autocommit=False) as reader:
        reader.execute("LOCK TABLE pgmq.q_billing IN ROW EXCLUSIVE MODE")  # As read_with_poll does.
        refused = finish_module(start("pgmq_repair", allow_expiry=True, max_pause=0.2, lock_timeout=0.1))
    assert "within max_pause" in refused["msg"] and billing.dump() == before
    assert "next maintenance drops" in repair(allow_expiry=True, max_pause=PATIENT)["warnings"][0]
    assert billing.dump() == before and db.value(SPILLED) == 0
    db.sql("SELECT partman.run_maintenance()")
    assert billing.depth() == 700 - 399


@partman
def test_a_repair_lets_no_failed_job_expire_unasked(db, repair):
    billing = Queue(db, "billing", "create_partitioned", "1 day", "7 days")
    billing.attempt(job("fine"), "Success", ago="30 days")
    billing.attempt(job("dead"), ago="30 days")
    assert "1 messages of pgmq.a_billing failed or may have" in repair(max_pause=PATIENT)["msg"]
    db.sql("DELETE FROM pgmq.a_billing WHERE msg_id = 2")
    assert len(repair(max_pause=PATIENT)["repaired"]) == 1
