"""What a survey makes of a whole broker. The gate closes on a backlog, on stalled messages and on what is unknown."""

import time
from collections import Counter

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq import census
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.server.management import Management, Statistics
from ansible_collections.outage.recovery.plugins.module_utils._survey.broker import read
from tests.support.rabbitmq import job, numbers, on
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


def test_a_durable_queue_that_expires_with_its_client_is_not_stalled(vhost):
    # As MassTransit, Celery with durable control queues and OpenStack declare them.
    of_clients = {"web_bus_8hyoyyd1bwbrpm5kbdqxjo3ucy": 60, "celery@web1.celery.pidbox": 60, "reply_5f1c09ab": 1800}
    of_work = {"orders": 120, "send_auto_reply": 1800, "reply_to_tickets": 86400, f"tenant.{'7f' * 16}": 1800}
    for name, seconds in {**of_clients, **of_work}.items():
        vhost.declare(name, expires=seconds * 1000)
        vhost.publish(name, [b"x"])
    assert stuck(vhost) == dict.fromkeys(of_work, (0, 1))
    assert stuck(vhost, queues=["reply_5f1c09ab"]) == {"reply_5f1c09ab": (0, 1)}


@pytest.mark.parametrize("ttl", [{"message_ttl": 600_000}, {}])
def test_a_policy_for_all_queues_makes_no_work_queue_a_delay(vhost, ttl):
    vhost.declare("orders")
    vhost.declare("graveyard")
    vhost.exchange("dlx", "fanout", ("", "graveyard"))
    vhost.policy(".*", dead_letter_exchange="dlx", **ttl)
    vhost.publish("orders", [b"x"] * 15, expiration="600000")
    with vhost.worker("graveyard"):
        assert stuck(vhost) == {"orders": (0, 15)}


@pytest.mark.parametrize(
    ("name", "ttl", "by_policy", "other"),
    [
        ("settlements", 600_000, True, None),
        ("scheduled-reports", 600_000, True, "without workers"),
        ("k8s-render-3d", 86_400_000, False, None),
        ("emails", 600_000, False, "with workers"),
    ],
)
def test_work_that_would_expire_into_a_queue_with_a_consumer_is_no_delay(vhost, name, ttl, by_policy, other):
    settings = {"message_ttl": ttl, "dead_letter_exchange": "dlx"}
    vhost.declare("audit")
    vhost.exchange("dlx", "fanout", ("", "audit"))
    for queue in (name, "other") if other else (name,):
        vhost.declare(queue, **({} if by_policy else settings))
    if by_policy:
        vhost.policy("^(?!audit)", **settings)
    vhost.publish(name, [b"x"] * 15)
    with vhost.worker("audit"), vhost.worker("other" if other == "with workers" else "audit"):
        assert stuck(vhost) == {name: (0, 15)}


@pytest.mark.parametrize(
    "name", ["orderRetryQueue", "delay_payment_failed_600000", "reminders.24h", "nsb.v2.delay-level-17"]
)
def test_a_long_delay_that_is_called_one(vhost, name):
    vhost.declare("work")
    vhost.declare(name, message_ttl=86_400_000, dead_letter_exchange="", dead_letter_routing_key="work")
    vhost.publish(name, [b"x"])
    with vhost.worker():
        assert stuck(vhost) == {}


def test_dead_letters_in_a_queue_that_is_named_like_a_frameworks_delay(vhost):
    vhost.work_queue(dead="work.DQ")
    vhost.dead_letters(map(job, range(3)), dead="work.DQ")
    with vhost.worker():
        assert stuck(vhost) == {"work": (3, 0)}


def test_a_queue_is_a_delay_only_while_the_message_that_showed_it_can_be_there(vhost):
    vhost.declare("work")
    vhost.declare("work.retry", "quorum", dead_letter_exchange="", dead_letter_routing_key="work")
    with vhost.worker() as seen:
        vhost.publish("work.retry", [b"x"], expiration="4000")
        first = stuck(vhost)
        is_in_time, looked = not seen, time.time()
        wait_for(lambda: seen and time.time() > looked + 4)
        vhost.publish("work.retry", [b"x"] * 5)
        assert (first if is_in_time else {}, stuck(vhost)) == ({}, {"work.retry": (0, 5)})


def test_a_subscriber_that_gets_anothers_retries_is_still_a_work_queue(vhost):
    vhost.declare("orders", dead_letter_exchange="retry")
    vhost.declare("shipping")
    vhost.declare("orders.retry", message_ttl=1, dead_letter_exchange="events")
    vhost.exchange("events", "topic", ("order.*", "orders"), ("order.*", "shipping"))
    vhost.exchange("retry", "topic", ("#", "orders.retry"))
    vhost.publish("order.paid", [job(0)], "events")
    vhost.drain("shipping")
    with vhost.worker("orders", lambda message: "x-death" in (message.headers or {})):
        wait_for(lambda: vhost.depth("shipping"))
        assert stuck(vhost) == {"shipping": (0, 1)}


