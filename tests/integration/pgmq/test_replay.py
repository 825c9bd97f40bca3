"""What a replay selects, and what it does to a message."""

import time

import pytest

from tests.support.queues import Queue, job
from tests.support.waiting import wait_for

FAILED = {"status": ["Failure"]}


def counts(result):
    assert not result["failed"], result["msg"]
    assert result["found"] == result["replayed"] + sum(result["excluded"].values()) + result["remaining"]
    return result["replayed"], result["excluded"], result["remaining"]


@pytest.fixture
def history(db, billing):
    """One job of each fate. `dead` and `escalated` are the ones that finally failed."""
    urgent = Queue(db, "urgent")
    billing.attempt(job("fine"), "Success")
    for name in ("dead", "mended", "retrying", "escalated", "rescued"):
        billing.attempt(job(name))
    billing.attempt(job("dead", retries=1))
    billing.attempt(job("mended", retries=1), "Success")
    urgent.send(job("retrying", "urgent", retries=1), delay=600)
    urgent.attempt(job("escalated", "urgent", retries=1))
    urgent.attempt(job("rescued", "urgent", retries=1), "Success")
    urgent.attempt(job("foreign", "urgent"))
    return urgent


def test_check_mode_then_apply_then_repeat(db, billing, history, replay):
    before = billing.dump(), history.dump(), db.sql("SELECT sequencename, last_value FROM pg_sequences")
    dry = replay(**FAILED, run_id="r1", check=True, diff=True)
    assert (billing.dump(), history.dump(), db.sql("SELECT sequencename, last_value FROM pg_sequences")) == before
    real = replay(**FAILED, diff=True)
    assert counts(dry) == counts(real) == (2, {"on_queue": 1}, 0)
    assert dry["changed"] and real["changed"] and dry["diff"] == real["diff"]
    assert (billing.queued(), history.queued()) == (["dead"], ["retrying", "escalated"])
    assert billing.archived() == ["fine", "mended", "retrying", "rescued", "mended"]
    assert history.archived() == ["rescued", "foreign"]
    again = replay(**FAILED)
    assert counts(again) == (0, {"on_queue": 1}, 0) and not again["changed"] and again["stopped"] is None
    assert not db.sql("SELECT FROM pg_namespace WHERE nspname = 'outage_recovery'")


def test_jobs_given_by_id_are_judged_by_all_their_attempts(billing, history, replay):
    first, step = job("piped"), job("next")
    first["options"]["pipe_target"] = [step]
    billing.attempt(first)
    history.attempt(step, "Success")
    billing.attempt(job("hopeless"), headers={"x-recovery": {"replays": 3}})
    billing.attempt(job("hopeless", retries=1))
    named = ["fine", "mended", "retrying", "escalated", "rescued", "piped", "hopeless"]
    result = replay(**FAILED, message_ids=named, max_replays=3)
    assert counts(result) == (1, {"on_queue": 1, "side_effects": 1, "max_replays": 1}, 0)
    assert (billing.queued(), history.queued()) == ([], ["retrying", "escalated"])
    assert "escalated" not in billing.archived() + history.archived()


def test_jobs_given_by_id_cost_one_scan(db, billing, replay):
    billing.fail_many(1000, attempts=2)
    db.sql("ANALYZE")
    assert counts(replay(message_ids=["job-500"])) == (1, {}, 0)
    statistics = "FROM pg_stat_user_tables WHERE relname = 'a_billing'"
    wait_for(lambda: db.value(f"SELECT n_tup_del {statistics}") == 2)
    assert 2000 <= db.value(f"SELECT seq_tup_read {statistics}") < 4000


def test_per_row_judges_each_row_alone(billing, history, replay):
    assert counts(replay(**FAILED, per="row")) == (6, {}, 0)
    assert billing.queued() == ["dead", "mended", "retrying", "escalated", "rescued", "dead"]


def test_related_queues_narrows_the_search(billing, history, replay):
    replay(**FAILED, related_queues=[])
    assert billing.queued() == ["dead", "retrying", "escalated", "rescued"]


def test_all_queues(billing, history, db, replay):
    options = {name: value for name, value in replay.keywords.items() if name != "queues"}
    assert "all_queues" in replay.func("pgmq_replay", **options)["msg"]
    assert "all_queues" in replay(all_queues=True)["msg"]
    assert counts(replay.func("pgmq_replay", **options, **FAILED, all_queues=True)) == (3, {"on_queue": 1}, 0)


