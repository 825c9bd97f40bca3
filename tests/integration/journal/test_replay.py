import base64
import hashlib
import threading

import pytest

from tests.support.ansible import run_module, run_tasks
from tests.support.crash import run_forked
from tests.support.stores import (
    DAY,
    append,
    copy_sample,
    http,
    left_in,
    line,
    mine,
    names,
    owners_view,
    quarantined,
    snapshot,
)

SAMPLE_TARGETS = ["notes/old-1", "notes/old-2", "notes/a", "notes/café", "code/b", "notes/glued", "notes/after-nul"]
COUNTS = ("found", "attempted", "succeeded", "merged", "quarantined", "files_drained", "remaining", "changed")


@pytest.fixture
def replay(tmp_path, receiver):
    return lambda **options: run_forked("journal_replay", path=tmp_path, **{"receiver": http(receiver), **options})


def test_the_sample_through_ansible(tmp_path, receiver):
    journal = str(copy_sample("journal", tmp_path))
    info = {"outage.recovery.journal_info": {"path": journal, "group_by": ["wing"]}}
    task = {"outage.recovery.journal_replay": {"path": journal, "receiver": {"type": "palace", "url": receiver.url}}}
    before, check, real, again, after = run_tasks(info, {**task, "check_mode": True, "diff": True}, task, task, info)
    assert [before[key] for key in ("pending", "distinct", "stranded", "damaged", "quarantined")] == [9, 7, 2, 2, 0]
    assert before["oldest"] == "2026-12-22T03:01:00Z"
    assert [(group["key"]["wing"], group["count"]) for group in before["groups"]] == [("atlas", 8), ("équipe", 1)]
    assert [real[key] for key in COUNTS] == [check[key] for key in COUNTS] == [9, 7, 7, 2, 2, 3, 0, True]
    assert (check["diff"]["before"], check["diff"]["after"]) == ({"pending": 9}, {"pending": 0})
    assert names(receiver.bodies) == SAMPLE_TARGETS
    assert not again["changed"]
    assert [after[key] for key in ("pending", "damaged", "quarantined", "oldest")] == [0, 0, 2, None]


def test_check_mode_and_info_touch_nothing(tmp_path, receiver):
    journal = copy_sample("journal", tmp_path)
    before = snapshot(tmp_path)
    run_module("journal_info", path=journal)
    assert run_module("journal_replay", check=True, path=journal, receiver=http(receiver), limit=3)["attempted"] == 3
    assert run_module("journal_quarantine", check=True, path=journal)["moved"] == 9
    assert run_module("journal_enqueue", check=True, path=tmp_path / "new", requests=[mine("n")])["enqueued"] == 1
    assert (snapshot(tmp_path), receiver.requests) == (before, [])


def test_damage_is_kept_with_its_file_offset_and_reason(tmp_path, receiver):
    journal = copy_sample("journal", tmp_path)
    original = (journal / DAY).read_bytes()
    run_module("journal_replay", path=journal, receiver=http(receiver))
    torn, nuls, cut = quarantined(journal)
    assert [(r["file"], r["offset"], r["reason"]) for r in (torn, nuls, cut)] == [
        (DAY, 101, "torn or not JSON"),
        (DAY, 228, "NUL bytes"),
        (DAY, 401, "torn or not UTF-8"),
    ]
    assert (base64.b64decode(torn["base64"]), base64.b64decode(cut["base64"])) == (original[101:123], original[401:])
    assert not list(journal.rglob("*.jsonl*"))


def test_a_line_over_the_limit_is_set_aside_whole(tmp_path, receiver, replay):
    long = line(mine("long", notes="x" * (5 << 20)))
    append(tmp_path, mine("a"), long, mine("b"))
    assert replay()["damaged"] == 1
    (record,) = quarantined(tmp_path)
    assert (tmp_path / "quarantine" / record["stored_in"]).read_bytes() == long.rstrip()
    assert names(receiver.bodies) == ["a", "b"]


def test_an_entry_behind_a_torn_line_and_megabytes_of_nuls_is_delivered(tmp_path, receiver, replay):
    append(tmp_path, b'{"dir": "/to', bytes(9 << 20), mine("a"))
    assert (replay()["damaged"], names(receiver.bodies)) == (1, ["a"])


def test_a_file_that_cannot_be_written_holds_up_no_other(as_root, tmp_path, receiver):
    append(append(tmp_path, mine("a"), name="1.jsonl"), mine("b"), name="2.jsonl")
    (tmp_path / "1.jsonl").chmod(0o444)
    unprivileged = ["setpriv", "--bounding-set=-dac_override"]
    result = run_module("journal_replay", path=tmp_path, receiver=http(receiver), prefix=unprivileged)
    assert result["failed"] and "1.jsonl: Permission denied" in result["msg"]
    assert (names(receiver.bodies), names(owners_view(tmp_path))) == (["b"], ["a"])


