"""Nothing is lost, whatever is cut, full, gone or restarted."""

from collections import Counter
from contextlib import ExitStack
from functools import partial

import pytest

from tests.support.amqp_proxy import CommitProxy
from tests.support.ansible import finish_module, start_module
from tests.support.rabbitmq import job, numbers, on
from tests.support.waiting import wait_for

WORK = {"queues": ["work"]}
# A replay commits once as it begins, and then twice for each batch.
COPIES_OF_BATCH = {1: 2, 2: 4, 3: 6, 4: 8}


def interrupted(vhost, nth, cut=None, action=lambda: None, module="replay", **options):
    with CommitProxy(vhost.node.ports["amqp"], nth, cut, action) as proxy:
        result = vhost.run(module, url=vhost.url_for(port=proxy.port), **options)
    assert proxy.reached, result
    return result


def once_each(count):
    return Counter(range(count))


@pytest.mark.parametrize(("kind", "managed"), [("classic", False), ("quorum", True)])
def test_a_connection_lost_at_each_commit_repeats_nothing(vhost, kind, managed):
    vhost.work_queue(kind=kind)
    vhost.dead_letters([job(n, "mail" if n % 4 == 1 else "charge") for n in range(100)])
    options = {"actor_names": ["charge"], "batch_size": 5, "run_id": "r", **WORK, **(vhost.managed if managed else {})}
    for nth, cut in [(3, "after"), (3, "before"), (5, "after"), (4, "before"), (6, "after"), (6, "before")]:
        assert "was lost" in interrupted(vhost, nth, cut, **options)["msg"]
    result = vhost.ok("replay", **options)
    assert (result["run_replayed"], result["may_repeat"], result["uncertain"]) == (75, 0, 0)
    assert vhost.tally("work") == Counter(n for n in range(100) if n % 4 != 1)
    assert vhost.tally("work.XQ") == Counter(range(1, 100, 4))


@on("4")
def test_messages_that_are_all_alike_are_neither_lost_nor_repeated(vhost):
    vhost.work_queue()
    vhost.publish("work.XQ", [b"ping"] * 40)
    for nth in (2, 4, 3):
        interrupted(vhost, nth, "after", batch_size=6, **WORK, **vhost.managed)
    vhost.ok("replay", **WORK)
    assert vhost.depths("work", "work.XQ") == [40, 0]


@on("4")
def test_an_interrupted_flush_and_restore_repeat_nothing(vhost):
    vhost.work_queue()
    vhost.dead_letters(map(job, range(30)))
    flush = {"backup": True, "run_id": "f", "batch_size": 4, **WORK}
    interrupted(vhost, 5, "after", module="flush", **flush)
    vhost.ok("flush", **flush)
    interrupted(vhost, 4, "after", module="restore", run_id="f", batch_size=4)
    vhost.ok("restore", run_id="f")
    assert numbers(vhost.drain("work.XQ")) == list(range(30))


@pytest.mark.parametrize(("vhost", "kind"), [("3", "classic"), ("4", "quorum")], indirect=["vhost"])
def test_undoing_an_interrupted_flush_repeats_nothing(vhost, kind):
    vhost.work_queue(kind=kind)
    vhost.dead_letters(map(job, range(30)))
    flush = {"backup": True, "run_id": "f", "batch_size": 4, **WORK, **vhost.managed}
    interrupted(vhost, COPIES_OF_BATCH[2] + 1, "after", module="flush", **flush)  # It commits its run first.
    result = vhost.ok("restore", run_id="f", **vhost.managed)
    assert (result["restored"], result["remaining"], result["may_repeat"]) == (8, 0, 0)
    assert vhost.tally("work.XQ") == once_each(30)


def test_a_destination_that_goes_in_mid_run(vhost):
    vhost.work_queue()
    vhost.dead_letters(map(job, range(50)))
    arrived = Counter()

    def delete():
        arrived.update(vhost.tally("work"))
        vhost.channel.queue_delete("work")

    result = interrupted(vhost, COPIES_OF_BATCH[2], action=delete, batch_size=10, **WORK, **vhost.managed)
    assert "'work' does not exist" in result["msg"]
    assert (result["replayed"], result["remaining"]) == (10, 40)
    assert "no queue 'work'" in vhost.run("replay", **WORK)["msg"]
    assert arrived + vhost.tally("work.XQ") == once_each(50)


@pytest.mark.parametrize(
    ("kind", "limit"),
    [
        ("classic", {"max_length": 10, "overflow": "reject-publish"}),
        ("quorum", {"max_length": 10}),
        ("classic", {"max_length_bytes": 10 * len(job(10))}),
    ],
)
def test_a_length_limit_that_is_seen_is_kept(vhost, kind, limit):
    vhost.declare("work", kind)
    vhost.declare("work.XQ", kind)
    vhost.policy("^work$", **limit)
    vhost.publish("work.XQ", map(job, range(10, 60)))
    result = vhost.run("replay", backlog_timeout=0.1, **WORK, **vhost.managed)
    assert ("at its length limit" in result["msg"], result["replayed"], result["stopped"]) == (True, 10, "backlog")
    wait_for(lambda: vhost.depth("work.XQ") == 40)
    assert vhost.tally("work", "work.XQ") == Counter(range(10, 60))


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_full_destination_that_is_not_seen_loses_nothing(vhost, kind):
    vhost.declare("work", kind, max_length=10, overflow="reject-publish")
    vhost.declare("work.XQ", kind)
    vhost.publish("work.XQ", map(job, range(50)))
    result = vhost.run("replay", **WORK)
    assert ("most likely because it is full" in result["msg"], result["may_repeat"]) == (True, 0), result
    arrived = vhost.depth("work")
    assert result["replayed"] + result["uncertain"] == arrived
    wait_for(lambda: vhost.depth("work.XQ") == 50 - arrived)
    assert vhost.tally("work", "work.XQ") == once_each(50)


