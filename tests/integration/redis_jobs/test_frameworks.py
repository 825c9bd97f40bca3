"""The real frameworks: their workers fail and run the jobs, and their own retries are the measure of ours."""

import json
import re
import socket
import time

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._redis_jobs.frameworks import installation
from ansible_collections.outage.recovery.plugins.module_utils._redis_jobs.server import Server
from ansible_collections.outage.recovery.plugins.module_utils._survey.redis import read
from tests.contract.rig import pick
from tests.support.ansible import start_module
from tests.support.redis_apps import App
from tests.support.waiting import wait_for

JOBS = 8
TIME_OR_ID = re.compile(rb'(?<="enqueued_at":)\d{10}\.\d+|^\d{4}-[\d-]+T[\d:.]+Z$|(?<="redis_message_id":")[^"]+')


def wait_for_failures(app, task, count):
    wait_for(lambda: task("info", framework=app.name)["failed_jobs"] == count)


def saved(server):
    """A function that puts the database back as it is now."""
    client = server.client
    keys = [(key, max(0, client.pttl(key)), client.dump(key)) for key in client.scan_iter()]
    return lambda: [client.flushall(), *(client.restore(*key) for key in keys if key[2])]


def comparable(server):
    """Every key, with its lifetime in hours, and without the times and ids that a retry makes up."""

    def plain(value):
        if isinstance(value, dict):
            return {key: plain(one) for key, one in value.items() if key != b"version"}
        if isinstance(value, list):
            return [plain(one) for one in value]
        return TIME_OR_ID.sub(b"", value) if isinstance(value, bytes) else value

    contents = server.contents()
    if messages := contents.pop("dramatiq:work.msgs", None):
        contents["dramatiq:work"] = [messages.pop(one) for one in contents["dramatiq:work"]] + list(messages)
    contents.pop("dramatiq:__heartbeats__", None)
    return {key: (plain(value), round(server.client.ttl(key) / 3600)) for key, value in contents.items()}


def assert_same_as_its_own_retry(app, server, task, *ids):
    put_back = saved(server)
    app.run("retry", *ids)
    theirs = comparable(server)
    if app.name == "rq":  # It starts a job's `ttl` of an hour again. We leave the job its year among the failures.
        theirs = {key: (value, 365 * 24 if hours == 1 else hours) for key, (value, hours) in theirs.items()}
    put_back()
    # Without a filter, some frameworks' jobs are read only by the script.
    for filters in ({"message_ids": list(ids)},) if ids else ({}, {"search": "zoë"}):
        assert task("replay", **filters)["changed"]
        assert comparable(server) == theirs
        put_back()


@pytest.mark.parametrize("name", ["sidekiq", "bullmq", "rq", "dramatiq"])
def test_from_the_failures_of_a_real_worker_to_their_success(name, redis_server, task):
    app, client = App(name, redis_server), redis_server.client
    app.run("enqueue", JOBS)
    assert pick(task("info")["queues"]["work"], "framework", "active", "stalled") == (name, JOBS, JOBS)
    client.set("test:broken", 1)
    with app.worker():
        wait_for_failures(app, task, JOBS)
        wait_for(lambda: task("info")["queues"]["work"]["consumers"] != 0)

    found = task("info")
    work = found["queues"]["work"]
    assert (list(found["queues"]), found["unknown"], work["replayable"]) == (["work"], [], JOBS)
    assert work["expires_at"] is not None
    causes = {re.sub(r"RuntimeError: | \(at .*", "", cause["cause"]): cause for cause in work["causes"]}
    assert {text: cause["count"] for text, cause in causes.items()} == {"Timeout after <n> s": 4, "No such user <n>": 4}
    if name == "rq":
        assert task("info", search="beyond the description")["failed_jobs"] == JOBS

    assert_same_as_its_own_retry(app, redis_server, task)

    before = comparable(redis_server)
    assert task("flush", run_id="f")["flushed_dead"] == JOBS
    assert "Timeout" not in str(redis_server.contents()).replace(str(before.get("bull:work:events", [""])[0]), "")
    assert {client.ttl(key) for key in client.scan_iter("outage.recovery:*")} == {-1}
    assert task("restore", run_id="f")["restored"] == JOBS
    assert comparable(redis_server) == before

    client.delete("test:broken")
    by_cause = {"run_id": "r", "cause_ids": [causes["Timeout after <n> s"]["id"]]}
    with app.worker():
        killed = start_module("jobs_replay", url=redis_server.url, all_queues=True, rate=0.01, **by_cause)
        wait_for(app.ran)
        killed.kill()
        killed.communicate()
        result = task("replay", **by_cause, canary=1, canary_settle=0.2)
        assert pick(result, "replayed", "run_replayed", "canary") == (3, 4, "passed")
        wait_for(lambda: (fates := task.fates(result["receipt"])).succeeded + fates.consumed == 3)
        wait_for(lambda: len(app.ran()) >= 4)
    assert (app.ran(), task("info")["failed_jobs"]) == ([0, 2, 4, 6], 4)


