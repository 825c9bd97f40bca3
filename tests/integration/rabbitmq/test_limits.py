"""Length limits, TTLs and policies take nothing that a task has moved or kept."""

import threading
import time
from collections import Counter

import amqp
import pytest

from tests.support.rabbitmq import job, numbers, on
from tests.support.waiting import wait_for

WORK = {"queues": ["work"]}


def everything(vhost):
    """What is on the two queues, once all that was set aside is back."""
    found = vhost.tally("work", "work.XQ")
    vhost.ok("restore", run_id="uncertain", max_queue_depth=10, backlog_timeout=0, **vhost.managed)
    while more := vhost.tally("work", "work.XQ"):
        found += more
        vhost.run("restore", run_id="uncertain", max_queue_depth=10, backlog_timeout=0, **vhost.managed)
    return found


@pytest.mark.parametrize(
    ("kind", "limit", "fit"),
    [
        ("classic", {"max_length": 10, "overflow": "reject-publish"}, 10),
        ("quorum", {"max_length": 10}, 5),
        ("classic", {"max_length_bytes": 10 * len(job(10))}, 5),
    ],
)
def test_a_length_limit_that_is_seen_is_kept(vhost, kind, limit, fit):
    vhost.declare("work", kind)
    vhost.declare("work.XQ", kind)
    vhost.policy("^work$", **limit)
    vhost.publish("work.XQ", map(job, range(10, 60)))
    result = vhost.run("replay", backlog_timeout=0.1, **WORK, **vhost.managed)
    assert ("near its length limit" in result["msg"], result["stopped"]) == (True, "backlog")
    assert (result["replayed"], result["remaining"]) == (fit, 50 - fit)
    assert numbers(vhost.drain("work") + vhost.drain("work.XQ")) == list(range(10, 60))


@on("4")
@pytest.mark.parametrize("managed", [False, True])
def test_a_queue_that_drops_its_oldest_beside_a_worker_and_a_producer(vhost, managed):
    vhost.declare("work", max_length=20)
    vhost.declare("work.XQ")
    vhost.publish("work.XQ", map(job, range(150)))
    producer, ended, produced = vhost.connect(), threading.Event(), []

    def produce():
        while not ended.wait(0.05):
            produced.append(1000 + len(produced))
            producer.basic_publish(amqp.Message(job(produced[-1])), routing_key="work")

    with vhost.worker(handle=lambda message: time.sleep(0.005) or True) as seen:
        thread = threading.Thread(target=produce)
        thread.start()
        result = vhost.run("replay", **WORK, **(vhost.managed if managed else {}))
        ended.set()
        thread.join()
        wait_for(lambda: len(seen) >= 150 + len(produced))
    producer.connection.close()
    assert (result["replayed"], sorted(numbers(seen))) == (150, [*range(150), *produced])


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_what_a_queue_that_nobody_reads_pushes_out_unseen_is_set_aside(vhost, kind):
    vhost.declare("work", kind, max_length=10)
    vhost.declare("work.XQ")
    vhost.publish("work", map(job, range(100, 107)))
    vhost.publish("work.XQ", map(job, range(50)))
    result = vhost.run("replay", **WORK)
    assert ("drop its oldest" in result["msg"], result["replayed"], result["uncertain"]) == (True, 7, 4)
    assert everything(vhost) == Counter([*range(50), *range(100, 107)])


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_full_destination_that_is_not_seen_loses_nothing(vhost, kind):
    vhost.declare("work", kind, max_length=10, overflow="reject-publish")
    vhost.declare("work.XQ", kind)
    vhost.publish("work.XQ", map(job, range(50)))
    result = vhost.run("replay", **WORK)
    assert ("most likely because it is full" in result["msg"], result["may_repeat"]) == (True, 0), result
    assert result["replayed"] + result["uncertain"] == vhost.depth("work")
    assert vhost.tally("work", "work.XQ") == Counter(range(50))


