"""hookd counts a large backlog once, and a reader trusts a count only while its file is unchanged."""

import json
import os
import threading
from collections import defaultdict

import pytest

from ansible_collections.outage.recovery.hookd.config import parse_config
from ansible_collections.outage.recovery.hookd.counting import BacklogCounter
from ansible_collections.outage.recovery.hookd.precedence import NoSpareTime
from ansible_collections.outage.recovery.plugins.module_utils._common.directory import Directory
from ansible_collections.outage.recovery.plugins.module_utils._hookd.info import describe_hookd
from ansible_collections.outage.recovery.plugins.module_utils._hookd.stored_counts import load_counts
from ansible_collections.outage.recovery.plugins.module_utils._journal.entry_times import EntryTimes
from ansible_collections.outage.recovery.plugins.module_utils._journal.formats.entry import envelope_line
from tests.support.ansible import ROOT
from tests.support.hookd import Hookd
from tests.support.waiting import free_port, wait_for

SAMPLE = ROOT / "tests/samples/hookd-counts-1"
LINES = 1000


def seen(state):
    times = defaultdict(EntryTimes)
    route = describe_hookd(str(state), entry_times=times)["routes"]["in"]
    counts = {key: route[key] for key in ("pending", "damaged", "oldest", "newest")}
    return {**counts, "timeline": times["in"].waiting.timeline(), "sample": times["in"].waiting_sample}


def counts_in(path):
    with Directory.find(str(path)) as route:
        return load_counts(route)


def three_held_files(route):
    (route / "journal").mkdir(parents=True)
    (route / "held-by.test").touch()
    files = [route / f"journal/2026-12-2{day}.jsonl" for day in range(3)]
    for day, file in enumerate(files):
        stamps = (f"2026-12-2{day}T{n // 60:02}:{n % 60:02}:07Z" for n in range(LINES))
        body = json.dumps({"text": "x" * 100})
        file.write_bytes(b"".join(envelope_line(stamp, stamp, body, None) for stamp in stamps) + b"damage\n")
        os.utime(file, (1e9, 1e9))
    return files


def test_counts_give_what_parsing_gives_until_a_file_changes(tmp_path):
    route = tmp_path / "state/in"
    files = three_held_files(route)
    down = {"type": "http", "url": f"http://127.0.0.1:{free_port()}"}
    with Hookd(tmp_path, {"in": {"idempotent": True, "receiver": down}}) as hookd:
        wait_for(lambda: len(counts_in(route)) == 2)
    stored, with_counts = (route / "counts").read_bytes(), seen(hookd.state)
    (route / "counts").unlink()
    assert with_counts == seen(hookd.state)
    assert (with_counts["pending"], with_counts["damaged"]) == (3 * LINES, 3)
    (route / "counts").write_bytes(stored)

    # Only a write that hides its time shows that a counted file is not parsed, even once it has been claimed.
    claimed = files[0].rename(f"{files[0]}.claim-0123456789ab")
    first_line = claimed.read_bytes().index(b"\n")
    with claimed.open("r+b") as stream:
        stream.write(b" " * first_line)
    assert seen(hookd.state)["pending"] == 3 * LINES - 1
    os.utime(claimed, (1e9, 1e9))
    assert seen(hookd.state)["pending"] == 3 * LINES
    with files[1].open("ab") as stream:
        stream.write(b'{"late": true}\n')
    os.utime(files[1], (1e9, 1e9))
    assert seen(hookd.state)["pending"] == 3 * LINES + 1


def test_a_burst_stops_the_counting_inside_a_file_and_finished_counts_are_kept(tmp_path):
    class BurstInTheSecondFile:
        steps = 0

        def give_way(self):
            self.steps += 1
            if self.steps > 1.5 * LINES:
                stopping.set()
                raise NoSpareTime

    three_held_files(tmp_path / "in")
    options = {"idempotent": True, "receiver": {"type": "command", "argv": ["true"]}}
    config, stopping = parse_config({"state_dir": str(tmp_path), "routes": {"in": options}}), threading.Event()
    BacklogCounter(config.routes, BurstInTheSecondFile(), stopping).start()
    try:
        wait_for(lambda: counts_in(tmp_path / "in"))
    finally:
        stopping.set()
    assert [count.pending for count in counts_in(tmp_path / "in").values()] == [LINES]


def test_counts_of_format_1_open():
    assert [(version.size, count.pending, count.damaged) for version, count in counts_in(SAMPLE).items()] == [
        (1048702, 6241, 1)
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('t":1', 't":2'),
        ("6241", "0"),
        (",60,", ",0,"),
        ("1798599901.25", "NaN"),
        ("4000", "null"),
        ("]}", ""),
        ("1311", "[]"),
    ],
)
def test_counts_that_are_damaged_or_newer_are_not_used(tmp_path, old, new):
    (tmp_path / "counts").write_text((SAMPLE / "counts").read_text().replace(old, new))
    assert counts_in(tmp_path) == {}