def test_a_dead_sidekiq_process_hides_only_what_it_took_after_the_replay(redis_server, task):
    app, client = App("sidekiq", redis_server), redis_server.client
    app.run("enqueue", 1)
    client.set("test:broken", 1)
    with app.worker():
        wait_for_failures(app, task, 1)
        wait_for(lambda: client.scard("processes"))
    client.delete("test:broken", "processes")
    (payload,) = client.zrange("dead", 0, -1)
    receipt = task("replay")["receipt"]
    with app.worker():
        wait_for(lambda: app.ran() and task.fates(receipt).consumed == 1)
        client.sadd("processes", "gone")
        client.hset("gone", "info", "{}")
        client.expire("gone", 20)
        for seconds, expected in ((-60, (1, 0)), (1, (0, 1))):
            work = {"queue": "work", "payload": payload.decode(), "run_at": int(time.time()) + seconds}
            client.hset("gone:workers", "thread", json.dumps(work))
            fates = task.fates(receipt)
            assert (fates.consumed, fates.unknown) == expected


def test_a_bullmq_job_expires_by_its_own_age(redis_server, task):
    app = App("bullmq", redis_server)
    app.run("enqueue", 3)
    redis_server.client.set("test:broken", 1)
    with app.worker():
        wait_for_failures(app, task, 3)
    failed_at = int(redis_server.client.hget("bull:work:3", "finishedOn")) // 1000
    assert task("info")["queues"]["work"]["expires_at"] == time.strftime("%FT%TZ", time.gmtime(failed_at + 86400))


def test_bullmq_flows_and_a_paused_queue(redis_server, task):
    app = App("bullmq", redis_server)
    app.run("flows")
    redis_server.client.set("test:broken", 1)
    with app.worker():
        wait_for_failures(app, task, 5)  # Three children, and the two parents that did not wait for them.
    for check in (True, False):
        flushed = task("flush", run_id="f", check=check)
        assert pick(flushed, "flushed_dead", "excluded") == (4, {"parent_waits": 1})
    task("restore", run_id="f")
    app.run("pause")
    assert_same_as_its_own_retry(app, redis_server, task, "j101", "j201", "j301")
    for check in (True, False):
        assert task("replay", message_ids=["j200"], check=check)["excluded"] == {"waits_for_children": 1}
    assert pick(task("replay"), "replayed", "excluded") == (3, {"waits_for_children": 2})
    assert [problem["kind"] for problem in task("info")["problems"]] == ["paused"]


@pytest.mark.parametrize("parent", [200, 300])
def test_a_bullmq_parent_that_failed_long_ago_is_left_too(redis_server, task, parent):
    """Such jobs are taken unread, and the script looks for children only if the keys have shown a parent."""
    app, client = App("bullmq", redis_server), redis_server.client
    app.run("flows", parent)
    client.set("test:broken", 1)
    with app.worker():
        wait_for_failures(app, task, 2)
    for job in (parent, parent + 1):
        client.zincrby("bull:work:failed", -3600_000, f"j{job}")
    assert pick(task("replay", framework="bullmq"), "replayed", "excluded") == (1, {"waits_for_children": 1})


@pytest.mark.parametrize("filters", [{}, {"message_ids": ["j300"]}], ids=["in Lua", "in Python"])
def test_a_bullmq_parent_does_not_wait_for_an_ignored_child_that_is_gone(redis_server, task, filters):
    app, client = App("bullmq", redis_server), redis_server.client
    app.run("flows", 300)
    client.set("test:broken", 1)
    with app.worker():
        wait_for_failures(app, task, 2)
    client.zincrby("bull:work:failed", -3600_000, "j300")
    assert task("flush", message_ids=["j301"])["flushed_dead"] == 1
    assert pick(task("replay", framework="bullmq", **filters), "replayed", "excluded") == (1, {})


