"""When the gate is open and recover is done, and when they are not."""

import gzip
import json
import re

import pytest

from tests.support.fleet import palace
from tests.support.postgres import Database, Replica
from tests.support.queues import Queue, job
from tests.support.stores import Recorder, append, http, mine, queued, shell, write_ledger
from tests.support.worker import worker


def age(queue, interval, reads=0):
    queue.database.sql(
        f"""UPDATE {queue.live}
        SET enqueued_at = now() - %(ago)s::interval, vt = now() - %(ago)s::interval, read_ct = %(n)s""",
        {"ago": interval, "n": reads},
    )


def test_what_is_absent_misspelt_or_not_understood(fleet):
    def journal(host, name="pending", **options):
        path = fleet.add(host) / name
        fleet.add(host, journals=[{"path": str(path), **options}])
        return path

    journal("absent")
    fleet.add("no-ledger", ledgers=[{"path": str(fleet.home / "state")}])
    journal("required", must_exist=True)
    fleet.add("ledger-required", ledgers=[{"path": str(fleet.home / "state"), "must_exist": True}])
    append(journal("mistyped", "pendng").with_name("pending"), mine("a"))
    append(journal("meant", "pending2", must_exist=False).with_name("pending"), mine("a"))
    for host, options in {"rotated": {}, "tolerated": {}, "selected": {"files": ["*.gz"]}}.items():
        journal(host, **options).mkdir()
        (fleet.add(host) / "pending/events.jsonl.2.gz").write_bytes(gzip.compress(b'{"n": 1}\n{"n": 2}\n'))
    fleet.add("tolerated", gate_max_unrecognised=1)
    journal("bad-key", reciever={"type": "palace"})
    journal("bad-inner-key", receiver={"type": "http", "ulr": "http://127.0.0.1"})
    fleet.add("nothing", limt=10)

    run = fleet.run("gate", status=2)

    expected = {
        "required": "`must_exist: true`",
        "ledger-required": "`must_exist: true`",
        "mistyped": "pending does, and holds journal files",
        "rotated": "1 unrecognised file (",
        "selected": "2 pending entries",
        "bad-key": "unknown key `reciever`. The nearest is `receiver`",
        "bad-inner-key": "receiver has the unknown key `ulr`. The nearest is `url`",
    }
    assert run.problems.keys() == expected.keys()
    assert all(words in run.problems[host] for host, words in expected.items()), run.problems
    assert re.search(r"^absent +absent +- .* absent$", run.output, re.MULTILINE), run.output
    assert re.search(r"^no-ledger +- +absent ", run.output, re.MULTILINE)
    assert "'events.jsonl.2.gz'" in run.output
    assert run.report["without_stores"] == ["nothing"]
    assert "recovery_limt has no effect. The nearest that has is recovery_limit" in run.unwrapped


@pytest.mark.oldest_ansible
def test_an_inventory_source_that_did_not_parse_closes_the_gate(fleet):
    fleet.add_journal("web1", shell("exit 0"), entries=0)
    (fleet.home / "more").mkdir()
    (fleet.home / "more/broken.yml").write_text("all:\n  hosts: [\n")
    (fleet.home / "more/README.md").write_text("Ansible leaves this out.")
    run = fleet.run("gate", "-i", "more", "-i", "missing.yml", status=2)
    assert run.report["unparsed_sources"] == [str(fleet.home / "more/broken.yml"), str(fleet.home / "missing.yml")]
    assert "gate: CLOSED (1 host, 2 inventory sources not read)" in run.output


def test_live_queues_and_dead_letters_at_the_gate(fleet, billing):
    def queue(name, messages, ago="1 minute", reads=0, suffix="", **options):
        plain = Queue(billing.database, name)
        filled = Queue(billing.database, name + suffix) if suffix else plain
        for number in range(messages):
            filled.send({"order": number})
        age(filled, ago, reads)
        plain.attempt({"order": "done"}, status=None)
        fleet.add(name, databases=[{"dsn": billing.database.dsn, "queues": [name], "run_on": "controller", **options}])

    queue("young", 2)
    queue("lifted", 1, "1 hour", reads=30, stalled_after="unlimited")
    assert "gate: open (2 hosts, 2 databases), 3 messages on live queues" in fleet.run("gate").output

    queue("stalled", 3, "16 minutes")
    queue("poison", 4, "16 minutes", reads=30)
    queue("dead", 5, suffix="_dlq")
    queue("old", 1, "3 minutes")
    fleet.add("old", gate_max_age="2m")
    run = fleet.run("gate", status=2)
    expected = {"stalled": "3 stalled", "poison": "4 poison", "dead": "5 failed jobs", "old": "the oldest message"}
    assert {host: text[: len(expected.get(host, ""))] for host, text in run.problems.items()} == expected


