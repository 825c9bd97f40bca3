"""What a survey makes of a whole broker. The gate closes on a backlog, on stalled messages and on what is unknown."""

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._survey.broker import read
from tests.support.rabbitmq import job, on
from tests.support.waiting import wait_for

pytestmark = on("4")


def survey(vhost, **entry):
    (reading,) = read(
        {"url": vhost.url, **({} if "queues" in entry else {"all_queues": True}), **vhost.managed, **entry}
    )
    assert reading.error is None
    return reading


def stuck(vhost, **entry):
    """By queue: failed jobs and stalled messages, where there are any."""
    reading = survey(vhost, **entry)
    assert (reading.unknown, reading.faults) == ([], [])
    return {
        name: (queue.backlog, queue.stalled) for name, queue in reading.queues.items() if queue.backlog or queue.stalled
    }


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_dead_letter_queue_of_any_name(vhost, kind):
    vhost.work_queue(kind=kind, dead="graveyard")
    vhost.dead_letters(map(job, range(30)), dead="graveyard")
    assert stuck(vhost) == stuck(vhost, queues=["work"]) == {"work": (30, 0)}
    assert survey(vhost).causes == {"failed with: rejected": 30}
    unmanaged = survey(vhost, queues=["work"], management_url=None)
    assert "no dead-letter queue is known for work" in unmanaged.unknown[0]
    assert stuck(vhost, queues=["work"], management_url=None, dead_letters={}) == {}


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_work_without_a_worker(vhost, kind):
    vhost.declare("work", kind)
    vhost.publish("work", map(job, range(15)))
    assert [stuck(vhost) for dummy in range(3)] == [{"work": (0, 15)}] * 3
    assert stuck(vhost, stalled_after="unlimited") == {}
    messages = vhost.drain("work")
    assert [message.body for message in messages] == list(map(job, range(15)))
    assert sum((message.headers or {}).get("x-delivery-count", 0) for message in messages) <= 1


@pytest.mark.parametrize("kind", ["classic", "quorum"])
@pytest.mark.parametrize(
    ("name", "headers"),
    [
        ("work.parking", {}),
        ("oops", {"NServiceBus.FailedQ": "work"}),
        ("elsewhere", {"x-death": [{"queue": "work", "reason": "rejected"}]}),
    ],
)
def test_failures_that_an_application_has_put_aside(vhost, kind, name, headers):
    vhost.declare("work")
    vhost.declare("other")
    vhost.declare(name, kind)
    vhost.publish(name, map(job, range(20)), application_headers=headers)
    assert stuck(vhost) == stuck(vhost, queues=["work"]) == {"work": (20, 0)}
    assert stuck(vhost, queues=["other"]) == {}


@pytest.mark.parametrize("way", ["exchange to exchange", "alternate", "alternate by policy", "direct behind a topic"])
def test_a_dead_letter_queue_behind_other_exchanges(vhost, way):
    vhost.declare("work", dead_letter_exchange="dlx")
    vhost.declare("z")
    vhost.exchange("shop", "topic", ("order.*", "work"))
    vhost.exchange("behind", "fanout", ("", "z"))
    vhost.exchange("dlx", "direct", **({"alternate_exchange": "behind"} if way == "alternate" else {}))
    if way == "exchange to exchange":
        vhost.channel.exchange_bind("behind", "dlx", "order.paid")
    elif way == "alternate by policy":
        vhost.policy("^dlx$", alternate_exchange="behind")
    elif way == "direct behind a topic":
        vhost.channel.queue_bind("z", "dlx", "order.paid")
    vhost.publish("order.paid", [b"x"] * 3, "shop")
    vhost.fail_all(dead="z")
    assert vhost.ok("info", queues=["work"], **vhost.managed)["queues"]["work"]["unmapped"] == {"z": 3}
    assert stuck(vhost, queues=["work"]) == {"work": (3, 0)}


