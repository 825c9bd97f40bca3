"""Nothing is lost, whatever is cut, gone or restarted."""

from collections import Counter
from contextlib import ExitStack
from functools import partial

import pytest

from tests.support.ansible import finish_module, start_module
from tests.support.rabbitmq import VirtualHost, job, numbers, on
from tests.support.rabbitmq_node import Node
from tests.support.waiting import wait_for

WORK = {"queues": ["work"]}
INTENT, COPIES, OUTCOME, REMOVALS = 1, 2, 3, 4  # The commits of a replay's first batch.
EACH_STEP = [(nth, cut) for nth in (INTENT, COPIES, OUTCOME, REMOVALS) for cut in ("before", "after")]


def once_each(count):
    return Counter(range(count))


@pytest.mark.parametrize(
    ("vhost", "kind", "managed"),
    [("3", "classic", False), ("3", "quorum", True), ("4", "classic", True), ("4", "quorum", False)],
    indirect=["vhost"],
)
def test_a_connection_lost_at_each_commit_repeats_nothing(vhost, kind, managed):
    vhost.work_queue(kind=kind)
    vhost.dead_letters([job(n, "mail" if n % 4 == 1 else "charge") for n in range(100)])
    options = {"actor_names": ["charge"], "batch_size": 5, "run_id": "r", **WORK, **(vhost.managed if managed else {})}
    for nth, cut in EACH_STEP:
        assert "was lost" in vhost.interrupted("replay", nth, cut, **options)["msg"]
        if kind == "quorum":  # The next task first puts the queue in order, which takes commits too.
            vhost.ok("replay", **options, limit=0)
    result = vhost.ok("replay", **options)
    assert (result["run_replayed"], result["may_repeat"], vhost.ok("info", **WORK)["uncertain"]) == (75, 0, 0)
    assert vhost.tally("work") == Counter(n for n in range(100) if n % 4 != 1)
    assert vhost.tally("work.XQ") == Counter(range(1, 100, 4))
    assert vhost.ok("restore", run_id="r")["restored"] == 75


@on("4")
def test_messages_that_are_all_alike_are_neither_lost_nor_repeated(vhost):
    vhost.work_queue()
    vhost.publish("work.XQ", [b"ping"] * 60)
    for nth in (COPIES, REMOVALS, OUTCOME):
        vhost.interrupted("replay", nth, "after", batch_size=6, **WORK, **vhost.managed)
    vhost.ok("replay", **WORK)
    assert vhost.depths("work", "work.XQ") == [60, 0]


@pytest.mark.parametrize(("vhost", "kind"), [("3", "classic"), ("4", "quorum")], indirect=["vhost"])
def test_an_interrupted_flush_and_restore_repeat_nothing(vhost, kind):
    vhost.work_queue(kind=kind)
    vhost.dead_letters(map(job, range(30)))
    flush = {"backup": True, "run_id": "f", "batch_size": 4, **WORK, **vhost.managed}
    for nth in (1, 2, 5):  # A flush has no copies to commit.
        vhost.interrupted("flush", nth, "after", **flush)
    for nth in (COPIES, OUTCOME):
        vhost.interrupted("restore", nth, "after", run_id="f", batch_size=2, **vhost.managed)
    result = vhost.ok("restore", run_id="f", **vhost.managed)
    assert (result["remaining"], result["may_repeat"], result["uncertain"]) == (0, 0, 0)
    assert vhost.tally("work.XQ") == once_each(30)


def test_a_destination_that_goes_in_mid_run(vhost):
    vhost.work_queue()
    vhost.dead_letters(map(job, range(50)))
    arrived = Counter()

    def delete():
        arrived.update(vhost.tally("work"))
        vhost.channel.queue_delete("work")

    result = vhost.interrupted("replay", 4 + COPIES, action=delete, batch_size=10, **WORK, **vhost.managed)
    assert (result["failed"], result["replayed"]) == (True, 10)
    assert "no queue 'work'" in vhost.run("replay", **WORK)["msg"]
    assert arrived + vhost.tally("work.XQ") == once_each(50)