@on("4")
@pytest.mark.parametrize("managed", [False, True])
def test_a_quorum_destination_that_is_full_of_held_dead_letters(vhost, managed):
    vhost.exchange("dlx", "direct")
    holding = {"dead_letter_exchange": "dlx", "dead_letter_strategy": "at-least-once", "overflow": "reject-publish"}
    vhost.declare("work", "quorum", **holding)
    vhost.publish("work", [b"x"] * 8)
    with vhost.worker(handle=lambda message: False) as seen:
        wait_for(lambda: len(seen) == 8)
    vhost.policy("^work$", max_length=5)
    vhost.declare("work.XQ", "quorum", delivery_limit=1)
    vhost.publish("work.XQ", map(job, range(50)))
    for dummy in range(3):
        result = vhost.run("replay", **WORK, **(vhost.managed if managed else {}))
        assert ("because it is full" in result["msg"], result["replayed"], result["remaining"]) == (True, 0, 50)
    assert numbers(vhost.drain("work.XQ")) == list(range(50))


@on("4")
def test_a_full_queue_does_not_hold_up_the_others(vhost):
    vhost.work_queue("full", dead="dlq", max_length=2, overflow="reject-publish")
    vhost.work_queue("free", dead="dlq")
    for number in range(6):
        vhost.dead_letters([job(number)], "free" if number > 3 else "full", "dlq")
    result = vhost.run("replay", dead_letters={"dlq": ["full", "free"]}, backlog_timeout=0, **vhost.managed)
    assert (result["failed"], result["replayed"], result["excluded"]) == (True, 4, {"queue_full": 2})
    assert [numbers(vhost.drain(name)) for name in ("full", "free", "dlq")] == [[0, 1], [4, 5], [2, 3]]


@on("4")
@pytest.mark.parametrize(
    "policy", [{"message_ttl": 300}, {"expires": 1000}, {"max_length": 1}, {"max_length_bytes": 1}]
)
def test_runs_notes_and_backups_outlast_a_policy_for_every_queue(vhost, policy):
    vhost.policy(".*", **policy)
    vhost.policy("^work", "own", 1, max_length=1_000_000)
    vhost.work_queue()
    vhost.dead_letters(map(job, range(30)))
    vhost.interrupted("replay", 2, "after", batch_size=10, **WORK, **vhost.managed)
    flush = {"backup": True, "run_id": "f", "target": "dead-only", **WORK, **vhost.managed}
    time.sleep(1.2)
    assert vhost.ok("flush", **flush)["flushed_dead"] == 20
    vhost.publish("work.XQ", map(job, range(30, 37)))
    time.sleep(1.2)
    assert vhost.ok("flush", **flush)["changed"] is False
    assert vhost.ok("restore", run_id="f", **vhost.managed)["restored"] == 20
    assert vhost.tally("work", "work.XQ") == Counter(range(37))


@on("4")
def test_a_backup_that_a_policy_could_cut_is_refused(vhost):
    vhost.policy("^outage", max_length_bytes=1000, stream_max_segment_size_bytes=1000)
    vhost.work_queue()
    vhost.dead_letters(map(job, range(30)))
    assert "Keep such policies away" in vhost.run("replay", **WORK, **vhost.managed)["msg"]
    assert vhost.depths("work", "work.XQ") == [0, 30]


@on("4")
def test_a_replays_backup_is_restored_in_part_and_deleted_when_its_time_has_passed(vhost):
    vhost.work_queue()
    vhost.dead_letters([job(n, "mail" if n % 2 else "charge") for n in range(6)])
    first = vhost.ok("replay", keep_for="0s", **WORK)
    vhost.drain("work")
    assert (first["backup"], vhost.ok("info", **WORK)["backups"]) == ("kept", [first["run_id"]])
    assert vhost.ok("restore", run_id=first["run_id"], actor_names=["mail"])["restored"] == 3

    second = vhost.ok("replay", **WORK)

    assert (numbers(vhost.drain("work")), vhost.ok("info", **WORK)["backups"]) == ([1, 3, 5], [second["run_id"]])
    assert "keep_for has passed" in vhost.run("restore", run_id=first["run_id"])["msg"]


@on("4")
def test_a_queue_far_below_its_limit_in_bytes_takes_more(vhost):
    vhost.work_queue(max_length_bytes=10**9)
    vhost.dead_letters(map(job, range(10)))
    vhost.publish("work", [b"x"] * 3)
    assert vhost.ok("replay", **WORK, **vhost.managed)["replayed"] == 10