def test_successes_stay_unless_they_are_asked_for(billing, replay, info):
    billing.fail_many(90, prefix="fine")
    billing.database.sql(f"""UPDATE {billing.archive} SET headers = '{{"status": "Success"}}'""")
    billing.fail_many(10)
    billing.attempt(job("no-status"), status=None)
    excluded = {"succeeded": 90, "may_have_succeeded": 1}
    assert info()["excluded"] == excluded
    assert counts(replay(check=True)) == counts(replay()) == (10, excluded, 0)
    assert billing.queued() == [f"job-{n}" for n in range(1, 11)]
    assert counts(replay(archived_after="1h", check=True)) == (1, {"succeeded": 90}, 0)
    assert counts(replay(status=["Success"], check=True)) == (90, {}, 0)
    assert counts(replay(message_ids=["fine-1"])) == (1, {}, 0)
    assert counts(replay(include_successes=True)) == (90, {}, 0)


def test_an_archive_without_statuses_needs_a_filter(billing, replay):
    for number in (1, 2):
        billing.attempt({"n": number}, status=None)
    for options in ({}, {"check": True}, {"match": {}}, {"limit": 1}):
        assert "cannot tell what failed" in replay(**options)["msg"] and billing.depth() == 0
    assert counts(replay(match={"n": 2})) == counts(replay(include_successes=True)) == (1, {}, 0)


def test_a_later_success_counts_beyond_the_time_filter(billing, replay):
    billing.attempt(job("mended"), ago="3 hours")
    billing.attempt(job("mended", retries=1), "Success")
    billing.attempt(job("dead"), ago="5 hours")
    billing.attempt(job("dead", retries=1), ago="3 hours")
    replay(**FAILED, archived_after="4h", archived_before="2h")
    assert (billing.queued(), billing.archived()) == (["dead"], ["mended", "mended"])


def test_the_latest_attempt_is_by_enqueued_at_then_retries(db, billing, replay):
    billing.attempt(job("tie", retries=10), "Success")
    billing.attempt(job("tie", retries=9))
    db.sql("UPDATE pgmq.a_billing SET enqueued_at = '2020-01-01'")
    billing.attempt(job("replayed-before", retries=3), "Success", ago="1 hour")
    billing.attempt(job("replayed-before", retries=0))
    replay(**FAILED)
    assert billing.queued() == ["replayed-before"]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"message_ids": ["a", "x'); DROP TABLE pgmq.meta; --"]}, ["a"]),
        ({"actor_names": ["mail"], "status": ["Failure", "Skipped"]}, ["b", "c"]),
        ({"msg_ids": [1, 3]}, ["a", "c"]),
        ({"match": {"kwargs": {"tenant": "100%s ü"}}}, ["b"]),
        ({"header_match": {"trace": 7}}, ["c"]),
        ({"archived_after": "2020-01-02T01:00:00+01:00", "archived_before": "2020-01-03"}, ["b"]),
        ({"message_ids": []}, []),
        ({"queues": []}, []),
    ],
)
def test_filters(db, billing, replay, filters, expected):
    billing.attempt(job("a"))
    billing.attempt(job("b", actor="mail", tenant="100%s ü"))
    billing.attempt(job("c", actor="mail"), "Skipped", {"trace": 7})
    db.sql("UPDATE pgmq.a_billing SET archived_at = '2019-12-31T00:00Z'::timestamptz + msg_id * interval '24 hours'")
    assert counts(replay(**filters, env={"TZ": "Asia/Tokyo", "PGTZ": "Asia/Tokyo"}))[0] == len(expected)
    assert billing.queued() == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"status": None}, "failed lookup"),
        ({"message_ids": [""]}, "failed lookup"),
        ({"run_id": ""}, "failed lookup"),
        ({"archived_after": "yesterday"}, "is not a time"),
        ({"queues": ["billing", "biling"]}, "no queue 'biling'. It has 'billing'"),
        ({"destination": "nowhere"}, "no queue 'nowhere'"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"max_count": 1, "run_id": "r1"}, "2 are selected, which is more than max_count (1)"),
    ],
)
def test_bad_input_changes_nothing(billing, replay, options, words):
    billing.fail_many(2)
    result = replay(**options)
    assert result["failed"] and words in result["msg"] and not result["changed"]
    assert billing.archived() == ["job-1", "job-2"]


