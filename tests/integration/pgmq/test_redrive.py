"""`source: queue`: redrive, park and release, beside consumers that are not Remoulade."""

import threading
from collections import Counter

import pytest

from tests.support.ansible import finish_module
from tests.support.consumers import Consumer, send_many
from tests.support.queues import Queue, job
from tests.support.waiting import wait_for

REDRIVE = {"source": "queue", "queues": ["billing_dlq"], "destination": "billing"}


@pytest.fixture
def dlq(db, billing):
    return Queue(db, "billing_dlq")


@pytest.fixture
def agreed(info, replay):
    """Replay, after pgmq_info and check mode have foretold the counts."""

    def run(**options):
        options = {"queues": ["billing"], **options}
        seen, dry = info(**options), replay(check=True, **options)
        result = replay(**options)
        assert not result["failed"], result["msg"]
        counts = (result["replayed"], result["excluded"])
        assert (seen["replayable"], seen["excluded"]) == (dry["replayed"], dry["excluded"]) == counts
        assert result["found"] == counts[0] + sum(counts[1].values())
        return counts

    return run


def hold(queue, *msg_ids):
    statement = f"UPDATE {queue.live} SET read_ct = read_ct + 1, vt = now() + '1 hour' WHERE msg_id = ANY(%s)"
    queue.database.sql(statement, [list(msg_ids)])


def test_a_redrive_keeps_order_and_content_and_forgets_reads(db, billing, dlq, agreed, replay):
    payloads = ['{"n": 12345678901234567890.10}', '"text"', None, "[1]", '{"held": true}']
    for payload in payloads:
        db.sql("""SELECT pgmq.send('billing_dlq', %s::jsonb, '{"status": "mine"}'::jsonb)""", [payload])
    db.sql(f"UPDATE {dlq.live} SET read_ct = 9 WHERE msg_id = 1")
    hold(dlq, 5)
    assert agreed(**REDRIVE) == (4, {"in_flight": 1})
    assert billing.column("message::text") == payloads[:4]
    assert set(billing.column("(read_ct, vt <= now(), headers ->> 'status')::text")) == {"(0,t,mine)"}
    assert not replay(**REDRIVE)["changed"]
    assert replay(**REDRIVE, include_in_flight=True)["replayed"] == 1 and dlq.dump() == ([], [])


def test_the_new_filters_park_and_flush_the_same_messages(db, billing, dlq, flush, agreed):
    for n in range(1, 6):
        billing.send({"n": n}, {"error": f"timeout after {n}s" if n < 5 else "refused"})
    db.sql(f"UPDATE {billing.live} SET read_ct = msg_id, enqueued_at = now() - msg_id * interval '1 hour'")
    filters = {"min_reads": 2, "enqueued_after": "6h", "enqueued_before": "150m", "error_match": "timeout*"}
    assert flush(check=True, target="active-only", **filters)["flushed_active"] == 2
    assert flush(check=True, min_reads=5, enqueued_after="270m")["found"] == 0
    assert agreed(source="queue", destination="billing_dlq", **filters) == (2, {})
    assert dlq.column("message") == [{"n": 3}, {"n": 4}]


def test_a_release_makes_messages_visible_where_they_are(billing, agreed, replay):
    billing.send({"n": 1})
    billing.send(job("retry", retries=2), delay=3600)
    billing.send({"n": 3})
    hold(billing, 3)
    assert agreed(source="queue") == (1, {"already_visible": 1, "in_flight": 1})
    assert replay(source="queue", include_in_flight=True)["replayed"] == 1
    assert billing.column("(msg_id, read_ct, vt <= now())::text") == ["(1,0,t)", "(2,0,t)", "(3,1,t)"]
    assert billing.column("message")[1] == job("retry", retries=2)
    assert not replay(source="queue", include_in_flight=True)["changed"]