@pytest.mark.parametrize("name", ["sidekiq", "bullmq", "rq", "dramatiq"])
def test_the_job_of_a_killed_worker_is_named(name, redis_server, task):
    app, client = App(name, redis_server), redis_server.client
    client.set("test:slow", 1)
    app.run("enqueue", 1)
    with app.worker():
        wait_for(lambda: task("info")["queues"]["work"]["held"] == 1)
        assert pick(task("info")["queues"]["work"], "consumers", "orphaned") == (1, 0)
    # As if a minute had nearly passed, or for RQ and Dramatiq fully.
    for process in client.smembers("processes"):
        client.expire(process, 20)
    client.delete("bull:work:1:lock")
    for worker in client.smembers("rq:workers"):
        client.hset(worker, "last_heartbeat", "2020-01-01T00:00:00.0Z")
    for worker in client.zrange("dramatiq:__heartbeats__", 0, -1):
        client.zincrby("dramatiq:__heartbeats__", -61000, worker)
    found = wait_for(lambda: (found := task("info"))["queues"]["work"]["consumers"] == 0 and found)
    assert pick(found["queues"]["work"], "held", "orphaned") == (0, 1)
    (problem,) = found["problems"]
    job_id = re.search("'work': '(.+?)'", problem["detail"])[1]
    assert (len(job_id) > 20 and job_id in str(redis_server.contents())) or client.exists(f"bull:work:{job_id}")


def test_what_a_dead_rq_worker_left_closes_the_gate_beside_a_new_worker(redis_server):
    app, client = App("rq", redis_server), redis_server.client
    app.run("enqueue", 1)
    with app.worker():
        wait_for(lambda: client.llen("test:ran"))  # It has cleaned up, and will not do that again for minutes.
        client.hset("rq:job:left", "status", "started")
        client.zadd("rq:wip:work", {"left": 1})
        (fault,) = read({"url": redis_server.url})[0].faults
    assert "A dead worker left 1 jobs of the queue 'work': 'left'" in fault


def test_the_lock_of_a_killed_bullmq_worker_is_no_sign_of_life(redis_server, task):
    app = App("bullmq", redis_server)
    redis_server.client.set("test:slow", 1)
    app.run("enqueue", 3)
    with app.worker():
        wait_for(lambda: task("info")["queues"]["work"]["held"] == 1)
    (lock,) = redis_server.client.keys("bull:work:*:lock")
    redis_server.client.persist(lock)
    wait_for(lambda: task("info")["queues"]["work"]["consumers"] == 0)
    assert pick(task("info")["queues"]["work"], "stalled", "held", "orphaned") == (2, 0, 1)


@pytest.mark.parametrize("options", [{}, {"priority": 1}, {"delay": 1}])
def test_any_bullmq_job_gets_the_time_of_stalled_after(redis_server, task, options):
    App("bullmq", redis_server).run("add", json.dumps(options))
    wait_for(lambda: task("info")["queues"]["work"]["stalled"] == 1)
    assert task("info", stalled_after="30m")["queues"]["work"]["stalled"] == 0


@pytest.mark.parametrize("keeps", [2, {"count": 2}])
def test_a_restore_lets_bullmq_erase_no_job_by_its_count(redis_server, task, keeps):
    app, client = App("bullmq", redis_server), redis_server.client
    client.set("test:broken", 1)

    def fail(count):
        for dummy in range(count):
            app.run("add", json.dumps({"removeOnFail": keeps}))
        wait_for(lambda: client.zcard("bull:work:failed") == count)

    with app.worker():
        fail(2)
        assert [problem["kind"] for problem in task("info")["problems"]] == ["nearly_full"]
        task("flush", run_id="f")
        fail(1)
    assert task("info")["problems"] == []
    assert pick(task("restore", run_id="f", check=True), "restored", "excluded") == (1, {"dead_set_full": 1})
    assert "1 jobs could not be restored" in task.error("restore", run_id="f")
    assert client.zcard("bull:work:failed") == 2


def test_celery_is_counted_and_said_to_keep_no_failures(redis_server, task):
    App("celery", redis_server).run("enqueue", 3)
    found = task("info")
    assert pick(found["queues"]["work"], "framework", "active", "stalled", "dead") == ("celery", 3, 3, 0)
    assert "keeps no failed message" in found["unseen"][0]
    assert not task("replay")["changed"]


def age_what_celery_holds(client):
    """The clients of a test all start within seconds of one another, so their idle times would fit it."""
    for tag in client.zrange("unacked_index", 0, -1):
        client.zincrby("unacked_index", -30, tag)