def test_a_status_filter_needs_a_state_backend(billing, replay):
    assert counts(replay(**FAILED)) == (0, {}, 0)
    billing.attempt(job("a"), status=None)
    assert "state backend" in replay(**FAILED)["msg"]
    assert counts(replay(**FAILED, assume_status=True)) == (0, {}, 0)


def test_an_id_that_yaml_made_a_number_gets_a_hint(billing, replay):
    billing.attempt(job("0123"))
    assert "quote it" in replay(message_ids=[83])["warnings"][0]


def test_any_payload_comes_back_exactly(db, billing, replay):
    payloads = [
        None,
        "null",
        '"text \\u2028 \\ud83d\\ude00"',
        "[1, 2.50, 123456789012345678901234567890.000000000000000000001]",
        '["message_id", "actor_name"]',
        '{"message_id": "same", "options": {"retries": 3}, "message_timestamp": 1, "queue_name": "x"}',
        '{"message_id": "same", "options": {"retries": 3}, "message_timestamp": 1, "queue_name": "x"}',
        '{"message_id": "odd", "actor_name": "a", "options": [1.10]}',
    ]
    headers = [None, "7", '["status"]', '{"a": 1.0}', "null", None, None, None]
    for pair in zip(payloads, headers):
        db.sql("SELECT pgmq.archive('billing', pgmq.send('billing', %s::jsonb, %s::jsonb))", pair)
    before = billing.column("(message, headers)::text", billing.archive)
    other = Queue(db, "other")
    assert counts(replay(refresh_timestamp=True, destination="other", include_successes=True))[0] == len(payloads)
    assert other.column("(message, headers)::text") == before


def test_resets(billing, replay):
    billing.attempt(job("kept", retries=3), headers={"trace": "t"})
    billing.attempt(job("reset", retries=3))
    billing.attempt(job("never-retried"))
    replay(message_ids=["kept"], reset_retries=False)
    replay(message_ids=["reset"], refresh_timestamp=True)
    replay()
    kept, reset, never_retried = billing.column("message")
    assert (kept, never_retried) == (job("kept", retries=3), job("never-retried"))
    assert reset == {**job("reset", retries=0), "message_timestamp": pytest.approx(time.time() * 1000, abs=600_000)}
    assert billing.column("headers") == [{"trace": "t"}, {}, {}]
    assert billing.column("read_ct") == [0, 0, 0]


def test_destination_and_delay(db, billing, replay):
    slow = Queue(db, "Slow")
    billing.attempt(job("a"))
    replay(destination="slow", delay=600)
    assert slow.column("message") == [job("a", "Slow")]
    assert slow.column("(vt - enqueued_at)::text") == ["00:10:00"]
    assert billing.dump() == ([], [])


def test_fifo_groups_keep_their_first_order(db, billing, replay):
    names = [f"job-{n}" for n in range(7)]
    for name in names:
        billing.attempt(job(name), headers={"x-pgmq-group": "g"})
    for name in reversed(names[:3]):
        billing.attempt(job(name, retries=1), headers={"x-pgmq-group": "g"})
    db.sql("UPDATE pgmq.a_billing SET read_ct = 2 WHERE msg_id IN (4, 5)")  # Moves them to the end of the heap.
    replay(batch_size=3)
    read = db.sql("SELECT message ->> 'message_id', headers FROM pgmq.read_grouped('billing', 30, 10) ORDER BY msg_id")
    assert read == [(name, {"x-pgmq-group": "g"}) for name in names]


def test_a_selection_too_large_for_one_page_keeps_its_order(billing, replay):
    billing.fail_many(9000, attempts=2)
    assert counts(replay(batch_size=5000)) == (9000, {}, 0)
    assert billing.queued() == [f"job-{n}" for n in range(1, 9001)] and billing.archived() == []


def test_a_trigger_that_swallows_messages_loses_none(db, billing, replay):
    billing.fail_many(3)
    db.sql("""CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER swallow BEFORE INSERT ON pgmq.q_billing FOR EACH ROW EXECUTE FUNCTION swallow()""")
    result = replay()
    assert result["failed"] and "trigger" in result["msg"] and result["remaining"] == 3
    assert len(billing.archived()) == 3
