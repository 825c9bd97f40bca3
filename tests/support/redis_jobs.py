"""Jobs as each framework stores them on Redis, and the least of its worker, for tests that need thousands of them.

`tests/integration/redis_jobs` holds the driver to the real frameworks.
"""

import base64
import json
import time
import uuid
import zlib
from datetime import datetime, timezone

YEAR = 365 * 86400


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


class Jobs:
    """A job is a record like those of `tests.contract.rig`. A call is its number and its data."""

    def __init__(self, client):
        self.client = client

    def add_failed(self, jobs):
        with self.client.pipeline(transaction=False) as pipe:
            for job in jobs:
                self.store_failed(pipe, job, time.time() - job.failed_ago)
                if len(pipe) > 5000:
                    pipe.execute()
            pipe.execute()

    def failed(self, queue):
        return sorted(number for number, data in self.failed_calls(queue))

    def work(self, queue, succeeds):
        """Run each waiting job once, and return their numbers."""
        return [self.run_next(queue, succeeds) for dummy in self.live_calls(queue)]


class SidekiqJobs(Jobs):
    name = "sidekiq"

    def declare(self, queue):
        self.client.sadd("queues", queue)

    def text(self, job, **more):
        fields = {"class": job.name, "args": [job.number], "kwargs": job.data, "queue": job.queue, "retry": 0}
        return compact({**fields, "jid": f"job-{job.number}", "created_at": 1.5e9, "enqueued_at": 1.5e9, **more})

    def store_failed(self, pipe, job, at):
        pipe.zadd("dead", {self.text(job, error_message=job.error, failed_at=at, retry_count=0): at})

    def add_live(self, job):
        self.client.lpush(f"queue:{job.queue}", self.text(job))

    def calls(self, texts, queue):
        return [(job["args"][0], job["kwargs"]) for job in map(json.loads, texts) if job["queue"] == queue]

    def live_calls(self, queue):
        return self.calls(self.client.lrange(f"queue:{queue}", 0, -1), queue)

    def failed_calls(self, queue):
        return self.calls(self.client.zrange("dead", 0, -1), queue)

    def run_next(self, queue, succeeds):
        job = json.loads(self.client.lindex(f"queue:{queue}", -1))
        with self.client.pipeline() as pipe:
            pipe.sadd("processes", "host:1").hset("host:1", "info", compact({"queues": [queue]})).expire("host:1", 60)
            if not succeeds:
                pipe.zadd("dead", {compact({**job, "retry_count": job.get("retry_count", -1) + 1}): time.time()})
            pipe.rpop(f"queue:{queue}").execute()
        return job["args"][0]


class BullmqJobs(Jobs):
    name = "bullmq"

    def declare(self, queue):
        self.client.hset(f"bull:{queue}:meta", mapping={"version": "bullmq:6.9.0", "opts.maxLenEvents": 10000})

    def fields(self, job):
        data = compact({"args": [job.number], "kwargs": job.data})
        return {"name": job.name, "data": data, "opts": '{"attempts":0}', "priority": 0, "timestamp": 15 * 10**11}

    def store_failed(self, pipe, job, at):
        moment = int(at * 1000)
        failure = {"failedReason": job.error, "atm": 1, "ats": 1, "processedOn": moment, "finishedOn": moment}
        pipe.hset(f"bull:{job.queue}:job-{job.number}", mapping={**self.fields(job), **failure})
        pipe.zadd(f"bull:{job.queue}:failed", {f"job-{job.number}": moment})

    def add_live(self, job):
        self.client.hset(f"bull:{job.queue}:job-{job.number}", mapping=self.fields(job))
        self.client.lpush(f"bull:{job.queue}:wait", f"job-{job.number}")

    def calls(self, ids, queue):
        found = (json.loads(self.client.hget(f"bull:{queue}:{one.decode()}", "data")) for one in ids)
        return [(data["args"][0], data["kwargs"]) for data in found]

    def live_calls(self, queue):
        return self.calls(self.client.lrange(f"bull:{queue}:wait", 0, -1), queue)

    def failed_calls(self, queue):
        return self.calls(self.client.zrange(f"bull:{queue}:failed", 0, -1), queue)

    def run_next(self, queue, succeeds):
        one = self.client.lindex(f"bull:{queue}:wait", -1)
        with self.client.pipeline() as pipe:
            pipe.zadd(f"bull:{queue}:{'completed' if succeeds else 'failed'}", {one: int(time.time() * 1000)})
            pipe.rpop(f"bull:{queue}:wait").execute()
        return self.calls([one], queue)[0][0]