def test_an_editors_crlf_mark_and_blank_lines_change_nothing(tmp_path, receiver, replay):
    entries = [mine("a"), mine("a", 1), mine("a", 2), mine("b\u2028c", 3), mine("d", 4)]
    append(tmp_path, b"\xef\xbb\xbf" + b"\r\n\r\n".join(line(entry).rstrip() for entry in entries))
    assert replay(limit=1)["merged"] == 2
    assert owners_view(tmp_path) == entries[3:]
    assert replay()["quarantined"] == 0
    assert receiver.bodies == entries[2:]


def test_a_receiver_that_is_down_leaves_the_journal_as_it_was(tmp_path, receiver, replay):
    append(tmp_path, *(mine(n % 7, n) for n in range(20)))
    before = (tmp_path / DAY).read_bytes()
    receiver.stop()
    result = replay(max_consecutive_failures=3)
    assert [result[key] for key in ("failed", "changed", "stopped", "failures")] == [True, False, "receiver", 3]
    assert result["remaining"] == 20
    assert {path.name: path.read_bytes() for path in left_in(tmp_path)} == {DAY: before}


def test_a_few_failures_are_a_warning_and_are_grouped_by_cause(tmp_path, receiver):
    append(tmp_path, *(mine(f"{n}/{code}", n) for n, code in enumerate([500, 200, 500, 422, 200])))
    receiver.reply = lambda request: (int(request.body["dir"][-3:]), {"detail": "why"})
    result = run_module("journal_replay", path=tmp_path, receiver=http(receiver))
    assert [(cause["cause"], cause["count"]) for cause in result["causes"]] == [("HTTP 500", 2), ("HTTP 422", 1)]
    assert not result["failed"] and "3 of 5 attempts" in result["warnings"][0]
    assert names(owners_view(tmp_path)) == ["0/500", "2/500"]
    assert "why" in quarantined(tmp_path)[0]["reason"]


@pytest.mark.parametrize(("entries", "attempts"), [(3, 3), (40, 5)])
def test_a_receiver_that_rejects_everything_fails_the_run(tmp_path, receiver, replay, entries, attempts):
    append(tmp_path, *(mine(n) for n in range(entries)))
    receiver.reply = (422, {"detail": "no such field"})
    result = replay()
    assert [result[key] for key in ("failed", "stopped", "attempted")] == [True, "receiver", attempts]
    assert "no such field" in result["msg"] and "`state: absent`" in result["msg"]
    assert (len(quarantined(tmp_path)), len(owners_view(tmp_path))) == (attempts, entries - attempts)


def test_failures_that_the_first_release_noted_still_come_last(tmp_path, receiver, replay):
    noted = hashlib.blake2b(b'{"n": 1}', digest_size=16).hexdigest()
    (append(tmp_path, {"n": 1}, {"n": 2}) / ".failed-before").write_text(f"{noted} 1798000000.000000\n")
    replay()
    assert receiver.bodies == [{"n": 2}, {"n": 1}]


def test_every_line_of_a_rejected_target_is_kept(tmp_path, receiver, replay):
    entries = [mine("a", n) for n in range(4)]
    append(append(tmp_path, *entries[:3]), entries[3], name="2026-12-25.jsonl")
    receiver.reply = (422, {})
    assert replay()["quarantined"] == 4
    run_forked("journal_quarantine", path=tmp_path, state="absent")
    assert owners_view(tmp_path) == entries


@pytest.mark.parametrize("status", [403, 500, 503])
def test_entries_that_keep_failing_starve_nobody(tmp_path, receiver, replay, status):
    append(tmp_path, *(mine(f"bad{n}", n) for n in range(6)), mine("good", 10), mine("flaky", 11))
    flaky = iter([status, 200])
    answers = {"good": lambda: 200, "flaky": lambda: next(flaky)}
    receiver.reply = lambda request: (answers.get(names([request.body])[0], lambda: status)(), {})
    for dummy in range(20):
        replay(max_consecutive_failures=2)
    assert names(owners_view(tmp_path)) == [f"bad{n}" for n in range(6)]
    receiver.reply = (200, {})
    replay()
    assert not left_in(tmp_path)