def test_only_a_celery_worker_that_takes_from_a_queue_counts_for_it(redis_server, task, monkeypatch):
    app, client = App("celery", redis_server), redis_server.client
    clients = Server.clients
    monkeypatch.setattr(installation, "_LONGEST_POLL", 0.1)

    def an_hour_later(connection):
        return {**connection, "idle": str(int(connection["idle"]) + 3600)}

    def stalled(**options):
        return {name: queue["stalled"] for name, queue in task("info", **options)["queues"].items()}

    client.set("test:slow", 1)
    app.run("enqueue", 5)
    app.run("enqueue", 1, "other")
    with app.worker("monitor"), socket.create_connection(("127.0.0.1", redis_server.port)) as stranger:
        stranger.sendall(b"BRPOP mine 0\r\n")
        wait_for(client.pubsub_numpat)
        assert stalled() == {"work": 5, "other": 1}
        with app.worker():  # It runs one job for ever, and holds two more.
            wait_for(lambda: task("info")["queues"]["work"]["active"] == 2)
            assert stalled() == {"work": 0, "other": 1}
            with monkeypatch.context() as patch:
                patch.setattr(Server, "clients", lambda server: list(map(an_hour_later, clients(server))))
                patch.setattr(Server, "now", lambda server: time.time() + 3600)
                assert stalled() == {"work": 0, "other": 1}
            assert [problem["kind"] for problem in task("info")["problems"]] == ["no_consumer"]
        age_what_celery_holds(client)
        wait_for(lambda: client.pubsub_numpat() == 1)
        assert (stalled(), stalled(stalled_after="1h")) == ({"work": 2, "other": 1}, {"work": 0, "other": 1})


def test_what_celerys_dead_workers_hold_closes_the_gate(redis_server, task):
    app, client = App("celery", redis_server), redis_server.client
    client.set("test:slow", 1)
    app.run("enqueue", 2)
    with app.worker():  # It has room for one more.
        wait_for(lambda: client.hlen("unacked") == 1 and not task("info")["queues"]["work"]["active"])
        assert not task("info")["problems"]
    age_what_celery_holds(client)
    (held,) = (json.loads(text)[0]["headers"]["id"] for text in client.hvals("unacked"))
    with app.worker("monitor"):
        wait_for(lambda: client.pubsub_numpat() == 1)
        (fault,) = wait_for(lambda: read({"url": redis_server.url})[0].faults)
    assert held in fault


def test_a_celery_worker_that_is_busy_with_retries_is_alive(redis_server, task):
    """It stops asking for messages when they come due, which is some time after it took them."""
    app, client = App("celery", redis_server), redis_server.client
    client.set("test:slow", 1)

    def has_stopped_asking():
        return any(
            one["cmd"] == "brpop" and int(one["idle"]) >= 1 and "b" not in one["flags"] for one in client.client_list()
        )

    with app.worker():
        wait_for(client.pubsub_numpat)
        app.run("retry", 6)
        wait_for(lambda: client.hlen("unacked") == 5 and has_stopped_asking())
        assert task("info")["problems"] == []
        app.run("enqueue", 1)
        assert pick(task("info")["queues"]["work"], "active", "stalled") == (1, 0)


def test_an_rq_job_that_others_depend_on_is_not_flushed_and_its_loss_closes_the_gate(redis_server, task):
    app, client = App("rq", redis_server), redis_server.client
    app.run("enqueue", 2)
    needed, dependant = client.lindex("rq:queue:work", 0).decode(), app.run("depend").strip()
    client.set("test:broken", 1)
    with app.worker():
        wait_for_failures(app, task, 2)
    put_back = saved(redis_server)
    assert pick(task("info"), "problems", "failed_jobs") == ([], 2)
    for check in (True, False):
        assert pick(task("flush", check=check), "flushed_dead", "excluded") == (1, {"dependants_wait": 1})
    app.run("cancel", dependant)
    assert (task("flush")["flushed_dead"], task("info")["problems"]) == (1, [])

    put_back()
    client.delete(f"rq:job:{needed}")  # As when its failure_ttl has passed.
    (fault,) = read({"url": redis_server.url})[0].faults
    assert ("will never run" in fault, dependant in fault) == (True, True)

    put_back()
    client.delete("test:broken")
    task("replay")
    with app.worker():
        wait_for(lambda: app.ran() == [0, 1, 100])
