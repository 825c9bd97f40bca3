"""run_id, and the options that pace a replay."""

import json

import pytest

from tests.support.ansible import ROOT, finish_module
from tests.support.queues import job
from tests.support.waiting import wait_for


def progress(result):
    return result["replayed"], result["remaining"], result["stopped"]


def test_a_run_resumes_with_its_first_selection_and_then_is_done(db, billing, replay, info):
    billing.fail_many(5)
    run = {"run_id": "it's 100%", "status": ["Failure"], "archived_after": "1h"}
    assert progress(replay(**run, limit=2, operator="ops", reason="provider down")) == (2, 3, "limit")
    [first] = info()["runs"]
    billing.work("Failure")
    billing.attempt(job("later"))
    assert progress(replay(**run, limit=2)) == (0, 3, "limit")
    assert progress(replay(**run, limit=3, check=True)) == (1, 2, "limit")
    assert progress(replay(**run, limit=5, queues=["BILLING"])) == (3, 0, None)
    billing.work("Failure")
    done = replay(**run)
    assert (done["changed"], done["run_replayed"], billing.depth()) == (False, 5, 0)
    [last] = info()["runs"]
    assert first["finished"] is None and last == {**first, "counts": {"replayed": 5}, "finished": last["finished"]}
    assert [last[name] for name in ("kind", "operator", "reason", "queues")] == [
        "replay",
        "ops",
        "provider down",
        ["billing"],
    ]
    assert last["request"]["filters"]["archived_after"] == "1h"
    assert last["resolved_filters"]["archived_after"] < last["started"] <= last["finished"]


def test_a_run_resumes_when_no_row_with_a_status_is_left(billing, replay):
    billing.attempt(job("from before the state backend"), status=None)
    billing.fail_many(1)
    assert replay(run_id="r1", status=["Failure"], canary=1, canary_timeout=0)["replayed"] == 1
    assert progress(replay(run_id="r1", status=["Failure"], canary=0)) == (0, 0, None)


def test_a_run_that_found_nothing_is_finished_too(billing, replay):
    assert not replay(run_id="r1")["changed"]
    billing.fail_many(1)
    assert not replay(run_id="r1")["changed"] and billing.depth() == 0


def test_the_same_id_for_other_work_is_an_error(billing, replay, flush):
    billing.fail_many(3)
    replay(run_id="r1", status=["Failure", "Skipped"], limit=1)
    assert "other values for actor_names, status" in replay(run_id="r1", actor_names=["charge"])["msg"]
    assert "as a replay" in flush(run_id="r1", status=["Failure", "Skipped"])["msg"]
    assert "max_count (2)" in replay(run_id="r1", status=["Skipped", "Failure"], max_count=2)["msg"]
    assert billing.depth() == 1


def test_a_newer_schema_is_refused(db, billing, replay, info):
    replay(run_id="r1")
    billing.fail_many(1)
    db.sql("UPDATE outage_recovery.format SET version = 2")
    assert "upgrade the collection" in replay(run_id="r2")["msg"] and billing.depth() == 0
    listing = info()
    assert listing["runs"] is None and "has version 2" in listing["warnings"][0] and listing["failed_jobs"] == 1


def test_limit_and_rate_hold_across_hosts(billing, start):
    billing.fail_many(40)
    hosts = [start("pgmq_replay", run_id="r1", limit=24, rate=20) for dummy in range(3)]
    results = [finish_module(host) for host in hosts]
    assert sum(each["replayed"] for each in results) == 24
    assert {(each["remaining"], each["stopped"], each["run_replayed"]) for each in results} == {(16, "limit", 24)}
    # The server's own stamps: a slow machine can only spread them further.
    batches = sorted(set(billing.column("date_part('epoch', enqueued_at)")))
    assert len(batches) == 12 and batches[-1] - batches[0] >= 1


def test_a_deadline_stops_a_slow_run_until_its_rate_is_raised(billing, replay, start, tmp_path, trap):
    billing.fail_many(3)
    trap.on_row(billing.archive, 1)
    file = tmp_path / "progress"
    process = start("pgmq_replay", run_id="r1", rate=0.001, deadline=120, progress_file=file, lock_timeout=120)
    trap.sprung()
    assert json.loads(file.read_text()) == {"done": 0, "left": 3}
    trap.release()
    result = finish_module(process)
    assert progress(result) == (1, 2, "deadline") and not result["failed"]
    assert progress(replay(run_id="r1", rate=0.001, deadline=120)) == (0, 2, "deadline")
    assert progress(replay(run_id="r1", rate=100, deadline=120)) == (2, 0, None)


@pytest.mark.parametrize("table", ["pgmq.meta", "pgmq.a_billing"])
def test_a_deadline_interrupts_the_selection_and_claims_no_count(billing, replay, trap, table):
    billing.fail_many(3)
    trap.on_table(table)
    result = replay(run_id="r1", deadline=0.1, lock_timeout=3600)
    assert progress(result) == (0, None, "deadline") and not result["failed"] and not result["changed"]
    assert "longer deadline" in result["warnings"][0]
    trap.release()
    assert progress(replay(run_id="r1")) == (3, 0, None)