def test_recover_says_what_became_of_the_jobs(fleet, billing):
    fleet.add("web1", databases=[{"dsn": billing.database.dsn, "queues": ["billing"]}])

    def follow_up(run):
        return [run.report["totals"]["follow_up"][name] for name in ("succeeded", "failed_again", "waiting")]

    billing.fail_many(3)
    unread = fleet.run("recover")
    assert follow_up(unread) == [0, 0, 3]
    assert "recover: not clear yet (1 host, 1 database), 3 replayed jobs not run yet" in unread.output

    billing.work("Failure")
    assert "3 replayed jobs still wait after 1s" in fleet.run("recover", status=2, verify="1s").output

    billing.work("Failure")
    with worker(billing, "Failure"):
        failed = fleet.run("recover", status=2, verify="2m")
    assert (follow_up(failed), failed.account) == ([0, 3, 0], {"found": 3, "remaining": 3})

    with worker(billing, "Success"):
        done = fleet.run("recover", verify="2m")
    assert (follow_up(done), done.account) == ([3, 0, 0], {"found": 3, "delivered": 3})
    assert "recover: done" in done.output


def test_a_verify_that_has_failed_does_not_pass_by_being_run_again(fleet, billing):
    fleet.add("web1", databases=[{"dsn": billing.database.dsn, "queues": ["billing"]}])
    billing.fail_many(3)
    fleet.run("recover", run_id="incident")
    again = fleet.run("recover", status=2, run_id="incident", verify="1s")
    assert "may be among the 3 that still wait or run" in again.unwrapped
    billing.work("Failure", most=1)
    billing.work("Success")
    again = fleet.run("recover", status=2, run_id="incident", verify="1s")
    assert "may be among the 1 that have failed" in again.unwrapped
    billing.database.sql(f"DELETE FROM {billing.archive}")
    fleet.run("recover", run_id="incident", verify="1s")


def test_a_limit_and_a_canary_on_the_command_line(fleet, receiver, billing):
    billing.fail_many(5)
    notes = Recorder(fleet.home)
    fleet.add_journal("web1", palace(receiver), entries=5)
    fleet.add(
        "web1",
        ledgers=[{"path": str(write_ledger(fleet.home / "state", queued(*"abcde"))), "receiver": notes.receiver}],
        databases=[{"dsn": billing.database.dsn, "queues": ["billing"]}],
    )

    with worker(billing, "Success"):
        limited = fleet.run("recover", "-e", "recovery_limit=2", "-e", "recovery_canary=1", status=2)
    assert (len(receiver.requests), notes.calls, limited.account["delivered"]) == (2, [["a"], ["b"]], 6)

    receiver.reply = (500, {})
    with worker(billing, "Failure"):
        tried = fleet.run("recover", "-e", "recovery_canary=1", "--skip-tags", "ledgers", status=2)
    assert (len(receiver.requests), tried.report["totals"]["follow_up"]["failed_again"]) == (3, 1)
    assert "The canary failed" in tried.output


def test_a_receiver_that_answers_503_is_waited_for_and_named_once(fleet, receiver):
    receiver.reply = (503, {})
    receiver.health = 503
    fleet.add_journal("web1", shell("exit 0"))
    for host in ("web2", "web3", "web4"):
        fleet.add_journal(host, http(receiver))
    run = fleet.run("recover", status=2, health_timeout=0)
    assert [request for request in receiver.requests if request.method == "POST"] == []
    assert run.statuses == {"web1": "ok", "web2": "failed", "web3": "failed", "web4": "failed"}
    assert run.output.count("is not healthy") == 1, run.output


def test_the_gate_stays_closed_on_a_paused_standby(cluster, fleet, billing):
    with Replica(cluster) as replica:
        standby = Database(replica, billing.database.name)
        standby.sql("SELECT pg_wal_replay_pause()")
        billing.fail_many(500)
        fleet.add("web1", databases=[{"dsn": standby.dsn, "queues": ["billing"]}])
        gate = fleet.run("gate", status=2)
    assert gate.report["totals"]["unknown"] == 1
    assert "its replay is paused" in gate.output and not gate.report["clear"]


def test_an_entry_finds_out_which_queues_are_plain(fleet, billing):
    database = billing.database
    billing.fail_many(2)
    billing.attempt(job("fine"), status="Success")
    orders, dead = Queue(database, "orders"), Queue(database, "orders_dlq")
    orders.attempt({"order": "done"}, status=None)
    for number in range(3):
        dead.send({"order": number})
    entry = {"dsn": database.dsn, "queues": ["billing", "orders"]}

    def counts(run):
        return [run.report["totals"]["now"][name] for name in ("backlog", "replayable")]

    fleet.add("web1", databases=[entry])
    unmapped = fleet.run("survey")
    assert counts(unmapped) == [5, 2]
    assert "recovery_dead_letters=orders_dlq" in unmapped.output

    fleet.add("web1", databases=[{**entry, "include_successes": True}])
    everything = fleet.run("survey")
    assert counts(everything) == [5, 4]
    assert "Those that succeeded would run again" in everything.output

    fleet.add("web1", databases=[{**entry, "dead_letters": {"orders_dlq": "orders"}}])
    assert fleet.run("recover").account == {"found": 5, "delivered": 5}
    assert (billing.queued(), orders.column("message")) == (["job-1", "job-2"], [{"order": n} for n in range(3)])
    assert (dead.depth(), len(orders.archived())) == (0, 1)
    assert "x-recovery" in json.dumps(orders.column("headers"))
