"""recover on one host: what it decides, what it touches, and what an interruption leaves."""

import json
import os
import signal
import threading

import pytest

from tests.support.ansible import ansible_version, run_module
from tests.support.fleet import palace
from tests.support.hookd import Hookd
from tests.support.receiver import MINED
from tests.support.stores import Recorder, copy_sample, http, read_ledger, shell
from tests.support.waiting import wait_for

ANSIBLE_VERSION = ansible_version()
# Before that release it only fails one task, and the play goes on.
CTRL_C_ENDS_THE_PLAY = ANSIBLE_VERSION >= (2, 19, 4)
# From that release a worker has a session of its own, so it finishes its step.
WORKER_OUTLIVES_ANSIBLE = ANSIBLE_VERSION >= (2, 19)


def holds(hookd):
    return run_module("hookd_info", state_dir=hookd.state)["routes"]["notify"]["held_by"]


def test_the_samples_are_planned_recovered_and_then_left_alone(fleet, receiver, ledger, wake, hookd):
    journal, notes = copy_sample("journal", fleet.add("web1")), Recorder(fleet.home)
    fleet.add(
        "web1",
        journals=[{"path": str(journal), "receiver": palace(receiver)}],
        ledgers=[{"path": str(ledger), "receiver": notes.receiver, "service": "wake"}],
        resolve=[{"path": str(ledger), "ids": ["b2", "c3"], "resolution": "delivered"}],
    )
    expected = {"found": 15, "delivered": 11, "merged": 2, "quarantined": 2}

    before = fleet.snapshot(hookd)
    plan = fleet.run("recover", "--check", "--diff")
    assert fleet.snapshot(hookd) == before
    assert (plan.account, receiver.requests, wake.take_log()) == (expected, [], [])
    assert "'b2', 'c3' resolved: delivered" in plan.output

    run = fleet.run("recover", operator="oncall")
    assert run.account == expected
    targets = sorted(body["dir"].rpartition("/")[2] for body in receiver.bodies)
    assert targets == ["a", "after-nul", "b", "café", "glued", "old-1", "old-2"]
    assert notes.calls == [["e5|50%", "d4"]]
    (decision,) = (one for one in run.report["decisions"] if one["ids"])
    assert (decision["who"], decision["ids"], decision["what"]) == ("oncall", ["b2", "c3"], "delivered")
    assert "recovery_resolve" in decision["why"]
    assert (holds(hookd), wake.take_log()) == ([], ["stop", "start"])

    assert (fleet.run("recover").changed, wake.take_log()) == (0, [])
    assert len(list(fleet.reports.glob("history/*-recover.html"))) == 2


def test_a_service_is_stopped_only_for_a_change_and_started_after_a_failure(fleet, ledger, wake):
    entry = {"path": str(ledger), "receiver": shell("exit 0"), "service": "wake"}
    fleet.add("web1", ledgers=[entry])
    blocked = fleet.run("recover", status=2)
    assert (blocked.changed, wake.take_log()) == (0, [])
    assert blocked.account == {"found": 4, "uncertain": 2, "remaining": 2}

    fleet.add("web1", resolve=[{"path": str(ledger), "ids": ["b2", "c3"], "resolution": "dismiss"}])
    fleet.add("web1", ledgers=[{**entry, "receiver": {"type": "command", "argv": ["/no/such/program"]}}])
    failed = fleet.run("recover", status=2, drain_timeout=0)
    assert "misconfigured" in failed.output
    assert wake.take_log() == ["stop", "start"]
    assert failed.account == {"found": 4, "excluded": 2, "remaining": 2}


def test_a_service_with_ids_in_flight_or_at_rest_is_left_alone(fleet, ledger, wake):
    def service(state, name="wake"):
        return run_module("ledger_service", path=ledger, service=name, state=state, timeout=0.1, env=fleet.env)

    ledger.write_text("serve:n1|dispatching%7C2026-12-24T03:00:00Z%7Cattempt=1\n")
    assert "in flight" in service("stopped")["msg"]
    assert "no service 'wkae'" in service("stopped", "wkae")["msg"]
    assert wake.take_log() == []
    wake.do("stop")
    assert not service("stopped")["changed"]
    assert not service("resumed")["changed"]
    assert wake.take_log() == []


