import datetime
import json

import pytest

from tests.support.ansible import finish_module, start_module
from tests.support.rabbitmq import job, numbers, on
from tests.support.rabbitmq_node import USER
from tests.support.waiting import wait_for

WORK = {"queues": ["work"]}


def mixed(count):
    return [job(n, "mail" if n % 3 else "charge") for n in range(count)]


def worker(vhost, fails):
    return vhost.worker(handle=lambda message: not fails, prefetch=0)


@pytest.mark.parametrize(
    ("kind", "managed"), [("classic", True), ("classic", False), ("quorum", True), ("quorum", False)]
)
def test_dry_run_replay_and_repeat(vhost, kind, managed):
    vhost.work_queue(kind=kind)
    vhost.dead_letters(map(job, range(120)))
    options = {**WORK, **(vhost.managed if managed else {})}

    dry, real, again = (vhost.ok("replay", check=check, **options) for check in (True, False, False))

    assert [(r["changed"], r["replayed"], r["remaining"]) for r in (dry, real, again)] == [(True, 120, 0)] * 2 + [
        (False, 0, 0)
    ]
    assert [message.body for message in vhost.drain("work")] == [job(n, retries=0) for n in range(120)]
    assert (vhost.depth("work.XQ"), real["warnings"]) == (0, [])
    lasting = ("index", "jobs.work.XQ", f"run.{real['run_id']}", f"backup.{real['run_id']}")
    wait_for(lambda: set(vhost.queue_names()) == {"work", "work.XQ", *(f"outage.recovery.log.{n}" for n in lasting)})


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_what_the_filters_leave_keeps_its_order(vhost, kind):
    vhost.work_queue(kind=kind)
    vhost.dead_letters(mixed(100))
    result = vhost.ok("replay", actor_names=["charge"], batch_size=7, **WORK)
    assert (result["replayed"], result["remaining"], result["stopped"]) == (34, 0, None)
    assert numbers(vhost.drain("work")) == list(range(0, 100, 3))
    assert [message.body for message in vhost.drain("work.XQ")] == [job(n, "mail") for n in range(100) if n % 3]


@on("4")
def test_each_filter(vhost):
    vhost.work_queue()
    vhost.dead_letters([job(0, tenant="acme"), job(1, "mail")], application_headers={"error": "No order 4711 [eu]"})
    vhost.dead_letters([job(2), b"\xff not JSON"], application_headers={"region": {"name": "eu"}}, message_id="raw")
    cases = [
        ({"actor_names": []}, 0),
        ({"message_ids": ["job-1", "raw"]}, 2),
        ({"match": {"kwargs": {"tenant": "acme"}}}, 1),
        ({"header_match": {"region": {"name": "eu"}}, "actor_names": ["charge"]}, 1),
        ({"error_match": "No order <n> [eu]"}, 2),
        ({"error_match": "rej*"}, 2),
        ({"died_after": "1h"}, 4),
        ({"died_before": "1h"}, 0),
        ({"search": "ACME"}, 1),
        ({"search": "order 4711"}, 2),
        ({"limit": 3}, 3),
    ]
    for filters, count in cases:
        assert vhost.ok("replay", check=True, **filters, **WORK)["replayed"] == count, filters
    assert vhost.depths("work", "work.XQ") == [0, 4]


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_bodies_and_properties_arrive_unchanged(vhost, kind):
    vhost.work_queue(kind=kind)
    bodies = [b"", bytes(range(256)) * 1200, b'{"price": 1.10,  "actor_name": 3}']
    properties = {"content_type": "x/y", "priority": 3, "correlation_id": "c", "timestamp": 17, "user_id": USER}
    properties["application_headers"] = {"n": 1.5, "list": [1, "é", None], "table": {"flag": True}}
    vhost.publish("work.XQ", bodies, **properties)
    assert vhost.ok("replay", **WORK)["replayed"] == 3
    arrived = vhost.drain("work")
    assert [message.body or b"" for message in arrived] == bodies
    for message in arrived:
        message.headers.pop("x-delivery-count", None)
        assert message.headers.pop("x-recovery")["replays"] == 1
        assert message.properties == {**properties, "delivery_mode": 2}


