"""`files` and `ignore_files`: rotated, gzipped, one-object and array files, and files that do not belong."""

import base64
import gzip
import json

import pytest

from tests.support.ansible import run_module, run_tasks
from tests.support.crash import run_forked
from tests.support.stores import DAY, append, copy_sample, http, left_in, line, mine, names, quarantined, snapshot

ALL = ["*.jsonl*", "*.json"]
COUNTS = ("found", "attempted", "succeeded", "damaged", "files_drained", "remaining", "changed")
ORDERS = [{"order": number, "note": "café ] , {", "items": [{"sku": 1}, {"sku": 2}]} for number in range(4)]


@pytest.fixture
def replay(tmp_path, receiver):
    return lambda **options: run_forked("journal_replay", **{"path": tmp_path, "receiver": http(receiver), **options})


def contents(directory):
    return {path.name: path.read_bytes() for path in left_in(directory) if path.is_file()}


def test_the_sample_through_ansible(tmp_path, receiver):
    journal = copy_sample("rotated-journal", tmp_path)
    blind = {"outage.recovery.journal_info": {"path": str(journal)}}
    info = {"outage.recovery.journal_info": {"path": str(journal), "files": ALL}}
    task = {"outage.recovery.journal_replay": {"path": str(journal), "files": ALL, "receiver": http(receiver)}}
    default, before, check, real, again = run_tasks(blind, info, {**task, "check_mode": True}, task, task)
    assert (default["pending"], default["unrecognised"]) == (0, 4)
    assert default["unrecognised_files"] == ["0005.json", "batch.json", "events.jsonl.1", "events.jsonl.2.gz"]
    assert (before["pending"], before["unrecognised"], before["stranger_files"]) == (7, 0, [])
    assert [real[key] for key in COUNTS] == [check[key] for key in COUNTS] == [7, 7, 7, 0, 4, 0, True]
    assert [body["order"] for body in receiver.bodies] == [1, 2, 3, 4, 5, 6, 7]
    assert not again["changed"] and not left_in(journal)


def test_a_receiver_that_is_down_leaves_every_file_as_it_was(tmp_path, receiver, replay):
    journal = copy_sample("rotated-journal", tmp_path)
    before = contents(journal)
    receiver.stop()
    result = replay(path=journal, files=ALL)
    assert (result["failed"], result["changed"], result["remaining"], contents(journal)) == (True, False, 7, before)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ORDERS).encode(),
        json.dumps(ORDERS, indent=0, ensure_ascii=False).encode(),
        b"\xef\xbb\xbf" + json.dumps(ORDERS, indent="\t").replace("\n", "\r\n").encode(),
        b"\n".join(json.dumps(order, indent=2).encode() for order in ORDERS),
        b"".join(map(line, ORDERS)),
        json.dumps(ORDERS).encode()[:-1] + b",]",
        gzip.compress(json.dumps(ORDERS, indent=2).encode()),
        gzip.compress(line(ORDERS[0])) + gzip.compress(json.dumps(ORDERS[1:]).encode()),
    ],
    ids=range(8),
)
def test_any_layout_gives_the_same_entries(tmp_path, receiver, replay, content):
    (tmp_path / "orders").write_bytes(content)
    assert replay(files=["orders"], limit=1)["remaining"] == 3
    assert replay(files=["orders"])["damaged"] == 0
    assert (receiver.bodies, contents(tmp_path)) == (ORDERS, {})


@pytest.mark.parametrize("sent", [[0], [3], [1, 2], [0, 1, 2], [1, 2, 3], [0, 3]])
def test_an_array_that_is_partly_sent_is_still_json(tmp_path, replay, sent):
    (tmp_path / "batch.json").write_text(json.dumps(ORDERS, indent=2))
    replay(files=ALL, match={"order": sent})
    assert json.loads((tmp_path / "batch.json").read_text()) == [o for o in ORDERS if o["order"] not in sent]


def test_the_rest_of_a_gzipped_file_waits_unpacked_with_its_mode(tmp_path, receiver, replay):
    packed = tmp_path / "events.jsonl.2.gz"
    packed.write_bytes(gzip.compress(b"".join(map(line, ORDERS))))
    packed.chmod(0o640)
    replay(files=["*.gz"], limit=1)
    (rest,) = left_in(tmp_path)
    assert rest.name.startswith("events.jsonl.2.gz.kept-") and rest.stat().st_mode & 0o777 == 0o640
    assert rest.read_bytes() == b"".join(map(line, ORDERS[1:]))
    replay(files=["*.gz"])
    assert (receiver.bodies, contents(tmp_path)) == (ORDERS, {})


