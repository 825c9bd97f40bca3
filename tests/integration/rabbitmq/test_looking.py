import base64
import json
from collections import Counter

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._queues.operations import info
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.driver import RabbitmqDriver
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.options import RabbitmqInfo
from tests.support.ansible import finish_module, start_module
from tests.support.rabbitmq import job, numbers, on
from tests.support.waiting import wait_for

WORK = {"queues": ["work"]}


def test_counts_and_dangers_without_touching_a_message(vhost):
    vhost.work_queue(dead_arguments={"message_ttl": 3_600_000})
    vhost.policy("XQ$", max_length=5)
    vhost.declare("work.DQ")
    vhost.dead_letters(map(job, range(5)))
    vhost.publish("work", [b"a", b"b"])
    vhost.publish("work.DQ", [b"c"])

    full, plain = vhost.ok("info", **vhost.managed), vhost.ok("info", **WORK)

    for result in (full, plain):
        queue = result["queues"]["work"]
        assert [queue[key] for key in ("active", "delayed", "dead", "consumers", "type")] == [2, 1, 5, 0, "classic"]
        assert (list(result["queues"]), result["failed_jobs"], result["alarms"]) == (["work"], 5, [])
    assert sorted(problem["kind"] for problem in full["problems"]) == ["nearly_full", "no_consumer", "ttl"]
    assert (full["queues"]["work"]["dead_ttl"], full["unseen"]) == (3600, [])
    assert ([problem["kind"] for problem in plain["problems"]], "TTL" in plain["unseen"][0]) == (["no_consumer"], True)
    assert not any(message.delivery_info["redelivered"] for message in vhost.drain("work.XQ") + vhost.drain("work"))


@on("3")
def test_dead_letters_that_no_option_names_are_counted_and_left(vhost):
    for exchange, kind in (("by-key", "direct"), ("by-topic", "topic")):
        vhost.channel.exchange_declare(exchange, kind)
    vhost.declare("orders", dead_letter_exchange="by-topic", dead_letter_routing_key="dead.orders.eu")
    vhost.declare("mail")
    vhost.policy("^mail$", dead_letter_exchange="by-key")
    vhost.declare("retried", dead_letter_exchange="", dead_letter_routing_key="waiting")
    vhost.declare("waiting", dead_letter_exchange="", dead_letter_routing_key="retried")
    vhost.declare("delay", message_ttl=600_000, dead_letter_exchange="", dead_letter_routing_key="plain")
    vhost.declare("plain")
    vhost.declare("plain_dlq")
    for queue, exchange, key in [
        ("failed", "by-topic", "#.orders.*"),
        ("unsent", "by-key", "mail"),
        ("other", "by-topic", "dead.*"),
        ("other", "by-key", "orders"),
    ]:
        vhost.declare(queue)
        vhost.channel.queue_bind(queue, exchange, key)
    vhost.dead_letters([job(1)], "orders", "failed")
    vhost.dead_letters([job(2), job(3)], "mail", "unsent")
    vhost.publish("plain_dlq", map(job, range(4)))

    found = vhost.ok("info", **vhost.managed)

    assert {name: queue["unmapped"] for name, queue in found["queues"].items()} == {
        **{name: {} for name in ("other", "retried", "waiting")},
        "orders": {"failed": 1},
        "mail": {"unsent": 2},
        "plain": {"plain_dlq": 4},
    }
    assert (found["failed_jobs"], vhost.ok("info", queues=["plain"])["failed_jobs"]) == (7, 4)
    assert (
        '`dead_letters: {"failed": "orders"}`' in vhost.ok("replay", queues=["orders"], **vhost.managed)["warnings"][0]
    )
    assert not vhost.ok("flush", all_queues=True, target="active-only", **vhost.managed)["changed"]


@on("3")
def test_the_dead_letters_of_a_dead_letter_queue_are_counted(vhost):
    vhost.declare("parked")
    vhost.declare("failed", max_length=1, dead_letter_exchange="", dead_letter_routing_key="parked")
    vhost.declare("orders", dead_letter_exchange="", dead_letter_routing_key="failed")
    vhost.publish("failed", map(job, range(3)))
    wait_for(lambda: vhost.depths("failed", "parked") == [1, 2])

    found = vhost.ok("info", **vhost.managed)

    unmapped = {name: queue["unmapped"] for name, queue in found["queues"].items()}
    assert (unmapped, found["failed_jobs"]) == ({"orders": {"failed": 1, "parked": 2}}, 3)


@on("3")
def test_causes_groups_and_samples(vhost):
    vhost.work_queue(dead_arguments={"message_ttl": 3_600_000})
    for number in range(3):
        vhost.dead_letters([job(number, tenant="acme")], application_headers={"error": f"No order {number}7"})
    vhost.dead_letters([b"\xff"], application_headers={"raw": b"\xfe"})

    queue = vhost.ok("info", samples=4, payloads=True, group_by=["kwargs.tenant"], **vhost.managed)["queues"]["work"]

    assert [(cause["cause"], cause["count"]) for cause in queue["causes"]] == [("No order <n>", 3), ("rejected", 1)]
    assert queue["groups"] == {"kwargs.tenant": {"acme": 3, "null": 1}}
    assert [sample["message_id"] for sample in queue["samples"]] == ["job-0", "job-1", "job-2", None]
    assert queue["samples"][3]["body"] == "\\xff"
    assert queue["oldest_dead"] < queue["dead_expire_from"] <= queue["dead_expire_by"]
    assert "body" not in vhost.ok("info", samples=1, **WORK)["queues"]["work"]["samples"][0]
    assert numbers(vhost.drain("work.XQ")[:3]) == [0, 1, 2]


