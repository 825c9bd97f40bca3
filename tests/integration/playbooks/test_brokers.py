"""A RabbitMQ broker through the playbooks, from one URL to done."""

import re
import shlex

import ansible.release
import pytest

from tests.support.prometheus import values
from tests.support.rabbitmq import job, numbers, on
from tests.support.rabbitmq_node import PASSWORD
from tests.support.waiting import free_port

TIMEOUT, KEY_ERROR = {"error": "TimeoutError: order 17 took 31 s"}, {"error": "KeyError: currency"}


def one_line(fleet, vhost, playbook, *more, status=0):
    fleet.env["RECOVERY_AMQP_URL"] = vhost.url
    line = f"ansible-playbook -i localhost, outage.recovery.{playbook} -e recovery_amqp_url=$RECOVERY_AMQP_URL"
    words = ["-e", f"recovery_management_url={vhost.node.management_url}", *more]
    return fleet.paste(f"{line} {shlex.join(words)}", playbook, status)


def start_worker(vhost, *queues):
    """It takes all that comes, and never fails."""
    channel = vhost.connect()
    for queue in queues:
        channel.basic_consume(queue, no_ack=True, callback=lambda message: None)
    return channel


@on("4")
@pytest.mark.pastes("replay_cause", "dead_letters")
def test_one_url_finds_a_shared_dead_letter_queue_and_its_commands_work(fleet, vhost):
    vhost.declare("graveyard", "quorum")
    for queue in ("orders", "mail"):
        vhost.declare(queue, "quorum", dead_letter_exchange="", dead_letter_routing_key="graveyard")
    vhost.dead_letters(map(job, (0, 1, 2)), "orders", "graveyard", application_headers=TIMEOUT)
    vhost.dead_letters([job(3)], "mail", "graveyard", application_headers=TIMEOUT)
    vhost.dead_letters([job(4)], "orders", "graveyard", application_headers=KEY_ERROR)
    vhost.dead_letters([job(5)], "mail", "graveyard", application_headers=KEY_ERROR)
    vhost.work_queue("reports", dead_arguments={"message_ttl": 3 * 3600 * 1000})
    vhost.dead_letters([job(6)], "reports")
    vhost.publish("reports", map(job, (7, 8)))

    gate = one_line(fleet, vhost, "gate", status=2)
    assert "7 failed jobs" in gate.problems["localhost"] and "2 stalled" in gate.problems["localhost"]
    assert ('failures="1" errors="0"' in gate.xml, gate.report["clear"]) == (True, False)
    assert [values(gate.metrics, name) for name in ("backlog", "stalled", "run_ok")] == [[7], [2], [0]]
    assert [values(gate.metrics, "queue_failed_jobs", queue=name) for name in ("orders", "mail")] == [[4], [2]]
    assert values(gate.metrics, "queue_consumers", queue="reports") == [0]
    assert 2.9 * 3600 < values(gate.metrics, "expires_in_seconds")[0] <= 3 * 3600 + 1
    # What expires comes first, and then the largest cause.
    assert [cause["count"] for cause in gate.report["causes"]] == [1, 4, 2]
    assert re.search(r"Expiring:\n  In 3h, .* 1 failed job of reports", gate.output)
    assert f"{gate.cause('TimeoutError')['id']}  4 x failed with: TimeoutError" in gate.output
    assert [one["topic"] for one in gate.report["next"]][:4] == ["stalled", "replay_cause", "replay_cause", "recover"]
    assert PASSWORD not in gate.everything
    for command in gate.printed:
        added = re.sub(r"""-i localhost, |-e "?recovery_(amqp_url|management_url|url_id)=('.*'"|\S+) """, "", command)
        assert len(added) <= 100 and "{" not in added, added

    (timeouts,) = gate.commands("TimeoutError")
    assert fleet.paste(timeouts).account == {"found": 4, "delivered": 4}
    assert (numbers(vhost.drain("orders")), numbers(vhost.drain("mail"))) == ([0, 1, 2], [3])
    again = fleet.paste(timeouts, status=2).output
    assert f"{gate.cause('KeyError')['id']} (failed with: KeyError: currency)" in again

    assert fleet.paste(*gate.on("dead_letters")).account == {"found": 2, "delivered": 2}
    assert (numbers(vhost.drain("orders")), numbers(vhost.drain("mail"))) == ([4], [5])
    assert vhost.depths("graveyard", "reports.XQ") == [0, 1]


