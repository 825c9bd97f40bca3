import json
import os
import subprocess
import sys
import time
from itertools import count

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._common.directory import Directory
from tests.support.ansible import run_module
from tests.support.crash import run_forked
from tests.support.stores import Recorder, doubtful, queued, read_ledger, shell, write_ledger
from tests.support.waiting import wait_for


@pytest.fixture
def ledger(tmp_path):
    return write_ledger(tmp_path / "state", {**doubtful("a"), **queued("0")})


def resolve(ledger, resolution, **options):
    chosen = {} if "all_uncertain" in options else {"ids": ["a"]}
    return run_forked("ledger_resolve", path=ledger, resolution=resolution, **{"reason": "why", **chosen, **options})


def audit(ledger):
    return [json.loads(line) for line in ledger.with_name("state.audit.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize(
    ("resolution", "options", "after"),
    [
        ("delivered", {}, "delivered rc=0 redelivered=0"),
        ("requeue", {}, "queued attempt=1"),
        ("dismiss", {}, "cc"),
        ("redeliver", {"receiver": shell('test "$*" = a')}, "delivered rc=0 redelivered=1"),
        ("probe", {"probe": ["test", "a", "="]}, "delivered rc=0 redelivered=0"),
        ("probe", {"probe": {"argv": ["test", "b", "="]}}, "queued attempt=1"),
    ],
)
def test_each_resolution_is_applied_once_and_audited(ledger, resolution, options, after):
    first, second = (resolve(ledger, resolution, operator="sam", **options) for dummy in range(2))
    assert (first["changed"], first["resolved"], first["unresolved"], first["blocked"]) == (True, ["a"], [], False)
    assert (second["changed"], second["failed"], read_ledger(ledger)["a"]) == (False, False, after)
    line = audit(ledger)[-1]
    assert [line[key] for key in ("id", "who", "why", "resolution")] == ["a", "sam", "why", resolution]
    assert line["before"] == doubtful("a")["a"] and line["after"].startswith(after.split()[0]) and line["when"]


def test_a_requeued_id_goes_in_its_turn_as_the_next_attempt(ledger, tmp_path):
    recorder = Recorder(tmp_path)
    resolve(ledger, "requeue")
    run_forked("ledger_dispatch", path=ledger, receiver=recorder.receiver)
    assert (recorder.calls, read_ledger(ledger)["a"]) == ([["a", "0"]], "delivered rc=0 redelivered=1")


def test_an_id_that_was_sent_first_is_requeued_first(tmp_path):
    ledger = write_ledger(tmp_path / "state", {"z": "queued|2026-12-24T01:00:00Z", **queued("a")})
    recorder = Recorder(tmp_path)
    run_forked("ledger_dispatch", path=ledger, receiver=shell("false"), batch_size=1)
    resolve(ledger, "requeue", ids=["z"])
    run_forked("ledger_dispatch", path=ledger, receiver=recorder.receiver)
    assert recorder.calls == [["z", "a"]]


def test_probes_go_on_after_a_limit_or_a_kill(tmp_path):
    ledger = write_ledger(tmp_path / "state", doubtful("a", "b", "c", "d"))
    script = "case $0 in a) exit 2;; c) sleep 1.1;; d) kill -9 $PPID;; esac"
    options = {"all_uncertain": True, "probe": ["sh", "-c", script]}
    assert resolve(ledger, "probe", limit=1, **options)["resolved"] == ["b"]
    assert resolve(ledger, "probe", **options) is None
    assert [value.split()[0] for value in read_ledger(ledger).values()] == [
        "uncertain",
        *["delivered"] * 2,
        "uncertain",
    ]


def test_a_failed_redelivery_is_not_repeated_by_a_retried_pipeline(ledger, tmp_path):
    options = {"receiver": shell(f"echo >> {tmp_path}/calls; exit 3")}
    assert resolve(ledger, "redeliver", **options)["unresolved"] == ["a"]
    assert resolve(ledger, "redeliver", **options)["excluded"] == {"failed_again": 1}
    assert (read_ledger(ledger)["a"], (tmp_path / "calls").read_text()) == ("uncertain attempt=2 rc=3", "\n")


def test_a_play_that_requeues_and_dispatches_sends_once_however_often_it_runs(ledger, tmp_path):
    calls = tmp_path / "calls"
    failing = {"receiver": shell(f'echo "$@" >> {calls}; exit 3'), "batch_size": 1}
    for dummy in range(3):
        result = resolve(ledger, "requeue")
        run_forked("ledger_dispatch", path=ledger, **failing)
    stamp = run_forked("ledger_info", path=ledger)["records"][0]["stamp"]
    assert (calls.read_text(), result["changed"], result["failed"]) == ("a\n", False, False)
    assert (result["unresolved"], result["failed_again"]) == (["a"], [{"id": "a", "stamp": stamp}])
    check = run_module("ledger_resolve", check=True, path=ledger, all_uncertain=True, resolution="requeue", reason="x")
    assert not check["changed"] and f'expected_stamp: "{stamp}"' in check["warnings"][0]
    assert resolve(ledger, "requeue", expected_stamp=stamp)["resolved"] == ["a"]


def test_an_id_that_failed_again_holds_up_no_other_and_can_be_settled(ledger):
    resolve(ledger, "requeue")
    write_ledger(ledger, {"a": "uncertain|2026-12-24T02:30:00Z|attempt=1|rc=7", **doubtful("b")})
    result = resolve(ledger, "requeue", all_uncertain=True)
    assert (result["resolved"], result["unresolved"]) == (["b"], ["a"])
    assert resolve(ledger, "delivered")["resolved"] == ["a"]


def test_a_requeue_that_was_killed_goes_through_when_it_is_run_again(ledger):
    for step in count(1):
        write_ledger(ledger, doubtful("a"))
        if resolve(ledger, "requeue", kill_at=step):
            break
        resolve(ledger, "requeue")
        assert read_ledger(ledger) == {"a": "queued attempt=1"}
    assert step > 4


def test_nothing_is_sent_again_while_a_killed_owners_command_runs(tmp_path):
    first, last, unsent = ids = [f"note-{os.getpid()}-{number}" for number in range(3)]
    ledger = write_ledger(tmp_path / "state", dict.fromkeys(ids, "dispatching|2026-12-24T02:00:00Z|attempt=1"))
    recorder, pipes = Recorder(tmp_path), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    start = "import subprocess, sys; subprocess.run(['sh', '-c', 'echo $$; read line', 'on-note', *input().split()])"
    with subprocess.Popen([sys.executable, "-c", start], text=True, **pipes) as owner:
        print(first, last, file=owner.stdin, flush=True)
        command = int(owner.stdout.readline())
        owner.kill()
        for resolution, options in (("requeue", {}), ("redeliver", {"receiver": recorder.receiver})):
            assert f"as pid {command} (sh)" in resolve(ledger, resolution, ids=[first], **options)["msg"]
        probed = resolve(ledger, "probe", all_uncertain=True, probe=["false"])
        assert (probed["resolved"], probed["unresolved"], recorder.calls) == ([unsent], [first, last], [])
    wait_for(lambda: resolve(ledger, "requeue", ids=[first, last]).get("resolved") == [first, last])


def test_a_probe_that_knows_no_delivered_id_is_not_believed(tmp_path, receiver):
    delivered = {name: f"delivered|2026-12-24T01:0{name}:00Z|rc=0|redelivered=0" for name in "1234"}
    ledger = write_ledger(tmp_path / "state", {**delivered, **doubtful("a")})
    receiver.reply = lambda request: (200 if request.path == "/seen/3" else 404, {})
    mistyped = run_module(
        "ledger_resolve", path=ledger, ids=["a"], resolution="probe", reason="x", probe=f"{receiver.url}/sen"
    )
    assert mistyped["unresolved"] == ["a"] and "fails to confirm '4', '3', '2'" in mistyped["warnings"][0]
    resolve(ledger, "probe", probe=f"{receiver.url}/seen")
    assert read_ledger(ledger)["a"] == "queued attempt=1"


@pytest.mark.parametrize("stamp", ["2026-12-24T02:00:00Z", "2026-12-24T03:00:00+01:00", "2026-12-24 02:00:00\n"])
def test_a_stamp_is_taken_as_yaml_or_a_shell_passes_it(ledger, stamp):
    assert resolve(ledger, "requeue", expected_stamp=stamp)["resolved"] == ["a"]


@pytest.mark.parametrize("names_stamp", [True, False])
def test_a_decision_holds_for_one_failure_however_soon_the_next_comes(ledger, names_stamp):
    def fail_as_the_owner_does():
        write_ledger(
            ledger, {"a": f"uncertain|{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(time.time()))}|attempt=1|rc=7"}
        )

    time.sleep(1 - time.time() % 1)  # So that all of this could happen within one second.
    fail_as_the_owner_does()
    stamp = run_forked("ledger_info", path=ledger)["records"][0]["stamp"]
    options = {"expected_stamp": stamp} if names_stamp else {}
    assert [resolve(ledger, "requeue", **options)["changed"] for dummy in range(2)] == [True, False]
    fail_as_the_owner_does()
    again = resolve(ledger, "requeue", **options)
    assert f"expected_stamp is {stamp}" in again["msg"] if names_stamp else again["failed_again"]
    assert read_ledger(ledger)["a"] == "uncertain attempt=1 rc=7"


def test_a_redelivery_that_never_started_is_no_attempt(ledger):
    result = resolve(ledger, "redeliver", receiver={"type": "command", "argv": ["/no/such/program"]})
    assert (result["failed"], result["unresolved"], read_ledger(ledger)["a"]) == (
        True,
        ["a"],
        "uncertain attempt=1 rc=7",
    )


@pytest.mark.parametrize("path", ["/seen/{id}", "/seen", "/seen/"])
def test_a_url_probe(tmp_path, receiver, path):
    ledger = write_ledger(tmp_path / "state", doubtful("200", "404", "500", "204", "a b?#"))
    receiver.reply = lambda request: (int(request.path[6:]) if request.path[6:].isdigit() else 200, b"")
    result = resolve(ledger, "probe", all_uncertain=True, probe=receiver.url + path, probe_secret_headers={"K": "s3c"})
    assert (result["resolved"], result["unresolved"], result["blocked"]) == (
        ["200", "404", "a b?#"],
        ["204", "500"],
        True,
    )
    assert read_ledger(ledger)["404"] == "queued attempt=1"
    last = receiver.requests[-1]
    assert (last.method, last.path, last.headers["K"]) == ("GET", "/seen/a%20b%3F%23", "s3c")


@pytest.mark.parametrize(
    "probe",
    [
        ["sh", "-c", "exit 2"],
        [sys.executable, "-c", "import no_such_module"],
        {"argv": ["sh", "-c", "sleep 600"], "timeout": 0.2},
        "down",
    ],
)
def test_no_clear_answer_leaves_it_uncertain(ledger, receiver, probe):
    receiver.stop()
    result = run_module(
        "ledger_resolve",
        path=ledger,
        ids=["a"],
        resolution="probe",
        reason="x",
        probe=receiver.url if probe == "down" else probe,
    )
    assert (result["changed"], result["unresolved"]) == (False, ["a"]) and "neither yes nor no" in result["warnings"][0]


@pytest.mark.parametrize(
    ("resolution", "options", "problem"),
    [
        ("delivered", {"ids": ["a", 83]}, "quote it"),
        ("delivered", {"ids": ["a", "0"]}, "'0' is queued"),
        ("delivered", {"ids": None}, "failed lookup"),
        ("delivered", {"all_uncertain": False}, "either ids or"),
        ("delivered", {"all_uncertain": True, "ids": ["a"]}, "either ids or"),
        ("delivered", {"reason": " "}, "reason is empty"),
        ("requeue", {"expected_stamp": "2026-12-24T02:00:01Z"}, "has the stamp 2026-12-24T02:00:00Z"),
        ("requeue", {"expected_stamp": "5m"}, "is not a stamp"),
        ("requeue", {"expected_stamp": None}, "failed lookup"),
        ("redeliver", {}, "receiver is required"),
        ("redeliver", {"receiver": {"type": "palace", "url": "http://127.0.0.1"}}, "holds only ids"),
        ("probe", {}, "go together"),
        ("probe", {"probe": "grep -q"}, "not a URL"),
        ("probe", {"probe": "http://127.0.0.1/seen?token=x"}, "where the id belongs"),
        ("probe", {"probe": ["grep", None]}, "failed lookup"),
        ("probe", {"probe": {"argv": ["true"], "timeout": 1e10}}, "probe.timeout"),
        ("delivered", {"ids": "a,,b"}, "failed lookup"),
        ("probe", {"probe": {"cmd": "x"}}, "probe must be"),
        ("probe", {"probe": ["/no/such/program"]}, "cannot start"),
    ],
)
def test_a_bad_request_changes_nothing(ledger, resolution, options, problem):
    before = ledger.read_bytes()
    result = resolve(ledger, resolution, **options)
    assert result["failed"] and problem in result["msg"] and not result["changed"]
    assert ledger.read_bytes() == before


def test_many_ids_are_one_save_that_is_fsynced_with_its_directory(tmp_path, monkeypatch):
    ledger = write_ledger(tmp_path / "state", doubtful(*map(str, range(1000))))
    steps = tmp_path / "steps"
    fsync, rename = os.fsync, Directory.rename

    def note(step):
        with steps.open("a") as stream:
            print(step, file=stream)

    monkeypatch.setattr(os, "fsync", lambda fd: (note(os.path.basename(os.readlink(f"/proc/self/fd/{fd}"))), fsync(fd)))
    monkeypatch.setattr(Directory, "rename", lambda *arguments: (note("rename"), rename(*arguments)))
    assert len(resolve(ledger, "dismiss", all_uncertain=True)["resolved"]) == len(audit(ledger)) == 1000
    noted = steps.read_text().split()
    assert noted[-4:] == ["state.audit.jsonl", ".state.writing", "rename", tmp_path.name] and noted.count("rename") == 1