def test_dead_letters_that_a_quorum_queue_holds_back(vhost):
    vhost.exchange("dlx", "direct")
    holding = {"dead_letter_exchange": "dlx", "dead_letter_strategy": "at-least-once", "overflow": "reject-publish"}
    vhost.declare("work", "quorum", **holding)
    vhost.publish("work", [b"x"] * 5)
    with vhost.worker(handle=lambda message: False):
        wait_for(lambda: vhost.statistic("work", "messages_dlx") == 5)
        reading = survey(vhost)
    assert (reading.backlog, reading.replayable, reading.queues["work"].left_out) == (5, 0, {"held_in_queue": 5})


@pytest.mark.parametrize("narrowing", [{"actor_names": ["charge"]}, {"max_replays": 3}])
def test_a_filter_does_not_hide_what_is_put_down_to_another_queue(vhost, narrowing):
    for name in ("a", "b"):
        vhost.work_queue(name, dead="dlq")
    vhost.dead_letters(map(job, range(4)), "b", "dlq")
    assert stuck(vhost, queues=["a"], dead_letters={"dlq": "a"}, **narrowing) == {"b": (4, 0)}


def test_a_healthy_broker_has_nothing_stuck(vhost):
    to_work = {"dead_letter_exchange": "", "dead_letter_routing_key": "work"}
    vhost.work_queue(dead="work.retry", dead_arguments={"message_ttl": 600_000, **to_work})
    vhost.declare("work.DQ")
    vhost.declare("later", "quorum", **to_work)
    vhost.declare("events", "stream")
    vhost.exchange("level.0", "topic", ("#", "work"))
    for level in (1, 2):
        vhost.declare(f"level.{level}", "quorum", message_ttl=600_000, dead_letter_exchange=f"level.{level - 1}")
        vhost.exchange(f"level.{level}", "topic", ("#", f"level.{level}"))
    vhost.declare("celeryev.1", auto_delete=True, expires=600_000)
    vhost.channel.queue_declare("reply", exclusive=True)
    for name in ("work.retry", "events", "level.2", "celeryev.1", "reply"):
        vhost.publish(name, [b"x"])
    vhost.publish("later", [b"x"], expiration="600000")
    vhost.publish("work", [b"x"] * 3)
    with vhost.worker(handle=lambda message: None):
        assert stuck(vhost) == {}
        assert vhost.ok("info", **vhost.managed)["other_queues"]["level.2"] == {"kind": "delay", "messages": 1}
        assert survey(vhost).queues["work"].consumers == 1
    wait_for(lambda: vhost.depth("work") == 3)
    assert stuck(vhost)["work"][1] >= 3


@pytest.mark.parametrize("ttl", [{"message_ttl": 600_000}, {}])
def test_a_policy_for_all_queues_makes_no_work_queue_a_delay(vhost, ttl):
    vhost.declare("orders")
    vhost.declare("graveyard")
    vhost.exchange("dlx", "fanout", ("", "graveyard"))
    vhost.policy(".*", dead_letter_exchange="dlx", **ttl)
    vhost.publish("orders", [b"x"] * 15, expiration="600000")
    with vhost.worker("graveyard"):
        assert stuck(vhost) == {"orders": (0, 15)}


def test_dead_letters_in_a_queue_that_is_not_durable(vhost):
    vhost.channel.queue_declare("z", durable=False, auto_delete=True)
    vhost.declare("work", dead_letter_exchange="", dead_letter_routing_key="z")
    vhost.publish("z", [b"x"], application_headers={"x-death": [{"queue": "work", "reason": "rejected"}]})
    assert stuck(vhost) == {"work": (1, 0)}


def test_an_entry_is_not_judged_by_the_failures_of_others(vhost):
    vhost.declare("work")
    vhost.declare("payments.errors")
    vhost.publish("payments.errors", [b"x"] * 9)
    assert (stuck(vhost, queues=["work"]), stuck(vhost)) == ({}, {"payments.errors": (9, 0)})