@pytest.mark.parametrize("limit", [-1, 0, 1, 3])
def test_a_look_keeps_the_order_of_a_quorum_work_queue(vhost, limit):
    vhost.declare("work", "quorum", delivery_limit=limit)
    vhost.publish("work", map(job, range(5)))
    if limit == 3:  # A worker has crashed once.
        vhost.channel.basic_get("work")
        vhost.disconnect()
        wait_for(lambda: vhost.depth("work") == 5)
    assert stuck(vhost) == {"work": (0, 5)}
    assert numbers(vhost.drain("work")) == list(range(5))


def test_dead_letters_that_go_to_a_stream_are_mentioned(vhost):
    vhost.declare("log", "stream")
    vhost.declare("work", dead_letter_exchange="", dead_letter_routing_key="log")
    assert "The dead letters of work go to the stream log" in str(vhost.ok("info", **vhost.managed))


@pytest.mark.parametrize(("kind", "exchange"), [("classic", "topic"), ("quorum", "topic"), ("classic", "headers")])
def test_a_failure_that_reaches_two_dead_letter_queues_runs_once(vhost, kind, exchange):
    vhost.declare("work", dead_letter_exchange="dlx")
    vhost.declare("work.dlq", kind)
    vhost.declare("all.dlq", kind)
    vhost.declare("another.dlq")
    vhost.exchange("dlx", exchange, ("#", "all.dlq"))
    for queue, owner in (("work.dlq", "work"), ("another.dlq", "another")):
        vhost.channel.queue_bind(queue, "dlx", owner, arguments={"x-match": "all-with-x", "x-first-death-queue": owner})
    vhost.dead_letters([b'{"args": [%d]}' % n for n in range(5)], dead="work.dlq")
    wait_for(lambda: vhost.depth("all.dlq") == 5)
    (cause,) = vhost.ok("info", samples=1, **vhost.managed)["queues"]["work"]["causes"]
    for replayed in (5, 0):
        result = vhost.ok("replay", all_queues=True, cause_ids=[cause["id"]], **vhost.managed)
        assert (result["replayed"], result["excluded"]) == (replayed, {"further_copy": 5})
    assert vhost.tally("work") == Counter(range(5))
    assert vhost.ok("replay", dead_letters={"all.dlq": "work"}, **vhost.managed)["replayed"] == 5


def test_dead_letters_that_a_delay_holds_back(vhost):
    holding = {"dead_letter_exchange": "due", "dead_letter_strategy": "at-least-once", "overflow": "reject-publish"}
    vhost.declare("work")
    vhost.declare("delay.0", "quorum", message_ttl=1, **holding)
    vhost.exchange("due", "topic", ("#.work", "work"))
    vhost.exchange("later", "topic", ("#", "delay.0"))
    vhost.publish("0.nobody", [b"x"] * 4, "later")
    with vhost.worker():
        wait_for(lambda: vhost.statistic("delay.0", "messages_dlx") == 4)
        assert stuck(vhost) == {"work": (4, 0)}


def test_events_that_cannot_be_looked_at_are_not_replayed_for_their_queues_name(vhost):
    vhost.declare("payment")
    vhost.declare("payment.failed", "quorum", delivery_limit=-1)
    vhost.publish("payment.failed", [b"{}"] * 5)
    with vhost.worker("payment"):
        (queue,) = vhost.ok("info", samples=1, **vhost.managed)["queues"].values()
        result = vhost.ok("replay", all_queues=True, cause_ids=[queue["causes"][0]["id"]], **vhost.managed)
    assert (result["replayed"], result["excluded"]) == (0, {"no_origin": 5})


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


def test_old_statistics_are_asked_for_again_when_there_is_no_time_left_to_wait(vhost, monkeypatch):
    vhost.work_queue(kind="quorum", dead="graveyard")
    vhost.dead_letters(map(job, range(3)), dead="graveyard")
    wait_for(lambda: vhost.statistic("graveyard", "messages_ready") == 3)
    # This is what the list of queues says for some seconds after a task has read them.
    while_it_was_read = Statistics(3, 0, 3, 0, 0, 1, 3, 0)
    monkeypatch.setattr(Management, "statistics", {"graveyard": while_it_was_read})
    monkeypatch.setattr(census, "STATISTICS_AGE", 0)
    assert stuck(vhost) == {"work": (3, 0)}


def test_dead_letters_that_come_back_while_the_survey_waits_are_counted(vhost, monkeypatch):
    vhost.work_queue(kind="quorum", dead="graveyard")
    ask, coming_back = Management.statistics_now, list(map(job, range(3)))

    def give_back_and_ask(management, name):
        if coming_back:
            vhost.dead_letters(coming_back, dead="graveyard")
            coming_back.clear()
        return ask(management, name)

    monkeypatch.setattr(Management, "statistics", {"graveyard": Statistics(3, 0, 3, 0, 0, 0, 3, 0)})
    monkeypatch.setattr(Management, "statistics_now", give_back_and_ask)
    assert stuck(vhost) == {"work": (3, 0)}
