"""A short chaos run. `make chaos` is the long one."""

import subprocess
import sys

import pytest

from tests.chaos.__main__ import TRIALS
from tests.chaos.safeguards import SAFEGUARDS, collection_without
from tests.support.ansible import ROOT

TESTED_ELSEWHERE = ("set-ups", "cluster")  # In tests/integration/rabbitmq.


def chaos(*arguments):
    command = [sys.executable, "-m", "tests.chaos", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def test_the_promise_is_kept():
    status, output = chaos("--kills", "120", *(f"--only={name}" for name in TRIALS if name not in TESTED_ELSEWHERE))
    assert (status, "was kept" in output) == (0, True), output


def test_the_run_notices_a_missing_safeguard():
    status, output = chaos("--kills", "40", "--without", "adoption")
    assert (status, "was BROKEN" in output) == (1, True), output


@pytest.mark.parametrize("name", SAFEGUARDS)
def test_each_safeguard_can_still_be_removed(tmp_path, name):
    copy = collection_without(name, tmp_path) / "ansible_collections/outage/recovery"
    assert SAFEGUARDS[name].replacement in (copy / SAFEGUARDS[name].file).read_text()
