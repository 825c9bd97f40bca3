"""A run does its work once, however many hosts take part, and wherever it is killed."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.contract.rig import Job, jobs, pick


def on_three_hosts(rig, operation, **options):
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(lambda host: rig.ok(operation, operator=host, **options), ["one", "two", "three"]))


def test_hosts_share_a_run_and_its_limit(rig):
    rig.add_failed(jobs(9))
    results = on_three_hosts(rig, "replay", run_id="r", limit=5, batch_size=2)
    assert (sum(result["replayed"] for result in results), len(rig.live())) == (5, 5)
    results = on_three_hosts(rig, "replay", run_id="r", batch_size=2)
    assert sum(result["replayed"] for result in results) == 4
    assert max(result["run_replayed"] for result in results) == 9
    assert rig.state() == (list(range(9)), [])


def test_hosts_share_a_flush_and_its_restore(rig):
    rig.add_failed(jobs(6))
    results = on_three_hosts(rig, "flush", run_id="f", backup=True, batch_size=2)
    assert (sum(result["flushed_dead"] for result in results), rig.failed()) == (6, [])
    results = on_three_hosts(rig, "restore", run_id="f", batch_size=2)
    assert (sum(result["restored"] for result in results), rig.failed()) == (6, list(range(6)))


@pytest.mark.parametrize("operation", ["replay", "flush"])
def test_a_finished_run_leaves_later_failures(rig, operation):
    rig.add_failed(jobs(2))
    rig.ok(operation, run_id="r")
    failed_again = rig.work(succeeds=False)
    rig.add_failed([Job(2)])
    for check in (True, False):
        assert pick(rig.ok(operation, run_id="r", check=check), "changed", "run_id") == (False, "r")
    assert rig.state() == ([], [*sorted(failed_again), 2])


def test_a_run_id_is_not_for_other_work(rig):
    rig.add_failed([Job(0), Job(1, "mail"), Job(2, "print")])
    rig.ok("replay", run_id="r", actor_names=["charge", "mail"], limit=1)
    for operation, names in [("replay", ["print"]), ("flush", ["charge", "mail"])]:
        assert "run_id 'r' was used" in rig.fails(operation, run_id="r", actor_names=names)["msg"]
    rig.ok("replay", run_id="r", actor_names=["mail", "charge"])
    assert rig.state() == ([0, 1], [2])


def test_a_dry_run_does_not_use_up_its_run_id(rig):
    rig.add_failed([Job(0), Job(1, "mail")])
    rig.ok("replay", run_id="r", actor_names=["charge"], check=True)
    assert rig.ok("replay", run_id="r")["replayed"] == 2


def rounds(rig):
    """For each step: three new failed jobs, which make two batches, and the options of a new run."""
    for step in itertools.count(1):
        numbers = list(range(3 * step, 3 * step + 3))
        rig.add_failed([Job(number) for number in numbers])
        yield step, numbers, {"run_id": f"r{step}", "batch_size": 2}


def test_a_replay_that_is_killed_at_any_step_loses_and_repeats_nothing(rig):
    for step, numbers, run in rounds(rig):
        was_killed = rig.interrupt(step, "replay", **run)
        ran = rig.work(succeeds=True)  # Workers do not wait for the next task.
        assert rig.ok("replay", **run)["run_replayed"] == 3, step
        assert (sorted(ran + rig.work(succeeds=True)), rig.failed()) == (numbers, []), step
        if not was_killed:
            break
    assert step > 4


@pytest.mark.parametrize("killed", ["flush", "restore"])
def test_a_flush_or_restore_that_is_killed_at_any_step_loses_and_repeats_nothing(rig, killed):
    for step, numbers, run in rounds(rig):
        for operation, options, expected in [("flush", {**run, "backup": True}, []), ("restore", run, numbers)]:
            if operation == killed:
                was_killed = rig.interrupt(step, operation, **options)
            rig.ok(operation, **options)
            assert rig.state() == ([], expected), step
        if not was_killed:
            break
        rig.ok("flush", backup=False)
    assert step > 4


def test_the_hosts_of_a_run_share_its_rate(rig):
    """Twelve jobs at ten a second take over a second. Three hosts with a rate each would need a third of that."""
    rig.add_failed(jobs(12))
    start = time.monotonic()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda host: rig.ok("replay", run_id="r", rate=10), range(3)))
    assert time.monotonic() - start > 0.9
    assert rig.state() == (list(range(12)), [])
