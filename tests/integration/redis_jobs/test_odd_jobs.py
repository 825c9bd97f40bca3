"""Jobs and keys that are unusual, damaged or many."""

import json
import random
import time
from types import SimpleNamespace

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._jobs_options import JobServer
from ansible_collections.outage.recovery.plugins.module_utils._redis_jobs.frameworks.json_fields import (
    with_present_field,
)
from ansible_collections.outage.recovery.plugins.module_utils._redis_jobs.moving import mover
from ansible_collections.outage.recovery.plugins.module_utils._redis_jobs.server import Server
from ansible_collections.outage.recovery.plugins.module_utils._redis_jobs.walk import Walk
from tests.contract.rig import Job, jobs, pick
from tests.support.redis_jobs import FRAMEWORKS, BullmqJobs, DramatiqJobs, RqJobs, SidekiqJobs

DAY = 86400
SETS = {"sidekiq": "dead", "bullmq": "bull:work:failed", "rq": "rq:failed:work", "dramatiq": "dramatiq:work.XQ"}


def store_of(kind, server, failed=()):
    store = kind(server.client)
    store.declare("work")
    store.add_failed(failed)
    return store


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_what_cannot_be_read_is_counted_and_left_and_can_be_flushed(name, redis_server, task):
    store = store_of(FRAMEWORKS[name], redis_server, jobs(2))
    junk = {b"\xff\x00 not a job": 1, b"meta": 2, b'{"queue": "\\ud800", "jid": 1}': 3}
    redis_server.client.zadd(SETS[name], junk)
    found = task("info", samples=9, payloads=True)
    assert (found["failed_jobs"], sum(queue["replayable"] for queue in found["queues"].values())) == (5, 2)
    for check in (True, False):
        assert pick(task("replay", check=check), "replayed", "excluded") == (2, {"unreadable": 3})
    assert len(store.live_calls("work")) == 2
    before = redis_server.contents()
    assert task("flush", run_id="f")["flushed_dead"] == 3
    assert redis_server.contents() == {key: value for key, value in before.items() if key != SETS[name]}
    task("restore", run_id="f")
    assert redis_server.contents() == before


def test_a_job_that_stays_does_not_hold_up_old_bullmq_jobs(redis_server, task):
    store = store_of(BullmqJobs, redis_server, [Job(n, failed_ago=5000 - n) for n in range(9)])
    redis_server.client.delete("bull:work:job-4")
    result = task("replay", batch_size=3)
    assert pick(result, "found", "replayed", "excluded", "remaining") == (9, 8, {"unreadable": 1}, 0)
    assert [number for number, data in store.live_calls("work")] == [8, 7, 6, 5, 3, 2, 1, 0]
    assert task.fates(result["receipt"]).waiting == 8


def test_a_queue_that_only_dead_jobs_name_is_told_from_its_namesake(redis_server, task):
    for kind in (SidekiqJobs, RqJobs):
        store_of(kind, redis_server, jobs(2))
    redis_server.client.delete("queues")
    assert sorted(task("info")["queues"]) == ["rq:work", "sidekiq:work"]


def test_a_key_of_the_wrong_type_holds_up_only_its_queue(redis_server, task):
    store = store_of(SidekiqJobs, redis_server, [Job(0, queue="other"), Job(1)])
    redis_server.client.set("queue:other", "text")
    assert "another type" in task("info")["unknown"][0]
    assert pick(task("replay"), "replayed", "excluded") == (1, {"wrong_type": 1})
    assert store.failed("other") == [0]


@pytest.mark.parametrize("version", ["bullmq:7.0.0", "bullmq-pro:7.1.0", None])
def test_an_unknown_version_of_bullmq_is_never_written(redis_server, task, version):
    store_of(BullmqJobs, redis_server, jobs(2))
    redis_server.client.set("bull:work:id", 2)
    redis_server.client.delete("bull:work:meta")
    if version:
        redis_server.client.hset("bull:work:meta", "version", version)
    before, found = redis_server.contents(), task("info")
    assert (found["failed_jobs"], "other than 5 and 6" in found["unknown"][0]) == (2, True)
    assert task("replay")["excluded"] == task("flush")["excluded"] == {"unknown_layout": 2}
    assert redis_server.contents() == before


def test_frameworks_and_prefixes_side_by_side(redis_server, task):
    client = redis_server.client
    for kind in FRAMEWORKS.values():
        store_of(kind, redis_server, jobs(1))
    for key in client.keys("bull:*"):
        client.copy(key, b"{app}:eu[1]" + key.removeprefix(b"bull"))
    for key in ("dead", "queues"):
        client.copy(key, f"shop:{key}")
    prefixed = ["bullmq:bull:work", "bullmq:{app}:eu[1]:work", "sidekiq::work", "sidekiq:shop:work"]
    assert sorted(task("info")["queues"]) == sorted([*prefixed, "dramatiq:work", "rq:work"])
    assert list(task("info", prefix="{app}:eu[1]")["queues"]) == ["work"]
    assert "destination cannot be used here" in task.error("replay", destination="other")
    assert task("replay", queues=["sidekiq:shop:work", "rq:work"])["replayed"] == 2
    assert (client.llen("shop:queue:work"), client.llen("queue:work")) == (1, 0)
    assert task("replay", queues=["work"])["replayed"] == 4


