"""Entries that a replay must not send as they stand."""

import pytest

from tests.support.ansible import run_module
from tests.support.crash import run_forked
from tests.support.stores import append, http, mine, owners_view, quarantined, snapshot

PROJECT = "/home/app/.claude/projects/-home-app-atlas"
WHOLE = [mine("", 1, dir=PROJECT), mine("", 2, dir=PROJECT), mine("", 3, dir=r"C:\Users\a\.claude\projects\x")]
OTHERS = [mine("", 4, dir=f"{PROJECT}/a.JSONL"), mine("", 5, dir=PROJECT, mode="session"), mine("exports", 6)]
HOOK_NOTE = {"transcript_path": f"{PROJECT}/a.jsonl", "wing": "atlas", "session_id": "a", "ts": "2026-12-24T03:00:00"}


def test_whole_project_mines_are_held_back_until_they_are_asked_for(tmp_path, receiver):
    options = {"path": append(tmp_path, *WHOLE, *OTHERS), "receiver": http(receiver)}
    info = run_forked("journal_info", path=tmp_path)
    assert (info["pending"], info["held_back"], info["distinct"]) == (6, 3, 3)
    assert "include_project_mines" in info["held_back_causes"][0]["cause"]
    for check in (True, False):
        result = run_module("journal_replay", check=check, **options)
        assert [result[key] for key in ("failed", "succeeded", "held_back", "remaining")] == [False, 3, 3, 3]
        assert "write lock" in str(result["warnings"])
    assert (receiver.bodies, owners_view(tmp_path)) == (OTHERS, WHOLE)
    assert not run_forked("journal_replay", **options)["changed"]
    assert run_forked("journal_info", path=tmp_path, include_project_mines=True)["held_back"] == 0
    run_forked("journal_replay", include_project_mines=True, **options)
    assert (receiver.bodies[3:], owners_view(tmp_path)) == (WHOLE[1:], [])


def test_they_can_be_set_aside_alone(tmp_path):
    run_forked("journal_quarantine", path=append(tmp_path, *WHOLE, *OTHERS), held_back_only=True)
    assert (owners_view(tmp_path), len(quarantined(tmp_path))) == (OTHERS, 3)


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize(("kind", "path"), [("palace", ""), ("http", "/mine")])
def test_the_journal_of_hook_py_is_refused_untouched(tmp_path, receiver, check, kind, path):
    before = snapshot(append(tmp_path, b"torn\n", HOOK_NOTE))
    target = {"type": kind, "url": receiver.url + path}
    result = run_forked("journal_replay", path=tmp_path, receiver=target, _ansible_check_mode=check)
    assert result["failed"] and "hook.py replays this journal by itself" in result["msg"]
    assert (snapshot(tmp_path), receiver.requests) == (before, [])


def test_another_receiver_may_have_that_journal(tmp_path, receiver):
    run_forked("journal_replay", path=append(tmp_path, HOOK_NOTE), receiver=http(receiver))
    assert receiver.bodies == [HOOK_NOTE]


def test_a_webhook_that_hookd_stored_is_held_back(tmp_path, receiver):
    webhook = {"hookd": 2, "id": "1", "method": "POST", "headers": [], "base64": "e30="}
    options = {"receiver": http(receiver), "include_project_mines": True}
    result = run_forked("journal_replay", path=append(tmp_path, webhook), **options)
    assert "Only hookd can" in result["held_back_causes"][0]["cause"]
    assert (receiver.requests, owners_view(tmp_path)) == ([], [webhook])