def test_a_shared_queue_sends_each_message_home_and_nowhere_else(vhost):
    vhost.declare("bystander")
    for name in ("a", "b", "c"):
        vhost.work_queue(name, dead="dlq")
        vhost.channel.queue_bind(name, "amq.fanout")
    vhost.dead_letters([job(1, queue="a")], "a", "dlq")
    vhost.dead_letters([job(2, queue="b")], "b", "dlq")
    vhost.dead_letters([job(3, queue="c")], "c", "dlq")
    vhost.publish("dlq", [job(4)])
    # RabbitMQ 3.13 drops a record that lacks any of these fields.
    death = {"queue": "a", "reason": "rejected", "count": 1, "exchange": "", "routing-keys": ["a"]}
    headers = {"x-death": [{**death, "time": datetime.datetime(2026, 1, 1)}], "CC": ["bystander"]}
    vhost.publish("dlq", [job(5)], application_headers=headers)
    vhost.drain("bystander")
    shared = {"dead_letters": {"dlq": ["a", "b"]}}

    named = vhost.ok("replay", queues=["a", "b"], **shared)
    assert (named["replayed"], named["excluded"]) == (3, {"other_queue": 1, "no_origin": 1})
    assert vhost.ok("replay", **shared)["replayed"] == 0
    assert vhost.ok("replay", all_queues=True, **shared, **vhost.managed)["replayed"] == 1
    assert [numbers(vhost.drain(name)) for name in ("a", "b", "c", "dlq", "bystander")] == [[1, 5], [2], [3], [4], []]


@on("3")
def test_patch_destination_and_tracking(vhost):
    vhost.work_queue()
    vhost.work_queue("slow")
    exact = job(1, old=1).replace(b'"old"', b'"price": 0.12345678901234567890, "old"')
    vhost.dead_letters([exact, b"not JSON"])
    options = {"patch": {"kwargs": {"old": None, "new": 2}}, "destination": "slow", "max_replays": 1, "run_id": "r"}

    result = vhost.ok("replay", diff=True, **options, **WORK, **vhost.managed)

    assert (result["replayed"], result["excluded"]) == (1, {"not_patchable": 1})
    assert '"old":1' in result["diff"]["before"] and '"new":2' in result["diff"]["after"]
    vhost.fail_all("slow")
    assert vhost.ok("replay", queues=["slow"], max_replays=1)["excluded"] == {"max_replays": 1}
    (message,) = vhost.drain("slow.XQ")
    assert b'"kwargs":{"price":0.12345678901234567890,"new":2}' in message.body
    assert json.loads(message.body)["queue_name"] == "slow"
    assert json.loads(message.body)["options"]["x-recovery"].items() <= message.headers["x-recovery"].items()
    assert (message.headers["x-recovery"]["replays"], message.headers["x-recovery"]["run_id"]) == (1, "r")


@pytest.mark.parametrize("priorities", [False, True])
def test_a_job_that_fails_again_does_not_loop(vhost, priorities):
    vhost.work_queue(dead_arguments={"max_priority": 9} if priorities else {})
    vhost.dead_letters(map(job, range(10)), priority=9)
    vhost.dead_letters(map(job, range(10, 30)), priority=0)
    with worker(vhost, fails=True) as seen:
        assert vhost.ok("replay", batch_size=3, rate=200, **WORK)["replayed"] == 30
        wait_for(lambda: vhost.depth("work.XQ") == 30)
    assert numbers(seen) == list(range(30))


@on("4")
def test_urgent_messages_that_stay_use_up_no_delivery(vhost):
    vhost.work_queue(kind="quorum", dead_arguments={"delivery_limit": 1})
    vhost.dead_letters([job(n, "mail") for n in range(10)], priority=9)
    vhost.dead_letters(map(job, range(10, 13)))
    for number in range(10, 13):
        assert vhost.ok("replay", message_ids=[f"job-{number}"], batch_size=2, **WORK, **vhost.managed)["replayed"] == 1
    assert numbers(vhost.drain("work.XQ")) == list(range(10))


@on("4")
def test_a_run_resumes_spares_later_deaths_and_is_done_once_by_many_hosts(vhost):
    vhost.work_queue()
    vhost.dead_letters(mixed(60))
    run = {"run_id": "incident 1", "actor_names": ["mail"], "batch_size": 4, **WORK}
    first = vhost.ok("replay", limit=10, **run)
    assert (first["replayed"], first["remaining"], first["stopped"]) == (10, 30, "limit")
    assert vhost.ok("replay", limit=10, **run)["replayed"] == 0
    vhost.fail_all()
    assert vhost.ok("replay", check=True, **run)["replayed"] == 30

    hosts = [start_module("rabbitmq_replay", url=vhost.url, **run) for dummy in range(5)]
    results = list(map(finish_module, hosts))

    assert sorted(result["replayed"] for result in results) == [0, 0, 0, 0, 30]
    assert {result["run_replayed"] for result in results} == {40}
    assert numbers(vhost.drain("work")) == [n for n in range(60) if n % 3][10:]
    assert "choose a new run_id" in vhost.run("replay", **{**run, "actor_names": ["charge"]})["msg"]
    assert vhost.depth("work.XQ") == 30


