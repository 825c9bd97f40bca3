"""A spool in dated folders."""

import gzip
import os
import shutil
from collections import Counter
from itertools import count

import pytest

from tests.support.crash import run_forked
from tests.support.power_loss import Recording
from tests.support.stores import append, http, line, mine, names, quarantined

ANY_DEPTH = ["**/*.jsonl*"]


def spool(root, files):
    for name, entries in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        append(root, *entries, name=name)
    return root


def files_in(root):
    found = (str(path.relative_to(root)) for path in root.rglob("[!.]*") if path.is_file())
    return sorted(name for name in found if not name.startswith("quarantine/"))


@pytest.fixture
def replay(tmp_path, receiver):
    defaults = {"path": tmp_path, "files": ANY_DEPTH, "receiver": http(receiver)}
    return lambda **options: run_forked("journal_replay", **{**defaults, **options})


@pytest.mark.parametrize("pattern", ["**/*.jsonl*", "*/*/*.jsonl*", "./20??/**"])
def test_it_is_counted_and_replayed_in_order(tmp_path, receiver, replay, pattern):
    packed = gzip.compress(line({"n": 1}))
    spool(tmp_path, {"2027/01/02.jsonl": [{"n": 3}], "2026/12/24.jsonl": [{"n": 2}], "2026/11/30.jsonl.gz": [packed]})
    assert run_forked("journal_info", path=tmp_path)["unrecognised"] == 3
    info = run_forked("journal_info", path=tmp_path, files=[pattern])
    assert (info["pending"], info["unrecognised"], info["oldest"]) == (3, 0, "2026-11-30T00:00:00Z")
    assert replay(files=[pattern], _ansible_check_mode=True)["files_drained"] == 3
    assert [replay(files=[pattern])["files_drained"] for dummy in range(2)] == [3, 0]
    assert (receiver.bodies, files_in(tmp_path)) == ([{"n": 1}, {"n": 2}, {"n": 3}], [])


def test_what_a_wildcard_does_not_take(tmp_path, receiver, replay):
    others = ["2026/12/audit.jsonl", "2026/12/notes.jsonl", "history.jsonl", "done/2026-12-01.jsonl", ".tmp/1.jsonl"]
    journal = spool(tmp_path / "spool", {name: [mine(name)] for name in ("2026/12/24.jsonl", *others)})
    (journal / "2025").symlink_to(spool(tmp_path / "elsewhere", {"01/01.jsonl": [mine("linked")]}))
    for dummy in range(2):
        result = replay(path=journal, ignore_files=["done"])
        assert (result["stranger_files"], result["unrecognised_files"]) == (others[:3], ["2025", *others[:3]])
    assert (names(receiver.bodies), files_in(journal)) == (["2026/12/24.jsonl"], sorted(others))


def test_a_directory_that_a_pattern_names_is_judged_by_itself(tmp_path, replay):
    spool(tmp_path, {"2026-12-24.jsonl": [mine("a")], "audit/events.jsonl": [mine("b")]})
    assert replay(files=["*.jsonl", "audit/*.jsonl"])["succeeded"] == 2


def test_what_is_put_back_returns_to_its_folder_whose_owner_is_kept(as_root, tmp_path, receiver, replay):
    spool(tmp_path, {"2026/12/24.jsonl": [mine("a")]})
    os.chown(tmp_path, 1234, 1234)
    assert run_forked("journal_quarantine", path=tmp_path, files=["*/*/*.jsonl"])["moved"] == 1
    shutil.rmtree(tmp_path / "2026")
    assert run_forked("journal_quarantine", path=tmp_path, state="absent")["moved"] == 1
    assert [path.stat().st_uid for path in tmp_path.glob("2026/**/*")] == [1234] * 2
    assert (replay(files=["*/*/*.jsonl"])["succeeded"], receiver.bodies) == (1, [mine("a")])


def test_a_kill_at_any_step_loses_nothing_and_sends_no_stranger(tmp_path, receiver, replay):
    receiver.reply = lambda request: (422 if request.body["dir"] == "/srv/bad" else 200, {})
    entries = [mine("a"), mine("a", 1), mine("bad", 2), mine("b", 3)]
    for step in count(1):
        receiver.requests.clear()
        journal = spool(tmp_path / str(step), {"2026/12/24.jsonl": entries, "2026/notes.jsonl": [mine("stranger")]})
        if replay(path=journal, kill_at=step):
            break
        replay(path=journal)
        sent = names(receiver.bodies)
        assert set(sent) == {"a", "bad", "b"} and len(sent) <= 4
        assert (files_in(journal), len(quarantined(journal))) == (["2026/notes.jsonl"], 1)
    assert step > 10


@pytest.mark.parametrize("killed", ["present", "absent"])
def test_a_kill_while_moving_leaves_each_entry_in_one_place(tmp_path, killed):
    for step in count(1):
        journal = spool(tmp_path / str(step), {"2026/12/24.jsonl": [mine("a"), mine("b")]})
        options = {"present": {"files": ANY_DEPTH}, "absent": {"state": "absent"}}
        if killed == "absent":
            run_forked("journal_quarantine", path=journal, **options["present"])
        if run_forked("journal_quarantine", path=journal, kill_at=step, **options[killed]):
            break
        run_forked("journal_quarantine", path=journal, **options["absent"])
        info = run_forked("journal_info", path=journal, files=ANY_DEPTH)
        assert (info["pending"], info["quarantined"]) == (2, 0)
    assert step > 4


def test_a_power_loss_while_putting_back_loses_nothing(tmp_path):
    journal = spool(tmp_path / "spool", {"2026/12/24.jsonl": [mine("a")]})
    run_forked("journal_quarantine", path=journal, files=ANY_DEPTH)
    recording = Recording(journal, tuple, lambda: run_forked("journal_quarantine", path=journal, state="absent"))
    found = Counter()
    for number, loss in enumerate(recording.losses()):
        root = loss.rebuild(tmp_path / str(number))
        run_forked("journal_quarantine", path=root, files=ANY_DEPTH, state="absent")
        found[run_forked("journal_info", path=root, files=ANY_DEPTH)["pending"]] += 1
    assert list(found) == [1] and found[1] > 3