class RqJobs(Jobs):
    """With RQ's JSON serializer."""

    name = "rq"

    def declare(self, queue):
        self.client.sadd("rq:queues", f"rq:queue:{queue}")

    def fields(self, job):
        data = zlib.compress(compact([job.name, None, [job.number], job.data]).encode())
        return {"data": data, "description": f"{job.name}({job.number})", "origin": job.queue, "timeout": 180}

    def fail(self, pipe, queue, job_id, error, at):
        ended = f"{datetime.fromtimestamp(at, timezone.utc):%Y-%m-%dT%H:%M:%S.%f}Z"
        pipe.hset(f"rq:job:{job_id}", mapping={"status": "failed", "ended_at": ended})
        pipe.xadd(f"rq:results:{job_id}", {"type": 2, "exc_string": base64.b64encode(zlib.compress(error.encode()))})
        pipe.expire(f"rq:job:{job_id}", YEAR).zadd(f"rq:failed:{queue}", {job_id: int(at) + YEAR})

    def store_failed(self, pipe, job, at):
        pipe.hset(f"rq:job:job-{job.number}", mapping={**self.fields(job), "created_at": "2020-01-01T00:00:00.0Z"})
        self.fail(pipe, job.queue, f"job-{job.number}", job.error, at)

    def add_live(self, job):
        self.client.hset(f"rq:job:job-{job.number}", mapping={**self.fields(job), "status": "queued"})
        self.client.rpush(f"rq:queue:{job.queue}", f"job-{job.number}")

    def calls(self, ids):
        found = (json.loads(zlib.decompress(self.client.hget(b"rq:job:" + one, "data"))) for one in ids)
        return [(args[0], kwargs) for name, instance, args, kwargs in found]

    def live_calls(self, queue):
        return self.calls(self.client.lrange(f"rq:queue:{queue}", 0, -1))

    def failed_calls(self, queue):
        return self.calls(self.client.zrange(f"rq:failed:{queue}", 0, -1))

    def run_next(self, queue, succeeds):
        one = self.client.lindex(f"rq:queue:{queue}", 0)
        with self.client.pipeline() as pipe:
            if succeeds:
                pipe.hset(b"rq:job:" + one, "status", "finished")
            else:
                self.fail(pipe, queue, one.decode(), "It failed again", time.time())
            pipe.lpop(f"rq:queue:{queue}").execute()
        return self.calls([one])[0][0]


class DramatiqJobs(Jobs):
    name = "dramatiq"

    def declare(self, queue):
        self.client.zadd("dramatiq:__heartbeats__", {"producer": 0})

    def text(self, job, redis_id, **options):
        call = {"queue_name": job.queue, "actor_name": job.name, "args": [job.number], "kwargs": job.data}
        options["redis_message_id"] = redis_id
        return compact(
            {**call, "options": options, "message_id": f"job-{job.number}", "message_timestamp": 15 * 10**11}
        )

    def store_failed(self, pipe, job, at):
        redis_id = str(uuid.uuid4())
        pipe.hset(f"dramatiq:{job.queue}.XQ.msgs", redis_id, self.text(job, redis_id, retries=1, traceback=job.error))
        pipe.zadd(f"dramatiq:{job.queue}.XQ", {redis_id: int(at * 1000)})

    def add_live(self, job):
        redis_id = str(uuid.uuid4())
        self.client.hset(f"dramatiq:{job.queue}.msgs", redis_id, self.text(job, redis_id))
        self.client.rpush(f"dramatiq:{job.queue}", redis_id)

    def calls(self, ids, key):
        found = map(json.loads, self.client.hmget(key, ids) if ids else ())
        return [(message["args"][0], message["kwargs"]) for message in found]

    def live_calls(self, queue):
        return self.calls(self.client.lrange(f"dramatiq:{queue}", 0, -1), f"dramatiq:{queue}.msgs")

    def failed_calls(self, queue):
        return self.calls(self.client.zrange(f"dramatiq:{queue}.XQ", 0, -1), f"dramatiq:{queue}.XQ.msgs")

    def run_next(self, queue, succeeds):
        key, now = f"dramatiq:{queue}", int(time.time() * 1000)
        redis_id = self.client.lindex(key, 0)
        text = self.client.hget(f"{key}.msgs", redis_id)
        assert json.loads(text)["options"]["redis_message_id"] == redis_id.decode()  # A worker acknowledges by it.
        with self.client.pipeline() as pipe:
            if not succeeds:
                pipe.zadd(f"{key}.XQ", {redis_id: now}).hset(f"{key}.XQ.msgs", redis_id, text)
            pipe.zadd("dramatiq:__heartbeats__", {"worker": now}).hdel(f"{key}.msgs", redis_id).lpop(key).execute()
        return json.loads(text)["args"][0]


FRAMEWORKS = {one.name: one for one in (SidekiqJobs, BullmqJobs, RqJobs, DramatiqJobs)}
