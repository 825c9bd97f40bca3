"""Metrics, the summary, notifications and AWX's artifacts, from real runs."""

import json
import os
import shutil
import stat
import subprocess

import pytest
import yaml

from tests.support.ansible import BIN, ROOT, environment
from tests.support.prometheus import node_exporter, series, values
from tests.support.queues import job
from tests.support.receiver import Receiver
from tests.support.stores import http, shell

SECRET = "T01/B02/s3cr3t-path"
FAILURE = "The notification was not sent"


@pytest.fixture
def chat(fleet):
    with Receiver(reply=(200, b"ok")) as server:
        fleet.variables["recovery_notify"] = {"type": "http", "url": f"{server.url}/services/{SECRET}"}
        yield server


@pytest.fixture
def strict_umask():
    usual = os.umask(0o077)
    yield
    os.umask(usual)


def test_node_exporter_keeps_the_series_through_a_refused_run(fleet, receiver, billing, strict_umask):
    collected = fleet.home / "collected"
    fleet.variables.update(recovery_metrics_dir=str(collected), recovery_fleet='eu/"1"')
    fleet.add_journal("web1", http(receiver), entries=3)
    fleet.add("web1", databases=[{"dsn": billing.database.dsn, "queues": ["billing"]}])
    fleet.add_unreachable("web2", journals=[{"path": "/srv/pending"}])
    billing.attempt(job("j1"))
    fleet.run("survey", status=2)
    (file,) = collected.iterdir()
    assert (file.name, stat.S_IMODE(file.stat().st_mode)) == ("eu%2F%221%22.survey.prom", 0o644)

    with node_exporter(collected) as scrape:
        first = scrape()
        assert values(first, "backlog", host="web1", kind="journal", fleet='eu/\\"1\\"') == [3]
        assert values(first, "failed_jobs") == values(first, "failed_jobs", host="") == [1]
        assert (values(first, "unknown", host="web2"), values(first, "backlog", host="web2")) == ([1], [])
        assert (values(first, "run_ok"), values(first, "run_unfinished")) == ([0], [0])

        fleet.hosts = {"web1": {}}
        assert "None of these hosts configures a store" in fleet.run("survey", status=2).output
        changes = series(scrape()).items() ^ series(first).items()
        assert sorted((name.partition("{")[0], value) for name, value in changes) == [
            ("outage_recovery_run_unfinished", 0),
            ("outage_recovery_run_unfinished", 1),
        ]


def test_a_scheduled_survey_tells_of_trouble_once_and_of_its_end(fleet, receiver, chat):
    journal = fleet.add_journal("web1", http(receiver), entries=2)
    fleet.add_journal("web2", http(receiver), entries=0)

    chat.reply = lambda request: (500, f"Cannot POST {request.path}".encode())
    failed = fleet.run("survey", "-vvv")
    assert (FAILURE in failed.output, "HTTP 500" in failed.output, failed.report["ok"]) == (True, True, True)
    chat.reply = (200, b"ok")
    fleet.run("survey")
    first, again = chat.requests
    assert first.headers["Idempotency-Key"] == again.headers["Idempotency-Key"]
    assert again.body["text"] == (fleet.reports / "survey.md").read_text(encoding="utf-8")
    assert (again.body["verdict"], again.body["totals"]["now"]["backlog"]) == ("complete", 2)
    written = "".join(path.read_text(encoding="utf-8") for path in fleet.reports.rglob("*.*"))
    assert "s3cr3t" not in failed.output + written

    fleet.run("survey", "--limit", "web2")
    fleet.run("survey")
    assert len(chat.requests) == 2

    shutil.rmtree(journal)
    fleet.run("survey", "--check", report="survey")
    assert len(chat.requests) == 2
    fleet.run("survey")
    assert chat.bodies[2]["totals"]["now"]["backlog"] == 0
    assert chat.requests[2].headers["Idempotency-Key"] != again.headers["Idempotency-Key"]