def test_a_broken_gzip_file_is_named_and_left_and_holds_up_no_other(tmp_path, receiver, replay):
    cut = gzip.compress(b"".join(map(line, ORDERS)))[:-12]
    (append(tmp_path, mine("a")) / "2026-12-23.jsonl.gz").write_bytes(cut)
    info = run_forked("journal_info", path=tmp_path, files=ALL)
    assert (info["pending"], info["unrecognised_files"]) == (1, ["2026-12-23.jsonl.gz"])
    for result in (replay(files=ALL, _ansible_check_mode=True), replay(files=ALL)):
        assert result["failed"] and "2026-12-23.jsonl.gz: This gzip file is cut off" in result["msg"]
    assert (receiver.bodies, contents(tmp_path)) == ([mine("a")], {"2026-12-23.jsonl.gz": cut})


@pytest.mark.parametrize("note", ["// exported by hand", "# 4 orders", "```json"])
def test_a_comment_above_an_array_hides_no_entry(tmp_path, receiver, replay, note):
    (tmp_path / "batch.json").write_text(f"{note}\n{json.dumps(ORDERS, indent=2)}")
    replay(files=ALL)
    assert (receiver.bodies, [record["text"] for record in quarantined(tmp_path)]) == (ORDERS, [note])


def test_groups_of_equal_size_come_oldest_first(tmp_path):
    append(tmp_path, mine("a", 1), line(mine("b", 2)).rstrip())
    groups = run_forked("journal_info", path=tmp_path, group_by=["dir"])["groups"]
    assert [group["key"]["dir"] for group in groups] == ["/srv/a", "/srv/b"]


def test_nothing_inside_a_torn_object_is_taken_for_an_entry(tmp_path, receiver, replay):
    whole = json.dumps(ORDERS, indent=0).encode()
    torn = whole[: whole.rindex(b"]\n}")]
    (tmp_path / "batch.json").write_bytes(torn)
    assert replay(files=ALL)["damaged"] == 1
    (record,) = quarantined(tmp_path)
    assert receiver.bodies == ORDERS[:3]
    assert base64.b64decode(record["base64"]) == torn[torn.index(b'{\n"order": 3') :]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_that_is_still_being_written_loses_nothing(tmp_path, receiver, replay, pack):
    content = pack(json.dumps(ORDERS).encode())
    with open(tmp_path / "batch.json", "wb", buffering=0) as writer:
        writer.write(content[:-30])
        replay(files=ALL)
        writer.write(content[-30:])
    replay(files=ALL)
    assert (receiver.bodies, quarantined(tmp_path), contents(tmp_path)) == (ORDERS, [], {})


def test_what_is_put_back_is_found_by_the_same_patterns(tmp_path, receiver, replay):
    (tmp_path / "batch.json").write_text(json.dumps(ORDERS, indent=2))
    assert run_forked("journal_quarantine", path=tmp_path, files=["*.json"])["moved"] == 4
    assert run_forked("journal_quarantine", path=tmp_path, state="absent")["moved"] == 4
    replay(files=["*.json"])
    assert receiver.bodies == ORDERS


@pytest.mark.parametrize("name", ["audit.jsonl", "history.jsonl"])
def test_a_stranger_is_never_sent_even_once_the_journal_is_drained(tmp_path, receiver, replay, name):
    append(append(tmp_path, mine("a")), {"who": "root"}, name=name)
    for result in (replay(), replay(), run_forked("journal_info", path=tmp_path)):
        assert (result["unrecognised"], result["unrecognised_files"], result["stranger_files"]) == (1, [name], [name])
    assert run_forked("journal_quarantine", path=tmp_path)["moved"] == 0
    assert (receiver.bodies, (tmp_path / name).read_bytes()) == ([mine("a")], line({"who": "root"}))
    assert replay(files=["*.jsonl", name])["succeeded"] == 1


def test_what_is_added_to_a_journal_makes_no_stranger_of_its_files(tmp_path, receiver, replay):
    append(tmp_path, mine("a"), mine("b", 1), name="events.jsonl")
    run_forked("journal_quarantine", path=tmp_path, match={"dir": "/srv/b"})
    run_forked("journal_quarantine", path=tmp_path, state="absent")
    run_forked("journal_enqueue", path=tmp_path, requests=[mine("c", 2)])
    assert (replay()["unrecognised"], names(receiver.bodies)) == (0, list("abc"))


def test_a_file_that_is_there_both_gzipped_and_not_is_sent_once(tmp_path, receiver, replay):
    append(append(tmp_path, mine("a"), name="x.jsonl.1"), gzip.compress(line(mine("a"))), name="x.jsonl.1.gz")
    options = {"files": ["x.jsonl*"], "dedupe_by": []}
    assert (replay(**options)["unrecognised_files"], receiver.bodies) == (["x.jsonl.1", "x.jsonl.1.gz"], [])
    (tmp_path / "x.jsonl.1").unlink()
    assert (replay(**options)["unrecognised"], receiver.bodies) == (0, [mine("a")])


