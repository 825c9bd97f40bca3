import pytest

from tests.support.rabbitmq import job, numbers, on
from tests.support.waiting import wait_for

WORK = {"queues": ["work"]}
ALL = ("work", "work.DQ", "work.XQ")


def fill(vhost, name="work", kind="classic"):
    vhost.work_queue(name, kind)
    vhost.declare(f"{name}.DQ", kind)
    vhost.dead_letters(map(job, range(4)), name)
    vhost.publish(name, [job(4), job(5, "mail")])
    vhost.publish(f"{name}.DQ", [job(6)], expiration="600000")


@on("3")
@pytest.mark.parametrize(
    ("target", "flushed", "left"),
    [("active-only", (3, 0), [0, 0, 4]), ("dead-only", (0, 4), [2, 1, 0]), ("all", (3, 4), [0, 0, 0])],
)
def test_each_target(vhost, target, flushed, left):
    fill(vhost)
    results = [vhost.ok("flush", check=check, target=target, **WORK) for check in (True, False, False)]
    assert [(r["flushed_active"], r["flushed_dead"]) for r in results] == [flushed, flushed, (0, 0)]
    assert ([r["changed"] for r in results], vhost.depths(*ALL)) == ([True, True, False], left)


@on("4")
def test_refusals_change_nothing_and_all_queues_spares_backups(vhost):
    fill(vhost)
    fill(vhost, "other")
    for options, message in [
        ({"target": "dead", **WORK}, "must be one of"),
        ({}, "No queue is named"),
        ({"all_queues": True}, "cannot list queues"),
        ({"queues": ["work", "wrok"], **vhost.managed}, "Did you mean 'work'"),
        ({"max_count": 6, **WORK}, "7 are selected"),
        ({"died_before": "1h", "target": "active-only", **WORK}, "select failed jobs"),
        ({"actor_names": [""], **WORK}, "empty string"),
    ]:
        assert message in vhost.run("flush", **options)["msg"]
    vhost.ok("flush", queues=["other"], target="dead-only", backup=True, run_id="kept")
    result = vhost.ok("flush", all_queues=True, **vhost.managed)
    assert (result["flushed_active"], result["flushed_dead"], vhost.ok("restore", run_id="kept")["restored"]) == (
        6,
        4,
        4,
    )


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_backup_and_restore(vhost, kind):
    fill(vhost, kind=kind)
    flush = {"backup": True, "run_id": "f", **WORK, **vhost.managed}
    assert vhost.ok("flush", **flush)["flushed_dead"] == 4
    vhost.publish("work", [job(7)])
    assert (vhost.ok("flush", **flush)["changed"], vhost.depths(*ALL)) == (False, [1, 0, 0])
    assert vhost.ok("info", **vhost.managed)["backups"] == ["f"]

    results = [vhost.ok("restore", check=check, run_id="f") for check in (True, False, False)]

    assert [(r["changed"], r["restored"]) for r in results] == [(True, 7), (True, 7), (False, 0)]
    active, (delayed,), dead = map(vhost.drain, ALL)
    assert (numbers(active), numbers(dead), delayed.expiration) == ([7, 4, 5], [0, 1, 2, 3], "600000")
    assert dead[0].headers["x-death"][0]["queue"] == "work"


@on("4")
def test_discarding_and_an_unknown_backup(vhost):
    fill(vhost)
    assert vhost.ok("flush", backup=True, run_id="f", actor_names=["mail"], **WORK)["flushed_active"] == 1
    assert [vhost.ok("restore", run_id="f", state="discarded")["discarded"] for dummy in range(2)] == [1, 0]
    assert "no backup or run 'g'" in vhost.run("restore", run_id="g")["msg"]
    assert vhost.depths(*ALL) == [1, 1, 4]


@on("3")
def test_what_workers_hold_is_reported(vhost):
    fill(vhost)
    channel = vhost.connect()
    channel.basic_qos(0, 1, False)
    channel.basic_consume("work", callback=lambda message: None)
    wait_for(lambda: vhost.ok("info", **WORK, **vhost.managed)["queues"]["work"]["held"] == 1)
    unseen = vhost.ok("flush", actor_names=["nobody"], **WORK)
    assert (unseen["held"], "may hold messages" in unseen["warnings"][0]) == (None, True)
    result = vhost.ok("flush", **WORK, **vhost.managed)
    assert (result["flushed_active"], result["held"], "hold 1 messages" in result["warnings"][0]) == (2, 1, True)
    channel.connection.close()


@on("4")
def test_a_shared_queue_keeps_the_dead_letters_of_others(vhost):
    for number, name in enumerate("ab"):
        vhost.work_queue(name, dead="dlq")
        vhost.dead_letters([job(number)], name, "dlq")
    result = vhost.ok("flush", dead_letters={"dlq": "a"})
    assert (result["flushed_dead"], result["excluded"], numbers(vhost.drain("dlq"))) == (1, {"other_queue": 1}, [1])


@on("4")
def test_a_time_of_death_spares_live_jobs_that_died_once(vhost):
    vhost.work_queue()
    vhost.dead_letters(map(job, range(3)))
    vhost.ok("replay", reset_retries=False, limit=2, **WORK)
    result = vhost.ok("flush", died_before="2100-01-01", **WORK)
    assert (result["flushed_active"], result["flushed_dead"], vhost.depths("work", "work.XQ")) == (0, 1, [2, 0])


@on("4")
@pytest.mark.parametrize(("dead", "managed"), [("work.XQ", False), ("work.dlq", False), ("graveyard", True)])
def test_a_dead_letter_queue_by_its_own_name(vhost, dead, managed):
    vhost.work_queue(dead=dead)
    vhost.dead_letters(map(job, range(3)), dead=dead)
    vhost.publish("work", [job(3)])
    options = {"queues": [dead], **(vhost.managed if managed else {})}
    result = vhost.ok("flush", target="dead-only", backup=True, **options)
    assert (result["flushed_dead"], vhost.depths("work", dead)) == (3, [1, 0])
    assert vhost.ok("restore", run_id=result["run_id"])["restored"] == 3
    assert (vhost.ok("replay", **options)["replayed"], vhost.depths("work", dead)) == (3, [4, 0])


@on("4")
def test_a_target_never_takes_the_other_kind(vhost):
    for name in ("payment", "payment.failed", "graveyard"):
        vhost.declare(name)
    vhost.publish("payment.failed", [b"an event"])
    vhost.publish("graveyard", [b"x"], application_headers={"NServiceBus.FailedQ": "payment"})
    assert not vhost.ok("flush", queues=["payment.failed"], target="dead-only", **vhost.managed)["changed"]
    assert vhost.ok("flush", all_queues=True, target="active-only", **vhost.managed)["flushed_active"] == 1
    assert vhost.depths("payment.failed", "graveyard") == [0, 1]


@on("4")
def test_a_resumed_flush_spares_jobs_that_have_come_since(vhost):
    vhost.work_queue()
    vhost.publish("work", map(job, range(20)))
    vhost.ok("flush", run_id="f", limit=5, **WORK)
    vhost.drain("work")
    vhost.publish("work", map(job, range(10)))
    assert ("may be new jobs" in vhost.run("flush", run_id="f", **WORK)["msg"], vhost.depth("work")) == (True, 10)