@on("4")
def test_hosts_that_look_at_once_each_count_all(vhost):
    vhost.work_queue()
    vhost.publish("work.XQ", map(job, range(3000)))
    hosts = [start_module("rabbitmq_info", url=vhost.url, samples=1, **WORK) for dummy in range(3)]
    assert [finish_module(host)["queues"]["work"]["examined"] for host in hosts] == [3000] * 3


@pytest.mark.parametrize("managed", [True, False])
def test_no_look_uses_up_a_delivery_limit(vhost, tmp_path, managed):
    vhost.work_queue(kind="quorum", dead_arguments={"delivery_limit": 1})
    vhost.dead_letters(map(job, range(40)))
    options = {**WORK, **(vhost.managed if managed else {})}
    assert vhost.ok("info", samples=1, scan_limit=7, **options)["queues"]["work"]["examined"] == 7
    assert vhost.ok("export", dest=tmp_path / "out", limit=3, **options)["exported"] == 3
    assert vhost.ok("replay", check=True, message_ids=["job-9"], **options)["replayed"] == 1
    assert numbers(vhost.drain("work.XQ")) == list(range(40))


@on("4")
def test_100_looks_at_a_default_quorum_queue_leave_it_as_it_was(vhost):
    vhost.work_queue(kind="quorum")
    vhost.replay_once()
    vhost.dead_letters(map(job, range(30)))
    options = RabbitmqInfo(url=vhost.url, queues=["work"], samples=1, **vhost.managed)
    assert {info(RabbitmqDriver, options)["queues"]["work"]["examined"] for dummy in range(100)} == {30}
    messages = vhost.drain("work.XQ")
    assert [message.body for message in messages] == list(map(job, range(30)))
    assert not any(message.headers.get("x-delivery-count") for message in messages)


@on("4")
def test_a_policy_that_the_broker_skips_erases_nothing(vhost):
    vhost.work_queue(kind="quorum", dead_arguments={"delivery_limit": 2})
    vhost.policy("XQ$", queue_mode="lazy", delivery_limit=-1)
    vhost.declare("small", "quorum", max_length=10)
    vhost.policy("^small$", "skipped", queue_mode="lazy", overflow="reject-publish", max_length=1000)
    vhost.dead_letters(map(job, range(50)))
    for dummy in range(4):
        assert vhost.ok("info", samples=1, **WORK, **vhost.managed)["queues"]["work"]["examined"] == 50
    result = vhost.run("replay", destination="small", backlog_timeout=0, **WORK, **vhost.managed)
    assert (result["replayed"], vhost.tally("small", "work.XQ")) == (5, Counter(range(50)))


@on("4")
def test_an_interrupted_look_is_finished_by_the_next(vhost):
    vhost.work_queue(kind="quorum")
    vhost.dead_letters(map(job, range(60)))
    for nth, cut in [(1, "after"), (2, "before"), (2, "after"), (3, "before"), (5, "before")]:
        assert vhost.interrupted("info", nth, cut, samples=1, **WORK)["failed"]
    assert vhost.ok("info", samples=1, **WORK)["failed_jobs"] == 60
    assert numbers(vhost.drain("work.XQ")) == list(range(60))


@on("4")
def test_a_login_without_rights_does_not_look_at_a_quorum_queue(vhost):
    vhost.work_queue(kind="quorum")
    vhost.publish("work.XQ", [job(1)])
    result = vhost.ok("info", url=vhost.new_user(configure="", write=""), samples=1, **WORK)
    assert (result["failed_jobs"], "use up its delivery limit" in result["warnings"][0]) == (1, True)
    assert not vhost.drain("work.XQ")[0].delivery_info["redelivered"]


@on("4")
def test_export(vhost, tmp_path):
    vhost.work_queue()
    bodies = [b'{"actor_name": "a", "price": 0.12345678901234567890}', b"\x00\xff", job(1)]
    vhost.dead_letters(bodies)
    dest = tmp_path / "dead.jsonl"

    assert (vhost.ok("export", check=True, dest=dest, **WORK)["exported"], dest.exists()) == (3, False)
    assert [vhost.ok("export", dest=dest, **WORK)["changed"] for dummy in range(2)] == [True, False]

    lines = [json.loads(line) for line in dest.read_text().splitlines()]
    assert [base64.b64decode(line["body_base64"]) for line in lines] == bodies
    assert (lines[2]["queue"], lines[2]["message_id"], "message" in lines[1]) == ("work", "job-1", False)
    assert ("0.12345678901234567890" in dest.read_text(), dest.stat().st_mode & 0o777) == (True, 0o600)
    assert "force: true" in vhost.run("export", dest=dest, actor_names=["a"], **WORK)["msg"]
    assert len(dest.read_text().splitlines()) == 3
    assert vhost.ok("export", dest=dest, actor_names=["a"], force=True, **WORK)["exported"] == 1
    assert ([path.name for path in tmp_path.iterdir()], vhost.depth("work.XQ")) == (["dead.jsonl"], 3)
