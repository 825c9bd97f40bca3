"""What a replay moves, how much of it, and what it changes on the way."""

import pytest

from tests.contract.rig import Job, jobs, pick
from tests.support.waiting import wait_for

COUNTS = ("changed", "found", "replayed", "remaining", "stopped")


def test_dry_run_then_replay_then_nothing(rig):
    rig.add_failed([*jobs(3), Job(3, queue="other")])
    rig.add_live([Job(4)])
    planned = rig.ok("replay", check=True, run_id="r")
    assert (rig.state(), planned["receipt"]) == (([4], [0, 1, 2]), None)
    done = rig.ok("replay", run_id="r")
    assert pick(planned, *COUNTS) == pick(done, *COUNTS) == (True, 3, 3, 0, None)
    assert sorted(rig.live_jobs()) == [(n, {"tenant": "acme"}) for n in (0, 1, 2, 4)]
    assert (rig.failed(), rig.state("other")) == ([], ([], [3]))
    assert pick(rig.ok("replay"), *COUNTS) == (False, 0, 0, 0, None)


def test_all_queues_must_be_asked_for(rig):
    rig.add_failed([Job(0), Job(1, queue="other")])
    assert "all_queues" in rig.fails("replay", queues=None)["msg"]
    assert not rig.ok("replay", queues=[])["changed"]
    assert rig.ok("replay", queues=None, all_queues=True)["replayed"] == 2
    assert (rig.state(), rig.state("other")) == (([0], []), ([1], []))


def test_a_limit_takes_the_oldest(rig):
    rig.add_failed([Job(n, failed_ago=600 - 60 * n) for n in range(5)])
    assert pick(rig.ok("replay", limit=0), *COUNTS) == (False, 5, 0, 5, "limit")
    for check in (True, False):
        assert pick(rig.ok("replay", limit=3, batch_size=2, check=check), *COUNTS) == (True, 5, 3, 2, "limit")
    assert rig.state() == ([0, 1, 2], [3, 4])
    assert pick(rig.ok("replay", limit=2), *COUNTS) == (True, 2, 2, 0, None)


@pytest.mark.parametrize(("operation", "count"), [("replay", "replayed"), ("flush", "flushed_dead")])
def test_a_task_stops_when_the_rate_allows_no_more_before_the_deadline(rig, operation, count):
    rig.add_failed(jobs(3))
    result = rig.ok(operation, rate=0.001, deadline=100, run_id="r")
    assert pick(result, count, "remaining", "stopped") == (1, 2, "deadline")
    assert len(rig.failed()) == 2
    assert pick(rig.ok(operation, rate=50, run_id="r"), count, "remaining", "stopped") == (2, 0, None)
    assert rig.failed() == []


@pytest.mark.parametrize("operation", ["replay", "flush"])
def test_max_count_is_judged_on_the_selection_before_anything_moves(rig, operation):
    rig.add_failed([*jobs(3), Job(3, "mail")])
    for check in (True, False):
        result = rig.fails(operation, actor_names=["charge"], max_count=2, limit=1, check=check)
        assert (result["changed"], "max_count" in result["msg"]) == (False, True)
    assert rig.state() == ([], [0, 1, 2, 3])
    rig.ok(operation, actor_names=["charge"], max_count=3)
    assert rig.failed() == [3]


def test_max_queue_depth_waits_for_workers(rig):
    rig.add_failed(jobs(5))
    rig.add_live([Job(5)])
    result = rig.ok("replay", max_queue_depth=3, backlog_timeout=0.1)
    assert pick(result, "replayed", "remaining", "stopped") == (2, 3, "backlog")
    assert len(rig.live()) == 3
    with rig.worker() as ran:
        assert pick(rig.ok("replay", max_queue_depth=3), "replayed", "stopped") == (3, None)
        wait_for(lambda: len(ran) >= 6)
    assert sorted(ran) == [0, 1, 2, 3, 4, 5]


def test_a_patch_changes_only_what_is_replayed(rig):
    rig.add_failed([Job(0), Job(1, "mail")])
    options = {"patch": rig.payload({"tenant": "mended"}), "actor_names": ["charge"]}
    diff = rig.ok("replay", check=True, **options)["diff"]
    assert ("acme" in diff["before"], "mended" in diff["before"], "mended" in diff["after"]) == (True, False, True)
    rig.ok("replay", **options)
    rig.ok("replay")
    assert sorted(rig.live_jobs()) == [(0, {"tenant": "mended"}), (1, {"tenant": "acme"})]


def test_a_header_patch_stays_with_the_job(rig):
    rig.add_failed([Job(0, headers={"region": "eu", "trace": "t"})])
    rig.ok("replay", header_patch={"region": "us"})
    rig.work(succeeds=False)
    assert rig.ok("info", header_match={"region": "us", "trace": "t"})["failed_jobs"] == 1


def test_a_destination_gets_the_jobs(rig):
    rig.add_failed(jobs(2))
    rig.ok("replay", destination="other")
    assert (rig.state(), rig.state("other")) == (([], []), ([0, 1], []))


def test_max_replays_leaves_a_job_that_keeps_failing(rig):
    rig.add_failed([Job(0)])
    for dummy in range(2):
        assert rig.ok("replay", max_replays=2)["replayed"] == 1
        assert rig.work(succeeds=False) == [0]
    rig.add_failed([Job(1)])
    result = rig.ok("replay", max_replays=2)
    assert pick(result, "found", "replayed", "excluded") == (2, 1, {"max_replays": 1})
    assert any("max_replays" in warning for warning in result["warnings"])
    assert rig.state() == ([1], [0])


def test_a_job_that_fails_again_at_once_is_replayed_once(rig):
    rig.add_failed(jobs(6))
    with rig.worker(succeeds=False) as ran:
        assert rig.ok("replay", batch_size=1, rate=50)["replayed"] == 6
        wait_for(lambda: len(ran) >= 6)
    assert sorted(ran) == [0, 1, 2, 3, 4, 5]
