"""The locks with which tasks of many hosts take turns."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.options import RabbitmqInfo
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.server.broker import Broker
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.storage.locks import Locks
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.storage.names import queue_lock
from tests.support.rabbitmq import on
from tests.support.waiting import wait_for

LOCK = queue_lock("work")


@on("3", "4")
def test_a_lock_that_changes_hands_quickly_has_one_holder_and_is_never_deleted_by_force(vhost):
    holders = []

    def take_turns(task):
        broker = Broker(RabbitmqInfo.of({"url": vhost.url}))
        locks, turns = Locks(broker, lambda: math.inf), 0
        with closing(broker.connection):
            while turns < 30:
                locks.is_taken(LOCK)
                if locks.acquire(LOCK, patience=0):
                    holders.append(task)
                    time.sleep(0.001)
                    assert holders == [task]
                    holders.clear()
                    locks.release(LOCK)
                    turns += 1

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(take_turns, range(4)))
    vhost.run("info", queues=["the-end"])
    log = vhost.node.home / "log/rabbit@localhost.log"
    wait_for(lambda: f"no queue 'the-end' in vhost '{vhost.name}'" in log.read_text(errors="replace"))
    assert log.read_text(errors="replace").count(f"in vhost {vhost.name} is down. Forcing queue deletion") == 0
