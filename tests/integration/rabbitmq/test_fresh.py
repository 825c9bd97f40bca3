"""A consumer cannot tell a replayed message from a fresh one."""

import base64
import json
import time
from collections import Counter

import amqp
import pytest

from tests.support.rabbitmq import job, numbers, on
from tests.support.waiting import wait_for

WORK = {"queues": ["work"]}


def routes(messages):
    return [(message.delivery_info["exchange"], message.delivery_info["routing_key"]) for message in messages]


@pytest.mark.parametrize("managed", [False, True])
def test_a_topic_consumer_and_a_second_failure(vhost, managed):
    vhost.declare("orders", dead_letter_exchange="shop.dlx")
    vhost.declare("orders.dlq")
    vhost.declare("audit")
    vhost.exchange("shop", "topic", ("order.*", "orders"), ("#", "audit"))
    vhost.exchange("shop.dlx", "topic", ("order.*", "orders.dlq"))
    for key in ("order.paid", "order.refunded"):
        vhost.publish(key, [b"x"] * 10, "shop")
    vhost.fail_all("orders", "orders.dlq")
    options = {"dead_letters": {"orders.dlq": "orders"}, **(vhost.managed if managed else {})}

    for replays in (1, 2):
        with vhost.worker("orders", lambda message: False) as seen:
            assert vhost.ok("replay", **options)["replayed"] == 20
            wait_for(lambda: len(seen) == 20 and vhost.depth("orders.dlq") == 20)
        assert Counter(key for dummy, key in routes(seen)) == {"order.paid": 10, "order.refunded": 10}
        assert {(*message.headers, message.headers["x-recovery"]["replays"]) for message in seen} == {
            ("x-recovery", replays)
        }
        assert seen[0].headers["x-recovery"]["before"] == {"deaths": ["orders: rejected x 1"], "exchange": "shop"}
    assert vhost.depth("audit") == 20


@on("4")
def test_the_exchange_is_kept_where_it_leads_to_that_queue_alone(vhost):
    vhost.work_queue()
    vhost.exchange("shop", "direct", ("paid", "work"))
    vhost.publish("paid", [b"x"], "shop")
    vhost.fail_all()
    vhost.ok("replay", **WORK, **vhost.managed)
    assert routes(vhost.drain("work")) == [("shop", "paid")]


@on("4")
def test_a_shared_error_queue(vhost):
    for name in ("sales", "billing", "error"):
        vhost.declare(name)
    for number, name in enumerate(["sales", "billing"] * 3):
        vhost.publish("error", [job(number)], application_headers={"NServiceBus.FailedQ": name})

    result = vhost.ok("replay", dead_letters={"error": "sales"})

    assert (result["excluded"], numbers(vhost.drain("sales"))) == ({"other_queue": 3}, [0, 2, 4])
    found = vhost.ok("info", dead_letters={"error": "sales"}, samples=1)
    assert {name: queue["failed_jobs"] for name, queue in found["queues"].items()} == {"sales": 0, "billing": 3}
    assert vhost.ok("replay", dead_letters={"error": ["sales", "billing"]})["replayed"] == 3
    assert numbers(vhost.drain("billing")) == [1, 3, 5]


def test_a_consumer_that_gives_up_by_x_death(vhost):
    vhost.work_queue(
        "jobs",
        dead="jobs.retry",
        dead_arguments={"message_ttl": 20, "dead_letter_exchange": "", "dead_letter_routing_key": "jobs"},
    )
    vhost.declare("jobs.parking")
    parker, ran, mended = vhost.connect(), [], []

    def handle(message):
        deaths = (message.headers or {}).get("x-death", ())
        if sum(death["count"] for death in deaths if death["reason"] == "rejected") >= 3:
            parker.basic_publish(amqp.Message(message.body, **message.properties), routing_key="jobs.parking")
            return True
        ran.extend(numbers([message]) if mended else ())
        return bool(mended)

    with vhost.worker("jobs", handle, prefetch=0):
        vhost.publish("jobs", map(job, range(20)))
        wait_for(lambda: vhost.depth("jobs.parking") == 20)
        queue = vhost.ok("info", queues=["jobs"], samples=1, **vhost.managed)["queues"]["jobs"]
        assert (queue["unmapped"], queue["causes"][0]["cause"]) == ({"jobs.parking": 20}, "rejected")
        mended.append(True)
        vhost.ok("replay", queues=["jobs"], cause_ids=[queue["causes"][0]["id"]], **vhost.managed)
        wait_for(lambda: len(ran) == 20)
    parker.connection.close()


@on("4")
def test_messages_with_a_ttl_of_their_own_do_not_expire_after_a_replay(vhost):
    vhost.declare("orders")
    vhost.declare("orders_error")
    vhost.publish("orders_error", [b"x"] * 4, expiration="30000")
    mapping = {"dead_letters": {"orders_error": "orders"}}
    assert vhost.ok("info", samples=1, **mapping)["queues"]["orders"]["expires_at"]
    vhost.ok("replay", **mapping)
    assert [message.properties.get("expiration") for message in vhost.drain("orders")] == [None] * 4


