"""`recovery_brokers` in the playbooks."""

from tests.support.rabbitmq import job, numbers, on
from tests.support.rabbitmq_node import PASSWORD


@on("4")
def test_gate_recover_and_follow_up(fleet, vhost):
    vhost.work_queue()
    vhost.dead_letters(map(job, range(3)), application_headers={"error": "No order 17"})
    vhost.dead_letters([job(3, "mail")])
    entry = {"url": vhost.url, "queues": ["work"], "samples": 1, **vhost.managed}
    for host in ("app1", "app2"):
        fleet.add(host, brokers=[entry])

    gate = fleet.run("gate", status=2)
    assert (len(gate.report["brokers"]), PASSWORD in gate.everything) == (1, False)
    assert "No order &lt;n&gt;" in gate.html

    recover = fleet.run("recover", run_id="incident")
    assert recover.report["totals"]["account"]["delivered"] == 4
    assert recover.report["totals"]["follow_up"]["waiting"] == 4
    assert [message.headers["x-recovery"]["replays"] for message in vhost.drain("work")] == [1] * 4


@on("3")
def test_flush_and_undo_without_the_management_api(fleet, vhost):
    vhost.work_queue(dead="dlq")
    vhost.dead_letters(map(job, range(3)), dead="dlq")
    fleet.add("app1", brokers=[{"url": vhost.url, "dead_letters": {"dlq": "work"}}])

    flush = fleet.run("flush", flush_queues=["work"], flush_target="dead-only")
    assert (flush.report["totals"]["account"]["flushed"], vhost.depth("dlq")) == (3, 0)

    fleet.paste(*flush.commands("Undo the flush"), report="flush")
    assert numbers(vhost.drain("dlq")) == [0, 1, 2]


@on("4")
def test_one_line_and_an_entry_with_a_filter(fleet, vhost):
    vhost.work_queue()
    vhost.work_queue("other", "quorum")
    vhost.dead_letters([job(1), job(2, "mail")])
    vhost.dead_letters(map(job, range(5)), "other")
    vhost.work_queue("mapped", dead="dlq")
    vhost.dead_letters([job(3, "mail")], "mapped", "dlq")
    entry = {"url": vhost.url, "queues": ["work"], "dead_letters": {"dlq": "mapped"}, "actor_names": ["mail"]}
    fleet.add("app1", brokers=[entry])

    survey = fleet.run("survey", amqp_url=vhost.url, queues="other")

    assert sorted(row["before"]["backlog"] for row in survey.report["brokers"]) == [2, 5]
    assert ("Without the management API" in survey.output, PASSWORD in survey.everything) == (True, False)