@pytest.mark.parametrize(
    "lock",
    [
        "SELECT FROM pgmq.a_billing FOR UPDATE",
        "SELECT FROM pgmq.notify_insert_throttle FOR UPDATE",  # Waited for in the commit.
        "SELECT pg_advisory_xact_lock(8031453472180481650)",
    ],
)
def test_a_deadline_ends_a_wait_for_a_lock(db, billing, replay, lock):
    billing.fail_many(3)
    db.sql("SELECT pgmq.enable_notify_insert('billing', 0)")
    before = billing.dump()
    with db.connect(autocommit=False) as holder:
        holder.execute(lock)
        result = replay(deadline=1, lock_timeout=3600)
    assert (result["replayed"], result["stopped"], result["failed"]) == (0, "deadline", False)
    assert result["remaining"] != 0 and billing.dump() == before


def test_a_deadline_does_not_lift_the_roles_own_statement_timeout(db, billing, replay, trap):
    billing.fail_many(1)
    trap.on_row(billing.archive, 1)
    result = replay(deadline=3600, lock_timeout=3600, connect_params={"options": "-c statement_timeout=300"})
    assert result["failed"] and "longer statement_timeout" in result["msg"]


def test_max_queue_depth_waits_for_workers(billing, replay, start):
    billing.fail_many(12)
    billing.send(job("other"))
    stuck = replay(max_queue_depth=4, backlog_timeout=0)
    assert progress(stuck) == (3, 9, "backlog") and "workers" in stuck["warnings"][0]
    process, batches = start("pgmq_replay", max_queue_depth=4, status=["Failure"]), []
    wait_for(lambda: batches.append(billing.work()) or sum(map(len, batches)) == 13)
    assert progress(finish_module(process)) == (9, 0, None)
    assert max(map(len, batches)) == 4


def test_a_canary_is_followed_through_its_retries(billing, start):
    billing.fail_many(5)
    process = start("pgmq_replay", canary=2)
    wait_for(billing.depth)
    billing.send(job("job-1", retries=1))
    assert billing.work("Failure", most=1) == ["job-1"]
    assert billing.work("Success") == ["job-2", "job-1"]
    result = finish_module(process)
    assert (*progress(result), result["canary"]) == (5, 0, None, "passed")


def test_a_failed_canary_binds_the_run_until_it_is_waived(billing, replay, start):
    billing.fail_many(5)
    hosts = [start("pgmq_replay", canary=2, run_id="r1") for dummy in range(2)]
    wait_for(billing.depth)
    billing.work("Success", most=1)
    billing.work("Failure")
    results = [finish_module(host) for host in hosts]
    results += [replay(run_id="r1"), replay(run_id="r1", canary=3), replay(run_id="r1", check=True)]
    for result in results:
        assert result["failed"] and (result["stopped"], result["remaining"]) == ("canary", 3)
        assert "1 of 2 canary jobs did not succeed ('job-2: Failure')" in result["msg"] and "canary: 0" in result["msg"]
    assert billing.depth() == 0
    assert progress(replay(run_id="r1", canary=0)) == (3, 0, None)
    assert billing.queued() == ["job-3", "job-4", "job-5"]


@pytest.mark.parametrize(("status", "passes"), [("Success", True), (None, False)])
def test_a_canary_that_cannot_be_judged_stops_and_is_judged_again(billing, replay, status, passes):
    for n in range(3):
        billing.attempt({"not remoulade": n})
    first = replay(canary=1, canary_timeout=0, run_id="r1")
    assert first["failed"] and progress(first) == (1, 2, "canary") and "still on a queue" in first["msg"]
    billing.work(status)
    second = replay(run_id="r1")
    assert progress(second) == ((2, 0, None) if passes else (0, 2, "canary"))
    assert passes or "no `status` header" in second["msg"]


def test_a_canary_larger_than_the_selection_is_still_judged(billing, replay):
    assert not replay(canary=5)["failed"]
    billing.fail_many(2)
    assert progress(replay(canary=5, canary_timeout=0)) == (2, 0, "canary")


def test_what_version_1_1_stored_is_resumed_and_restored(db, billing, replay, restore):
    db.sql((ROOT / "tests/samples/pgmq-1/outage_recovery.sql").read_text(encoding="utf-8"))
    for table, rows in json.loads((ROOT / "tests/samples/pgmq-1/rows.json").read_text(encoding="utf-8")).items():
        stored = f"SELECT * FROM json_populate_recordset(NULL::{table}, %s)"
        db.sql(f"INSERT INTO {table} OVERRIDING SYSTEM VALUE {stored}", [json.dumps(rows)])
    db.sql("SELECT setval('pgmq.q_billing_msg_id_seq', 5); UPDATE pgmq.meta SET created_at = '2020-01-01'")
    assert billing.work("Success") == ["job-1"]
    result = replay(run_id="r1", status=["Failure"], archived_after="1h", patch={"kwargs": {"n": 1}}, max_replays=3)
    assert (result["canary"], result["replayed"], result["run_replayed"]) == ("passed", 2, 3)
    assert restore(run_id="f1")["restored"] == 1 and billing.queued() == ["waiting", "job-2", "job-3"]
