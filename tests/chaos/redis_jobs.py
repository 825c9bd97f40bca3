"""Replays, flushes and restores of the four frameworks on Redis are killed, while jobs keep failing.

The server is killed too, and is full from time to time. It writes every change to its disk before it answers.
"""

from collections import Counter
from itertools import count

from tests.chaos.trial import Trial, Verdict
from tests.contract.rig import Job
from tests.support.redis_jobs import FRAMEWORKS
from tests.support.redis_server import RedisServer

QUEUE = "work"


class RedisJobsTrial(Trial):
    share = 0.5

    def set_up(self):
        self.server = self.stack.enter_context(RedisServer("appendonly yes", "appendfsync always"))
        self.stores = [kind(self.server.client) for kind in FRAMEWORKS.values()]
        self.numbers, self.runs = count(), count()
        self.owed, self.ran = [], Counter()
        self.connection = {"url": self.server.url, "batch_size": 2}
        for store in self.stores:
            store.declare(QUEUE)

    def step(self):
        store, luck = self.random.choice(self.stores), self.random.random()
        new = [next(self.numbers) for dummy in range(40)]
        store.add_failed(Job(n, "mail" if n % 4 else "charge", failed_ago=self.random.choice([0, 600])) for n in new)
        self.owed += new
        run = {**self.connection, "run_id": f"run-{next(self.runs)}"}
        if luck < 0.2:
            self.risk("jobs_replay", all_queues=True, **self.connection)
        elif luck < 0.5:
            self.until_done("jobs_replay", all_queues=True, actor_names=["mail"], **run)
        elif luck < 0.85:
            (self.until_done if luck < 0.7 else self.risk)("jobs_flush", queues=[f"{store.name}:{QUEUE}"], **run)
            if self.server.client.exists(f"outage.recovery:run:{run['run_id']}"):
                self.until_done("jobs_restore", **run)
        else:
            self.replay_through(self.crash if luck < 0.93 else self.fill, run)
        self.work()

    def work(self):
        """One time in five, the jobs fail again."""
        succeeds = self.random.random() < 0.8
        for store in self.stores:
            ran = store.work(QUEUE, succeeds)
            self.ran.update(ran if succeeds else ())
            if not succeeds:  # A job that was queued twice would fail into one entry, and hide that.
                self.ran.update(2 * list(Counter(ran) - Counter(set(ran))))

    def until_done(self, module, **options):
        for dummy in range(6):
            if self.risk(module, **options):
                return
            self.work()
        result = self.module(module, **options)
        assert not result.get("failed"), result

    def replay_through(self, fault, run):
        replay = self._threads.submit(self.module, "jobs_replay", all_queues=True, **run)
        self.calm.wait(self.random.uniform(0, self._lifetimes["jobs_replay"]))
        fault(replay)
        self.until_done("jobs_replay", all_queues=True, **run)

    def crash(self, replay):
        self.server.kill()
        self.faults["server crashes under a replay"] += bool(replay.result().get("failed"))
        self.server.start()

    def fill(self, replay):
        self.server.client.config_set("maxmemory", 1)
        self.faults["full servers under a replay"] += bool(replay.result().get("failed"))
        self.server.client.config_set("maxmemory", 0)

    def finish(self):
        result = self.module("jobs_replay", url=self.server.url, all_queues=True)
        assert not result.get("failed"), result
        for store in self.stores:
            self.ran.update(store.work(QUEUE, succeeds=True))
        left = [number for store in self.stores for number in store.failed(QUEUE)]
        return {"redis jobs": Verdict.of(self.owed, self.ran, left + self.server.client.keys("outage.recovery:copy:*"))}
