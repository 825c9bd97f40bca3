"""`patch` and `track`: what a replay changes in a message."""

import pytest

from tests.support.queues import Queue, job

# The cases of RFC 7386, appendix A, whose patch is an object, and keys that look like SQL or like an index.
MERGES = [
    ({"a": "b", "b": "c"}, {"a": None}, {"b": "c"}),
    ({"a": ["b"]}, {"a": "c"}, {"a": "c"}),
    ({"a": {"b": "c"}}, {"a": {"b": "d", "c": None}}, {"a": {"b": "d"}}),
    ({"a": [{"b": "c"}]}, {"a": [1]}, {"a": [1]}),
    ({"e": None}, {"a": 1}, {"e": None, "a": 1}),
    ([1, 2], {"a": "b", "c": None}, {"a": "b"}),
    ({}, {"a": {"bb": {"ccc": None}}}, {"a": {"bb": {}}}),
    ({"a": [{"x": 1}]}, {"a": {"0": {"%s'": 2}}}, {"a": {"0": {"%s'": 2}}}),
]


def test_a_patch_is_a_json_merge_patch(billing, replay):
    billing.attempt({str(n): case[0] for n, case in enumerate(MERGES)})
    assert replay(patch={str(n): case[1] for n, case in enumerate(MERGES)})["replayed"] == 1
    assert billing.column("message") == [{str(n): case[2] for n, case in enumerate(MERGES)}]


def test_a_patch_shows_in_the_diff_and_its_originals_are_kept(db, billing, replay, restore):
    dlq = Queue(db, "dead")
    dlq.send({"payload": {"region": "x", "n": 1}})
    before = dlq.dump()
    options = {"source": "queue", "queues": ["dead"], "destination": "billing", "unwrap": "payload", "run_id": "r1"}
    diff = replay(**options, patch={"region": "eu"}, check=True, diff=True)["diff"]
    assert diff["before"] == 'jobs_to_replay: 1\ndead/1: {"payload": {"n": 1, "region": "x"}}\n'
    assert diff["after"] == 'jobs_to_replay: 0\ndead/1: {"n": 1, "region": "eu"}\n' and dlq.dump() == before
    assert replay(**options, patch={"region": "eu"})["backup"] == "kept"
    assert billing.column("message") == [{"region": "eu", "n": 1}]
    assert (restore(run_id="r1")["excluded"], dlq.depth()) == ({"replayed": 1}, 0)
    assert restore(run_id="r1", include_replayed=True)["restored"] == 1 and dlq.dump() == before


def test_a_patch_in_place_happens_once(db, billing, replay, restore):
    billing.send({"region": "x"})
    assert replay(source="queue", patch={"region": "eu"}, run_id="r1", track=True)["replayed"] == 1
    assert replay(source="queue", patch={"region": "eu"})["excluded"] == {"already_visible": 1}
    assert db.sql("SELECT message FROM outage_recovery.backups") == [({"region": "x"},)]
    assert "in place" in restore(run_id="r1")["msg"]
    assert restore(run_id="r1", state="discarded")["discarded"] == 1


def test_tracking_remembers_across_attempts_that_drop_the_header(billing, replay, info):
    memory = {"replays": 2, "first_failed_at": "2020-01-01T00:00:00Z", "run_id": None}
    billing.attempt(job("a"), headers={"x-recovery": memory})
    billing.attempt(job("a", retries=1))
    assert info(max_replays=2)["excluded"] == replay(max_replays=2)["excluded"] == {"max_replays": 1}
    assert replay(max_replays=3, run_id="r1", patch={"kwargs": {"x": 1}})["replayed"] == 1
    assert billing.column("headers") == [{"x-recovery": {**memory, "replays": 3, "run_id": "r1"}}]
    assert billing.column("message") == [job("a", retries=0, x=1)]


@pytest.mark.parametrize("headers", [None, {"x-recovery": {"replays": "many", "first_failed_at": 7}}])
def test_tracking_a_dead_letter(db, billing, replay, headers):
    Queue(db, "dead").send({"n": 1}, headers)
    db.sql("UPDATE pgmq.q_dead SET enqueued_at = '2021-02-03T04:05:06Z'")
    replay(source="queue", queues=["dead"], destination="billing", track=True)
    memory = {"replays": 1, "first_failed_at": "2021-02-03T04:05:06Z", "run_id": None}
    assert billing.column("headers") == [{"x-recovery": memory}]
    back = replay(source="queue", destination="dead", max_replays=1)
    assert back["excluded"] == {"max_replays": 1}
