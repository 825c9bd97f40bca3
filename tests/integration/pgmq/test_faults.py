"""A job is in exactly one place, whatever interrupts or overlaps a replay."""

import random
import signal
import time

import pytest

from tests.support.ansible import finish_module
from tests.support.queues import Queue, job
from tests.support.waiting import wait_for

PATIENT = {"lock_timeout": 120}


def names(count):
    return [f"job-{n}" for n in range(1, count + 1)]


def places(db):
    """In one snapshot: how many jobs are queued, how many are archived, and how many are both or queued twice."""
    return db.sql("""
        SELECT count(*) FILTER (WHERE queued > 0), count(*) FILTER (WHERE archived > 0),
            count(*) FILTER (WHERE queued > 1 OR queued > 0 AND archived > 0)
        FROM (SELECT sum(q) AS queued, sum(1 - q) AS archived FROM (
            SELECT message, 1 AS q FROM pgmq.q_billing UNION ALL SELECT message, 0 FROM pgmq.a_billing) r
            GROUP BY message ->> 'message_id') j""")[0]


@pytest.mark.parametrize("fault", ["kill", "terminate", "restart"])
def test_a_fault_in_the_middle_of_a_batch(cluster, db, billing, replay, info, start, trap, fault):
    billing.fail_many(30, attempts=2)
    trap.on_row(billing.archive, 15)  # An earlier attempt: the batch has enqueued its jobs by then.
    process = start("pgmq_replay", run_id="r1", batch_size=10, **PATIENT)
    [backend] = trap.sprung()
    if fault == "kill":
        process.send_signal(signal.SIGKILL)
        process.wait()
    else:
        if fault == "terminate":
            db.sql("SELECT pg_terminate_backend(%s)", [backend])
        else:
            cluster.restart("immediate")
        result = finish_module(process)
        assert result["failed"] and "connection was lost" in result["msg"]
        assert (result["changed"], result["replayed"], result["remaining"]) == (True, 10, 20)
    trap.release()
    assert places(db) == (10, 20, 0)
    resumed = replay(run_id="r1")
    assert (resumed["replayed"], resumed["run_replayed"]) == (20, 30)
    assert billing.queued() == names(30) and billing.archived() == []
    assert info()["runs"][0]["counts"] == {"replayed": 30}


def test_kills_at_random_moments(db, billing, replay, start):
    billing.fail_many(1500, attempts=2)
    moments = random.Random(7)
    for dummy in range(6):
        before = billing.depth()
        process = start("pgmq_replay", run_id="r1", batch_size=5)
        wait_for(lambda: billing.depth() > before or process.poll() is not None)  # noqa: B023
        time.sleep(moments.uniform(0, 0.02))
        process.send_signal(signal.SIGKILL)
        process.wait()
        queued, archived, misplaced = places(db)
        assert (queued + archived, misplaced) == (1500, 0)
    assert replay(run_id="r1")["run_replayed"] == 1500
    assert billing.queued() == names(1500)


@pytest.mark.parametrize("run_ids", [[None] * 4, ["same"] * 4, ["a", "b", None, None]])
def test_overlapping_replays_enqueue_each_job_once(db, billing, start, trap, run_ids):
    billing.fail_many(300, attempts=2)
    trap.on_row(billing.archive, 1)
    processes = [
        start("pgmq_replay", batch_size=7 + n, **PATIENT, **({"run_id": run_id} if run_id else {}))
        for n, run_id in enumerate(run_ids)
    ]
    trap.sprung(len(processes))
    trap.release()
    results = [finish_module(process) for process in processes]
    assert [(each["failed"], each["remaining"]) for each in results] == [(False, 0)] * len(results), results
    assert sum(each["replayed"] for each in results) == 300
    assert all(each["found"] == each["replayed"] + sum(each["excluded"].values()) for each in results)
    assert billing.queued() == names(300) and billing.archived() == []


@pytest.mark.parametrize(
    "layout",
    [("create",), pytest.param(("create_partitioned", "1 day", "7 days"), marks=pytest.mark.partman)],
    ids=["plain", "partitioned"],
)
def test_a_job_that_gets_a_new_row_during_the_run_is_left_out(db, start, trap, layout):
    billing, urgent = Queue(db, "billing", *layout), Queue(db, "urgent", *layout)
    billing.fail_many(20)
    with db.connect(autocommit=False) as slow_producer:
        # This one draws its id before the run starts, and commits when many higher ids have been seen.
        slow_producer.execute("SELECT pgmq.send('billing', %s::jsonb)", ['{"message_id": "job-19", "actor_name": "a"}'])
        trap.on_row(billing.archive, 12)
        process = start("pgmq_replay", batch_size=2, **PATIENT)
        trap.sprung()
    billing.send(job("job-12"))  # In the batch that is under way.
    urgent.send(job("job-15", "urgent"))
    urgent.attempt(job("job-17", "urgent"), "Success")  # It has come and gone.
    trap.release()
    result = finish_module(process)
    assert (result["replayed"], result["excluded"], result["remaining"]) == (16, {"on_queue": 4}, 0)
    assert billing.archived() == ["job-12", "job-15", "job-17", "job-19"]
    assert sorted(billing.queued() + urgent.queued() + urgent.archived()) == sorted(names(20))


def test_what_fails_again_during_the_run_is_not_picked_up(billing, start, trap):
    billing.fail_many(4)
    trap.on_row(billing.archive, 3)
    process = start("pgmq_replay", batch_size=2, **PATIENT)
    trap.sprung()
    assert billing.work("Failure") == ["job-1", "job-2"]
    # An update gives job-4 a new address, so the run has to select again.
    billing.database.sql("UPDATE pgmq.a_billing SET read_ct = 9 WHERE msg_id = 4")
    trap.release()
    result = finish_module(process)
    assert (result["found"], result["replayed"], result["excluded"]) == (4, 4, {})
    assert (billing.queued(), billing.archived()) == (["job-3", "job-4"], ["job-1", "job-2"])


def test_a_deep_queue_is_searched_in_full(db, billing, start, trap):
    billing.fail_many(3)
    db.sql("""INSERT INTO pgmq.q_billing (vt, message)
        SELECT now(), jsonb_build_object('actor_name', 'a', 'message_id', n) FROM generate_series(1, 210000) n""")
    trap.on_row(billing.archive, 1)
    process = start("pgmq_replay", batch_size=1, **PATIENT)
    trap.sprung()
    billing.send(job("job-3"))
    trap.release()
    result = finish_module(process)
    assert (result["replayed"], result["excluded"]) == (2, {"on_queue": 1})