@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"] if CTRL_C_ENDS_THE_PLAY else ["SIGKILL"])
def test_the_run_after_an_interruption_puts_the_host_back_to_work(fleet, receiver, ledger, wake, hookd, how):
    ledger.write_text("serve:n1|queued%7C2026-12-24T03:00:00Z\n")
    fleet.add("web1", ledgers=[{"path": str(ledger), "receiver": http(receiver), "service": "wake"}])
    answer = threading.Event()
    receiver.reply = lambda request: answer.wait(60) and MINED
    with fleet.start(fleet.command("recover")) as process:
        wait_for(lambda: receiver.requests)
        os.killpg(process.pid, signal.Signals[how])
        process.communicate()
    assert wake.take_log() == ["stop"]
    answer.set()
    if how == "SIGKILL" and WORKER_OUTLIVES_ANSIBLE:
        wait_for(lambda: wake.log == ["start"])
    else:
        wait_for(lambda: not run_module("ledger_info", path=ledger)["locked_by"])
        assert wake.log == []
    assert holds(hookd) == ["recover"]
    assert hookd.post("/notify", {"id": "while-held"}) == 202

    # n1 was in flight, so it is in doubt unless the module outlived Ansible. Either way it did arrive.
    fleet.run("recover", resolve=[{"path": str(ledger), "ids": ["n1"], "resolution": "delivered"}])
    assert (holds(hookd), wake.take_log()) == ([], ["start"])
    assert [body["id"] for body in receiver.bodies] == ["n1", "while-held"]
    assert fleet.run("recover").changed == 0
    assert wake.take_log() == []


def test_an_id_that_its_service_has_in_flight_is_not_delivered(fleet, receiver, ledger, wake):
    def serve(request):
        """The health check falls between the first survey and the last. An attempt gives a record a new stamp."""
        ledger.write_text("serve:n1|dispatching%7C2999-01-01T03:00:00Z%7Cattempt=1\n")
        return MINED

    ledger.write_text("serve:n1|queued%7C2020-01-01T03:00:00Z\n")
    receiver.reply = serve
    fleet.add("web1", ledgers=[{"path": str(ledger)}], health_urls=[f"{receiver.url}/ready"])
    run = fleet.run("recover", status=2, drain_timeout=0)
    assert run.account == {"found": 1, "remaining": 1}
    assert "did not drain in time" in run.output


def test_an_entry_from_before_the_clock_was_set_back_is_not_delivered(fleet, receiver):
    journal = fleet.add("web1") / "pending"
    journal.mkdir()
    (journal / "2020-01-01.jsonl").write_text('{"n": 1, "ts": "2999-01-01T03:00:00Z"}\n')
    receiver.reply = (503, {})
    route = {"path": "/notify", "idempotent": True, "journal": str(journal), "receiver": http(receiver)}
    with Hookd(fleet.home, {"notify": route}) as hookd:
        wait_for(lambda: receiver.requests)
        fleet.add("web1", hookd=str(hookd.state))
        run = fleet.run("recover", status=2, drain_timeout=0)
    assert run.account == {"found": 1, "remaining": 1}


def test_what_hookd_does_not_read_of_another_programs_journal_closes_the_gate(fleet, receiver):
    journal = fleet.add("web1") / "pending"
    journal.mkdir()
    (journal / "2020-01-01.jsonl.1").write_text('{"n": 1}\n')
    paths = {"rotated": str(journal), "mistyped": f"{fleet.home}/typo/pending"}
    routes = {name: {"idempotent": True, "journal": path, "receiver": http(receiver)} for name, path in paths.items()}
    with Hookd(fleet.home, routes) as hookd:
        fleet.add("web1", hookd=str(hookd.state))
        gate = fleet.run("gate", status=2)
    problems = {store["name"]: " ".join(store["problems"]) for store in gate.stores}
    assert "1 unrecognised" in problems["rotated"] and "2020-01-01.jsonl.1" in gate.output
    assert "typo does not exist" in problems["mistyped"]


