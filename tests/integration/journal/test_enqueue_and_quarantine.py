import os
from datetime import datetime, timezone

import pytest

from tests.support.ansible import run_tasks
from tests.support.crash import run_forked
from tests.support.stores import append, copy_sample, http, line, mine, names, owners_view, quarantined

REQUEST = {"dir": "/srv/é\u2028", "wing": "atlas", "mode": "convos"}


def today():
    return f"{datetime.now(timezone.utc):%Y-%m-%d}.jsonl"


def test_enqueue_writes_as_the_owner_does(tmp_path):
    journal = tmp_path / "home/pending"
    task = {"outage.recovery.journal_enqueue": {"path": str(journal), "requests": [REQUEST, REQUEST]}}
    results = run_tasks({**task, "check_mode": True}, task, task)
    assert [(result["changed"], result["enqueued"]) for result in results] == [(True, 1), (True, 1), (False, 0)]
    (entry,) = owners_view(journal)
    assert datetime.fromisoformat(entry["ts"]).tzinfo == timezone.utc
    assert (journal / today()).read_bytes() == line({**REQUEST, "ts": entry["ts"]})


def test_appending_after_a_torn_tail_never_glues(tmp_path):
    append(tmp_path, b'{"dir": "/srv/to', name=today())
    run_forked("journal_enqueue", path=tmp_path, requests=[mine("a")])
    assert (tmp_path / today()).read_bytes() == b'{"dir": "/srv/to\n' + line(mine("a"))


@pytest.mark.parametrize(("pid", "enqueued"), [(4194000, 0), (os.getpid(), 1)], ids=["stranded", "live"])
def test_a_stranded_request_is_waiting_and_one_in_a_live_claim_is_not(tmp_path, pid, enqueued):
    append(tmp_path, mine("a"), name=f"2026-12-24.jsonl.replay-{pid}")
    assert run_forked("journal_enqueue", path=tmp_path, requests=[mine("a", 9)])["enqueued"] == enqueued


def test_a_request_that_is_being_sent_is_added_and_sent_again(tmp_path, receiver):
    def enqueue_meanwhile(request):
        receiver.reply = (200, {})
        assert run_forked("journal_enqueue", path=tmp_path, requests=[mine("a", 9)])["enqueued"] == 1
        return receiver.reply

    receiver.reply = enqueue_meanwhile
    append(tmp_path, mine("a"))
    for dummy in range(3):
        run_forked("journal_replay", path=tmp_path, receiver=http(receiver))
    assert receiver.bodies == [mine("a"), mine("a", 9)]


@pytest.mark.parametrize(
    ("options", "runs"), [({}, [3, 0]), ({"dedupe_by": ["n"]}, [1, 0]), ({"dedupe_by": []}, [3, 3])]
)
def test_other_requests_are_merged_only_when_asked(tmp_path, options, runs):
    given = {"path": tmp_path, "requests": [{"n": 1}, {"n": 1}, {"n": 1, "m": 2}], "required_fields": [], **options}
    assert [run_forked("journal_enqueue", **given)["enqueued"] for dummy in runs] == runs


@pytest.mark.parametrize(
    ("bad", "problem"),
    [({"dir": "/x", "wing": ""}, "has no 'wing'"), (mine("x", notes="x" * (4 << 20)), "over the limit")],
    ids=["missing", "large"],
)
def test_one_bad_request_enqueues_none(tmp_path, bad, problem):
    result = run_forked("journal_enqueue", path=tmp_path, requests=[REQUEST, bad])
    assert f"number 2 {'' if 'has' in problem else 'is '}{problem}" in result["msg"]
    assert not list(tmp_path.iterdir())


def test_entries_are_set_aside_and_put_back(tmp_path, receiver):
    journal = copy_sample("journal", tmp_path)
    aside = {"outage.recovery.journal_quarantine": {"path": str(journal), "match": {"dir": "*/a"}, "reason": "later"}}
    back = {"outage.recovery.journal_quarantine": {"path": str(journal), "state": "absent"}}
    replay = {"outage.recovery.journal_replay": {"path": str(journal), "receiver": http(receiver)}}
    info = {"outage.recovery.journal_info": {"path": str(journal)}}
    results = run_tasks(aside, aside, replay, info, {**back, "check_mode": True}, back, back)
    moves = [(result["changed"], result["moved"]) for result in results if "moved" in result]
    assert moves == [(True, 3), (False, 0), (True, 3), (True, 3), (False, 0)]
    assert "notes/a" not in names(receiver.bodies)
    assert results[3]["quarantined"] == 5 and results[3]["causes"][0] == {"cause": "later", "count": 3}
    assert names(owners_view(journal)) == ["notes/a"] * 3
    assert len(quarantined(journal)) == 3  # Damage stays.


def test_only_what_matches_is_put_back(tmp_path):
    run_forked("journal_quarantine", path=append(tmp_path, mine("a"), mine("b")))
    assert run_forked("journal_quarantine", path=tmp_path, state="absent", match={"dir": "/srv/b"})["moved"] == 1
    assert (owners_view(tmp_path), len(quarantined(tmp_path))) == ([mine("b")], 1)


def test_an_entry_without_a_time_comes_back_by_the_filter_that_set_it_aside(tmp_path):
    append(tmp_path, {"n": 1})
    for state in ("present", "absent"):
        assert run_forked("journal_quarantine", path=tmp_path, state=state, queued_after="2026-12-23")["moved"] == 1


def test_a_quarantine_of_a_newer_release_is_refused(tmp_path):
    (tmp_path / "quarantine").mkdir()
    (tmp_path / "quarantine/records.ndjson").write_text('{"format": 2}\n')
    assert "newer release" in run_forked("journal_quarantine", path=tmp_path, state="absent")["msg"]
