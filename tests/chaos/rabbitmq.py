"""Replays, flushes and restores are killed while jobs keep dying, on RabbitMQ 4 with its default delivery limit.

The first stage adds alarms, cut connections and a destination that is full or gone, and may repeat nothing. The second
restarts and crashes the broker. What that sets aside is restored, and only that may be repeated. The count is kept by
a client of the trial.
"""

from collections import Counter
from itertools import count

from tests.chaos.trial import Trial, Verdict
from tests.support.amqp_proxy import FIRST_BATCH, CommitProxy
from tests.support.rabbitmq import VirtualHost, job
from tests.support.rabbitmq_node import Node
from tests.support.waiting import wait_for

BATCH = 5
KINDS = ("classic", "quorum")
KILLS_FOR_A_RESTART = 60


class RabbitmqTrial(Trial):
    share = 0.5  # The broker's faults take time, too.

    def set_up(self):
        self.node = self.stack.enter_context(Node("4"))
        self.host = VirtualHost(self.node)
        self.stack.callback(self.host.disconnect)
        self.numbers, self.runs = count(), count()
        self.owed, self.ran = [], Counter()
        self.connection = {"url": self.host.url, "batch_size": BATCH, **self.host.managed}
        for kind in KINDS:
            self.host.work_queue(kind, kind)

    def options(self, kind, **more):
        return {**self.connection, "queues": [kind], **more}

    def die(self, kind, how_many=30):
        new = [next(self.numbers) for dummy in range(how_many)]
        self.host.publish(f"{kind}.XQ", [job(n, "mail" if n % 4 else "charge", kind) for n in new])
        self.owed += new

    def until_done(self, module, **options):
        for dummy in range(6):
            if self.risk(module, **options):
                return
        self.finish_off(module, **options)

    def finish_off(self, module, **options):
        # Where the kills have reached the delivery limit, an operator lets one task run to its end.
        result = self.module(module, **options, use_last_delivery=True)
        assert not result.get("failed"), result

    def step(self):
        kind, luck, run_id = self.random.choice(KINDS), self.random.random(), f"run-{next(self.runs)}"
        self.die(kind)
        if luck < 0.25:
            self.risk("rabbitmq_replay", **self.options(kind))
        elif luck < 0.5:
            self.until_done("rabbitmq_replay", **self.options(kind, run_id=run_id, actor_names=["mail"]))
        elif luck < 0.7:
            self.flush_and_undo(kind, run_id, resume=luck < 0.6)
        else:
            self.random.choice([self.cut, self.cut, self.alarm, self.fill, self.remove])(kind)
        self.ran += self.host.tally(kind)

    def flush_and_undo(self, kind, run_id, resume):
        flush = self.options(kind, target="dead-only", backup=True, run_id=run_id)
        (self.until_done if resume else self.risk)("rabbitmq_flush", **flush)
        if f"outage.recovery.log.backup.{run_id}" in self.host.queue_names():
            self.until_done("rabbitmq_restore", run_id=run_id, **self.connection)

    def replay_through(self, kind, cut=None, action=lambda: None, **options):
        with CommitProxy(self.node.ports["amqp"], self.random.randint(1, 8), cut, action, FIRST_BATCH) as proxy:
            self.module("rabbitmq_replay", **self.options(kind, url=self.host.url_for(port=proxy.port), **options))
        return proxy.reached

    def cut(self, kind):
        self.faults["connections cut at a commit"] += self.replay_through(kind, self.random.choice(["before", "after"]))

    def alarm(self, kind):
        self.host.disconnect()
        with self.node.alarm():
            self.module("rabbitmq_replay", **self.options(kind, deadline=0.3))
        self.faults["alarms"] += 1

    def fill(self, kind):
        # An interrupted batch cannot be judged once its destination has a limit, so it is finished first.
        self.finish_off("rabbitmq_replay", **self.options(kind, limit=0))
        self.host.policy(f"^{kind}$", max_length=7, overflow="reject-publish")
        self.module("rabbitmq_replay", **self.options(kind, backlog_timeout=0))
        self.node.api("DELETE", f"policies/{self.host.path}/p")
        self.faults["full destinations"] += 1

    def remove(self, kind):
        def delete():
            self.ran += self.host.tally(kind)
            self.host.channel.queue_delete(kind)

        self.finish_off("rabbitmq_replay", **self.options(kind, limit=0))
        self.faults["missing destinations"] += self.replay_through(kind, action=delete)
        self.host.work_queue(kind, kind)

    def restart(self, kind, crash):
        self.die(kind)
        self.host.disconnect()
        restarted = self.replay_through(kind, action=lambda: self.node.restart(crash), timeout=240)
        self.faults["broker crashes" if crash else "broker restarts"] += restarted
        wait_for(lambda: not self.module("rabbitmq_replay", **self.options(kind, use_last_delivery=True)).get("failed"))

    def verdict(self, may_repeat):
        for kind in KINDS:
            self.finish_off("rabbitmq_replay", **self.options(kind))
        owed, ran, self.owed = self.owed, self.ran + self.host.tally(*KINDS), []
        self.ran = Counter()
        return Verdict.of(owed, ran, list(self.host.tally(*(f"{kind}.XQ" for kind in KINDS))), may_repeat)

    def restore_set_aside(self):
        for kind in KINDS:
            self.finish_off("rabbitmq_replay", **self.options(kind))
        return self.module("rabbitmq_restore", run_id="uncertain", **self.connection)["restored"]

    def finish(self):
        # A queue that is deleted during a transaction ends the connection, which leaves that batch in doubt.
        self.faults["messages set aside"] = self.restore_set_aside()
        killed = self.verdict(may_repeat=0)
        restarts = self.kills // KILLS_FOR_A_RESTART
        for number in range(restarts):
            self.restart(KINDS[number // 2 % 2], crash=number % 2 == 0)
        restarted = {"rabbitmq restarts": self.verdict(self.restore_set_aside())} if restarts else {}
        return {"rabbitmq": killed, **restarted}