@on("4")
def test_a_kill_where_the_queue_may_have_been_full_sets_the_batch_aside(vhost):
    vhost.declare("work", max_length=10, overflow="reject-publish")
    vhost.declare("work.XQ")
    vhost.publish("work.XQ", map(job, range(20)))
    vhost.interrupted("replay", 4 * 4 + COPIES, "after", **WORK)  # Batches double, and 2 of this one's 8 fit.
    assert vhost.tally("work") == once_each(10)

    result = vhost.ok("replay", **WORK)

    assert (result["replayed"], result["uncertain"], "set aside" in result["warnings"][0]) == (4, 8, True)
    assert vhost.ok("info", **WORK)["uncertain"] == 8
    assert vhost.ok("restore", run_id="uncertain")["restored"] == 8
    assert (numbers(vhost.drain("work.XQ")), numbers(vhost.drain("work"))) == (list(range(8, 16)), list(range(16, 20)))
    assert vhost.ok("info", **WORK)["uncertain"] == 0


def test_repeated_kills_never_use_up_a_delivery_limit(vhost):
    vhost.work_queue(kind="quorum", dead_arguments={"delivery_limit": 3})
    vhost.dead_letters(map(job, range(10)))
    for dummy in range(3):
        vhost.interrupted("replay", INTENT, "before", **WORK, **vhost.managed)
    assert "the broker would drop them, so it took none" in vhost.run("replay", **WORK, **vhost.managed)["msg"]
    assert vhost.ok("replay", use_last_delivery=True, **WORK, **vhost.managed)["replayed"] == 10
    assert vhost.tally("work") == once_each(10)


@on("4")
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
        result = vhost.interrupted("replay", 4 + COPIES, action=alarm, timeout=2, **options)
        assert ("low on disk" in result["msg"], result["stopped"]) == (True, "alarm")
        assert vhost.ok("info", queues=["other"])["alarms"] == ["low on disk"]
        reader = vhost.new_user("management", write="")
        assert vhost.ok("info", url=reader, queues=["other"], **vhost.managed)["alarms"] == ["low on disk"]
        assert vhost.ok("flush", queues=["other"])["flushed_active"] == 1
        waiting = start_module("rabbitmq_replay", url=vhost.url, deadline=120, **options)
    assert finish_module(waiting)["failed"] is False
    assert vhost.tally("work", "work.XQ") == once_each(40)


@pytest.mark.parametrize("version", ["3", "4"], ids="rabbitmq-{}".format)
def test_after_a_crash_the_batch_under_way_is_set_aside(version):
    """On a new node, which like most brokers has never had a stream before the first replay."""
    with Node(version, name="crashing") as node, VirtualHost(node) as vhost:
        vhost.work_queue()
        vhost.publish("work.XQ", [b'{"args": [%d]}' % number for number in range(40)])
        vhost.disconnect()
        options = {"batch_size": 5, **WORK, **vhost.managed}

        def crash():
            if version == "3":  # Or it may forget the queues of this test, which are seconds old.
                node.call("mnesia sync_log []")
            node.restart(crash=True)

        assert vhost.interrupted("replay", 4 + OUTCOME, action=crash, timeout=240, **options)["failed"]
        result = vhost.ok("replay", **options)
        # The crash can bring the first batch back too.
        assert (result["uncertain"] in (5, 10), result["may_repeat"]) == (True, 0), str(result)
        assert vhost.tally("work") == once_each(40)


@on("4")
@pytest.mark.parametrize("commit", [1, 4, 6])
def test_a_dead_letter_queue_that_restarts_under_a_replay_repeats_nothing(vhost, commit):
    """It has again what the task had taken, also the batch that was read ahead. These jobs have no id to go by."""
    vhost.work_queue()
    vhost.publish("work.XQ", [b'{"args": [%d]}' % number for number in range(60)])
    options = {"queues": ["work"], "batch_size": 10, **vhost.managed}
    vhost.interrupted("replay", commit, action=lambda: vhost.node.restart_queue(vhost.name, "work.XQ"), **options)
    wait_for(lambda: not vhost.run("replay", **options)["failed"])
    assert vhost.tally("work") == dict.fromkeys(range(60), 1)
    assert vhost.depth("work.XQ") == 0