def test_a_resumed_release_spares_what_a_worker_has_taken_up_since(db, billing, replay):
    send_many(billing, 2)
    hold(billing, 1, 2)
    options = {"source": "queue", "include_in_flight": True, "run_id": "r1"}
    assert replay(limit=1, **options)["replayed"] == 1
    assert db.sql("SELECT msg_id FROM pgmq.read('billing', 600, 5)") == [(1,)]
    result = replay(**options)
    assert (result["replayed"], result["excluded"]) == (1, {"in_flight": 1})


def test_no_message_overtakes_its_fifo_group(billing, dlq, agreed):
    for n, group in enumerate("ababab", 1):
        dlq.send({"n": n}, {"x-pgmq-group": group})
    hold(dlq, 3)
    assert agreed(**REDRIVE) == (4, {"in_flight": 1, "behind_in_flight": 1})
    assert billing.column("(message -> 'n')::int") == [1, 2, 4, 6]


def test_a_message_that_is_locked_or_read_during_the_run_is_left(db, billing, dlq, trap, start):
    for n, group in enumerate("abcabc", 1):
        dlq.send({"n": n}, {"x-pgmq-group": group})
    trap.on_table(f"{billing.live} IN SHARE MODE")
    running = start("pgmq_replay", **REDRIVE, batch_size=2)
    trap.sprung()
    with db.connect(autocommit=False) as worker:
        worker.execute(f"SELECT FROM {dlq.live} WHERE msg_id = 2 FOR UPDATE")
        hold(dlq, 3)
        db.sql("SELECT pgmq.delete('billing_dlq', 4)")
        trap.release()
        result = finish_module(running)
    assert (result["replayed"], result["excluded"]) == (1, {"in_flight": 2, "behind_in_flight": 2, "gone": 1})
    assert billing.column("message") == [{"n": 1}]


def test_unwrap_leaves_what_is_not_wrapped(billing, dlq, agreed):
    dlq.send({"error": "x", "original": {"body": job("a", "elsewhere", retries=3)}})
    dlq.send({"n": 2})
    assert agreed(**REDRIVE, unwrap="original.body") == (1, {"not_wrapped": 1})
    assert billing.column("message") == [job("a", retries=0)] and dlq.column("message") == [{"n": 2}]


def test_a_killed_redrive_resumes_and_spares_newer_dead_letters(billing, dlq, trap, start, replay):
    send_many(dlq, 10)
    assert replay(**REDRIVE, run_id="r1", limit=4)["stopped"] == "limit"
    trap.on_row("outage_recovery.runs, (SELECT 1 AS msg_id) one", 1)
    running = start("pgmq_replay", **REDRIVE, run_id="r1")
    trap.sprung()
    running.kill()
    trap.release()
    dlq.send({"n": 11})
    assert replay(**REDRIVE, run_id="r1")["run_replayed"] == 10
    assert billing.column("(message -> 'n')::int") == list(range(1, 11)) and dlq.depth() == 1
    assert "other values for unwrap" in replay(**REDRIVE, run_id="r1", unwrap="payload")["msg"]


def test_rival_redrives_and_a_consumer_each_get_a_message_once(db, billing, dlq, start):
    send_many(dlq, 600)
    consumer, done = Consumer(db, "billing_dlq"), threading.Event()

    def consume():
        while not done.wait(0.01):
            consumer.work(most=2)

    hosts = [start("pgmq_replay", **REDRIVE, batch_size=10, rate=1000) for dummy in range(2)]
    wait_for(billing.depth)  # On a slow machine the consumer would be done before a host has started.
    thread = threading.Thread(target=consume)
    thread.start()
    results = [finish_module(host) for host in hosts]
    done.set()
    thread.join()
    moved = billing.column("(message -> 'n')::int")
    assert not any(result["failed"] for result in results)
    assert sum(result["replayed"] for result in results) == len(moved) > 0
    everywhere = moved + [each["n"] for each in consumer.done] + dlq.column("(message -> 'n')::int")
    assert Counter(everywhere) == Counter(range(1, 601))


