"""The journal and the ledger on a file system without one free block."""

from tests.support.ansible import run_module
from tests.support.disks import fill
from tests.support.stores import (
    append,
    copy_sample,
    doubtful,
    http,
    mine,
    owners_view,
    queued,
    read_ledger,
    write_ledger,
)


def test_a_replay_makes_progress_and_so_frees_the_disk(disk, receiver):
    journal = append(disk / "journal", *(mine(n % 50, n) for n in range(500)))
    fill(disk)
    assert run_module("journal_replay", path=journal, receiver=http(receiver), limit=20)["succeeded"] == 20
    assert len(owners_view(journal)) == 300
    assert run_module("journal_replay", path=journal, receiver=http(receiver))["files_drained"] == 1
    assert len(receiver.requests) == 50


def test_damage_and_rejects_wait_in_the_journal_until_there_is_room(disk, receiver):
    journal = copy_sample("journal", disk)
    ballast = fill(disk)
    receiver.reply = lambda request: (422 if "limit" in request.body else 200, {})
    result = run_module("journal_replay", path=journal, receiver=http(receiver))
    assert (result["succeeded"], result["quarantined"], result["remaining"]) == (6, 0, 1)
    assert "No space left on device" in result["warnings"][0]
    ballast.unlink()
    assert run_module("journal_replay", path=journal, receiver=http(receiver))["quarantined"] == 3


def test_what_needs_room_says_so_and_loses_nothing(disk):
    journal = append(disk / "journal", mine("a"), mine("b"))
    run_module("journal_quarantine", path=journal, match={"dir": "/srv/b"})
    run_module("journal_enqueue", path=journal, requests=[mine("c", notes="x" * 5000)])
    before = owners_view(journal)
    fill(disk)
    for module, options in [
        ("journal_enqueue", {"requests": [mine("d"), mine("e", notes="x" * 9000)]}),
        ("journal_quarantine", {"match": {"dir": "/srv/c"}}),
        ("journal_quarantine", {"state": "absent"}),
    ]:
        result = run_module(module, path=journal, **options)
        assert result["failed"] and "No space left on device" in result["msg"] and not result["changed"]
        assert owners_view(journal) == before
    assert run_module("journal_info", path=journal)["quarantined"] == 1


def test_a_ledger_that_cannot_be_saved_sends_nothing(disk, receiver):
    ledgers = write_ledger(disk / "queued", queued("a")), write_ledger(disk / "doubtful", doubtful("a"))
    fill(disk)
    dispatch = run_module("ledger_dispatch", path=ledgers[0], receiver=http(receiver))
    resolve = run_module("ledger_resolve", path=ledgers[1], ids=["a"], resolution="delivered", reason="seen")
    for result in dispatch, resolve:
        assert result["failed"] and "No space left on device" in result["msg"] and not result["changed"]
    assert (resolve["resolved"], resolve["unresolved"], resolve["blocked"]) == ([], ["a"], True)
    assert [read_ledger(path)["a"].split()[0] for path in ledgers] == ["queued", "uncertain"]
    assert not receiver.requests


def test_an_outcome_that_cannot_be_saved_is_told_and_never_resent(disk, receiver):
    ledger = write_ledger(disk / "state", queued("a"))
    receiver.reply = lambda request: (200, str(fill(disk)))
    result = run_module("ledger_dispatch", path=ledger, receiver=http(receiver))
    assert result["failed"] and "was 'accepted' and could not be saved" in result["msg"]
    (disk / "ballast").unlink()
    assert run_module("ledger_dispatch", path=ledger, receiver=http(receiver))["blocked_by"] == ["a"]
    assert len(receiver.requests) == 1