def test_a_recover_that_moved_work_tells_a_command(fleet, receiver):
    fleet.add_journal("web1", http(receiver), entries=2)
    fleet.run("recover", notify=shell(f"cat >> {fleet.home}/told"))
    assert json.loads((fleet.home / "told").read_bytes())["totals"]["account"]["delivered"] == 2
    assert values((fleet.reports / "recover.prom").read_text(encoding="utf-8"), "items", outcome="delivered") == [2]


def test_bad_settings_leave_the_verdict_alone(fleet, receiver):
    fleet.add_journal("web1", http(receiver), entries=0)
    fleet.variables["recovery_notify"] = {"type": "http", "secret_url": "{{ not_in_the_vault }}"}
    run = fleet.run("gate", metrics_dir=str(fleet.home / "inventory.json"))
    output = run.unwrapped
    assert (run.report["verdict"], FAILURE in output, "cannot be evaluated" in output) == ("open", True, True)
    assert "The metrics cannot be written" in output


@pytest.mark.parametrize(("role", "status", "hosts"), [("survey", 0, 3), ("gate", 2, 2)])
def test_under_serial_only_the_last_batch_tells(fleet, receiver, chat, role, status, hosts):
    for number in range(3):
        fleet.add_journal(f"web{number}", http(receiver), entries=number)
    look = {
        "ansible.builtin.assert": {
            "that": f"(inventory_hostname == 'web2') == ('{fleet.reports}/{role}.prom' is exists)"
        }
    }
    fleet.include(role, serial=1, status=status, after=[look])
    assert [body["not_reached"] for body in chat.bodies] == [3 - hosts]
    assert len(values((fleet.reports / f"{role}.prom").read_text(encoding="utf-8"), "backlog")) == hosts


def test_the_example_inventory_notifies_on_request(fleet, chat):
    example = yaml.safe_load((ROOT / "docs/examples/watch-inventory.yml").read_text(encoding="utf-8"))["all"]
    spec = yaml.safe_load((ROOT / "roles/watch/meta/argument_specs.yml").read_text(encoding="utf-8"))
    assert set(example["hosts"]["ops1"]) <= set(spec["argument_specs"]["main"]["options"])
    fleet.variables.update(example["vars"], vault_chat_webhook=f"{chat.url}/{SECRET}")
    fleet.add_journal("web1", http(chat), entries=0)
    fleet.run("survey", "-e", "recovery_notify_always=true")
    assert [(request.path, request.body["ok"]) for request in chat.requests] == [(f"/{SECRET}", True)]


def test_ansible_runner_gets_the_verdict_of_a_closed_gate(fleet, receiver):
    for host in ("web1", "web2"):
        fleet.add_journal(host, http(receiver), entries=2)
    fleet.command("gate")
    project = fleet.home / "project"
    project.mkdir()
    plays = [{"import_playbook": f"outage.recovery.{name}"} for name in ("survey", "gate")]
    (project / "site.yml").write_text(json.dumps(plays), encoding="utf-8")
    runner = shutil.which("ansible-runner", path=f"{BIN}{os.pathsep}{os.environ['PATH']}")
    command = [runner, "run", fleet.home, "-p", "site.yml", "--inventory", fleet.home / "inventory.json", "--json"]
    done = subprocess.run(command, env=environment(**fleet.env), capture_output=True, text=True, check=False)
    events = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    (stats,) = [event["event_data"]["artifact_data"] for event in events if event["event"] == "playbook_on_stats"]
    found = {name: (one["ok"], one["verdict"], one["totals"]["now"]["backlog"]) for name, one in stats.items()}
    assert found == {"outage_recovery_survey": (True, "complete", 4), "outage_recovery_gate": (False, "CLOSED", 4)}
    assert done.returncode == 2
    assert "gate: CLOSED (2 hosts)" in "".join(event["stdout"] for event in events)
