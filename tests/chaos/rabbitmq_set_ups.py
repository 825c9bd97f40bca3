"""RabbitMQ as people configure it: set-ups drawn at random, and nodes of a cluster that are killed.

Each set-up and each node counts as one kill.
"""

from tests.chaos.trial import Trial, Verdict
from tests.support import node_kills, set_ups
from tests.support.rabbitmq import VirtualHost
from tests.support.rabbitmq_node import Node, NodeCluster

# A task waits that many times its `timeout` at the very most: for the last task's channel, and for each answer.
MOST_TIMEOUTS = 4


class SetUpTrial(Trial):
    share = 1.5

    def set_up(self):
        self.nodes = [self.stack.enter_context(Node(version, name="drawn")) for version in "34"]
        self.jobs = self.broken = 0

    def step(self):
        seed, node = self.random.randrange(10**6), self.random.choice(self.nodes)
        drawn = set_ups.SetUp.draw(seed)
        self.kills, self.jobs = self.kills + 1, self.jobs + drawn.jobs
        try:
            with VirtualHost(node) as host:
                set_ups.check(host, drawn)
        except AssertionError as error:
            self.broken += 1
            print(f"On RabbitMQ {node.version}, seed {seed} fails: {drawn}\n{str(error)[:1500]}", flush=True)

    def finish(self):
        return {"set-ups": Verdict(self.jobs, self.broken, 0, 0, 0)}


class ClusterTrial(Trial):
    share = 0.55

    def set_up(self):
        self.cluster = self.stack.enter_context(NodeCluster())
        self.first, self.results = self.random.randrange(1000) * 9, []

    def step(self):
        kill = node_kills.Kill.draw(self.first + self.kills)
        result = node_kills.kill_and_resume(self.cluster, kill)
        self.kills += 1
        self.results.append(result)
        self.faults["messages set aside"] += result.set_aside
        assert result.seconds < MOST_TIMEOUTS * node_kills.TIMEOUT, (kill, result)
        if result.lost or result.repeated > result.counted:
            print(kill, result, flush=True)

    def finish(self):
        lost, repeated, counted = (sum(column) for column in list(zip(*self.results))[:3])
        return {"cluster": Verdict(node_kills.JOBS * len(self.results), lost, 0, repeated, counted)}
