"""pgmq_flush, and pgmq_restore as its undo."""

import signal

import pytest

from tests.support.ansible import finish_module
from tests.support.queues import Queue, job
from tests.support.waiting import wait_for


def counts(result):
    assert not result["failed"], result["msg"]
    flushed = result["flushed_active"], result["flushed_archived"]
    assert result["found"] == sum(flushed) + sum(result["excluded"].values()) + result["remaining"]
    return (*flushed, result["excluded"])


@pytest.fixture
def stocked(db, billing):
    billing.attempt(job("fine"), "Success", {"trace": 1})
    billing.attempt(job("dead"))
    billing.send(job("in-flight"))
    db.sql("SELECT pgmq.read('billing', 600, 1)")
    billing.send(job("visible", actor="mail"), {"x-pgmq-group": "g"})
    billing.send(job("delayed"), delay=600)
    return billing


@pytest.mark.parametrize(
    ("options", "expected", "queued", "archived"),
    [
        ({}, (3, 2, {}), [], []),
        ({"target": "active-only"}, (3, 0, {}), [], ["fine", "dead"]),
        ({"target": "dead-only", "status": ["Success"]}, (0, 1, {}), ["in-flight", "visible", "delayed"], ["dead"]),
        ({"keep_in_flight": True}, (2, 2, {"in_flight": 1}), ["in-flight"], []),
        ({"actor_names": ["mail"]}, (1, 0, {}), ["in-flight", "delayed"], ["fine", "dead"]),
    ],
)
def test_check_mode_then_apply_then_repeat(db, stocked, flush, options, expected, queued, archived):
    before = stocked.dump()
    assert counts(flush(**options, backup=True, check=True)) == expected
    assert stocked.dump() == before
    real = flush(**options)
    assert counts(real) == expected and real["changed"] and real["run_id"] is None
    assert (stocked.queued(), stocked.archived()) == (queued, archived)
    assert not flush(**options)["changed"]
    assert not db.sql("SELECT FROM pg_namespace WHERE nspname = 'outage_recovery'")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "dead"}, "active-only, dead-only, all"),
        ({"target": None}, "target"),
        ({"archived_before": "1h"}, "target: dead-only"),
        ({"actor_names": None}, "failed lookup"),
        ({"max_count": 4}, "5 are selected"),
    ],
)
def test_bad_input_changes_nothing(stocked, flush, options, words):
    before = stocked.dump()
    result = flush(**options)
    assert result["failed"] and words in result["msg"]
    assert stocked.dump() == before


def test_a_job_goes_whole_or_not_at_all(db, billing, flush):
    urgent = Queue(db, "urgent")
    for name in ("rescued", "retrying", "dead"):
        billing.attempt(job(name), ago="3 days")
    urgent.attempt(job("rescued", "urgent", retries=1), "Success")
    billing.send(job("retrying", retries=1))
    assert counts(flush(target="dead-only", archived_before="1d")) == (0, 1, {"on_queue": 1})
    assert counts(flush(target="dead-only", status=["Success"])) == (0, 2, {})
    assert (billing.archived(), urgent.archived()) == (["retrying"], [])
    assert counts(flush(check=True)) == counts(flush()) == (1, 1, {})


def test_the_same_run_id_spares_what_arrived_since(stocked, flush, start, trap):
    trap.on_row(stocked.live, 4)
    process = start("pgmq_flush", run_id="f1", batch_size=1, lock_timeout=60)
    trap.sprung()
    process.send_signal(signal.SIGKILL)
    process.wait()
    trap.release()
    stocked.send(job("new"))
    stocked.attempt(job("new-failure"))
    assert counts(flush(run_id="f1")) == (2, 2, {})
    stocked.send(job("newer"))
    assert not flush(run_id="f1")["changed"]
    assert (stocked.queued(), stocked.archived()) == (["new", "newer"], ["new-failure"])


def test_a_lock_that_it_cannot_get_parks_no_producer(db, stocked, flush, start, trap):
    trap.on_row(stocked.live, 4)
    result = flush(lock_timeout=0.1)
    assert result["failed"] and "lock_timeout" in result["msg"] and result["remaining"] == 5
    process = start("pgmq_flush", lock_timeout=60)
    trap.sprung()
    db.sql("SET lock_timeout = '1ms'; SELECT pgmq.send('billing', '{\"message_id\": \"meanwhile\"}')")
    trap.release()
    assert counts(finish_module(process)) == (3, 2, {})
    assert stocked.queued() == ["meanwhile"]


def test_a_message_read_during_the_flush_is_kept_with_its_history(db, billing, start, trap):
    billing.attempt(job("b"))
    first, second = billing.send(job("a")), billing.send(job("b", retries=1))
    trap.on_row(billing.live, first)
    process = start("pgmq_flush", keep_in_flight=True, batch_size=1, lock_timeout=60)
    trap.sprung()
    assert db.sql("SELECT msg_id FROM pgmq.read('billing', 600, 1)") == [(second,)]
    trap.release()
    assert counts(finish_module(process))[:2] == (1, 0)
    assert (billing.queued(), billing.archived()) == (["b"], ["b"])