@on("3")
@pytest.mark.pastes("undo_replay")
def test_a_plan_has_the_real_runs_counts_and_the_verdict_says_consumed(fleet, vhost):
    vhost.work_queue(dead="dlq")
    vhost.dead_letters([b'{"args": [1], "order": 1}', b'{"args": [2], "order": 2}', b"no JSON"], dead="dlq")
    worker = start_worker(vhost, "work")
    entry = {"url": vhost.url, "dead_letters": {"dlq": "work"}, "patch": {"currency": "eur"}, **vhost.managed}
    for host in ("app1", "app2"):
        fleet.add(host, brokers=[entry])

    plan = fleet.run("recover", "--check")
    assert (plan.account, len(plan.report["brokers"])) == ({"found": 3, "delivered": 2, "excluded": 1}, 1)
    # The newest ansible-core shows a module's warning before the playbook can drop it in favour of the report's line.
    shows_every_warning = tuple(map(int, ansible.release.__version__.split(".")[:2])) >= (2, 22)
    assert plan.output.count("their payload is not a JSON object") == 1 + shows_every_warning

    done = fleet.run("recover", search="order", verify="2m", run_id="incident")
    assert done.account == {"found": 2, "delivered": 2}
    assert "recover: done (2 hosts, 1 broker), 2 consumed" in done.output

    assert fleet.paste(*done.on("undo_replay"), "restore").account == {"found": 2, "restored": 2}
    assert vhost.depth("dlq") == 3
    worker.connection.close()


@on("4")
def test_a_healthy_broker_opens_the_gate(fleet, vhost):
    vhost.work_queue(kind="quorum", dead="graveyard")
    vhost.declare("events", "stream")
    vhost.declare("later", message_ttl=3600_000, dead_letter_exchange="", dead_letter_routing_key="work")
    for queue in ("events", "later"):
        vhost.publish(queue, [job(1)])
    worker = start_worker(vhost, "work")
    gate = one_line(fleet, vhost, "gate")
    assert (gate.report["clear"], 'failures="0" errors="0"' in gate.xml) == (True, True)
    assert (values(gate.metrics, "backlog"), values(gate.metrics, "queue_consumers", queue="work")) == ([0], [1])
    worker.connection.close()


@on("3")
def test_what_cannot_be_counted_is_unknown_and_the_rest_is_recovered(fleet, vhost):
    vhost.work_queue()
    vhost.dead_letters([job(1)])
    vhost.declare("blind")
    fleet.add("partly", brokers=[{"url": vhost.url, "queues": ["work", "blind"]}])
    port, backend = free_port(), "redis://:b4ckend@127.0.0.1:1/0"
    wrong = {
        "address": (vhost.url_for(port=port), f"127.0.0.1:{port}"),
        "login": (vhost.url_for("nobody", "wr0ng"), "nobody"),
        "vhost": (f"{vhost.url}x", f"{vhost.name}x"),
        "scheme": (vhost.url.replace("amqp:", "http:"), "amqp"),
    }
    for host, (url, dummy) in wrong.items():
        fleet.add(host, brokers=[{"url": url, "result_backend": backend.replace(":1/", f":{port}/")}])

    gate = fleet.run("gate", status=2, gate_max_failed_jobs="unlimited")
    assert "no dead-letter queue is known for blind" in gate.problems["partly"]
    for host, (dummy, named) in wrong.items():
        assert named in gate.problems[host] and "Traceback" not in gate.output, gate.problems[host]
    assert [secret for secret in (PASSWORD, "wr0ng", "b4ckend") if secret in gate.everything] == []
    assert ('failures="0" errors="5"' in gate.xml, gate.report["clear"], "1+?" in gate.output) == (True, False, True)
    assert (values(gate.metrics, "backlog"), values(gate.metrics, "unknown", kind="broker")) == ([], [1] * 5)

    fleet.run("recover", "--limit", "partly", status=2)
    assert numbers(vhost.drain("work")) == [1]


