"""A filter selects the same jobs on every store and in every operation, also where the server judges it."""

import json
from contextlib import suppress

import pytest

from tests.contract.rig import Job, Refused

HOUR = 3600
JOBS = [
    Job(0, "charge", "Timeout after 30 s", {"tenant": "acme"}, {"region": "eu"}, failed_ago=5 * HOUR),
    Job(1, "charge", "Timeout after 45 s", {"tenant": "zenith"}, {"region": "us"}, failed_ago=3 * HOUR),
    Job(2, "mail", "Mailbox is 100% full", {"tenant": "acme"}, {"region": "eu"}),
    Job(3, "mail", "No such user", {"tenant": "O'Neil & Söhne"}),
    Job(4, "charge_back", "Timeout after 2 s", {"tenant": "acme_2", "urgent": True}),
]
TIMEOUT = "f2cb87"  # The id of the cause "Timeout after <n> s".


def cases(rig):
    return [
        ({"actor_names": ["charge"]}, [0, 1]),
        ({"actor_names": ["mail", "charge_back", "absent"]}, [2, 3, 4]),
        ({"actor_names": []}, []),
        ({"message_ids": [rig.id_of(1), rig.id_of(3)]}, [1, 3]),
        ({"message_ids": []}, []),
        ({"match": rig.payload({"tenant": "acme"})}, [0, 2]),
        ({"match": rig.payload({"urgent": True})}, [4]),
        ({"match": rig.payload({"urgent": 1})}, []),
        ({"header_match": {"region": "eu"}}, [0, 2]),
        ({"error_match": "Timeout after ?? s"}, [0, 1]),
        ({"error_match": "Timeout after <n> s"}, [0, 1, 4]),
        ({"error_match": "*%*"}, [2]),
        ({"error_match": "Timeout"}, []),
        ({"died_after": "4h"}, [1, 2, 3, 4]),
        ({"died_before": "1h"}, [0, 1]),
        ({"died_after": "4h", "died_before": "1h"}, [1]),
        ({"search": "ZENITH"}, [1]),
        ({"search": "such user"}, [3]),
        ({"search": "o'neil & söhne"}, [3]),
        ({"search": "acme_"}, [4]),
        ({"search": "%"}, [2]),
        ({"search": "a*e"}, []),
        ({"cause_ids": [TIMEOUT]}, [0, 1, 4]),
        ({"cause_ids": ["abcdef"]}, []),
        ({"cause_ids": []}, []),
        ({"cause_ids": [TIMEOUT], "actor_names": ["charge", "mail"], "search": "acme"}, [0]),
    ]


def assert_each_case(rig, selected, expected=len):
    wrong = []
    for filters, numbers in cases(rig):
        with suppress(Refused):
            if (found := selected(filters)) != expected(numbers):
                wrong.append((filters, found, numbers))
    assert wrong == []


def test_in_an_export(rig, tmp_path):
    dest = tmp_path / "failed.jsonl"

    def exported(filters):
        rig.ok("export", dest=str(dest), force=True, **filters)
        return sorted(rig.described(json.loads(line))["message_id"] for line in dest.read_bytes().splitlines())

    rig.add_failed(JOBS)
    assert_each_case(rig, exported, lambda numbers: sorted(map(rig.id_of, numbers)))


def test_in_the_counts(rig):
    rig.add_failed(JOBS)
    assert_each_case(rig, lambda filters: rig.ok("info", **filters)["failed_jobs"])


@pytest.mark.parametrize(("operation", "count"), [("replay", "replayed"), ("flush", "flushed_dead")])
def test_in_a_dry_run(rig, operation, count):
    rig.add_failed(JOBS)
    assert_each_case(rig, lambda filters: rig.ok(operation, check=True, **filters)[count])
    assert rig.state() == ([], [0, 1, 2, 3, 4])


def test_in_a_dry_run_of_a_restore(rig):
    rig.add_failed(JOBS)
    rig.ok("flush", backup=True, run_id="f")
    assert_each_case(rig, lambda filters: rig.ok("restore", check=True, run_id="f", **filters)["restored"])
    assert rig.state() == ([], [])


def test_only_what_is_selected_moves(rig):
    rig.add_failed(JOBS)
    rig.ok("flush", cause_ids=[TIMEOUT], backup=True, run_id="f")
    assert rig.state() == ([], [2, 3])
    rig.ok("restore", run_id="f", search="acme")
    assert rig.state() == ([], [0, 2, 3, 4])
    rig.ok("replay", cause_ids=[TIMEOUT], actor_names=["charge", "mail"])
    assert rig.state() == ([0], [2, 3, 4])
    rig.ok("replay", search="söhne")
    assert rig.state() == ([0, 3], [2, 4])