def test_restore_brings_back_the_same_rows(db, stocked, flush, restore, info):
    db.sql("SELECT pgmq.send('billing', NULL::jsonb), pgmq.send('billing', 'null'), pgmq.send('billing', '[1.10]')")
    before = stocked.dump()
    run_id = flush(backup=True, batch_size=2)["run_id"]
    assert stocked.dump() == ([], [])
    assert flush(backup=True)["run_id"] is None
    dry = restore(run_id=run_id, include_in_flight=True, check=True)
    assert (dry["changed"], dry["restored"], stocked.dump()) == (True, 8, ([], []))
    real = restore(run_id=run_id, include_in_flight=True, operator="ops", reason="too wide")
    assert (real["changed"], real["restored"], stocked.dump()) == (True, 8, before)
    assert not restore(run_id=run_id)["changed"]
    assert not flush(backup=True, run_id=run_id)["changed"]
    assert stocked.dump() == before
    [run] = info()["runs"]
    assert run["counts"] == {"flushed_active": 6, "flushed_archived": 2, "restored": 8}
    assert (run["backup"]["state"], run["backup"]["operator"], run["backup"]["reason"]) == (
        "restored",
        "ops",
        "too wide",
    )


def test_a_killed_restore_leaves_no_failure_without_its_success(db, billing, flush, restore, start, trap):
    urgent = Queue(db, "urgent")
    billing.attempt(job("first"))
    billing.attempt(job("rescued"))
    urgent.attempt(job("rescued", "urgent", retries=1), "Success")
    before = billing.dump(), urgent.dump()
    flush(backup=True, run_id="f1", batch_size=1)
    trap.on_row("outage_recovery.backups", 2)
    process = start("pgmq_restore", run_id="f1", lock_timeout=60)
    trap.sprung()
    process.send_signal(signal.SIGKILL)
    process.wait()
    trap.release()
    assert billing.archived() == ["first"]
    assert restore(run_id="f1")["restored"] == 2
    assert (billing.dump(), urgent.dump()) == before


def test_restore_leaves_a_job_that_was_replayed_meanwhile(billing, flush, replay, restore, info):
    billing.attempt(job("a"))
    billing.send(job("a", retries=1))
    billing.send(job("b"))
    flush(target="active-only", backup=True, run_id="f1")
    replay()
    for result in restore(run_id="f1", check=True), restore(run_id="f1"):
        assert (result["restored"], result["excluded"], result["remaining"]) == (1, {"replayed": 1}, 0)
        assert "include_replayed" in result["warnings"][0]
    assert sorted(billing.work()) == ["a", "b"]
    again = restore(run_id="f1")
    assert (again["changed"], again["excluded"], info()["runs"][0]["backup"]) == (
        False,
        {"replayed": 1},
        {"state": "kept"},
    )
    assert restore(run_id="f1", include_replayed=True)["restored"] == 1
    assert (billing.queued(), info()["runs"][0]["backup"]["state"]) == (["a"], "restored")


def test_restore_leaves_the_whole_of_a_job_that_a_worker_held(db, billing, flush, restore):
    billing.attempt(job("held"))
    billing.send(job("held", retries=1))
    billing.send({"plain": "held"})
    db.sql("SELECT pgmq.read('billing', 600, 2)")
    billing.send(job("delayed"), delay=600)
    before = billing.dump()
    flush(backup=True, run_id="f1", batch_size=1)
    assert restore(run_id="f1")["excluded"] == {"in_flight": 3}
    assert (billing.queued(), billing.archived()) == (["delayed"], [])
    assert restore(run_id="f1", include_in_flight=True)["restored"] == 3 and billing.dump() == before


def test_dead_letters_go_with_the_archives_failures(db, billing, flush, restore):
    dead, other = Queue(db, "graveyard"), Queue(db, "other_dlq")
    Queue(db, "other")
    billing.attempt(job("fine"), "Success")
    billing.attempt(job("both"))
    for queue in (dead, other):
        queue.send(job("both") if queue is dead else {"n": 1})
    before = billing.dump(), dead.dump()
    options = {"target": "dead-only", "dead_letters": {"Graveyard": "billing", "other_dlq": "other"}}
    assert flush(**options, status=["Success"], check=True)["found"] == 1
    assert flush(**options, archived_before="1h", check=True)["found"] == 0
    for more in ({"check": True}, {"backup": True, "run_id": "f1"}):
        result = flush(**options, status=["Failure"], **more)
        assert (result["found"], result["flushed_dead"], result["flushed_archived"]) == (2, 2, 1)
    assert (billing.archived(), dead.depth(), other.depth()) == (["fine"], 0, 1)
    assert restore(run_id="f1")["restored"] == 2 and (billing.dump(), dead.dump()) == before