def test_a_route_that_is_blocked_with_nothing_waiting_is_not_recovered(fleet, receiver, hookd):
    receiver.reply = (500, {})
    assert hookd.post("/notify", {"n": 1}) == 202
    wait_for(lambda: run_module("hookd_info", state_dir=hookd.state)["routes"]["notify"]["blocked"])
    assert run_module("journal_quarantine", path=hookd.state / "notify/journal")["moved"] == 1
    assert "blocked by" in fleet.run("recover", status=2).problems["web1"]


def test_a_blocked_route_is_requeued_once_and_anothers_hold_stays(fleet, receiver, hookd):
    receiver.reply = (500, {})
    assert [hookd.post("/notify", {"n": n}) for n in range(3)] == [202] * 3
    wait_for(lambda: run_module("hookd_info", state_dir=hookd.state)["routes"]["notify"]["blocked"])
    receiver.reply = MINED
    run_module("hookd_route", state_dir=hookd.state, state="held", owner="{{ migration }}")
    survey = fleet.run("survey")

    dummy, requeue = survey.commands("Find out whether")
    held = fleet.paste(requeue)
    assert (held.account, holds(hookd)) == ({"found": 3, "remaining": 3}, ["{{ migration }}"])

    fleet.paste(*held.commands("release the route"))
    fleet.paste(requeue)
    wait_for(lambda: len(receiver.requests) == 4)
    assert [body["n"] for body in receiver.bodies] == [0, 0, 1, 2]


def test_a_standing_probe_is_evidence_and_a_decision_needs_its_ids(fleet, ledger):
    notes = Recorder(fleet.home)
    probe = ["/bin/sh", "-c", '[ "$1" = b2 ]', "probe"]
    fleet.add("web1", ledgers=[{"path": str(ledger), "receiver": notes.receiver, "probe": probe}])
    for host, entry in {
        "no-ids": {"all_uncertain": True, "resolution": "delivered"},
        "no-attempt": {"ids": ["b2"], "resolution": "requeue"},
    }.items():
        path = copy_sample("ledger", fleet.add(host)) / "state"
        fleet.add(
            host, ledgers=[{"path": str(path), "receiver": notes.receiver}], resolve=[{"path": str(path), **entry}]
        )

    run = fleet.run("recover", status=2)

    assert run.statuses == {"web1": "ok", "no-ids": "unknown", "no-attempt": "unknown"}
    assert "recover decides nothing" in run.output
    assert "needs `expected_stamp`" in run.output
    assert notes.calls == [["c3", "e5|50%", "d4"]]
    assert read_ledger(ledger)["b2"].startswith("delivered")
    assert {(one["what"], *one["ids"]) for one in run.report["decisions"]} == {
        ("probe: arrived", "b2"),
        ("probe: did not arrive", "c3"),
    }


def test_tags_select_stores(fleet, receiver, ledger, billing):
    fleet.add_journal("web1", palace(receiver))
    billing.fail_many(2)
    fleet.add("web1", ledgers=[{"path": str(ledger)}], databases=[{"dsn": billing.database.dsn, "queue": "billing"}])
    assert fleet.run("recover", "--tags", "journals").account == {"found": 1, "delivered": 1}
    assert billing.depth() == 0
    assert fleet.run("recover", "--skip-tags", "ledgers").account == {"found": 2, "delivered": 2}
    assert "dispatching" in ledger.read_text()


def test_progress_is_shown_while_one_call_runs(fleet, receiver):
    """The receiver keeps the second entry in flight until the console has spoken."""
    shown = threading.Event()
    receiver.reply = lambda request: (len(receiver.requests) != 2 or shown.wait(60)) and MINED
    journal = fleet.add_journal("web1", palace(receiver), entries=3, rate=1)
    task = {"outage.recovery.journal_replay": {"path": str(journal), "receiver": palace(receiver), "rate": 1}}
    later = {**task, "async": 60, "poll": 1, "register": "again", "failed_when": "again.found != 0"}
    play = [{"hosts": "all", "gather_facts": False, "tasks": [task, later]}]
    (fleet.home / "play.yml").write_text(json.dumps(play))
    with fleet.start(fleet.command(fleet.home / "play.yml")) as process:
        line = next((line for line in process.stdout if " 1 done, " in line), "")
        shown.set()
        output = process.communicate()[0]
    assert line.startswith("web1: journal_replay: 1 done, 2 left, 0."), output
    assert (process.returncode, len(receiver.requests)) == (0, 3), output