@on("4")
def test_wrappers_are_removed_and_headers_patched(vhost):
    vhost.declare("work")
    vhost.declare("failed")
    properties = {
        "Type": "Shop.Order, Shop",
        "CorrelationId": "c",
        "DeliveryMode": 2,
        "Headers": {"a": {"Type": 14, "Value": "Yg=="}},
    }
    easynetq = {
        "Queue": "work",
        "Exchange": "Shop.Order",
        "RoutingKey": "eu",
        "Exception": "E",
        "Message": '{"n": 1.10}',
    }
    vhost.publish(
        "failed",
        [json.dumps({**easynetq, "BasicProperties": properties})],
        type="EasyNetQ.SystemMessages.Error, EasyNetQ",
    )
    sneakers = {"error": "reject", "num_attempts": 6, "failed_at": "2026-12-24T03:00:00+00:00"}
    vhost.publish("failed", [json.dumps({**sneakers, "payload": base64.encodebytes(b"\xff" * 99).decode()})])
    vhost.publish("failed", [b'O:36:\\"Symfony SentToFailureTransportStamp'])
    mapping = {"dead_letters": {"failed": "work"}}

    result = vhost.ok("replay", header_patch={"region": "eu"}, **mapping)

    dotnet, ruby = vhost.drain("work")
    assert (result["excluded"], dotnet.body, ruby.body) == ({"needs_application": 1}, b'{"n": 1.10}', b"\xff" * 99)
    assert (dotnet.type, dotnet.correlation_id, dotnet.delivery_info["routing_key"]) == ("Shop.Order, Shop", "c", "eu")
    assert (dotnet.headers["a"], dotnet.headers["region"], ruby.headers["region"]) == ("b", "eu", "eu")
    vhost.drain("failed")
    vhost.publish("failed", [b'{"why": "x", "original": {"n": 1.10}}', b'{"why": "x"}'])
    assert vhost.ok("replay", unwrap="original", **mapping)["excluded"] == {"not_wrapped": 1}
    assert [message.body for message in vhost.drain("work")] == [b'{"n":1.10}']


@on("4")
def test_spring_and_masstransit_failures_go_home_by_their_own_headers(vhost):
    for name in ("sales", "billing", "failed"):
        vhost.declare(name)
    vhost.exchange("shop", "topic", ("sale.*", "sales"), ("bill.*", "billing"))
    spring = {"x-original-exchange": "shop", "x-original-routingKey": "bill.due", "x-exception-message": "No"}
    vhost.publish("failed", [b"spring"], application_headers=spring)
    fault = {
        "MT-Reason": "fault",
        "MT-Fault-InputAddress": "rabbitmq://mq/v/sales?durable=true",
        "MT-Redelivery-Count": 3,
    }
    vhost.publish("failed", [b"masstransit"], application_headers=fault)

    assert vhost.ok("replay", dead_letters={"failed": "sales"}, **vhost.managed)["excluded"] == {"other_queue": 1}
    vhost.ok("replay", dead_letters={"failed": ["sales", "billing"]}, **vhost.managed)

    (sale,), (bill,) = vhost.drain("sales"), vhost.drain("billing")
    assert (sale.body, list(sale.headers)) == (b"masstransit", ["x-recovery"])
    assert (bill.body, list(bill.headers), routes([bill])) == (b"spring", ["x-recovery"], [("shop", "bill.due")])


@on("4")
@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_job_with_several_dead_letters_is_replayed_once_by_any_number_of_runs(vhost, kind):
    vhost.work_queue(kind=kind)
    death = {"x-death": [{"queue": "work", "reason": "rejected", "time": 1798081200}]}
    vhost.publish("work.XQ", [job(n, retries=tries) for tries in range(3) for n in range(5)], application_headers=death)
    vhost.publish("work.XQ", [job(0, tenant="another job with that id")])
    assert vhost.ok("info", samples=1, **WORK)["failed_jobs"] == 6
    results = [vhost.ok("replay", **limit, **WORK) for limit in ({"limit": 2}, {"check": True}, {})]
    assert [(result["replayed"], result["duplicates"]) for result in results] == [(2, 0), (4, 10), (4, 10)]
    assert (numbers(vhost.drain("work")), vhost.depth("work.XQ")) == ([0, 1, 2, 3, 4, 0], 0)


@on("4")
def test_a_later_failure_of_a_job_is_no_duplicate(vhost):
    vhost.work_queue()
    vhost.dead_letters([job(1)])
    vhost.interrupted("replay", 2, "after", **WORK, **vhost.managed)
    # As a framework's retry does, these drop the header. The second has no time of death either.
    vhost.dead_letters([message.body for message in vhost.drain("work")])
    time.sleep(1.1)
    assert vhost.ok("replay", **WORK, **vhost.managed)["replayed"] == 1
    vhost.publish("work.XQ", [job(1)])
    assert vhost.ok("replay", **WORK, **vhost.managed)["replayed"] == 1


@on("4")
def test_a_frameworks_queue_can_hold_the_dead_letters_of_another(vhost):
    vhost.work_queue()
    vhost.work_queue("billing", dead="work.XQ")
    vhost.work_queue("work.failed")
    vhost.dead_letters([job(1)], "billing", "work.XQ")
    vhost.dead_letters([job(2)], "work.failed")
    for options in ({}, vhost.managed):
        result = vhost.ok("replay", **WORK, **options)
        assert (result["replayed"], result["excluded"]) == (0, {"other_queue": 1})
