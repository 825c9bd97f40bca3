"""What became of replayed jobs, and the canary of a plain queue."""

import json
from collections import namedtuple

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._pgmq.driver import PgmqDriver
from ansible_collections.outage.recovery.plugins.module_utils._pgmq.options import Server
from ansible_collections.outage.recovery.plugins.module_utils._queues.operations import connected
from ansible_collections.outage.recovery.plugins.module_utils._queues.runs.follow_up import FATES
from tests.support.ansible import finish_module
from tests.support.consumers import Consumer, send_many
from tests.support.queues import Queue, job

FollowUp = namedtuple("FollowUp", FATES)
REDRIVE = {"source": "queue", "queues": ["dead"], "destination": "billing"}


@pytest.fixture
def dead(db, billing):
    return Queue(db, "dead")


@pytest.fixture
def follow(db):
    def look(result):
        with connected(PgmqDriver, Server(dsn=db.dsn)) as driver:
            fates = driver.follow_up(result["receipt"])
        return FollowUp(*(getattr(fates, name) for name in FATES))

    return look


def test_remoulade_jobs_are_followed_through_their_retries(db, billing, replay, follow):
    urgent = Queue(db, "urgent")
    billing.fail_many(6)
    # A producer draws an id between every two of ours.
    db.sql("""CREATE FUNCTION produce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO pgmq.a_billing (msg_id, enqueued_at, vt, message, headers)
            VALUES (nextval(pg_get_serial_sequence('pgmq.q_billing', 'msg_id')), clock_timestamp(), now(),
                jsonb_build_object('actor_name', 'a', 'message_id', gen_random_uuid()), '{"status": "Failure"}');
            RETURN NEW; END $$;
        CREATE TRIGGER produce BEFORE INSERT ON pgmq.q_billing FOR EACH ROW EXECUTE FUNCTION produce()""")
    result = replay(status=["Failure"], batch_size=4, receipt=True)
    db.sql("DROP TRIGGER produce ON pgmq.q_billing")
    assert follow(result) == FollowUp(0, 0, 0, 6, 0)
    billing.work("Success", most=1)
    billing.work("Failure", most=3)
    urgent.attempt(job("job-2", "urgent", retries=1), "Success")
    billing.work(None, most=1)
    billing.send(job("job-3", retries=1), delay=600)
    assert follow(result) == FollowUp(succeeded=2, consumed=0, failed_again=3, waiting=1, unknown=0)
    db.sql("DELETE FROM pgmq.a_billing WHERE message ->> 'message_id' = 'job-4'")
    assert follow(result) == FollowUp(succeeded=2, consumed=0, failed_again=2, waiting=1, unknown=1)


@pytest.mark.parametrize(
    ("finish", "wrap"),
    [
        ("delete", lambda payload: payload),
        ("archive", lambda payload: {"failure": {"payload": payload}, "reads": 3}),
        ("delete", lambda payload: {**payload, "error": "boom", "failed_at": 1}),
    ],
    ids=["bare", "wrapped", "annotated"],
)
def test_plain_messages_are_told_from_other_dead_letters(db, billing, dead, replay, follow, finish, wrap):
    send_many(dead, 6)
    result = replay(**REDRIVE, limit=5, batch_size=2, receipt=True)
    consumer = Consumer(db, "billing", finish, "dead", wrap)
    consumer.work(fails=lambda payload: payload["n"] == 2, most=3)
    dead.send(wrap({"n": 100}))
    assert follow(result) == FollowUp(succeeded=0, consumed=2, failed_again=1, waiting=2, unknown=0)


def test_a_release_is_followed_to_mapped_dead_letters(db, billing, dead, replay, follow):
    for n in range(1, 5):
        billing.send({"n": n}, delay=0 if n == 2 else 600)
    result = replay(source="queue", dead_letters={"dead": "billing"}, receipt=True)
    assert follow(result) == FollowUp(0, 0, 0, 3, 0)
    Consumer(db, "billing", dead_letters="dead").work(fails=lambda payload: payload["n"] < 3)
    assert follow(result) == FollowUp(0, 2, 1, 0, 0)


def test_what_no_worker_took_is_not_consumed(db, billing, dead, replay, flush, follow):
    send_many(dead, 6)
    result = replay(**REDRIVE, receipt=True)
    Consumer(db, "billing").work(most=1)
    db.sql("SELECT pgmq.read('billing', 600, 1); SELECT pgmq.read('billing', 0, 1); SELECT pgmq.archive('billing', 4)")
    flush(target="active-only", msg_ids=[5], backup=True)
    assert follow(result) == FollowUp(succeeded=0, consumed=1, failed_again=1, waiting=2, unknown=2)
    db.sql("SELECT pgmq.purge_queue('billing')")
    assert follow(result) == FollowUp(0, 0, 0, 0, 6)


def test_a_receipt_is_bounded_and_errs_towards_failure(billing, dead, replay, follow):
    send_many(dead, 60_000)
    result = replay(**REDRIVE, receipt=True)
    assert len(json.dumps(result["receipt"])) < 700_000
    billing.database.sql(f"DELETE FROM {billing.live}")
    send_many(dead, 2, first=50_000)
    assert follow(result) == FollowUp(0, 59_998, 2, 0, 0)
    assert replay(**REDRIVE)["receipt"] is None


@pytest.mark.parametrize("mended", [True, False])
def test_the_canary_of_a_plain_queue(db, billing, dead, start, replay, mended):
    for n in range(1, 6):
        dead.send({"payload": {"n": n}, "error": "boom"})
    options = {**REDRIVE, "unwrap": "payload", "canary": 2, "run_id": "r1"}
    unjudged = replay(**options, canary_timeout=0)
    assert (unjudged["canary"], billing.depth()) == ("pending", 2) and "still on a queue" in unjudged["canary_detail"]
    running = start("pgmq_replay", **options)
    billing.send({"n": 100})
    consumer = Consumer(db, "billing", dead_letters="dead", wrap=lambda payload: {"payload": payload, "error": "bang"})
    consumer.work(fails=lambda payload: payload["n"] in (100, None if mended else 2))
    result = finish_module(running)
    expected = (None, "passed", 3) if mended else ("canary", "failed", 0)
    assert (result["stopped"], result["canary"], result["replayed"]) == expected
    assert ("all 2 canary jobs were consumed" if mended else "1 came back to dead") in result["canary_detail"]
