"""A journal that is too large to be read before the deadline. Here there is time for one line a round."""

import gzip
import json

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._journal.sending import rounds
from tests.support.crash import run_forked
from tests.support.stores import DAY, append, copy_sample, http, left_in, line, mine, names, owners_view


@pytest.fixture
def replay(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(rounds, "_SHARE_FOR_READING", 1e-12)
    defaults = {"path": tmp_path, "receiver": http(receiver), "deadline": 600}
    return lambda **options: run_forked("journal_replay", **{**defaults, **options})


def test_what_was_not_read_is_counted_and_sent_by_the_next_run(tmp_path, receiver, replay):
    append(append(tmp_path, mine(0), mine(1), b"\n", mine(2), mine(3)), mine(4), name="2026-12-25.jsonl")
    first = replay(limit=2)
    assert [first[key] for key in ("found", "succeeded", "unread", "remaining", "stopped")] == [5, 2, 3, 3, "limit"]
    assert names(owners_view(tmp_path)) == list("234")
    last = replay()
    assert [last[key] for key in ("found", "unread", "remaining", "files_drained", "stopped")] == [3, 0, 0, 2, None]
    assert names(receiver.bodies) == list("01234") and not left_in(tmp_path)


def test_the_next_run_starts_behind_what_was_passed_over_and_then_comes_round(tmp_path, receiver, replay):
    append(append(tmp_path, mine("a"), name="2026-12-23.jsonl"), *map(mine, "bcde"))
    chosen = {"dir": ["/srv/c", "/srv/d", "/srv/e"]}
    assert [replay(match=chosen, limit=1)["excluded"] for dummy in range(2)] == [2, 0]
    assert (replay(match=chosen)["excluded"], names(receiver.bodies)) == (2, list("cde"))


def test_a_run_with_other_filters_starts_at_the_start(tmp_path, receiver, replay):
    append(tmp_path, *map(mine, "abc"))
    replay(match={"dir": "/srv/b"}, limit=1)
    replay()
    assert names(receiver.bodies) == list("bac") and not left_in(tmp_path)


def test_a_mine_does_not_overtake_one_that_waits_before_the_bookmark(tmp_path, palace, replay):
    append(tmp_path, mine("a"), mine("b", 1), mine("a", 2, mode="session"), mine("c", 3))
    palace.write_error = "read-only"
    replay(receiver=palace.options, limit=1)
    palace.backend(up=True)
    replay(receiver=palace.options, limit=1)
    assert replay(receiver=palace.options)["remaining"] == 1
    assert replay(receiver=palace.options)["remaining"] == 0
    assert (names(palace.stored), palace.manifests) == (list("bcaa"), {"/srv/a"})


def test_a_stored_bookmark_keeps_its_directories_waiting(tmp_path, receiver, replay):
    replay(path=copy_sample("bookmarked-journal-2", tmp_path))
    assert [(body["dir"], body["mode"]) for body in receiver.bodies] == [("/srv/b", "convos"), ("/srv/a", "convos")]


def test_a_stored_bookmark_names_its_file_even_in_a_copy_of_the_journal(tmp_path, receiver, replay):
    replay(path=copy_sample("bookmarked-journal", tmp_path))
    assert receiver.bodies == [{"n": 2}, {"n": 3}, {"n": 1}]


def test_a_file_is_not_deleted_while_its_start_is_unread(tmp_path, replay):
    append(tmp_path, *map(mine, "abc"))
    chosen = {"dir": ["/srv/b", "/srv/c"]}
    replay(match=chosen, limit=1)
    assert replay(match=chosen, limit=1)["unread"] == 1
    assert names(owners_view(tmp_path)) == ["a"]


@pytest.mark.parametrize("offset", [-1, 5, 10**30, "x", None])
def test_a_wrong_bookmark_hides_and_tears_nothing(tmp_path, receiver, replay, offset):
    append(tmp_path, *map(mine, "ab"))
    stored = {"file": DAY, "inode": (tmp_path / DAY).stat().st_ino, "offset": offset}
    (tmp_path / ".resume-at").write_text(json.dumps(stored))
    assert replay()["damaged"] == 0
    assert names(receiver.bodies) == list("ab") and not left_in(tmp_path)


def test_equal_lines_get_the_same_different_keys_however_the_journal_is_read(tmp_path, receiver, replay):
    def prepare():
        append(tmp_path, {"n": 1}, {"n": 2}, {"n": 1}, name="1.jsonl")
        append(tmp_path, gzip.compress(line({"n": 1}) * 2), name="2.jsonl.gz")
        append(tmp_path, json.dumps([{"n": 1}] * 2).encode(), name="3.json")

    prepare()
    replay(files=["*"], deadline=None)
    prepare()
    for dummy in range(4):
        replay(files=["*"], limit=2)
    keys = [request.headers["Idempotency-Key"] for request in receiver.requests]
    assert len(set(keys)) == 7 and sorted(keys[:7]) == sorted(keys[7:])


def test_a_gzipped_file_is_unpacked_only_once(tmp_path, receiver, replay):
    append(tmp_path, gzip.compress(b"".join(line(mine(n)) for n in range(3))), name="a.jsonl.gz")
    receiver.reply = (500, {})
    assert replay(files=["*.gz"], limit=1)["remaining"] == 3
    assert [len(path.read_bytes().splitlines()) for path in tmp_path.glob("a.jsonl.gz.kept-*")] == [3]