@on("3")
@pytest.mark.pastes("undo", "flush_dead_letters")
def test_a_flush_takes_only_what_is_named(fleet, vhost):
    for queue, dead, first in (("work", "dlq", 0), ("other", "other-dlq", 3), ("found", "parked", 6)):
        vhost.work_queue(queue, dead=dead)
        vhost.dead_letters(map(job, (first, first + 1)), queue, dead, application_headers=TIMEOUT)
        vhost.dead_letters([job(first + 2)], queue, dead, application_headers=KEY_ERROR)
    mapping = {"dlq": "work", "other-dlq": "other"}
    fleet.add("app1", brokers=[{"url": vhost.url, "all_queues": True, "dead_letters": mapping, **vhost.managed}])

    flush = fleet.run("flush", flush_queues=["work", "found"], flush_target="dead-only")
    assert flush.account == {"found": 6, "flushed": 3, "excluded": 3}
    assert vhost.depths("dlq", "other-dlq", "parked") == [0, 3, 3]
    fleet.paste(*flush.on("undo"), "restore")

    cause = vhost.ok("info", samples=1, **vhost.managed)["queues"]["found"]["causes"][-1]
    assert cause["cause"] == "KeyError: currency"
    assert fleet.run("flush", cause=cause["id"], run_id="incident").account == {"found": 3, "flushed": 3}
    assert fleet.run("restore", run_id="incident", discard=True).account == {"found": 3, "discarded": 3}

    assert fleet.paste(*flush.on("flush_dead_letters"), "flush").account == {"found": 2, "flushed": 2}
    assert [numbers(vhost.drain(dead)) for dead in ("dlq", "other-dlq", "parked")] == [[0, 1], [3, 4], []]


@on("4")
@pytest.mark.pastes("restore_set_aside", "discard_set_aside")
def test_the_commands_for_messages_that_a_kill_has_set_aside(fleet, vhost):
    def set_aside(first):
        """The kill comes when 2 of a batch of 8 fit into the queue, and nothing tells which."""
        vhost.publish("work.XQ", map(job, range(first, first + 20)))
        vhost.interrupted("replay", 4 * 4 + 2, "after", queues=["work"])
        vhost.drain("work")
        assert vhost.ok("replay", queues=["work"])["uncertain"] == 8
        vhost.drain("work")

    vhost.declare("work", max_length=10, overflow="reject-publish")
    vhost.declare("work.XQ")
    set_aside(0)
    fleet.add("app1", brokers=[{"url": vhost.url, "queues": ["work"]}])
    gate = fleet.run("gate", status=2)
    assert fleet.paste(*gate.on("restore_set_aside"), "restore").account == {"found": 8, "restored": 8}
    assert numbers(vhost.drain("work.XQ")) == list(range(8, 16))

    set_aside(20)
    assert fleet.paste(*gate.on("discard_set_aside"), "restore").account == {"found": 8, "discarded": 8}
    assert (vhost.depth("work.XQ"), vhost.ok("info", queues=["work"])["uncertain"]) == (0, 0)


@on("4")
def test_one_run_id_replays_named_dead_letter_queues_once_although_one_has_run_empty(fleet, vhost):
    for name in "ab":
        vhost.work_queue(name, dead=f"{name}.dlq")
        vhost.dead_letters([b"job"] * 3, name, f"{name}.dlq")
    fleet.add("web1", brokers=[{"url": vhost.url, "stalled_after": "unlimited", **vhost.managed}])
    assert fleet.run("recover", dead_letters="a.dlq,b.dlq", run_id="i").account["delivered"] == 6
    vhost.fail_all("b", "b.dlq")
    assert "need a new recovery_run_id" in fleet.run("recover", status=2, dead_letters="a.dlq,b.dlq", run_id="i").output
    assert vhost.depths("a", "b", "b.dlq") == [3, 0, 3]


@on("4")
def test_a_replay_by_cause_goes_on_after_an_interruption_on_a_quorum_queue(fleet, vhost):
    vhost.work_queue(kind="quorum", dead="work.dlq")
    vhost.dead_letters(map(job, range(20)), dead="work.dlq")
    entry = {"url": vhost.url, **vhost.managed}
    (cause,) = vhost.ok("info", samples=1, **vhost.managed)["queues"]["work"]["causes"]
    options = {"all_queues": True, "cause_ids": [cause["id"]], "batch_size": 5, **vhost.managed}
    assert vhost.interrupted("replay", 6, "after", **options)["failed"]
    fleet.add("web1", brokers=[{**entry, "stalled_after": "unlimited"}])
    fleet.run("recover", cause=cause["id"])
    assert (sorted(numbers(vhost.drain("work"))), vhost.depth("work.dlq")) == (list(range(20)), 0)