@pytest.mark.partman
@pytest.mark.parametrize("layout", [("1 day", "7 days"), ("100", "100000")], ids=["by-day", "by-id"])
def test_partitioned_queues(db, replay, layout):
    billing, dlq = (Queue(db, name, "create_partitioned", *layout) for name in ("billing", "billing_dlq"))
    send_many(dlq, 400)
    db.sql("SELECT setval(pg_get_serial_sequence('pgmq.q_billing', 'msg_id'), 300)")
    assert replay(**REDRIVE, batch_size=150)["replayed"] == 400
    assert billing.column("(message -> 'n')::int") == list(range(1, 401))
    assert db.value("SELECT count(*) FROM pgmq.q_billing_default") == 0


def test_mistakes_are_named(billing, dlq, replay):
    dlq.send({})
    for options, words in [
        ({**REDRIVE, "destination": "Billing_DLQ"}, "also one of the queues"),
        ({**REDRIVE, "archived_after": "2h"}, "enqueued_after"),
        ({**REDRIVE, "status": ["Failure"]}, "selects nothing"),
        ({**REDRIVE, "unwrap": "a..b"}, "not a field"),
        ({"source": "queue", "unwrap": "payload"}, "needs a `destination`"),
    ]:
        assert words in replay(**options)["msg"]
    assert "`dead_letters: {billing_dlq: " in replay(queues=["billing_dlq"])["warnings"][0]


def test_messages_without_a_group_are_one_fifo_group(db, billing, dlq, replay, info):
    for number, group in enumerate([None, None, "a", "_default_fifo_group"]):
        dlq.send(number, group and {"x-pgmq-group": group})
    assert db.sql("SELECT message FROM pgmq.read_grouped('billing_dlq', 300, 1)") == [(0,)]
    assert db.sql("SELECT message FROM pgmq.read_grouped('billing_dlq', 0, 10)") == [(2,)]
    expected = {"in_flight": 1, "behind_in_flight": 2}
    assert info(**REDRIVE)["excluded"] == replay(**REDRIVE)["excluded"] == expected
    assert billing.column("message") == [2]
    assert replay(**REDRIVE, keep_order=False)["excluded"] == {"in_flight": 1}
    assert billing.column("message") == [2, 1, 3]


def test_nothing_overtakes_a_message_that_a_worker_holds_in_its_transaction(db, billing, dlq, replay):
    send_many(dlq, 3)
    with db.connect(autocommit=False) as worker:
        worker.execute("SELECT pgmq.read_grouped('billing_dlq', 300, 1)")
        assert replay(**REDRIVE, batch_size=2)["excluded"] == {"in_flight": 1, "behind_in_flight": 2}
    assert billing.depth() == 0


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_job_with_several_dead_letters_is_replayed_once(billing, dlq, agreed, replay, wrapped):
    for letter in [job("a"), job("b"), job("a", retries=3), job("a", other="work"), 7, 7, job("b"), *[job("held")] * 2]:
        dlq.send({"payload": letter} if wrapped else letter)
    hold(dlq, 9)
    options = {"dead_letters": {"billing_dlq": "billing"}, **({"unwrap": "payload"} if wrapped else {})}
    assert replay(**options, limit=1)["replayed"] == 1
    assert dlq.column("msg_id") == [2, 4, 5, 6, 7, 8, 9]
    assert agreed(**options) == (4, {"in_flight": 1})
    assert billing.column("message") == [job("a"), job("b"), job("a", other="work"), 7, 7]
    assert dlq.column("msg_id") == [8, 9]


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_dead_letter_stays_if_its_job_waits_on_its_queue_or_has_run_since(billing, dlq, agreed, wrapped):
    billing.attempt(job("ran-before"), "Success")
    names = ["waits", "ran", "no-status", "failed-again", "ran-before", "ran-and-died"]
    for name in names:
        dlq.send({"payload": job(name)} if wrapped else job(name))
    billing.attempt(job("failed-again"), None)
    for name, status in [("ran", "Success"), ("no-status", None), ("failed-again", "Failure"), ("ran-and-died", None)]:
        billing.attempt(job(name, retries=1), status)
    dlq.send({"payload": job("ran-and-died")} if wrapped else job("ran-and-died"))
    billing.send(job("waits", retries=1))
    options = {**REDRIVE, **({"unwrap": "payload"} if wrapped else {})}

    assert agreed(**options) == (3, {"other_copy": 1, "succeeded": 1, "may_have_succeeded": 1})
    assert billing.queued()[1:] == names[3:]
    assert agreed(**options, include_successes=True) == (2, {"other_copy": 1})
    assert agreed(**options, per="row") == (1, {})