def test_a_full_quorum_queue_with_a_worker_loses_nothing(vhost):
    """A transaction would succeed here, and the queue would drop its messages."""
    vhost.declare("work", "quorum", max_length=10, overflow="reject-publish")
    vhost.declare("work.XQ")
    vhost.publish("work.XQ", map(job, range(100)))
    stuck = vhost.connect()
    stuck.basic_qos(0, 1, False)
    stuck.basic_consume("work", callback=lambda message: None)
    result = vhost.run("replay", **WORK)
    stuck.connection.close()
    assert ("because it is full" in result["msg"], result["may_repeat"], result["uncertain"]) == (True, 0, 0)
    wait_for(lambda: vhost.depths("work", "work.XQ") == [result["replayed"], 100 - result["replayed"]])
    assert vhost.tally("work", "work.XQ") == once_each(100)


@on("4")
def test_a_kill_at_the_commit_that_a_full_queue_refuses_loses_nothing(vhost):
    vhost.declare("work", max_length=10, overflow="reject-publish")
    vhost.declare("work.XQ")
    vhost.publish("work.XQ", map(job, range(20)))
    interrupted(vhost, COPIES_OF_BATCH[4], "after", **WORK)  # Of its 8 messages, 3 fit.
    assert vhost.tally("work") == once_each(10)

    result = vhost.ok("replay", **WORK)

    assert (result["replayed"], result["uncertain"], "set aside" in result["warnings"][0]) == (5, 8, True)
    assert vhost.ok("info", **WORK)["uncertain"] == 8
    assert vhost.ok("restore", run_id="uncertain")["restored"] == 8
    assert (numbers(vhost.drain("work.XQ")), numbers(vhost.drain("work"))) == (list(range(7, 15)), list(range(15, 20)))


@on("3")
def test_a_destination_that_pushes_messages_out_stops_the_replay(vhost):
    vhost.work_queue(max_length=10)
    vhost.publish("work.XQ", map(job, range(50)))
    assert "pushes its oldest messages out" in vhost.run("replay", **WORK)["msg"]
    assert vhost.tally("work", "work.XQ") == once_each(50)


def test_repeated_kills_never_use_up_a_delivery_limit(vhost):
    vhost.work_queue(kind="quorum", dead_arguments={"delivery_limit": 3})
    vhost.dead_letters(map(job, range(10)))
    for dummy in range(3):
        interrupted(vhost, COPIES_OF_BATCH[1], "before", **WORK, **vhost.managed)
    assert "the broker would drop them, so it took none" in vhost.run("replay", **WORK, **vhost.managed)["msg"]
    assert vhost.ok("replay", use_last_delivery=True, **WORK, **vhost.managed)["replayed"] == 10
    assert vhost.tally("work") == once_each(10)


@pytest.mark.disturbs_broker
def test_an_alarm_in_mid_run(vhost):
    vhost.work_queue()
    vhost.dead_letters(map(job, range(40)))
    vhost.work_queue("other")
    vhost.publish("other", [b"x"])
    vhost.disconnect()
    options = {"batch_size": 5, **WORK, **vhost.managed}
    with ExitStack() as stack:
        alarm = partial(stack.enter_context, vhost.node.alarm("disk"))
        result = interrupted(vhost, COPIES_OF_BATCH[2], action=alarm, timeout=2, **options)
        assert ("low on disk" in result["msg"], result["stopped"]) == (True, "alarm")
        assert vhost.ok("info", queues=["other"])["alarms"] == ["low on disk"]
        reader = vhost.new_user("management", write="")
        assert vhost.ok("info", url=reader, queues=["other"], **vhost.managed)["alarms"] == ["low on disk"]
        assert vhost.ok("flush", queues=["other"])["flushed_active"] == 1
        waiting = start_module("rabbitmq_replay", url=vhost.url, deadline=120, **options)
    assert finish_module(waiting)["failed"] is False
    assert vhost.tally("work", "work.XQ") == once_each(40)


@pytest.mark.disturbs_broker
def test_a_crash_between_the_two_commits_loses_nothing_and_is_told(vhost):
    vhost.work_queue()
    vhost.publish("work.XQ", map(job, range(40)))
    vhost.disconnect()
    options = {"batch_size": 5, **WORK, **vhost.managed}

    def crash():
        if vhost.node.version == "3":  # Or it may forget the queues of this test, which are seconds old.
            vhost.node.call("mnesia sync_log []")
        vhost.node.restart(crash=True)

    assert interrupted(vhost, COPIES_OF_BATCH[1] + 1, action=crash, timeout=240, **options)["failed"]
    result = vhost.ok("replay", **options)
    assert (result["may_repeat"], "has restarted" in str(result["warnings"])) == (5, True), str(result)
    assert vhost.tally("work") == once_each(40) + once_each(5)
