import pytest

from ansible_collections.outage.recovery.plugins.module_utils._survey.readers import read_entry
from tests.support.queues import Queue, job


def test_the_first_questions_in_one_call(db, billing, info):
    urgent = Queue(db, "Urgent", "create_unlogged")
    billing.attempt(job("fine"), "Success")
    billing.attempt(job("dead-1", card="4111"))
    billing.attempt(job("dead-1", retries=1, card="4111"))
    billing.attempt(job("dead-2"))
    billing.attempt(job("mail", actor="mail"))
    billing.attempt(job("retrying"))
    billing.attempt(job("escalated"))
    urgent.attempt(job("escalated", "Urgent", retries=1))
    db.sql("UPDATE pgmq.a_billing SET archived_at = '2020-01-01T00:00Z'::timestamptz + msg_id * interval '1 hour'")
    poison = billing.send(job("poison"))
    db.sql("UPDATE pgmq.q_billing SET read_ct = 41, vt = now() + interval '1 hour'")
    billing.send(job("visible"))
    billing.send(job("retrying", retries=1), delay=600)

    result = info(env={"PGTZ": "Asia/Tokyo", "PGDATESTYLE": "German"})
    facts = result["queues"]["billing"]
    assert not result["changed"] and result["warnings"] == [] and result["runs"] == []
    assert [facts[name] for name in ("active", "visible", "in_flight", "delayed")] == [3, 1, 1, 1]
    assert [facts[name] for name in ("archived", "jobs", "failed_jobs", "on_queue")] == [7, 4, 3, 1]
    assert (facts["oldest"], facts["oldest_failed"]) == ("2020-01-01T01:00:00Z", "2020-01-01T03:00:00Z")
    assert facts["groups"][0] == {
        "key": {"actor_name": "charge", "status": "Failure"},
        "count": 2,
        "oldest": "2020-01-01T03:00:00Z",
        "newest": "2020-01-01T04:00:00Z",
    }
    assert [(each["message_id"], each["attempts"]) for each in facts["samples"]] == [
        ("mail", 1),
        ("dead-2", 1),
        ("dead-1", 2),
    ]
    assert [(each["msg_id"], each["read_ct"]) for each in facts["most_read"]] == [(poison, 41)]
    assert facts["partitions"] == {"active": None, "archive": None}
    assert "4111" not in str(facts)
    assert (result["queues"]["Urgent"]["kind"], result["queues"]["Urgent"]["failed_jobs"]) == ("unlogged", 1)
    assert (result["failed_jobs"], result["oldest_failed"]) == (4, "2020-01-01T03:00:00Z")


def test_it_counts_what_a_replay_would_take(db, billing, info, replay):
    billing.attempt(job("escalated"))
    billing.attempt(job("mended"))
    billing.attempt(job("mended", retries=1), "Success")
    Queue(db, "urgent").attempt(job("escalated", "urgent", retries=1))
    facts = info(queue="BILLING", status=["Failure"])["queues"]
    assert list(facts) == ["billing"]
    assert [facts["billing"][name] for name in ("archived", "archived_total", "jobs", "failed_jobs")] == [2, 3, 1, 1]
    assert facts["billing"]["samples"][0]["queue"] == "urgent"
    assert replay(status=["Failure"])["replayed"] == 1


def test_groups_are_bounded_and_payloads_come_on_request(billing, info):
    billing.fail_many(60)
    billing.attempt(job("last", tenant="a'b"), headers={"x-pgmq-group": "g"})
    assert len(info(group_by=["message_id"])["queues"]["billing"]["groups"]) == 50
    facts = info(group_by=["kwargs.tenant", "headers.x-pgmq-group"], samples=1, payloads=True)["queues"]["billing"]
    assert [(group["key"], group["count"]) for group in facts["groups"]] == [
        ({"kwargs.tenant": None, "headers.x-pgmq-group": None}, 60),
        ({"kwargs.tenant": "a'b", "headers.x-pgmq-group": "g"}, 1),
    ]
    assert [sample["message"] for sample in facts["samples"]] == [job("last", tenant="a'b")]
    assert info(group_by=[], samples=0)["queues"]["billing"]["groups"] == []


def test_jobs_without_a_status_are_not_passed_off_as_fine(billing, info):
    billing.attempt(job("a"), status=None)
    billing.attempt({"not": "remoulade"}, status=None)
    result = info()
    assert result["queues"]["billing"]["without_status"] == 1 and "state backend" in result["warnings"][0]
    assert "state backend" in info(status=["Failure"])["msg"]


