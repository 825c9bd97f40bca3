"""Who did what to a journal, and when its entries arrived."""

import json
import random
from collections import Counter

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._common.directory import Directory
from ansible_collections.outage.recovery.plugins.module_utils._common.times import parse_stamp
from ansible_collections.outage.recovery.plugins.module_utils._journal.entry_times import EntryTimes
from ansible_collections.outage.recovery.plugins.module_utils._journal.info import describe_journal
from ansible_collections.outage.recovery.plugins.module_utils._journal.selecting.selection import Selection
from ansible_collections.outage.recovery.plugins.module_utils._journal.storage.audit import audited_runs
from tests.support.ansible import run_module
from tests.support.crash import run_forked
from tests.support.disks import fill
from tests.support.stores import append, copy_sample, http, mine, owners_view, shell, snapshot


def trail(journal):
    with Directory.find(str(journal)) as directory:
        return [(run.who, run.why, run.what, run.counts) for run in audited_runs(directory)]


def test_each_change_is_recorded_and_nobody_takes_the_trail_for_entries(tmp_path, receiver):
    append(tmp_path, mine("a"), mine("a", 1), mine("b"), mine("c"))
    for name, why in (("b", "not now"), ("c", "never [1]")):
        run_forked("journal_quarantine", path=tmp_path, match={"dir": f"/srv/{name}"}, reason=why, operator="one")
    assert (
        run_module("journal_quarantine", path=tmp_path, state="absent", cause="not now", operator="two")["moved"] == 1
    )
    options = {"path": tmp_path, "receiver": http(receiver), "files": ["*", ".*"]}
    run_module("journal_replay", **options, operator="three", reason="ticket 7")
    assert trail(tmp_path) == [
        ("three", "ticket 7", "replay", {"sent": 2, "merged": 1, "quarantined": 0}),
        ("two", "", "put back", {"moved": 1}),
        ("one", "never [1]", "set aside", {"moved": 1}),
        ("one", "not now", "set aside", {"moved": 1}),
    ]
    info, before = run_forked("journal_info", path=tmp_path), snapshot(tmp_path)
    assert (info["pending"], info["unrecognised"], owners_view(tmp_path)) == (0, 0, [])
    assert not run_forked("journal_replay", **options)["changed"]
    assert (len(receiver.requests), snapshot(tmp_path)) == (2, before)


def test_a_cause_sets_nothing_aside(tmp_path):
    result = run_forked("journal_quarantine", path=append(tmp_path, mine("a")), cause="not now")
    assert ("state: absent" in result["msg"], owners_view(tmp_path)) == (True, [mine("a")])


def test_a_killed_replay_has_left_its_first_line(tmp_path):
    journal = append(tmp_path / "journal", mine("a"), mine("b"))
    second_send_kills = f"if [ -e {tmp_path}/sent ]; then kill -9 $PPID; fi; touch {tmp_path}/sent"
    run_forked("journal_replay", path=journal, receiver=shell(second_send_kills), operator="one")
    assert trail(journal) == [("one", "", "replay", None)]


def test_a_full_disk_stops_no_replay(disk, receiver):
    journal = append(disk / "journal", mine("a"), mine("b"))
    fill(disk)
    first = run_module("journal_replay", path=journal, receiver=http(receiver), limit=1)
    assert (first["succeeded"], "could not be recorded" in str(first["warnings"]), trail(journal)) == (1, True, [])
    assert run_forked("journal_replay", path=journal, receiver=http(receiver))["remaining"] == 0
    assert [run[3]["sent"] for run in trail(journal)] == [1]


def test_a_stored_trail_opens_despite_damage_and_stays_small(tmp_path):
    journal = copy_sample("journal-audit-1", tmp_path)
    stored = (journal / ".audit").read_bytes()
    (journal / ".audit").write_bytes(stored * 1000 + b'[]\n\xff\n{"format": 2}\n{"format": 1, "ru')
    run_forked("journal_quarantine", path=append(journal, mine("a")), operator="one", reason="why")
    assert trail(journal)[0] == ("one", "why", "set aside", {"moved": 1})
    assert sorted(trail(journal)[1:]) == [
        ("ops@web1", "", "replay", None),
        ("ops@web1", "the project was deleted", "set aside", {"moved": 2}),
    ]
    assert (journal / ".audit").stat().st_size < 140_000


@pytest.mark.parametrize("filters", [{}, {"match": {"n": [0, 1]}}, {"queued_after": "2026-12-24T00:00:00Z"}])
def test_each_selected_entry_is_counted_in_its_own_minute(tmp_path, filters):
    dice = random.Random(1)
    entries = [
        {"n": n, "ts": f"2026-12-24T03:{dice.randrange(60):02}:{dice.randrange(60):02}{dice.choice(['Z', '.5+01:00'])}"}
        for n in [*dice.choices(range(3), k=500), *range(3, 40)]
    ]
    (tmp_path / "2026-12-24.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    entry_times = EntryTimes()
    info = describe_journal(str(tmp_path), Selection(filters), entry_times=entry_times)
    times = [int(parse_stamp(one["ts"]).timestamp()) for one in entries if "match" not in filters or one["n"] < 2]
    timeline = entry_times.waiting.timeline()
    assert dict(timeline["counts"]) == Counter(time - time % 60 for time in times)
    assert (timeline["first"], timeline["last"]) == (info["oldest"], info["newest"])
