"""A `convos` mine erases the manifests of an earlier `session` mine, so one directory's mines keep their order."""

import threading

import pytest

from tests.support.crash import run_forked
from tests.support.hookd import Hookd
from tests.support.receiver import READ_ONLY
from tests.support.stores import append, mine, owners_view
from tests.support.waiting import wait_for


def mined(palace):
    return [f"{body['mode']} {body['dir'].removeprefix('/srv/')}" for body in palace.stored]


def fail_first(palace, times=1):
    """The first `convos` mines meet a database that is read-only."""
    failures = iter(range(times))

    def reply(request):
        fails = request.body["mode"] == "convos" and next(failures, None) is not None
        palace.write_error = READ_ONLY if fails else None
        return palace.answer(request)

    palace.reply = reply


@pytest.mark.parametrize("dedupe_by", [None, []])
def test_a_mine_waits_behind_a_failed_one_of_its_directory_and_others_do_not(tmp_path, palace, dedupe_by):
    options = {"path": tmp_path, "receiver": palace.options, **({} if dedupe_by is None else {"dedupe_by": []})}
    append(tmp_path, mine("a"), mine("a/", 1, mode="session"), mine("b", 2, mode="session"))
    fail_first(palace)
    first = run_forked("journal_replay", **options)
    assert (first["attempted"], first["remaining"], mined(palace)) == (2, 2, ["session b"])
    append(tmp_path, mine("c", 3))
    run_forked("journal_replay", **options)
    assert mined(palace) == ["session b", "convos c", "convos a", "session a/"]
    assert (palace.manifests, owners_view(tmp_path)) == ({"/srv/a", "/srv/b"}, [])


@pytest.mark.parametrize("last_file", ["2026-12-24.jsonl", "2026-12-25.jsonl"])
def test_merged_mines_end_with_the_one_that_was_asked_for_last(tmp_path, palace, last_file):
    append(tmp_path, mine("a", mode="session"), mine("b", 1), mine("a", 2))
    append(tmp_path, mine("a", 3, mode="session"), name=last_file)
    run_forked("journal_replay", path=tmp_path, receiver=palace.options)
    assert (mined(palace), palace.manifests) == (["convos b", "convos a", "session a"], {"/srv/a"})


def test_mines_of_one_directory_are_never_in_flight_together(tmp_path, palace):
    other_arrived = threading.Event()

    def reply(request):
        if request.body["mode"] == "convos":
            other_arrived.wait(0.5)
        answer = palace.answer(request)
        other_arrived.set()
        return answer

    palace.reply = reply
    append(tmp_path, mine("a"), mine("a", 1, mode="session"))
    run_forked("journal_replay", path=tmp_path, receiver=palace.options, concurrency=4)
    assert mined(palace) == ["convos a", "session a"]


def test_hookd_keeps_the_order_and_leaves_a_stranger(tmp_path, palace):
    journal = append(tmp_path / "pending", mine("a"), mine("a", 1, mode="session"))
    for name in ("audit.jsonl", "history.jsonl"):
        append(journal, mine(name), name=name)
    fail_first(palace, times=3)
    route = {"receiver": palace.options, "idempotent": True, "journal": str(journal), "backoff_max": 0.1}
    with Hookd(tmp_path, {"mine": route}) as hookd:
        wait_for(lambda: not list(journal.glob("2026*")))
        append(journal, mine("b"))
        wait_for(lambda: len(palace.stored) >= 3)
        assert hookd.post("/mine", mine("c")) < 300
        wait_for(lambda: len(palace.stored) >= 4)
    assert mined(palace) == ["convos a", "session a", "convos b", "convos c"]
    assert [entry["dir"] for entry in owners_view(journal)] == ["/srv/audit.jsonl", "/srv/history.jsonl"]