def test_a_database_is_recognised_by_whatever_route(cluster, db, info):
    first = info()
    by_socket = info(login_unix_socket=str(cluster.directory))["database"]
    other = cluster.create_database()
    assert first["queues"] == {} and first["failed_jobs"] == 0
    assert (by_socket["id"], by_socket["instance"]) == (first["database"]["id"], first["database"]["instance"])
    assert info(dsn=other.dsn)["database"]["id"] != by_socket["id"]
    other.drop()


def test_stalled_and_poison_count_a_message_once(db, billing, info):
    for n in range(4):
        billing.send({"n": n})
    db.sql("""UPDATE pgmq.q_billing SET enqueued_at = now() - interval '1 hour', read_ct = (msg_id / 2) * 9,
        vt = now() + CASE msg_id WHEN 3 THEN interval '1 hour' ELSE '-1 hour' END WHERE msg_id < 4""")
    for patience, expected in (("15m", (1, 2)), (7200, (0, 0)), ("unlimited", (0, 0))):
        facts = info(stalled_after=patience)["queues"]["billing"]
        assert (facts["stalled"], facts["poison"], facts["remoulade"]) == (*expected, False)
    assert "not a span" in info(stalled_after="soon")["msg"]


def test_one_fault_is_one_cause_and_can_be_replayed_alone(billing, info, replay):
    errors = {
        "[Errno <n>] order <n> timed out after <n>": [
            "[Errno 110] order 7 timed out after 1.5s",
            "[Errno 110] order 0f8fad5b-d9cb-469f-a165-70867728950e timed out after 30s",
            "Traceback (most recent call last):\n  File x\n[Errno 110] order ch_3Nx9 timed out after 2s\n",
        ],
        "S3Error: no bucket for <n>": ["S3Error: no bucket for ann@example.org", "S3Error: no bucket for b@c.de"],
        None: [None],
    }
    for n, error in enumerate(error for texts in errors.values() for error in texts):
        billing.attempt(job(f"job-{n}"), headers={"error": error})
    causes = info()["causes"]
    assert [(each["cause"], each["count"]) for each in causes] == [(cause, len(errors[cause])) for cause in errors]
    sample = [causes[1]["sample"][key] for key in ("queue", "msg_id", "message_id", "error")]
    assert sample == ["billing", 5, "job-4", "S3Error: no bucket for b@c.de"]
    assert info(error_match="*after [!12]?s")["replayable"] == 1
    assert replay(error_match=causes[0]["cause"])["replayed"] == 3


def test_unknown_outcomes_begin_with_the_statuses(billing, info, replay):
    billing.attempt(job("before"), status=None, ago="3 days")
    billing.attempt(job("failed"), ago="2 days")
    billing.attempt(job("unknown"), status=None, ago="1 day")
    billing.attempt(job("since"), "Success")
    facts = info(status=["Failure"])["queues"]["billing"]
    assert (facts["jobs"], facts["unknown_outcome"], facts["remoulade"]) == (1, 1, True)
    assert "`status: [unknown_outcome]`" in replay(status=["Failure"])["warnings"][0]
    assert info(status=["Failure"])["unknown_outcome"] == 1
    billing.work()
    assert replay(status=["unknown_outcome"])["replayed"] == 1 and billing.queued() == ["unknown"]


@pytest.mark.partman
def test_the_archive_from_before_a_conversion_counts(db, billing, info, replay, flush):
    for name in ("old", "mended"):
        billing.attempt(job(name))
    db.sql("SELECT pgmq.convert_archive_partitioned('billing')")
    billing.attempt(job("mended", retries=1), "Success")
    billing.attempt(job("new"))
    assert info(status=["Failure"])["failed_jobs"] == 2
    assert replay(status=["Failure"])["replayed"] == 2 and billing.queued() == ["old", "new"]
    assert flush(target="dead-only")["flushed_archived"] == 2


def test_remoulades_failures_are_unknown_without_statuses(db, billing, info):
    billing.attempt(job("who-knows"), status=None)
    assert (info()["failed_jobs"], info()["queues"]["billing"]["failed_jobs"]) == (None, None)
    assert info(assume_status=True)["failed_jobs"] == info(source="queue")["failed_jobs"] == 0

    def doubts(**entry):
        (reading,) = read_entry("database", {"dsn": db.dsn, "queues": ["billing"], **entry})
        return reading.error or " ".join(reading.faults)

    for entry in ({"status": ["Failure"], "may_be_plain": True}, {"include_successes": True}, {"msg_ids": [1]}):
        assert "`assume_status: true`" in doubts(**entry)
        assert doubts(**entry, assume_status=True) == ""
