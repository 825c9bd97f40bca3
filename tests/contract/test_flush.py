"""A flush, its backup, and the way back."""

from tests.contract.rig import Job, jobs, pick

COUNTS = ("changed", "flushed_active", "flushed_dead", "remaining", "stopped")


def test_dry_run_then_flush_then_nothing(rig):
    rig.add_failed([*jobs(3), Job(3, queue="other")])
    planned = rig.ok("flush", backup=False, check=True)
    assert rig.failed() == [0, 1, 2]
    done = rig.ok("flush", backup=False)
    assert pick(planned, *COUNTS) == pick(done, *COUNTS) == (True, 0, 3, 0, None)
    assert (rig.failed(), rig.failed("other"), done["backup"]) == ([], [3], None)
    assert pick(rig.ok("flush"), *COUNTS) == (False, 0, 0, 0, None)


def test_the_target_says_whether_live_jobs_go(rig):
    rig.add_failed(jobs(2))
    rig.add_live(jobs(2, 5))
    if not rig.flushes_live_jobs:
        assert pick(rig.ok("flush"), "flushed_active", "flushed_dead") == (0, 2)
        assert rig.state() == ([2, 3, 4], [])
        return
    for target, counts, left in [
        ("dead-only", (0, 2), ([2, 3, 4], [])),
        ("active-only", (3, 0), ([], [0, 1])),
        ("all", (3, 2), ([], [])),
    ]:
        for check in (True, False):
            result = rig.ok("flush", target=target, backup=True, run_id=target, check=check)
            assert pick(result, "flushed_active", "flushed_dead") == counts
        assert rig.state() == left
        rig.ok("restore", run_id=target)
        assert rig.state() == ([2, 3, 4], [0, 1])
    rig.ok("flush", died_after="1h")
    assert rig.state() == ([2, 3, 4], [])


def test_a_backup_brings_back_the_very_same_jobs(rig, tmp_path):
    def exported():
        rig.ok("export", dest=str(tmp_path / "jobs"), force=True)
        return sorted((tmp_path / "jobs").read_bytes().splitlines())

    rig.add_failed(jobs(3, data={"amount": 2**53 + 1, "tags": []}, headers={"region": "eu"}, failed_ago=7200))
    before = exported()
    run_id, backup = pick(rig.ok("flush", backup=True), "run_id", "backup")
    assert (backup, pick(rig.ok("info"), "failed_jobs", "backups")) == ("kept", (0, [run_id]))
    assert pick(rig.ok("restore", run_id=run_id, check=True), "changed", "restored") == (True, 3)
    assert rig.failed() == []
    assert pick(rig.ok("restore", run_id=run_id), "changed", "restored", "discarded") == (True, 3, 0)
    assert not rig.ok("restore", run_id=run_id)["changed"]
    assert (exported(), rig.ok("info")["backups"]) == (before, [])


def test_a_backup_can_be_restored_in_parts_and_discarded(rig):
    rig.add_failed(jobs(5))
    assert pick(rig.ok("flush", backup=True, run_id="f", limit=4), *COUNTS) == (True, 0, 4, 1, "limit")
    assert pick(rig.ok("restore", run_id="f", limit=1), "restored", "remaining", "stopped") == (1, 3, "limit")
    assert pick(rig.ok("restore", run_id="f", state="discarded"), "changed", "restored", "discarded") == (True, 0, 3)
    assert not rig.ok("restore", run_id="f", state="discarded")["changed"]
    assert (len(rig.failed()), rig.ok("info")["backups"]) == (2, [])


def test_restoring_an_unknown_backup_is_an_error(rig):
    assert "misspelt" in rig.fails("restore", run_id="misspelt")["msg"]
