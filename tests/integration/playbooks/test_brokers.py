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
    causes = {cause["cause"]: cause for cause in gate.report["causes"]}
    cause = causes["failed with: No order <n>"]
    assert (cause["count"], cause["sample"], causes["failed with: rejected"]["count"]) == (3, None, 1)
    assert cause["first"] <= cause["last"] <= gate.report["finished"]

    alone = fleet.paste(*causes["failed with: rejected"]["replays"][0]["commands"])
    assert (alone.report["totals"]["account"]["delivered"], numbers(vhost.drain("work"))) == (1, [3])

    recover = fleet.run("recover", run_id="incident")
    assert recover.report["totals"]["account"]["delivered"] == 3
    assert recover.report["totals"]["follow_up"]["waiting"] == 3
    assert [message.headers["x-recovery"]["replays"] for message in vhost.drain("work")] == [1] * 3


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

    vhost.declare("plain")
    vhost.declare("plain.dlq")
    vhost.publish("plain.dlq", [job(4)])

    survey = fleet.run("survey", amqp_url=vhost.url, queues="other,plain", payloads=True)

    assert sorted(row["before"]["backlog"] for row in survey.report["brokers"]) == [2, 6]
    causes = {cause["cause"]: cause for cause in survey.report["causes"]}
    assert {label: cause["count"] for label, cause in causes.items()} == {
        "failed with: rejected": 2,
        "dead letters that were not looked at": 5,
        "dead letters in plain.dlq, which dead_letters does not name": 1,
    }
    assert '"actor_name": "mail"' in causes["failed with: rejected"]["sample"]["payload"]
    assert ("Without the management API" in survey.output, PASSWORD in survey.everything) == (True, False)


@on("3")
def test_one_line_prints_the_command_for_an_unmapped_dead_letter_queue(fleet, vhost):
    vhost.work_queue(dead="work.dlq")
    vhost.dead_letters(map(job, range(3)), dead="work.dlq")
    vhost.work_queue("other")
    vhost.dead_letters([job(7)], "other")
    fleet.add("app1", brokers=[{"url": vhost.url, "queues": ["other"]}])

    survey = fleet.run("survey", amqp_url=vhost.url, queues="work")
    fleet.env["RECOVERY_AMQP_URL"] = vhost.url
    fleet.paste(*survey.commands("move the dead letters in 'work.dlq' back"))

    assert (numbers(vhost.drain("work")), vhost.depth("work.dlq"), vhost.depth("other")) == ([0, 1, 2], 0, 0)
