"""A node of a cluster is killed during a replay, a flush or a restore, and the task is resumed through another."""

import random
import time
from collections import Counter
from typing import NamedTuple

from tests.support.amqp_proxy import FIRST_BATCH, CommitProxy
from tests.support.rabbitmq import VirtualHost
from tests.support.waiting import wait_for

JOBS, BATCH, TIMEOUT = 60, 10, 5
_LONG = ("invocation", "receipt", "warnings")
OPERATIONS = ("replay", "flush", "restore")
# The node that has `work`, the one that has the dead letters, and the one that the task connects to.
WORK_NODE, DEAD_NODE, TASK_NODE = ROLES = (0, 1, 2)


class Kill(NamedTuple):
    operation: str
    victim: int
    work_type: str
    dead_type: str
    managed: bool
    commit: int  # Of the task, from its first batch.

    @classmethod
    def draw(cls, number):
        pick, types = random.Random(number).choice, ("classic", "quorum")
        return cls(
            OPERATIONS[number % 3],
            ROLES[number // 3 % 3],
            pick(types),
            pick(types),
            pick([True, True, False]),
            pick(range(1, 10)),
        )


class Result(NamedTuple):
    lost: int
    repeated: int  # Without anyone having asked.
    counted: int  # In may_repeat.
    set_aside: int
    seconds: float  # Of the longest task.


def through(host, node):
    """The same virtual host, reached through another node."""
    other = VirtualHost.__new__(VirtualHost)
    vars(other).update(vars(host), node=node, managed={"management_url": node.management_url}, _channel=None)
    other.url = other.url_for()
    return other


def is_held_up(result):
    """A queue that is down when a task begins only keeps its own messages back."""
    return result["failed"] or "queue_down" in result["excluded"]


def kill_and_resume(cluster, kill):
    created = VirtualHost(cluster.nodes[0])
    hosts = [through(created, node) for node in cluster.nodes]
    hosts[DEAD_NODE].declare("work.XQ", kill.dead_type)
    hosts[WORK_NODE].declare("work", kill.work_type)
    hosts[DEAD_NODE].publish("work.XQ", [b'{"args": [%d]}' % number for number in range(JOBS)])
    other = hosts[(kill.victim + 1) % 3]
    results, longest = [], 0.0

    def run(host, module, url=None):
        nonlocal longest
        options = {"run_id": "r", "batch_size": BATCH, "timeout": TIMEOUT, **(host.managed if kill.managed else {})}
        options.update({} if module == "restore" else {"queues": ["work"]})
        options.update({"backup": True, "target": "dead-only"} if module == "flush" else {})
        start = time.monotonic()
        results.append(host.run(module, url=url or host.url, **options))
        longest = max(longest, time.monotonic() - start)
        return results[-1]

    if kill.operation == "restore":
        assert run(hosts[TASK_NODE], "flush")["flushed_dead"] == JOBS
    for host in hosts:
        host.disconnect()
    first = hosts[TASK_NODE]
    with CommitProxy(
        first.node.ports["amqp"], kill.commit, None, cluster.nodes[kill.victim].stop, FIRST_BATCH
    ) as proxy:
        run(first, kill.operation, first.url_for(port=proxy.port))
    assert proxy.reached, results

    needs = {WORK_NODE: kill.work_type if kill.operation == "replay" else None, DEAD_NODE: kill.dead_type}
    # Without the management API, a task cannot ask for the length of any queue on a node that is down.
    is_possible = needs.get(kill.victim) != "classic" and (
        kill.managed or kill.victim != WORK_NODE or kill.work_type != "classic"
    )
    for dummy in range(8 if is_possible else 1):  # An election takes a moment.
        if not is_held_up(result := run(other, kill.operation)):
            break
        time.sleep(0.5 * is_possible)
    assert is_held_up(result) != is_possible or results[0].get("remaining") == 0, result
    cluster.heal()
    wait_for(lambda: not is_held_up(run(other, kill.operation)))
    if kill.operation == "flush":
        assert other.depth("work.XQ") == 0, results
        wait_for(lambda: not is_held_up(run(other, "restore")))
    found = other.tally("work" if kill.operation == "replay" else "work.XQ")
    assert other.depths("work", "work.XQ") == [0, 0], results
    set_aside = other.ok("restore", run_id="uncertain")["restored"]
    lost = set(range(JOBS)) - set(found + other.tally("work", "work.XQ"))
    if lost:
        print(
            lost,
            *({name: value for name, value in one.items() if value and name not in _LONG} for one in results),
            sep="\n",
        )
        print(other.node.api("GET", f"queues/{other.path}?columns=name,messages,messages_ready"), flush=True)
    other.disconnect()
    other.node.api("DELETE", f"vhosts/{other.path}")
    repeated = sum((found - Counter(set(found))).values())
    return Result(len(lost), repeated, sum(result.get("may_repeat", 0) for result in results), set_aside, longest)
