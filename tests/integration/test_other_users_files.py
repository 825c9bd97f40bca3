"""Root works on another user's files."""

import os
import shutil
from itertools import count

import pytest

from tests.support.ansible import run_module
from tests.support.crash import run_forked
from tests.support.stores import DAY, append, copy_sample, http, mine, queued, shell, snapshot, write_ledger

USER = (4321, 4322)


def hand_over(root):
    for path in [root, *root.rglob("*")]:
        os.chown(path, *USER, follow_symlinks=False)
        if not path.is_symlink():
            path.chmod(0o750 if path.is_dir() else 0o640)
    return root


def access(root):
    found = [path.stat() for path in root.rglob("*") if ".new-" not in path.name]
    return {(info.st_uid, info.st_gid, oct(info.st_mode)[-3:]) for info in found}


@pytest.fixture
def home(as_root, tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def victim(tmp_path):
    """A directory of root's, which nothing may change."""
    path = append(tmp_path / "victim", mine("roots"))
    write_ledger(path / "state", queued("roots"))
    before = {name: content for name, (dummy, content) in snapshot(path).items()}
    yield path
    assert {name: content for name, (dummy, content) in snapshot(path).items()} == before
    assert {path.stat().st_uid for path in before} == {0}


def test_all_that_is_left_belongs_to_the_user(home, receiver):
    journal, ledger = copy_sample("journal", home), copy_sample("ledger", home) / "state"
    hand_over(home)
    receiver.reply = (500, {})
    for module, options in [
        ("journal_replay", {"path": journal, "receiver": http(receiver), "limit": 1}),
        ("journal_enqueue", {"path": journal, "requests": [mine("new")]}),
        ("journal_enqueue", {"path": home / "new/pending", "requests": [mine("new")]}),
        ("journal_quarantine", {"path": journal}),
        ("journal_quarantine", {"path": journal, "state": "absent"}),
        ("ledger_resolve", {"path": ledger, "all_uncertain": True, "resolution": "dismiss", "reason": "old"}),
        ("ledger_dispatch", {"path": ledger, "receiver": shell(f"id -u > {home}/../uid")}),
        ("ledger_item", {"path": home / "fresh", "ids": ["a"]}),
    ]:
        assert run_module(module, **options)["changed"]
        assert access(home) == {(*USER, "750"), (*USER, "640")}
    assert (home / "../uid").read_text() == "0\n"


def test_no_kill_leaves_a_file_that_shuts_the_user_out(home):
    for step in count(1):
        shutil.rmtree(home / "ledger", ignore_errors=True)
        ledger = hand_over(copy_sample("ledger", home)) / "state"
        result = run_forked("ledger_resolve", kill_at=step, path=ledger, ids=["b2"], resolution="dismiss", reason="x")
        assert access(ledger.parent) == {(*USER, "640")}
        if result:
            break


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("name", ["state.lock", "state.audit.jsonl", ".state.writing"])
def test_a_link_beside_the_ledger_is_not_written_through(home, victim, link, name):
    ledger = hand_over(copy_sample("ledger", home)) / "state"
    link(victim / "state", ledger.parent / name)
    result = run_module("ledger_resolve", path=ledger, ids=["b2"], resolution="dismiss", reason="x")
    assert result["changed"] if name == ".state.writing" else name in result["msg"]


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("name", ["old.jsonl", ".failed-before", "quarantine/records.ndjson"])
def test_a_link_in_the_journal_is_not_written_through(home, victim, receiver, link, name):
    journal = copy_sample("journal", home)
    (journal / "quarantine").mkdir()
    link(victim / DAY, hand_over(journal) / name)
    receiver.reply = lambda request: (500 if "limit" in request.body else 200, {})
    run_module("journal_replay", path=journal, receiver=http(receiver))
    assert b"roots" not in b"".join(request.raw for request in receiver.requests)


def test_a_linked_directory_is_followed_only_to_the_users_own(home, victim, receiver):
    journal = copy_sample("journal", home)
    (journal / "quarantine").symlink_to(victim)
    (home / "theirs").symlink_to("journal")
    (home / "roots").symlink_to(victim)
    hand_over(home)
    assert "quarantine: Not a directory" in run_module("journal_replay", path=journal, receiver=http(receiver))["msg"]
    (journal / "quarantine").unlink()
    assert run_module("journal_replay", path=home / "theirs", receiver=http(receiver))["succeeded"] == 7
    for module, options in [
        ("journal_replay", {"path": home / "roots", "receiver": http(receiver)}),
        ("journal_enqueue", {"path": home / "roots/new", "requests": [mine("a")]}),
        ("ledger_item", {"path": home / "roots/state", "ids": ["a"]}),
    ]:
        assert "root will not follow it" in run_module(module, **options)["msg"]


def test_what_cannot_be_read_is_an_error_and_never_empty(home):
    journal, ledger = copy_sample("journal", home), copy_sample("ledger", home) / "state"
    hand_over(home)
    unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    for module, path in [("journal_info", journal), ("ledger_info", ledger)]:
        assert "Permission denied. Run the task as" in run_module(module, path=path, prefix=unprivileged)["msg"]