def test_a_misspelt_queue(redis_server, task):
    store_of(SidekiqJobs, redis_server, [Job(0, queue="unlisted")])
    assert "no queue 'wrok'" in task.error("replay", queues=["wrok"])
    assert "no queue 'wrok'" in task("info", queues=["wrok"])["unknown"][0]
    assert task("replay", destination="wrok")["excluded"] == {"no_queue": 1}
    assert task("replay", queues=["unlisted"])["replayed"] == 1


def test_sidekiq_8_keeps_its_milliseconds_and_every_other_byte(redis_server, task):
    start = '{"class":"Wrapper","wrapped":"Mail","queue":"work","jid":"a","args":[1.10,"\\u00e9",{"enqueued_at":1}],'
    redis_server.client.zadd("dead", {start + '"enqueued_at":1700000000000,"retry_count":25}': 1})
    assert task("replay", actor_names=["Mail"])["replayed"] == 1
    text = redis_server.client.lindex("queue:work", 0).decode()
    moment = json.loads(text)["enqueued_at"]
    assert (text, round(moment / 1000 - time.time(), -2)) == (f'{start}"enqueued_at":{moment},"retry_count":24}}', 0)


@pytest.mark.parametrize(
    "text", ['{"n":1}', '{ "n" : 1 }', '{"n": 1}', '{"a":{"n":3},"n":1}', '{"a":"n","n":1}', '{"a":"\\"n\\":3","n":1}']
)
def test_only_the_objects_own_field_is_set(text):
    assert with_present_field(text, "n", "2") == text.replace("1", "2")


def test_reset_retries(redis_server, task):
    client = redis_server.client
    for kind in FRAMEWORKS.values():
        store_of(kind, redis_server, jobs(1))
    assert "RQ does not keep" in task.error("replay", reset_retries=True)
    task("replay", queues=["sidekiq:work", "bullmq:work", "dramatiq:work"], reset_retries=True)
    assert "retry_count" not in json.loads(client.lindex("queue:work", 0))
    assert client.hmget("bull:work:job-0", "atm", "ats") == [None, None]
    assert json.loads(client.hvals("dramatiq:work.msgs")[0])["options"]["retries"] == 0


def test_jobs_that_wait_for_an_automatic_retry(redis_server, task):
    store = store_of(SidekiqJobs, redis_server, jobs(2))
    receipt = task("replay")["receipt"]
    redis_server.client.zadd("retry", {redis_server.client.rpop("queue:work"): time.time() + 60})
    redis_server.client.zadd("schedule", {store.text(Job(5)): 1})
    assert pick(task("info")["queues"]["work"], "active", "delayed", "stalled") == (1, 2, 2)
    assert task("info", stalled_after="1h")["queues"]["work"]["stalled"] == 0
    assert pick(vars(task.fates(receipt)), "failed_again", "retrying", "waiting") == (1, 1, 1)
    redis_server.client.delete("queue:work")
    assert task.fates(receipt).unknown == 1


def test_no_restore_pushes_a_job_out_of_sidekiqs_dead_set(redis_server, task):
    store = store_of(SidekiqJobs, redis_server, jobs(3))
    task("flush", run_id="f")
    redis_server.client.zadd("dead", {store.text(job): time.time() for job in jobs(3, 10001)})
    found = task("info", scan_limit=5)
    assert (found["failed_jobs"], "keeps only 10,000" in found["problems"][0]["detail"]) == (9998, True)
    for check in (True, False):
        assert pick(task.attempt("restore", run_id="f", check=check), "restored", "excluded") == (
            1,
            {"dead_set_full": 2},
        )
    assert redis_server.client.zcard("dead") == 9999


def test_rq_jobs_that_must_not_simply_be_pushed(redis_server, task):
    store, client = store_of(RqJobs, redis_server, jobs(3)), redis_server.client
    store.add_live(Job(0))
    client.hset("rq:job:job-1", "rate_limit_key", "api")
    client.expire("rq:job:job-2", 5)
    for check in (True, False):
        assert task("replay", check=check)["excluded"] == {"queued_again": 1, "needs_application": 1}
    assert client.ttl("rq:job:job-2") == -1
    task("flush", backup=False)
    assert ([number for number, data in store.live_calls("work")], store.failed("work")) == ([0, 2], [])


