"""Every command that the playbooks print, pasted as it is: it helps, and it does nothing else."""

import json

import pytest

from tests.support.ansible import run_module
from tests.support.fleet import palace
from tests.support.queues import Queue, job
from tests.support.receiver import MINED
from tests.support.stores import Recorder, append, doubtful, mine, queued, read_ledger, shell, snapshot, write_ledger
from tests.support.waiting import wait_for
from tests.support.worker import worker


def commands(run, topic):
    return [command for advice in run.report["next"] if advice["topic"] == topic for command in advice["commands"]]


@pytest.fixture
def bystanders(fleet, billing):
    """Stuck work on web1 that no narrow command may touch. Returns what it looks like now."""
    journal = fleet.add_journal("web1", shell("exit 0"), entries=2)
    other = Queue(billing.database, "other")
    other.fail_many(2, prefix="other")
    fleet.add("web1", databases=[{"dsn": billing.database.dsn, "queues": ["other"]}])
    return lambda: (snapshot(journal), other.dump())


@pytest.mark.pastes("resolve")
def test_a_decision_is_only_recorded_and_holds_for_one_failure(fleet, bystanders):
    notes, before = Recorder(fleet.home), bystanders()
    paths = [write_ledger(fleet.home / name, {**doubtful("x"), **queued("y")}) for name in ("arrived", "lost")]
    fleet.add("web1", ledgers=[{"path": str(path), "receiver": notes.receiver} for path in paths])
    arrived, dummy, dummy, lost = commands(fleet.run("survey"), "resolve")

    assert "recover: decisions recorded" in fleet.paste(arrived).output
    fleet.paste(lost)
    assert [read_ledger(path)["x"].split()[0] for path in paths] == ["delivered", "queued"]
    assert (notes.calls, bystanders()) == ([], before)

    # Its owner sends it, and writes attempt=1 once more.
    write_ledger(paths[1], {"x": "uncertain|2026-12-25T09:00:00Z|attempt=1|rc=7"})
    assert "expected_stamp" in fleet.paste(lost, status=2).output
    assert read_ledger(paths[1])["x"].startswith("uncertain")


@pytest.mark.pastes("dismiss", "release")
def test_the_commands_for_a_route(fleet, receiver, hookd, bystanders):
    before = bystanders()
    receiver.reply = lambda request: (422, {}) if request.body == {"n": 0} else MINED
    assert [hookd.post("/notify", {"n": n}) for n in range(2)] == [202] * 2
    wait_for(lambda: run_module("hookd_info", state_dir=hookd.state)["routes"]["notify"]["blocked"])
    run_module("hookd_route", state_dir=hookd.state, state="held", owner="migration")
    survey = fleet.run("survey")
    assert "was answered with HTTP 422" in survey.output

    fleet.paste(*commands(survey, "dismiss"))
    assert receiver.bodies == [{"n": 0}]
    fleet.paste(*commands(survey, "release"))
    wait_for(lambda: receiver.bodies == [{"n": 0}, {"n": 1}])
    assert bystanders() == before


@pytest.mark.pastes("ping", "look_again", "quarantine", "recover", "the_rest", "finish")
def test_the_commands_for_journals_and_hosts(fleet, receiver, hookd):
    journal = fleet.add_journal("web1", palace(receiver), entries=3)
    append(journal, {"level": "info"}, name="audit.jsonl")
    assert "which is not read because of its name" in fleet.run("gate", status=2).output
    (journal / "audit.jsonl").unlink()
    append(journal, mine("set-aside"))
    run_module("journal_quarantine", path=journal, match={"dir": "/srv/set-aside"}, reason="not now")
    fleet.add_unreachable("lost", hookd="/var/lib/hookd")
    fleet.add("garbled", ledgers=[{"path": str(fleet.home / "garbled")}])
    (fleet.home / "garbled").write_text("no|such|row\n")
    survey = fleet.run("survey", "-e", "site=eu", status=2)
    assert "The printed commands lack what this run was given with -e: site." in survey.output

    assert "lost | UNREACHABLE" in fleet.paste(*commands(survey, "ping"), status=4).output
    (fleet.home / "garbled").write_text("")
    assert fleet.paste(*commands(survey, "look_again"), "survey").statuses == {"garbled": "ok"}
    fleet.paste(*commands(survey, "quarantine"))
    assert (run_module("journal_info", path=journal)["pending"], receiver.requests) == (4, [])

    del fleet.hosts["lost"]
    limited = fleet.run("recover", status=2, limit=1, reason="the receiver was down")
    plan, dummy = commands(survey, "recover")
    assert (fleet.paste(plan, "recover-check").account["delivered"], len(receiver.requests)) == (3, 1)
    rest = fleet.paste(*commands(limited, "the_rest"), "recover")
    assert rest.report["reason"] == "the receiver was down"
    assert len(receiver.requests) == 4

    run_module("hookd_route", state_dir=hookd.state, state="held", owner="recover")
    fleet.paste(*commands(fleet.run("survey"), "finish"))
    assert not run_module("hookd_info", state_dir=hookd.state)["routes"]["notify"]["held"]


