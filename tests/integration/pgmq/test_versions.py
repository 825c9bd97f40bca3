"""Every PGMQ module, and the receiver, on the tables of PGMQ 1.4.4 and 1.5.1."""

import json
from functools import partial

import pytest

from tests.support.ansible import run_module
from tests.support.old_pgmq import HAS_HEADERS, OldPgmq
from tests.support.queues import job


@pytest.fixture
def db(cluster):
    database = cluster.create_database(pgmq=False)
    yield database
    database.drop()


@pytest.fixture(params=HAS_HEADERS)
def old(db, request):
    return OldPgmq(db, request.param)


def send(queue, message, delay=0):
    queue.database.sql("SELECT pgmq.send(%s::text, %s::jsonb, %s::int)", [queue.name, json.dumps(message), delay])


def test_an_archive(db, old, info, replay, flush, restore, tmp_path):
    billing, path = old.create("billing"), tmp_path / "jobs.jsonl"
    for message in (job("a"), job("a", retries=1), job("b"), job("c")):
        send(billing, message)
    old.archive_all(billing)
    facts = info(payloads=True)
    assert (facts["queues"]["billing"]["jobs"], facts["problems"]) == (3, [])
    assert "has a `status` header" in replay(status=["Failure"])["msg"]
    assert replay(message_ids=["a"], patch={"kwargs": {"n": 1}}, run_id="r1")["replayed"] == 1
    assert run_module("pgmq_export", dsn=db.dsn, queues=["billing"], dest=path, limit=1)["exported"] == 1
    assert run_module("pgmq_import", dsn=db.dsn, src=path, run_id="i1", originals="replace")["imported"] == 1
    assert (billing.queued(), billing.archived(), billing.column("message -> 'kwargs'")[0]) == (
        ["a", "b"],
        ["c"],
        {"n": 1},
    )
    before = billing.dump()
    assert flush(backup=True, run_id="f1")["found"] == 3 and billing.dump() == ([], [])
    assert restore(run_id="f1")["restored"] == 3 and billing.dump() == before


def test_dead_letters(db, old, info, replay, flush, tmp_path):
    billing, dead = old.create("billing"), old.create("billing_dlq")
    for n, error in enumerate(["timeout after 3 s", "timeout after 5 s", "no such user", "timeout after 9 s"]):
        send(dead, {"error": error, "original": {"n": n}}, delay=300)
    db.sql("UPDATE pgmq.q_billing_dlq SET read_ct = 4 WHERE msg_id = 4")  # A worker holds it.
    letters = {"queues": ["billing_dlq"], "source": "queue", "error_path": "error"}
    causes = info(**letters)["causes"]
    assert [cause["count"] for cause in causes] == [3, 1]
    result = replay(**letters, destination="billing", unwrap="original", error_match=causes[0]["cause"])
    assert (result["excluded"], billing.column("message")) == ({"in_flight": 1}, [{"n": 0}, {"n": 1}])
    assert run_module("pgmq_export", dsn=db.dsn, dest=tmp_path / "dead.jsonl", **letters)["exported"] == 1
    assert replay(**letters, run_id="release")["replayed"] == 1
    assert flush(queues=["billing_dlq"], min_reads=4)["flushed_active"] == 1

    tracked = replay(**letters, destination="billing", max_replays=2)
    if old.has_headers:
        assert billing.column("headers #> '{x-recovery,replays}'") == [None, None, 1]
    else:
        assert "`headers` column" in " ".join([tracked.get("msg", ""), *tracked["warnings"]])


def test_headers_arrive_or_are_refused(db, old, tmp_path):
    billing, path = old.create("billing"), tmp_path / "jobs.jsonl"
    path.write_text('{"message": 1}\n{"message": 2, "headers": {"trace": "a"}}\n')
    result = run_module("pgmq_import", dsn=db.dsn, src=path, queue="billing", run_id="i1")
    if old.has_headers:
        assert billing.column("headers") == [None, {"trace": "a"}]
    else:
        assert "line 2: queue 'billing' has no `headers` column" in result["msg"] and billing.depth() == 0


def test_the_receiver(db, old, tmp_path):
    billing = old.create("billing")
    (tmp_path / "2026-12-24.jsonl").write_text('{"order": 1}\n')
    result = run_module("journal_replay", path=tmp_path, receiver={"type": "pgmq", "dsn": db.dsn, "queue": "billing"})
    assert billing.column("message") == [{"order": 1}], result


@pytest.mark.partman
def test_a_repair(db, old):
    billing = old.create("billing", ids_a_partition=100)
    db.sql("SELECT pgmq.send('billing', to_jsonb(n), 0) FROM generate_series(1, 600) n")
    db.sql("DELETE FROM pgmq.meta; ALTER SEQUENCE pgmq.q_billing_msg_id_seq RESTART")
    before, repair = billing.dump(), partial(run_module, "pgmq_repair", dsn=db.dsn, all_queues=True, max_pause=120)
    assert [each["kind"] for each in repair()["repaired"]] == ["unlisted", "sequence_behind", "default_partition"]
    assert repair()["repaired"] == [] and billing.dump() == before
    send(billing, "next")
    assert billing.column("msg_id")[-1] == 601 and not db.sql("TABLE pgmq.q_billing_default")
