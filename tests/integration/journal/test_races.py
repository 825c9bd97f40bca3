"""Writers that take no lock, and other replays."""

import fcntl
import os
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._journal.storage import claim
from tests.support.ansible import finish_module, run_module, start_module
from tests.support.crash import run_forked
from tests.support.stores import DAY, append, http, left_in, line, mine, names, owners_view, quarantined
from tests.support.waiting import wait_for

WRITER = """
import json, os, sys, time
for n in range(500):
    with open(sys.argv[1], "a") as stream:
        time.sleep(0.003)
        print(json.dumps({"writer": sys.argv[2], "n": n}), file=stream, flush=True)
        os.fsync(stream.fileno())
"""


def test_four_writers_and_two_replays_lose_and_repeat_nothing(tmp_path, receiver):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / DAY, name]) for name in "abcd"]
    options = {"path": tmp_path, "receiver": http(receiver), "concurrency": 4}
    writing = True
    while writing:
        writing = any(writer.poll() is None for writer in writers)
        replays = [start_module("journal_replay", **options) for dummy in range(2)]
        assert not any(finish_module(replay)["failed"] for replay in replays)
    sent = Counter((body["writer"], body["n"]) for body in receiver.bodies)
    assert sent == Counter((name, n) for name in "abcd" for n in range(500))
    assert not left_in(tmp_path)


@pytest.mark.parametrize("written_before", [0, 30])
def test_a_writer_that_opened_before_the_claim_loses_nothing(tmp_path, receiver, written_before):
    append(tmp_path, mine("early"))
    late = line(mine("late"))
    with open(tmp_path / DAY, "ab", buffering=0) as writer:
        writer.write(late[:written_before])
        for dummy in range(2):
            run_module("journal_replay", path=tmp_path, receiver=http(receiver))
        writer.write(late[written_before:])
    assert owners_view(tmp_path) == [mine("late")]
    run_module("journal_replay", path=tmp_path, receiver=http(receiver))
    assert (names(receiver.bodies), left_in(tmp_path)) == (["early", "late"], [])


def test_a_write_into_the_claim_during_the_run_survives(tmp_path, receiver):
    writer = open(append(tmp_path, mine("a")) / DAY, "ab")  # noqa: SIM115

    def write_and_close(request):
        with writer:
            writer.write(line(mine("a", 1)))
        append(tmp_path, mine("b"))
        return 200, {}

    receiver.reply = write_and_close
    run_module("journal_replay", path=tmp_path, receiver=http(receiver))
    assert sorted(names(owners_view(tmp_path))) == ["a", "b"]


def test_without_leases_a_file_is_retired_and_deleted_only_much_later(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(fcntl, "F_SETLEASE", 999_999)  # The kernel refuses it, as on a file system without leases.
    with open(append(tmp_path, mine("early")) / DAY, "ab") as writer:
        run_forked("journal_replay", path=tmp_path, receiver=http(receiver))
        writer.write(line(mine("late")))
    run_forked("journal_replay", path=tmp_path, receiver=http(receiver))
    (retired,) = left_in(tmp_path)
    assert retired.match("2026-12-24.kept-*.jsonl") and names(receiver.bodies) == ["early", "late"]
    monkeypatch.setattr(claim, "_DISPOSABLE_AFTER", 0)
    assert run_forked("journal_replay", path=tmp_path, receiver=http(receiver))["files_drained"] == 1


def test_a_live_claim_is_left_alone_until_its_process_ends(tmp_path, receiver):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as owner:
        append(tmp_path, mine("a"), name=f"{DAY}.replay-{owner.pid}")
        info = run_module("journal_info", path=tmp_path)
        result = run_module("journal_replay", path=tmp_path, receiver=http(receiver))
        assert (info["pending"], info["claimed"], info["stranded"]) == (1, 1, 0)
        assert (result["changed"], result["remaining"], receiver.requests) == (False, 1, [])
    assert run_module("journal_replay", path=tmp_path, receiver=http(receiver))["succeeded"] == 1


def test_a_pid_that_another_program_inherited_protects_no_claim(tmp_path):
    """In a pid namespace of its own, the next pid is known before its process starts."""
    script = (
        'echo "{}" > "$0/x.jsonl.replay-3"; exec 3<&0; sleep 1.5; cat /dev/zero >/dev/null & kill -STOP $!; "$@" <&3'
    )
    prefix = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-c", script, tmp_path]
    assert run_module("journal_info", path=tmp_path, prefix=prefix)["stranded"] == 1


def test_a_running_replay_is_seen_and_waited_for(tmp_path, receiver):
    release = threading.Event()
    receiver.reply = lambda request: (200, release.wait(60))
    options = {"path": append(tmp_path, mine("a"), mine("b")), "receiver": http(receiver)}
    progress = tmp_path / "progress"
    first = start_module("journal_replay", progress_file=progress, **options)
    wait_for(lambda: receiver.requests)
    assert progress.read_text().strip() == '{"done": 0, "left": 2}'
    info = run_module("journal_info", path=tmp_path)
    assert (info["claimed"], info["stranded"], info["locked_by"]["pid"]) == (2, 0, first.pid)
    second = run_module("journal_replay", lock_timeout=0, **options)
    assert (second["stopped"], second["remaining"]) == ("blocked", 2) and str(first.pid) in second["warnings"][0]
    release.set()
    assert finish_module(first)["succeeded"] == 2
    assert not left_in(tmp_path)


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_kill_in_flight_repeats_at_most_concurrency_entries(tmp_path, receiver, concurrency):
    append(tmp_path, *(mine(n % 100, n) for n in range(300)))
    receiver.reply = lambda request: (200, time.sleep(0.01))
    options = {"path": tmp_path, "receiver": http(receiver), "concurrency": concurrency}
    with start_module("journal_replay", **options) as replay:
        wait_for(lambda: len(receiver.requests) >= 10)
        os.kill(replay.pid, 9)
    info = run_module("journal_info", path=tmp_path)
    assert info["stranded"] == info["pending"] == 3 * info["distinct"]
    run_module("journal_replay", **options)
    assert set(names(receiver.bodies)) == {str(n) for n in range(100)}
    assert len(receiver.requests) <= 100 + concurrency
    assert not left_in(tmp_path) and not quarantined(tmp_path)