@pytest.mark.parametrize(
    "options",
    [
        {**REDRIVE, "queues": ["billing_dlq", "parked"]},
        {"dead_letters": {"billing_dlq": "billing", "parked": "billing"}},
    ],
    ids=["source", "dead_letters"],
)
def test_a_job_in_two_dead_letter_queues_runs_once(db, billing, dlq, agreed, options):
    parked = Queue(db, "parked")
    for queue, name, error in [(dlq, "a", "x"), (dlq, "b", "y"), (parked, "a", "x"), (parked, "b", "x")]:
        queue.send(job(name), {"error": error})
    assert agreed(**options, header_match={"error": "x"}) == (2, {"other_copy": 1})
    assert agreed(**options) == (0, {"other_copy": 2})
    assert billing.work() == ["a", "b"]
    assert agreed(**options, header_match={"error": "y"}) == (0, {"succeeded": 1})


@pytest.mark.parametrize("name", ["billing_dlq", "billing_parked"])
def test_a_job_is_parked_beside_its_earlier_dead_letter(db, billing, agreed, name):
    Queue(db, name).send(job("a"))
    billing.send(job("a", retries=1))
    assert agreed(source="queue", destination=name) == (1, {})


def test_a_patched_job_in_two_dead_letter_queues_runs_once_however_often_the_task_runs(db, billing, dlq, agreed):
    for queue in (dlq, Queue(db, "parked")):
        queue.send(job("a"))
    options = {**REDRIVE, "queues": ["billing_dlq", "parked"], "patch": {"kwargs": {"mended": True}}}
    assert [agreed(**options) for dummy in range(2)] == [(1, {"other_copy": 1}), (0, {"other_copy": 1})]


def test_a_job_that_is_both_archived_as_failed_and_wrapped_as_a_dead_letter_runs_once(billing, dlq, replay):
    for name in "ab":
        billing.attempt(job(name))
    dlq.send({"payload": job("a")})
    options = {"queues": ["billing"], "status": ["Failure"], "dead_letters": {"billing_dlq": "billing"}}
    assert replay(**options, unwrap="payload")["replayed"] == 2
    assert billing.work() == ["a", "b"]
    assert (replay(**options, unwrap="payload")["found"], dlq.depth()) == (0, 0)


def test_the_dead_letters_that_a_filter_leaves_out_go_with_their_job(billing, dlq, agreed):
    for name, error in [("a", "timeout"), ("a", "refused"), ("b", "timeout"), ("b", "timeout")]:
        dlq.send(job(name), {"error": error})
    assert agreed(**REDRIVE, error_match="refused") == (1, {})
    assert (billing.queued(), dlq.queued()) == (["a"], ["b", "b"])
    assert agreed(**REDRIVE, per="row") == (2, {})


def test_a_job_stays_if_a_worker_takes_its_other_dead_letter_during_the_run(billing, dlq, replay, trap):
    for name in "aab":
        dlq.send(job(name))
    trap.on_row(dlq.live, 2)
    result = replay(**REDRIVE, keep_order=False)
    assert (result["replayed"], result["excluded"]) == (1, {"in_flight": 1})
    assert (billing.queued(), dlq.queued()) == (["b"], ["a", "a"])