@pytest.mark.pastes("repair")
def test_the_commands_for_a_database(fleet, billing, bystanders):
    for number in range(3):
        error = f"KeyError: order {number}" if number else "TimeoutError"
        billing.attempt(job(f"failed-{number}"), headers={"error": error}, ago="1 hour")
    billing.attempt(job("unknown-actor"), status=None)
    billing.database.sql("DELETE FROM pgmq.meta WHERE queue_name = 'billing'")
    entry = {"dsn": f"{billing.database.dsn}?password=SECRET", "queues": ["billing"], "run_on": "controller"}
    fleet.hosts["web1"]["recovery_databases"].append(entry)
    before, gate = bystanders(), fleet.run("gate", status=2)
    assert "SECRET" not in gate.everything

    fleet.paste(commands(gate, "repair")[-1])
    assert billing.database.value("SELECT count(*) FROM pgmq.meta WHERE queue_name = 'billing'") == 1
    fleet.paste(*gate.commands("failed with: KeyError"))
    assert billing.work() == ["failed-1", "failed-2"]
    fleet.paste(*gate.commands("If the workers' log says that these jobs did not run"))
    assert billing.work() == ["unknown-actor"]
    assert bystanders() == before


def test_one_line_without_an_inventory_leads_to_commands_that_work(fleet, billing):
    orders, dead = Queue(billing.database, "orders"), Queue(billing.database, "orders_dlq")
    dead.send({"payload": {"order": 1}, "error": "boom"})
    billing.fail_many(2)
    dsn = f"postgresql://postgres:SECRET@127.0.0.1:{billing.database.cluster.port}/{billing.database.name}"
    line = "ansible-playbook -i localhost, outage.recovery.survey -e recovery_dsn="

    everything = fleet.paste(line + dsn.replace(":SECRET", ""), "survey")
    assert everything.report["totals"]["now"]["backlog"] == 3
    assert fleet.paste(commands(everything, "recover")[0], "recover-check").account["delivered"] == 2

    narrowed = fleet.paste(f"{line}{dsn} -e recovery_queues=orders", "survey")
    assert "SECRET" not in narrowed.everything
    assert "RECOVERY_DSN: export it" in fleet.paste(*commands(narrowed, "dead_letters"), status=2).output
    # Another database has the same queues, and its URL is still in the environment.
    other = billing.database.cluster.create_database()
    other_orders, other_dead = Queue(other, "orders"), Queue(other, "orders_dlq")
    other_dead.send({"payload": {"order": 2}, "error": "boom"})
    fleet.env["RECOVERY_DSN"] = dsn.replace(billing.database.name, other.name)
    refused = fleet.paste(*commands(narrowed, "dead_letters"), status=2)
    assert "printed for another URL than the one in RECOVERY_DSN" in refused.output
    assert (other_orders.depth(), other_dead.depth()) == (0, 1)

    fleet.env["RECOVERY_DSN"] = dsn.replace("SECRET", "ROTATED")
    fleet.paste(*commands(refused, "look_again"), "survey")
    fleet.paste(*commands(narrowed, "dead_letters"))
    assert (orders.column("message"), dead.depth(), billing.depth()) == ([{"order": 1}], 0, 0)


def test_a_dsn_alone_gives_a_command_for_each_cause_of_the_dead_letters_that_it_finds(fleet, billing):
    orders, mail, orders_dead, mail_dead = (
        Queue(billing.database, name) for name in ("orders", "mail", "orders_dlq", "mail-dead-letters")
    )
    billing.fail_many(1)
    for number in (1, 2):
        orders_dead.send({"order": number}, {"error": f"Order {number} timed out"})
    orders_dead.send({"order": 3})
    mail_dead.send({"payload": {"to": "a"}, "error": "Order 9 timed out", "failed_at": 1})
    mail_dead.send({"payload": {"to": "b"}, "error": {"message": "No [such] mailbox"}})
    line = f"ansible-playbook -i localhost, outage.recovery.survey -e recovery_dsn={billing.database.dsn}"
    survey = fleet.paste(line, "survey")
    causes = {cause["cause"]: cause for cause in survey.report["causes"]}
    printed = commands(survey, "replay_cause")

    for label, expected in {
        "failed, with no error recorded": ([{"order": 3}], [], []),
        "failed with: No [such] mailbox": ([], [{"to": "b"}], []),
        "failed with: Order <n> timed out": ([{"order": 1}, {"order": 2}], [{"to": "a"}], []),
        "job charge: Failure": ([], [], ["job-1"]),
    }.items():
        assert label in survey.output and causes[label]["count"] == sum(map(len, expected))
        (replay,) = causes[label]["replays"]
        for command in replay["commands"]:
            assert command in printed
            fleet.paste(command)
        assert (orders.column("message"), mail.column("message"), billing.work()) == expected
        orders.work(None), mail.work(None)


@pytest.mark.pastes("run_again")
def test_the_command_after_a_failed_canary_works_once_the_worker_does(fleet, billing):
    billing.fail_many(4)
    fleet.add("web1", databases=[{"dsn": billing.database.dsn, "queues": ["billing"], "canary": 1}])
    with worker(billing, "Failure"):
        failed = fleet.run("recover", status=2, run_id="incident-7")
    assert "canary: 0" not in json.dumps(failed.report)
    with worker(billing, "Success"):
        again = fleet.paste(*commands(failed, "run_again"))
    assert (again.account, again.report["run_id"][:11]) == ({"found": 4, "delivered": 4}, "incident-7.")