@pytest.mark.parametrize(
    ("entries", "dedupe_by", "sent"),
    [
        ([mine("a"), mine("a", 1), mine("a", 2, limit=5)], None, [1, 2]),
        ([mine("a"), mine("a", 1), mine("a", 2, limit=5)], ["dir"], [2]),
        ([mine("a"), mine("a"), mine("a", 1)], [], [0, 1, 2]),
        ([{"n": 1}, {"n": 1}, {"n": 2}], None, [0, 1, 2]),
        ([{"n": 1}, {"n": 1}, {"m": 2}, {"m": 2}], ["n"], [1, 2, 3]),
        ([mine("a", x={"ts": "2026-01-01T00:00:00"}), mine("a", x={"ts": "2026-01-01T00:00:01"})], None, [0, 1]),
        ([mine("a", n={"ts": "2026-01-01T00:00:00"}), mine("a", n={"ts": "2026-01-01T00:00:01"})], None, [0, 1]),
        ([mine("b", 5), mine("a", ts="2026-12-24T04:00:01+01:00"), mine("c", 3)], None, [1, 2, 0]),
    ],
)
def test_what_is_merged_and_in_which_order(tmp_path, receiver, replay, entries, dedupe_by, sent):
    append(tmp_path, *entries)
    result = replay(**({} if dedupe_by is None else {"dedupe_by": dedupe_by}))
    assert receiver.bodies == [entries[index] for index in sent]
    assert (result["merged"], result["remaining"]) == (len(entries) - len(sent), 0)


@pytest.mark.parametrize(
    ("filters", "left"),
    [
        ({"match": {"dir": "/srv/a*"}}, [2]),
        ({"match": {"dir": "/srv/[b]", "limit": 5}}, [0, 1]),
        ({"match": {"dir": ["/srv/a", "/srv/x"]}}, [2]),
        ({"match": {"dir": []}}, [0, 1, 2]),
        ({"match": {"absent": "*"}}, [0, 1, 2]),
        ({"match": {"ts": "*:01.*"}}, [0, 2]),
        ({"queued_after": "2026-12-24T03:00:01.12Z"}, [0]),
        ({"queued_before": "2026-12-24 03:00:01.12"}, [1, 2]),
    ],
)
def test_filters(tmp_path, replay, filters, left):
    entries = [mine("a"), mine("a", 1), mine("[b]", 2, limit=5)]
    append(tmp_path, *entries)
    assert run_forked("journal_info", path=tmp_path, **filters)["pending"] == 3 - len(left)
    result = replay(**filters)
    assert (result["excluded"], result["remaining"], result["changed"]) == (len(left), len(left), len(left) < 3)
    assert owners_view(tmp_path) == [entries[index] for index in left]


@pytest.mark.parametrize(
    "options",
    [
        *({"match": None}, {"match": {"wing": ""}}, {"match": {"wing": None}}, {"queued_after": ""}),
        *(
            {"queued_before": "soon"},
            {"receiver": None},
            {"concurrency": 0},
            {"limit": -1},
            {"rate": 0},
            {"deadline": -1},
        ),
    ],
)
def test_bad_options_send_nothing(tmp_path, receiver, replay, options):
    append(tmp_path, mine("a"))
    result = replay(**options)
    assert result["failed"] and result["msg"].startswith(next(iter(options))) and not receiver.requests


def test_limit_and_rate_stop_the_run_and_the_next_goes_on(tmp_path, receiver, replay):
    append(tmp_path, *(mine(n, n) for n in range(5)))
    assert replay(limit=2)["stopped"] == "limit"
    slow = replay(rate=0.01, deadline=60)
    assert (slow["succeeded"], slow["stopped"]) == (1, "deadline")
    assert replay(limit=2)["stopped"] is None
    assert names(receiver.bodies) == list("01234")


def test_concurrency_is_used(tmp_path, receiver, replay):
    append(tmp_path, *(mine(n) for n in range(12)))
    together = threading.Barrier(4, timeout=30)
    receiver.reply = lambda request: (200, {"place": together.wait()})
    assert replay(concurrency=4)["succeeded"] == 12


def test_more_files_than_descriptors(tmp_path, receiver):
    for day in range(100):
        append(tmp_path, mine("a"), name=f"{day}.jsonl")
    result = run_module("journal_replay", path=tmp_path, receiver=http(receiver), prefix=["prlimit", "--nofile=32"])
    assert (result["files_drained"], len(receiver.requests)) == (100, 1)


def test_a_missing_journal_is_empty_unless_its_parent_is_missing_too(tmp_path, receiver):
    empty, lost = (run_module("journal_info", path=tmp_path / name) for name in ("pending", "typo/pending"))
    assert (empty["exists"], empty["parent_exists"], empty["warnings"]) == (False, True, [])
    assert not lost["parent_exists"] and "nothing is known" in lost["warnings"][0]
    assert not run_module("journal_replay", path=tmp_path / "pending", receiver=http(receiver))["changed"]
    assert not left_in(tmp_path)


def test_text_that_is_not_utf8_does_not_break_a_result(tmp_path):
    append(tmp_path, b'{"wing": "\\ud800 {{ 7 * 7 }}"}\n')
    (result,) = run_tasks({"outage.recovery.journal_info": {"path": str(tmp_path), "group_by": ["wing"]}})
    assert result["groups"][0]["key"] == {"wing": "\\ud800 {{ 7 * 7 }}"}
