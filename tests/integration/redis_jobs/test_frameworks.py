"""The real frameworks: their workers fail and run the jobs, and their own retries are the measure of ours."""

import re

import pytest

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
    assert (work["expires_at"] is None) == (name == "bullmq")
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
    assert task("replay")["excluded"]["waits_for_children"] >= 1
    assert [problem["kind"] for problem in task("info")["problems"]] == ["paused"]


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


def test_celery_is_counted_and_said_to_keep_no_failures(redis_server, task):
    App("celery", redis_server).run("enqueue", 3)
    found = task("info")
    assert pick(found["queues"]["work"], "framework", "active", "stalled", "dead") == ("celery", 3, 3, 0)
    assert "keeps no failed message" in found["unseen"][0]
    assert not task("replay")["changed"]


def test_what_celerys_dead_workers_hold_closes_the_gate(redis_server, task):
    app = App("celery", redis_server)
    app.run("enqueue", 1)
    held = app.run("take_and_die")
    (reading,) = read({"url": redis_server.url})
    assert (reading.queues["work"].active, len(reading.faults)) == (0, 1)
    assert held.strip() in reading.faults[0]
    with redis_server.client.pubsub() as worker:  # A live one listens for commands.
        worker.psubscribe("/0.celery.pidbox")
        worker.get_message(timeout=5)
        assert not task("info")["problems"]
