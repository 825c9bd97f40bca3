"""One call for archives and dead letters: `dead_letters`, `cause_ids`, `search` and `expires_at`."""

import json
from datetime import timedelta

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._common.times import parse_stamp
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.labels import cause_id
from ansible_collections.outage.recovery.plugins.module_utils._survey.database import read
from tests.support.ansible import run_module
from tests.support.queues import Queue, job

TIMEOUT = cause_id("failed with: timeout after <n>")


@pytest.fixture
def dlq(db, billing):
    queue = Queue(db, "Billing_DLQ")
    for n, error in enumerate(["timeout after 5s", "refused", "timeout after 7s"]):
        queue.send({"payload": {"n": n}, "error": error})
    return queue


@pytest.fixture
def survey(db):
    def look(**entry):
        (reading,) = read({"dsn": db.dsn, "queues": ["billing"], "only_failures": True, **entry})
        assert reading.error is None
        return reading

    return look


def test_one_run_takes_the_dead_letters_and_then_the_archive(billing, dlq, replay, info):
    billing.fail_many(2)
    options = {"dead_letters": {"billing_dlq": "billing"}, "unwrap": "payload"}
    assert info(**options)["queues"]["billing"]["replayable"] == 5
    first = replay(**options, run_id="r", limit=2)
    assert (first["replayed"], first["remaining"]) == (2, 3)
    dlq.send({"payload": {"n": "later"}})
    assert replay(**options, run_id="r")["run_replayed"] == 5
    assert billing.column("coalesce(message ->> 'message_id', message ->> 'n')") == ["0", "1", "2", "job-1", "job-2"]


def test_a_cause_finds_a_dead_letter_queue_and_its_wrapper(db, billing, dlq, survey, replay, flush, tmp_path):
    reading = survey()
    assert (reading.backlog, reading.replayable, reading.found_queues()) == (3, 0, {"billing_dlq": ["billing"]})
    assert reading.details["failed with: timeout after <n>"].can_replay
    assert replay(only_failures=True)["replayed"] == flush(only_failures=True, target="dead-only")["found"] == 0
    export = run_module("pgmq_export", dsn=db.dsn, all_queues=True, cause_ids=[TIMEOUT], dest=tmp_path / "jobs")
    assert export["exported"] == flush(cause_ids=[TIMEOUT], check=True)["flushed_dead"] == 2
    assert replay(cause_ids=[TIMEOUT])["replayed"] == 2
    assert (billing.column("message"), dlq.depth()) == ([{"n": 0}, {"n": 2}], 1)


@pytest.mark.parametrize("options", [{"dead_letters": {"billing_dlq": "billing"}}, {"died_after": "1h"}])
def test_options_about_failures_never_take_what_a_worker_has_archived(billing, dlq, replay, options):
    billing.attempt({"note": "refused once"}, None)
    assert replay(**options, search="refused", check=True)["found"] == ("dead_letters" in options)


def test_a_key_that_the_work_queues_messages_have_is_no_wrapper(billing, dlq, replay):
    billing.send({"payload": {"n": 9}})
    replay(cause_ids=[TIMEOUT])
    assert billing.column("message -> 'payload' -> 'n'") == [9, 0, 2]


@pytest.mark.parametrize("more", [{}, {"status": ["Failure"]}, {"group_by": ["actor_name", "kwargs.it's 100%"]}])
def test_each_cause_that_the_survey_shows_selects_its_own_jobs(billing, survey, replay, more):
    billing.attempt(job("fine"), "Success", ago="1 hour")
    billing.attempt(job("a"))
    billing.attempt(job("b"))
    billing.attempt(job("c", actor="mail\x1b"))
    billing.attempt({**job("d"), "kwargs": {"it's 100%": "é"}}, "Failure", {"error": "No user 7"})
    billing.attempt(job("dropped"), None)
    reading = survey(**more)
    assert sorted(reading.causes.values()) == [1, 1, 1, 2]
    for label, count in reading.causes.items():
        assert replay(cause_ids=[cause_id(label)], **more)["replayed"] == count, label
    assert billing.archived() == ["fine"]


def test_a_search_is_plain_text_and_judges_the_latest_attempt(billing, survey, replay):
    billing.attempt({**job("rescued"), "kwargs": {"to": 'ÅSA "the boss"'}})
    billing.attempt(job("rescued", retries=1), "Success")
    billing.attempt({**job("stuck"), "kwargs": {"to": 'ÅSA "the boss"'}})
    billing.attempt(job("other"), "Failure", {"note": "C:\\åsa"})
    for text, ids in [('åsa "THE', ["stuck"]), ("c:\\Åsa", ["other"]), ("å_a", []), ("Åsa", ["other", "stuck"])]:
        assert sorted(match.id for match in survey(search=text).matches) == ids, text
    assert replay(search="the boss", only_failures=True)["replayed"] == 1 and billing.queued() == ["stuck"]


def test_a_search_finds_a_latest_attempt_on_a_queue_that_was_not_asked_for(db, billing, replay):
    urgent = Queue(db, "urgent")
    urgent.attempt(job("other", "urgent"), "Success")
    billing.attempt(job("moved"))
    urgent.attempt(job("moved", "urgent", retries=1), "Failure", {"error": "No such user"})
    assert replay(search="such user")["replayed"] == 1 and urgent.queued() == ["moved"]


def test_a_search_with_very_many_hits(billing, info):
    billing.fail_many(10_001)
    assert info(search="JOB-")["failed_jobs"] == 10_001


def test_an_export_of_a_dead_letter_queue_has_its_messages(db, dlq, tmp_path):
    result = run_module("pgmq_export", dsn=db.dsn, queues=["billing_dlq"], dest=tmp_path / "jobs", limit=2)
    assert (result["exported"], result["remaining"]) == (2, 1)
    assert [json.loads(line)["msg_id"] for line in (tmp_path / "jobs").read_text().splitlines()] == [1, 2]


def test_a_limit_never_parts_a_jobs_rows(billing, flush, restore):
    billing.fail_many(3, attempts=2)
    assert flush(limit=3, backup=True, run_id="f")["flushed_dead"] == 4
    assert restore(run_id="f", limit=1)["restored"] == 2
    assert sorted(billing.archived()) == ["job-1", "job-1", "job-3", "job-3"]


@pytest.mark.partman
def test_expires_at_is_when_the_oldest_failures_partition_may_go(db, info):
    billing = Queue(db, "billing", "create_partitioned", "1 day", "7 days")
    billing.attempt(job("fine"), "Success", ago="3 days")
    assert info()["queues"]["billing"]["expires_at"] is None
    billing.attempt(job("dead"), ago="1 day")
    found = info()["queues"]["billing"]
    left = parse_stamp(found["expires_at"]) - parse_stamp(found["oldest_failed"])
    assert timedelta(days=7) < left <= timedelta(days=8, hours=1)
