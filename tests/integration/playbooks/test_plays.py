"""The roles inside users' own plays, and under Ansible's other options."""

import json
import re

import pytest

from tests.support.stores import shell

GATE = {"ansible.builtin.include_role": {"name": "outage.recovery.gate"}}
# Ansible's own JSON callback is in another collection. Like that one, this owns standard output.
CALLBACK = """
import json
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "stdout", "json"
    tables = []

    def v2_runner_on_ok(self, result):
        self.tables += [result._result["table"]] if "table" in result._result else []

    def v2_playbook_on_stats(self, stats):
        print(json.dumps(self.tables))
"""


def run_plays(fleet, *plays, status=0):
    plays = [{"hosts": "all", "gather_facts": False, **play} for play in plays]
    (fleet.home / "play.yml").write_text(json.dumps(plays), encoding="utf-8")
    return fleet.run(fleet.home / "play.yml", report="gate", status=status)


def verdicts(run):
    return re.findall(r"^gate: (.*)$", run.output, re.MULTILINE)


@pytest.mark.oldest_ansible
def test_each_use_of_a_role_is_a_run_of_its_own(fleet):
    for host in ("web1", "web2"):
        fleet.add_journal(host, shell("exit 0"), entries=int(host == "web2"))
    lenient = {**GATE, "vars": {"recovery_gate_max_pending": 1}}
    rescued = {"block": [GATE], "rescue": [{"ansible.builtin.debug": {"msg": "rescued"}}]}
    run = run_plays(
        fleet,
        {"tasks": [rescued, lenient]},
        {"tasks": [rescued, lenient], "serial": 1},
        {"tasks": [GATE], "serial": 1},
        status=2,
    )
    first = "open so far (1 host, 1 not reached)"
    closed, opened = (f"{verdict} (2 hosts), 1 in the backlog" for verdict in ("CLOSED", "open"))
    assert verdicts(run) == [closed, opened, first, first, closed, opened, first, closed]


def test_a_role_refuses_to_run_out_of_step_or_from_the_middle(fleet):
    journal = fleet.add_journal("web1", shell("exit 0"))
    assert "Give this play `strategy: linear`" in fleet.include("recover", strategy="free", status=2).output
    for playbook, task in (("recover", "Read the stores"), ("recover", "Recover the others"), ("gate", "Stop every*")):
        assert "cannot start in the middle" in fleet.run(playbook, "--start-at-task", task, status=2).output
    assert list(journal.glob("*.jsonl"))


def test_an_unreachable_host_is_not_ok_in_the_recap(fleet):
    fleet.add_journal("web1", shell("exit 0"), entries=0)
    fleet.add_unreachable("lost", hookd="/var/lib/hookd")
    output = fleet.run("gate", status=2).output
    assert "[lost]: UNREACHABLE!" in output
    assert re.search(r"^lost +: .* failed=1 ", output, re.MULTILINE)


@pytest.mark.oldest_ansible
def test_the_table_respects_no_log_and_a_callback_that_writes_json(fleet):
    fleet.env["ANSIBLE_DEPRECATION_WARNINGS"] = "0"  # 2.16 warns of its own task that checks a role's arguments.
    journal = fleet.add_journal("web1", shell("exit 0"))
    hidden = fleet.include("survey", no_log=True)
    assert str(journal.parent) not in hidden.output
    assert "survey: complete" not in hidden.output

    (fleet.home / "callbacks").mkdir()
    (fleet.home / "callbacks/json.py").write_text(CALLBACK, encoding="utf-8")
    fleet.env.update(ANSIBLE_CALLBACK_PLUGINS=str(fleet.home / "callbacks"), ANSIBLE_STDOUT_CALLBACK="json")
    (table,) = json.loads(fleet.run("survey").output)
    assert table.startswith("survey: complete (1 host)")