def test_restore_leaves_a_job_that_was_replayed_on_another_queue(db, billing, flush, replay, restore):
    urgent = Queue(db, "urgent")
    billing.attempt(job("a"))
    urgent.send(job("a", "urgent", retries=1))
    flush(queues=["urgent"], target="active-only", backup=True, run_id="f1")
    assert replay()["replayed"] == 1
    assert (restore(run_id="f1")["excluded"], urgent.depth()) == ({"replayed": 1}, 0)


def test_restore_leaves_a_job_that_is_replayed_between_its_batches(db, billing, flush, start, trap):
    billing.attempt(job("b"))
    first = billing.send(job("a"))
    billing.send(job("b", retries=1))
    flush(target="active-only", backup=True, run_id="f1", batch_size=1)
    trap.on_row("outage_recovery.backups", first)
    restoring = start("pgmq_restore", run_id="f1", lock_timeout=60)
    trap.sprung()
    billing.send(job("b"))  # As a replay does that gets the next turn.
    trap.release()
    assert (finish_module(restoring)["excluded"], billing.queued()) == ({"replayed": 1}, ["a", "b"])


@pytest.mark.parametrize(("worked_on", "may_read_runs"), [(False, True), (True, True), (False, False)])
def test_a_replay_leaves_out_a_job_whose_retry_is_restored_during_the_run(
    db, billing, flush, restore, start, worked_on, may_read_runs
):
    urgent = Queue(db, "urgent")
    billing.fail_many(3)
    urgent.send(job("job-3", "urgent", retries=1))
    flush(queues=["urgent"], target="active-only", backup=True, run_id="f1")
    urgent.send(job("newer", "urgent"))
    role = f"ops_{db.name}"
    db.sql(
        f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA pgmq TO {role}; GRANT ALL ON ALL TABLES IN SCHEMA pgmq TO {role}"
    )
    process = start("pgmq_replay", max_queue_depth=1, session_role="postgres" if may_read_runs else role)
    wait_for(billing.depth)
    ran = billing.work()
    wait_for(billing.depth)
    assert restore(run_id="f1")["restored"] == 1
    if worked_on:
        urgent.work()
    ran += billing.work()
    result = finish_module(process)
    assert (ran, billing.queued(), result["excluded"]) == (["job-1", "job-2"], [], {"on_queue": 1})


def test_restore_never_reuses_an_id_of_an_unlogged_queue_that_a_crash_reset(db, flush, restore):
    billing = Queue(db, "billing", "create_unlogged")
    billing.send(job("a"))
    billing.send(job("b"))
    flush(backup=True, run_id="f1")
    db.sql("ALTER SEQUENCE pgmq.q_billing_msg_id_seq RESTART")  # What a crash does, from PostgreSQL 15 on.
    assert "past 2 with setval" in restore(run_id="f1").get("msg", "") and billing.depth() == 0
    db.sql("SELECT setval('pgmq.q_billing_msg_id_seq', 2)")
    assert restore(run_id="f1")["restored"] == 2 and billing.send(job("c")) == 3


def test_a_discarded_backup_is_gone(db, stocked, flush, restore):
    flush(backup=True, run_id="f1")
    result = restore(run_id="f1", state="discarded")
    assert (result["changed"], result["discarded"], result["restored"]) == (True, 5, 0)
    assert not db.sql("SELECT FROM outage_recovery.backups")
    assert not restore(run_id="f1", state="discarded")["changed"]
    assert "was discarded" in restore(run_id="f1")["msg"]


def test_restore_names_the_runs_that_have_a_backup(stocked, flush, restore):
    assert "does not exist" in restore(run_id="f1")["msg"]
    flush(target="active-only", run_id="plain")
    flush(backup=True, run_id="kept")
    assert "without a backup. These runs have one: 'kept'" in restore(run_id="plain")["msg"]


def test_restore_into_a_recreated_queue_never_reuses_an_id(db, stocked, flush, restore):
    before = stocked.dump()
    flush(backup=True, run_id="f1")
    db.sql("SELECT pgmq.drop_queue('billing')")
    assert "no queue 'billing'" in restore(run_id="f1")["msg"]
    Queue(db, "billing")
    assert "setval" in restore(run_id="f1")["msg"]
    db.sql("SELECT setval('pgmq.q_billing_msg_id_seq', 5)")
    assert restore(run_id="f1", include_in_flight=True)["restored"] == 5 and stocked.dump() == before


def test_a_backup_that_would_drop_a_column_is_refused(db, stocked, flush):
    db.sql("ALTER TABLE pgmq.q_billing ADD COLUMN priority int")
    assert "cannot keep: priority" in flush(backup=True)["msg"]
    assert stocked.depth() == 3
