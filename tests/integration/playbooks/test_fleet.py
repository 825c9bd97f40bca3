"""recover across hosts: who goes first, what they share, and what one host's trouble does to the others."""

import itertools

import pytest

from tests.support.fleet import palace
from tests.support.queues import Queue, job
from tests.support.receiver import MINED, Receiver
from tests.support.stores import names


@pytest.mark.pastes("go_on")
def test_a_failure_on_the_first_host_with_work_stops_the_rest(fleet, receiver, billing):
    billing.fail_many(2)
    fleet.variables["recovery_databases"] = [{"dsn": billing.database.dsn, "queues": ["billing"]}]
    fleet.add_journal("idle", palace(receiver), entries=0)
    with Receiver(reply=(401, {})) as locked:
        fleet.add_journal("web1", palace(locked))
        fleet.add_journal("web2", palace(receiver))
        run = fleet.run("recover", status=2)
    assert run.statuses == {"idle": "ok", "web1": "failed", "web2": "failed"}
    assert (receiver.requests, billing.depth(), run.account) == ([], 0, {"found": 4, "remaining": 4})
    assert "not started, because web1 went first and failed" in run.output

    assert fleet.paste(*run.commands("go on without it")).account == {"found": 3, "delivered": 3}


def test_a_failure_that_the_module_only_warns_of_stops_later_batches(fleet, receiver):
    receiver.reply = lambda request: (500, {}) if request.body["dir"] == "/srv/web1-0" else MINED
    for host in ("web1", "web2"):
        fleet.add_journal(host, palace(receiver), entries=2)
    run = fleet.include("recover", serial=1, status=2)
    assert names(receiver.bodies) == ["web1-0", "web1-1"]
    assert (run.account, run.report["not_reached"]) == ({"found": 2, "delivered": 1, "remaining": 1}, ["web2"])
    (cause,) = run.report["causes"]
    assert (cause["cause"], cause["count"], cause["where"]) == ("attempt failed: HTTP 500", 1, ["web1"])


def test_nothing_is_sent_to_an_unhealthy_receiver(fleet, receiver):
    receiver.health = 503
    fleet.add_journal("web1", palace(receiver))
    run = fleet.run("recover", status=2, health_timeout=0)
    assert "A receiver is not healthy: HTTP 503" in run.output
    assert receiver.requests == []


def test_an_unreachable_host_fails_the_run_and_the_others_share_the_rate(fleet, receiver):
    fleet.add_unreachable("lost", journals=[{"path": "/srv/pending"}])
    for host, entries in (("web1", 1), ("web2", 3), ("web3", 3)):
        fleet.add_journal(host, palace(receiver), entries)

    run = fleet.run("recover", status=2, rate=8)

    assert run.statuses == {"lost": "unknown", "web1": "ok", "web2": "ok", "web3": "ok"}
    assert run.account == {"found": 7, "delivered": 7}
    assert names(receiver.bodies)[0] == "web1-0"
    rates = {row["name"]: row["stores"][0]["rate"] for row in run.report["hosts"] if row["stores"]}
    assert rates == {"web1": 8, "web2": 4, "web3": 4}


def fail_again_at_once(database):
    """So that a second replay would find the jobs."""
    database.sql(
        """CREATE TABLE executions (job text);
        CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO executions VALUES (NEW.message ->> 'message_id');
            UPDATE pgmq.q_billing SET headers = '{"status": "Failure"}' WHERE msg_id = NEW.msg_id;
            PERFORM pgmq.archive('billing', NEW.msg_id); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON pgmq.q_billing DEFERRABLE INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION fail()"""
    )


def test_a_database_is_replayed_once_under_serial_however_it_is_addressed(fleet, billing):
    billing.fail_many(3, attempts=2)
    billing.attempt(job("fine"), status="Success")
    database = billing.database
    spellings = (
        {"dsn": database.dsn, "queues": ["billing"]},
        {"dsn": database.dsn_for("postgres", "localhost"), "queue": "BILLING", "status": "Failure"},
    )
    for host, entry in zip(("web1", "web2", "web3"), itertools.cycle(spellings)):
        fleet.add(host, databases=[entry])
    fail_again_at_once(database)
    fleet.add_journal("idle", {"type": "command", "argv": ["true"]}, entries=0)
    fleet.hosts = {name: fleet.hosts[name] for name in ("idle", "web1", "web2", "web3")}

    run = fleet.include("recover", serial=2, status=2)

    assert sorted(database.sql("SELECT job FROM executions")) == [("job-1",), ("job-2",), ("job-3",)]
    (row,) = run.report["databases"]
    assert (row["hosts"], row["after"]["backlog"]) == (["web1", "web2", "web3"], 3)
    assert run.account == {"found": 3, "remaining": 3}
    assert run.report["totals"]["follow_up"]["failed_again"] == 3
    assert '<b>3</b><i class="key delivered">' not in run.html


def test_a_run_id_makes_a_retry_harmless_from_the_controller_too(fleet, billing):
    billing.fail_many(2)
    fleet.variables["recovery_databases"] = [
        {"dsn": billing.database.dsn, "queues": ["billing"], "run_on": "controller"}
    ]
    fleet.add_unreachable("web1")
    fleet.add_unreachable("web2")

    first = fleet.run("recover", run_id="incident-7", reason="the provider was down")
    assert billing.work("Failure") == ["job-1", "job-2"]
    (decision,) = first.report["decisions"]
    assert (decision["why"], decision["ids"][0][:18]) == ("the provider was down", "incident-7-replay-")

    retry = fleet.run("recover", status=2, run_id="incident-7")
    assert (retry.changed, billing.depth(), retry.account) == (0, 0, {"found": 2, "remaining": 2})
    assert "need a new recovery_run_id" in retry.output


def test_a_queue_in_entries_that_overlap_is_counted_and_replayed_once(fleet, billing):
    billing.fail_many(3)
    Queue(billing.database, "other").attempt(job("o", "other"))
    fail_again_at_once(billing.database)
    for host, queues in [("web1", ["billing"]), ("web2", ["billing", "other"])]:
        fleet.add(host, databases=[{"dsn": billing.database.dsn, "queues": queues}])
    run = fleet.run("recover", status=2)
    assert billing.database.value("SELECT count(*) FROM executions") == 3
    assert run.report["totals"]["before"]["backlog"] == 4
    assert run.account == {"found": 4, "delivered": 1, "remaining": 3}


def test_printed_commands_keep_the_runs_safeguards(fleet, receiver):
    receiver.reply = (401, {})
    for host in ("web1", "web2"):
        fleet.add_journal(host, palace(receiver), rate="1")
    run = fleet.run("recover", "--tags", "journals", status=2, rate=50, run_id="i1")
    for command in run.commands("run again") + run.commands("go on without"):
        assert command.endswith("--tags journals -e recovery_rate=50 -e recovery_run_id=i1")
    assert run.report["hosts"][0]["stores"][0]["rate"] == 1


def test_a_slip_on_the_command_line_never_passes(fleet, receiver):
    fleet.add_journal("web1", palace(receiver))
    assert not fleet.run("gate", "--tags", "journals", status=2).report["ok"]
    with fleet.start(fleet.command("gate", databases="not a list")) as refused:
        refused.communicate()
    assert refused.returncode and [path.name for path in fleet.reports.glob("gate.*")] == ["gate.prom"]
    assert "select no store" in fleet.run("recover", "--tags", "journls", status=2).output
    typo = [{"host": "wbe1", "path": "/state", "ids": ["a"], "resolution": "dismiss"}]
    assert "one host of the inventory" in fleet.run("recover", status=2, resolve=typo).output