def test_a_stranger_is_pointed_out_and_can_be_left_alone(tmp_path, receiver, replay):
    append(append(tmp_path, mine("a")), {"who": "root"}, name="history.jsonl")
    before = snapshot(tmp_path)
    check = run_module("journal_replay", check=True, path=tmp_path, receiver=http(receiver))
    for result in (run_module("journal_info", path=tmp_path), check):
        assert result["stranger_files"] == ["history.jsonl"] and "do not fit the journal" in str(result["warnings"])
    assert snapshot(tmp_path) == before
    assert run_forked("journal_info", path=tmp_path, files=["*.jsonl", "history.jsonl"])["stranger_files"] == []
    result = replay(ignore_files=["history.*"])
    assert (result["unrecognised"], result["stranger_files"], receiver.bodies) == (0, [], [mine("a")])
    assert contents(tmp_path) == {"history.jsonl": line({"who": "root"})}


@pytest.mark.parametrize(
    ("present", "strangers"),
    [
        (["state.audit.jsonl"], ["state.audit.jsonl"]),
        ([DAY, "debug-2026-12-24.jsonl", "2026-12-24.kept-5.jsonl"], ["debug-2026-12-24.jsonl"]),
        (["events.jsonl", "events.jsonl-20261224", "events-2026-12-23.jsonl"], []),
        (["a.jsonl", "b.jsonl"], []),
        (["audit-2026-12-24.jsonl", "events.jsonl"], ["audit-2026-12-24.jsonl"]),
        (["1798101112.jsonl", "1798229606.jsonl"], []),
    ],
)
def test_which_names_are_strangers(tmp_path, present, strangers):
    for name in present:
        append(tmp_path, mine("a"), name=name)
    assert run_forked("journal_info", path=tmp_path, files=ALL)["stranger_files"] == strangers


def test_which_files_are_unrecognised(tmp_path):
    for name in ("README.md", "notes.txt", "writer.pid", ".DS_Store", "orders.csv", "done/1.json", "old/2026/a.jsonl"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("12")
    (tmp_path / "empty.json").touch()
    (tmp_path / "link.jsonl").symlink_to("orders.csv")
    append(tmp_path, mine("a"), name="dump.txt")
    run_forked("journal_quarantine", path=append(tmp_path, mine("b")))
    found = run_forked("journal_info", path=tmp_path, ignore_files=["done"])["unrecognised_files"]
    assert found == ["dump.txt", "link.jsonl", "old/2026/a.jsonl", "orders.csv"]


def test_a_wildcard_takes_no_draft_and_none_of_our_own_files(tmp_path, receiver, replay):
    append(append(tmp_path, mine("a"), name="1"), mine("b"), name=".2.json")
    receiver.reply = (500, {})
    replay(files=["*"])
    assert (tmp_path / ".failed-before").exists()
    info = run_forked("journal_info", path=tmp_path, files=["*"])
    assert (info["pending"], info["damaged"], info["unrecognised"]) == (1, 0, 0)


@pytest.mark.parametrize("files", [["../*.jsonl"], ["old/../../*.gz"], ["/var/*.jsonl"], [""]])
def test_bad_patterns_send_nothing(tmp_path, receiver, replay, files):
    append(tmp_path, mine("a"))
    result = replay(files=files)
    assert result["failed"] and result["msg"].startswith("files") and not receiver.requests


@pytest.mark.parametrize(
    ("typed", "found"), [("pendng", True), ("Pending", True), ("pending_queue", True), ("spool", False), ("log", False)]
)
def test_a_mistyped_directory_names_the_one_beside_it(tmp_path, typed, found):
    append(tmp_path / "pending", mine("a"))
    append(tmp_path / "logs", b"text", name="hook.log")
    info = run_forked("journal_info", path=tmp_path / typed)
    assert info["similar_directory"] == (str(tmp_path / "pending") if found else None)


def test_enqueue_sees_what_waits_in_other_files_and_writes_only_where_a_replay_looks(tmp_path):
    (tmp_path / "1.json").write_text(json.dumps(ORDERS[0], indent=2))
    options = {"path": tmp_path, "requests": ORDERS[:2]}
    assert "`required_fields: []`" in run_forked("journal_enqueue", **options)["msg"]
    options["required_fields"] = []
    assert "Add '*.jsonl'" in run_forked("journal_enqueue", files=["*.json"], **options)["msg"]
    assert run_forked("journal_enqueue", files=ALL, **options)["already_waiting"] == 1
