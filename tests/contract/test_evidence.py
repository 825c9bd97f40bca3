"""The canary and the follow-up: nothing counts as done until a worker has taken it."""

from ansible_collections.outage.recovery.plugins.module_utils._queues.runs.follow_up import FATES
from tests.contract.rig import jobs, pick
from tests.support.waiting import wait_for

VERDICT = ("replayed", "canary", "stopped")


def test_the_rest_follows_a_canary_that_succeeds(rig):
    rig.add_failed(jobs(5))
    assert rig.ok("replay", canary=2, check=True)["replayed"] == 5
    with rig.worker() as ran:
        assert pick(rig.ok("replay", canary=2), *VERDICT) == (5, "passed", None)
        wait_for(lambda: len(ran) >= 5)
    assert sorted(ran) == [0, 1, 2, 3, 4]


def test_a_failed_canary_stops_every_task_of_the_run_until_it_is_waived(rig):
    rig.add_failed(jobs(5))
    with rig.worker(succeeds=False) as ran:
        assert pick(rig.fails("replay", canary=2, run_id="r"), *VERDICT) == (2, "failed", "canary")
        wait_for(lambda: len(ran) >= 2)
    for options in ({"canary": 2}, {}, {"check": True}):
        assert pick(rig.fails("replay", run_id="r", **options), *VERDICT) == (0, "failed", "canary")
    assert (len(ran), rig.state()) == (2, ([], [0, 1, 2, 3, 4]))
    assert pick(rig.ok("replay", canary=0, run_id="r"), *VERDICT) == (3, "waived", None)
    assert rig.failed() == sorted(ran)


def test_a_canary_that_no_worker_takes_is_judged_by_the_next_task(rig):
    rig.add_failed(jobs(5))
    for replayed in (2, 0):
        result = rig.fails("replay", canary=2, canary_timeout=0.1, run_id="r")
        assert pick(result, *VERDICT) == (replayed, "pending", "canary")
    assert len(rig.live()) == 2
    with rig.worker():
        assert pick(rig.ok("replay", canary=2, run_id="r"), *VERDICT) == (3, "passed", None)


def fates(rig, receipt):
    """How many are done, have failed again, wait, and are unknown."""
    found = rig.follow_up(receipt)
    succeeded, consumed, *rest = (getattr(found, name) for name in FATES)
    return (succeeded + consumed, *rest)


def test_the_follow_up_sees_jobs_wait_and_then_succeed(rig):
    rig.add_failed(jobs(5))
    receipt = rig.ok("replay", limit=3)["receipt"]
    assert fates(rig, receipt) == (0, 0, 3, 0)
    with rig.worker():
        wait_for(lambda: fates(rig, receipt) == (3, 0, 0, 0))


def test_the_follow_up_sees_jobs_fail_again(rig):
    rig.add_failed(jobs(5))
    receipt = rig.ok("replay", limit=3)["receipt"]
    rig.work(succeeds=False)
    assert fates(rig, receipt) == (0, 3, 0, 0)


def test_jobs_that_were_flushed_unrun_are_not_done(rig):
    rig.add_failed(jobs(3))
    receipt = rig.ok("replay")["receipt"]
    if not rig.flushes_live_jobs:
        rig.work(succeeds=False)
    rig.ok("flush")
    assert wait_for(lambda: (found := fates(rig, receipt))[2] == 0 and found)[0] == 0
