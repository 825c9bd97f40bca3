"""The two playbooks that only read."""

import re
import venv
from xml.etree import ElementTree

from tests.support.ansible import run_module
from tests.support.fleet import palace
from tests.support.stores import append, copy_sample, mine, queued, write_ledger
from tests.support.waiting import free_port


def test_survey_reads_everything_in_one_call_and_changes_nothing(fleet, ledger, hookd, billing):
    billing.fail_many(4, attempts=3)
    home = fleet.add("web1")
    journals = [copy_sample("journal", home), append(home / "other", mine("x")), home / "not-made-yet"]
    fleet.variables["recovery_databases"] = [{"dsn": billing.database.dsn, "queues": ["billing"]}]
    fleet.add("web1", journals=[{"path": str(path)} for path in journals])
    fleet.add("web1", ledgers=[{"path": str(ledger)}, {"path": str(write_ledger(home / "second", queued("q")))}])
    fleet.add("web2")
    before = fleet.snapshot(hookd), billing.dump()

    run = fleet.run("survey", "-vvv")

    assert (fleet.snapshot(hookd), billing.dump()) == before
    assert run.changed == 0
    assert len(re.findall(r"<web1> EXEC ", run.output)) == 1
    assert re.search(r"^web1 +10 +5 +0 +- +2 +\d+[dhms] +blocked$", run.output, re.MULTILINE), run.output
    assert run.report["totals"]["now"]["backlog"] == 10 + 5 + 4
    causes = [(one["cause"], one["count"], one["where"]) for one in run.report["causes"]]
    assert ("job charge: Failure", 4, [run.report["databases"][0]["name"]]) in causes


def test_what_cannot_be_read_is_unknown_and_never_zero(fleet, billing):
    home = fleet.add("sound", journals=[{"path": str(fleet.home / "pending")}])
    (home / "garbage").write_text("no|such|row\n")
    troubles = {
        "no-parent": ({"journals": [{"path": f"{home}/typo/pending"}]}, "does not exist"),
        "no-directory": ({"ledgers": [{"path": f"{home}/typo/state"}]}, "does not exist"),
        "garbage": ({"ledgers": [{"path": f"{home}/garbage"}]}, "garbage"),
        "no-hookd": ({"hookd": f"{home}/hookd"}, "Is hookd installed"),
        "no-server": ({"databases": [{"dsn": f"host=127.0.0.1 port={free_port()}"}]}, "Cannot connect"),
        "no-queue": ({"databases": [{"dsn": billing.database.dsn, "queues": ["biling"]}]}, "biling"),
        "no-psycopg": ({"databases": [{"dsn": billing.database.dsn}]}, "`run_on: controller`"),
        "relative": ({"journals": [{"path": "~/pending"}]}, "absolute path"),
        "blank": ({"databases": [{"dsn": billing.database.dsn, "status": None}]}, "failed lookup"),
        "no-list": ({"journals": 7}, "before it was surveyed"),
    }
    for host, (variables, dummy) in troubles.items():
        fleet.add(host, **variables)
    venv.create(home / "bare")
    fleet.hosts["no-psycopg"]["ansible_python_interpreter"] = f"{home}/bare/bin/python"
    fleet.add_unreachable("lost", hookd="/var/lib/hookd")

    run = fleet.run("survey", status=2)

    assert run.statuses == {"sound": "ok", "lost": "unknown", **dict.fromkeys(troubles, "unknown")}
    for row in run.report["hosts"][1:]:
        assert row["now"] is None
        assert troubles.get(row["name"], ((), "Make sure this host can be reached"))[1] in str(row)
        assert not re.search(rf"^{row['name']} .* 0 .*UNKNOWN", run.output, re.MULTILINE)
    suites = ElementTree.fromstring(run.xml)
    assert (suites.get("errors"), suites.get("failures")) == ("11", "0")


def test_an_inventory_without_stores_or_hosts_is_an_error(fleet):
    assert "The inventory has no hosts" in fleet.run("gate", status=2).output
    assert "The inventory has no hosts" in fleet.run("gate", "--limit", "web1", status=4).output
    fleet.add("web1")
    assert "None of these hosts configures a store" in fleet.run("gate", status=2).output


def test_what_closes_the_gate(fleet, receiver, ledger, hookd, billing):
    billing.fail_many(2)
    run_module("hookd_route", state_dir=hookd.state, state="held", owner="migration")
    fleet.add("blocked", ledgers=[{"path": str(ledger)}])
    fleet.add("queued", ledgers=[{"path": str(write_ledger(fleet.home / "flowing", queued("q")))}])
    fleet.add("jobs", databases=[{"dsn": billing.database.dsn}])
    fleet.add("damaged", journals=[{"path": str(append(fleet.home / "torn", b'{"dir": \n'))}])
    fleet.add_unreachable("lost", hookd="/var/lib/hookd")
    for host, limits in {
        "pending": {},
        "allowed": {"gate_max_pending": 2},
        "old": {"gate_max_pending": "unlimited", "gate_max_age": "15m"},
        "null": {"gate_max_pending": None},
    }.items():
        fleet.add_journal(host, palace(receiver), entries=2)
        fleet.add(host, **limits)
    append(fleet.add("old") / "pending", mine("old", ts="2020-01-01T00:00:00+00:00"))
    deploy = {"ansible.builtin.debug": {"msg": "deploying"}}

    run = fleet.include("gate", after=[deploy], status=2)

    assert "deploying" not in run.output
    closed = {
        case.get("classname").rpartition(" ")[2]: verdict.get("message")
        for case in ElementTree.fromstring(run.xml).iter("testcase")
        for verdict in case.findall("failure") + case.findall("error")
    }
    expected = {
        "web1": "held by 'migration'",
        "blocked": "blocked by 'b2', 'c3'",
        "queues)": "2 failed jobs",
        "damaged": "1 quarantined or damaged",
        "lost": "unknown",
        "pending": "2 pending entries",
        "old": "the oldest has waited",
        "null": "failed lookup",
    }
    assert closed.keys() == expected.keys()
    assert all(words in closed[name] for name, words in expected.items()), closed


def test_the_gate_waits_for_a_backlog_to_drain(fleet, receiver):
    journal = fleet.add_journal("web1", palace(receiver))
    with fleet.start(fleet.command("gate", gate_wait="2m")) as process:
        assert any("more for the gate, backlog 1" in line for line in process.stdout)
        run_module("journal_replay", path=journal, receiver=palace(receiver))
        output = process.communicate()[0]
    assert process.returncode == 0, output
    assert "gate: open" in output