def test_a_job_that_fails_again_with_a_lower_score_is_not_replayed_twice(redis_server, task):
    store = store_of(BullmqJobs, redis_server, [Job(0), Job(1, failed_ago=-3600)])  # A worker's clock is ahead.
    assert task("replay", run_id="r", limit=1)["replayed"] == 1
    store.work("work", succeeds=False)
    assert (task("replay", run_id="r")["replayed"], store.failed("work")) == (1, [0])


def test_a_restore_overwrites_no_job(redis_server, task):
    store = store_of(BullmqJobs, redis_server, jobs(2))
    task("flush", run_id="f")
    store.add_live(Job(0, data={"new": True}))
    for check in (True, False):
        assert pick(task.attempt("restore", run_id="f", check=check), "restored", "excluded") == (1, {"id_in_use": 1})
    assert (store.live_calls("work"), task("info")["backups"]) == ([(0, {"new": True})], ["f"])


@pytest.mark.parametrize(("kind", "days"), [(DramatiqJobs, 8), (RqJobs, 400), (SidekiqJobs, 200)])
def test_time_in_a_backup_does_not_make_a_job_expire(redis_server, task, monkeypatch, kind, days):
    store = store_of(kind, redis_server, jobs(1, failed_ago=days * DAY))
    monkeypatch.setattr(Server, "now", lambda server: time.time() - (days - 1) * DAY)
    task("flush", run_id="f")
    monkeypatch.undo()
    task("restore", run_id="f")
    assert store.failed("work") == [0]
    assert task("info")["queues"]["work"]["expires_at"] > time.strftime("%Y-%m-%d", time.gmtime(time.time() + 5 * DAY))


def test_a_walk_gives_each_member_once_while_others_change_the_set(redis_server):
    client, luck, seen = redis_server.client, random.Random(1), []
    staying = [f"stays-{n}" for n in range(3000)]
    client.zadd("set", {name: luck.randrange(3) for name in staying})
    server = Server(JobServer(url=redis_server.url))
    for page in Walk(server, "set"):
        seen += [member for member, score in page if member.startswith("stays")]
        client.zremrangebyscore("set", -1, -1)
        client.zadd("set", {f"passing-{n}": -1 for n in range(luck.choice([1, 30, 1500]))})
    server.close()
    assert sorted(seen) == sorted(staying)


def test_batches_stay_small_while_they_are_slow(redis_server, task, monkeypatch):
    store_of(BullmqJobs, redis_server, jobs(300))
    sizes, ask, clock = [], Server.ask, SimpleNamespace(now=0.0, sleep=time.sleep)
    clock.monotonic = lambda: clock.now

    def timed(server, *command):
        if command[0] == "EVAL" and command[2] == 0:
            request = json.loads(command[3])
            sizes.append(request.get("lowest") or len(request["jobs"]))
            clock.now += sizes[-1] * 0.004 * (len(sizes) <= 6)
        server.round_trip = 0
        return ask(server, *command)

    monkeypatch.setattr(Server, "ask", timed)
    monkeypatch.setattr(mover, "time", clock)
    assert (task("replay")["replayed"], sizes[0], max(sizes[:7])) == (300, 1, 3)
    assert max(sizes) > 50


def test_a_prefix_that_ends_with_a_colon_is_restored(redis_server, task):
    store_of(BullmqJobs, redis_server, jobs(2))
    for key in redis_server.client.keys("bull:*"):
        redis_server.client.rename(key, b"shop:" + key.removeprefix(b"bull"))
    before = redis_server.contents()
    for run_id, named in (("f", {}), ("g", {"prefix": "shop:"})):
        assert task("flush", run_id=run_id, **named)["flushed_dead"] == 2
        assert task("restore", run_id=run_id, **named)["restored"] == 2
        assert redis_server.contents() == before


@pytest.mark.parametrize("kind", [RqJobs, DramatiqJobs])
def test_delayed_jobs_that_nothing_enqueues_are_stalled_although_something_is_alive(redis_server, task, kind):
    """RQ's worker has no scheduler unless it is asked to. Dramatiq's heartbeat can be that of another queue's."""
    store, client, now = store_of(kind, redis_server), redis_server.client, time.time()

    def stalled_with(job, due_at, **options):
        if kind is RqJobs:
            client.sadd("rq:workers:work", "rq:worker:a")
            client.hset("rq:worker:a", "birth", "2020-01-01T00:00:00Z")
            client.zadd("rq:scheduled:work", {f"job-{job}": due_at})
        else:
            client.zadd("dramatiq:__heartbeats__", {"other": now * 1000})
            client.hset("dramatiq:work.DQ.msgs", job, store.text(Job(job), str(job), eta=int(due_at * 1000)))
        return task("info", **options)["queues"]["work"]["stalled"]

    assert [stalled_with(0, now + 600), stalled_with(1, now - 5), stalled_with(2, now - 600)] == [0, 0, 2]
    assert [stalled_with(2, now - 600, stalled_after=span) for span in ("5m", "1h", "unlimited")] == [2, 0, 0]