@on("3")
def test_max_count_and_max_queue_depth(vhost):
    vhost.work_queue()
    vhost.dead_letters(mixed(30))
    assert "30 are selected, which is more than max_count (10)" in vhost.run("replay", max_count=10, **WORK)["msg"]
    result = vhost.ok("replay", max_count=10, actor_names=["charge"], max_queue_depth=4, backlog_timeout=0.1, **WORK)
    assert (result["replayed"], result["remaining"], result["stopped"]) == (4, 6, "backlog")
    with worker(vhost, fails=False):
        assert vhost.ok("replay", max_queue_depth=4, **WORK)["replayed"] == 26


@on("3")
def test_the_canary(vhost):
    vhost.work_queue()
    vhost.dead_letters(map(job, range(20)))
    run = {"run_id": "r", "canary": 2, "canary_settle": 0.3, **WORK}

    unread = vhost.run("replay", canary_timeout=0.2, **run)
    assert (unread["failed"], unread["replayed"], unread["canary"], unread["stopped"]) == (True, 2, "pending", "canary")
    with worker(vhost, fails=True) as seen:
        failed, retried = vhost.run("replay", **run), vhost.run("replay", **run)
    assert [(r["failed"], r["replayed"], r["canary"]) for r in (failed, retried)] == [(True, 0, "failed")] * 2
    assert numbers(seen) == [0, 1]
    assert vhost.ok("replay", **{**run, "canary": 0, "limit": 5})["replayed"] == 3
    with worker(vhost, fails=False):
        passed = vhost.ok("replay", **{**run, "run_id": "s"})
    assert (passed["replayed"], passed["canary"]) == (17, "passed")


@on("4")
def test_slow_pacing_outlasts_the_heartbeat(vhost):
    vhost.work_queue()
    vhost.dead_letters(map(job, range(3)))
    result = vhost.ok("replay", rate=0.25, heartbeat=1, deadline=7.5, **WORK)
    assert (result["replayed"], result["remaining"], result["stopped"]) == (2, 1, "deadline")


@on("3")
def test_an_auto_delete_queue_survives(vhost):
    vhost.declare("work")
    vhost.declare("work.XQ", auto_delete=True)
    vhost.publish("work.XQ", mixed(40))
    assert vhost.ok("replay", actor_names=["charge"], **WORK)["replayed"] == 14
    assert vhost.ok("replay", limit=20, **WORK, **vhost.managed)["replayed"] == 20
    assert vhost.depth("work.XQ") == 6


@on("4")
@pytest.mark.parametrize(("is_delay", "verdict"), [(True, "pending"), (False, "failed")])
def test_a_canary_that_waits_for_a_retry_or_dies_into_another_queue_has_not_passed(vhost, is_delay, verdict):
    back = {"message_ttl": 600_000, "dead_letter_exchange": "", "dead_letter_routing_key": "work"}
    vhost.work_queue(dead="elsewhere", dead_arguments=back if is_delay else {})
    vhost.declare("work.XQ")
    vhost.publish("work.XQ", map(job, range(10)))
    with worker(vhost, fails=True):
        result = vhost.run("replay", queues=["work.XQ"], canary=2, canary_settle=2, canary_timeout=3, **vhost.managed)
    assert (result["canary"], result["replayed"]) == (verdict, 2)


@on("4")
def test_a_batch_that_was_read_ahead_is_judged_like_any_other(vhost):
    """It has a second dead letter of an earlier job, the first job of another queue, and the end of the limit."""
    for name in ("work", "other"):
        vhost.work_queue(name, dead="dead")
    vhost.dead_letters(map(job, [0, 1, 2, 3, 3, 4]), dead="dead")
    vhost.dead_letters([job(n, queue="other") for n in range(5, 20)], "other", "dead", user_id=USER)
    result = vhost.ok("replay", dead_letters={"dead": ["work", "other"]}, batch_size=4, limit=9, **vhost.managed)
    assert (result["replayed"], result["duplicates"], result["remaining"]) == (9, 1, 11)
    found = [numbers(vhost.drain(name)) for name in ("work", "other", "dead")]
    assert found == [[0, 1, 2, 3, 4], [5, 6, 7, 8], list(range(9, 20))]
