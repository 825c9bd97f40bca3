"""Dramatiq's messages on RabbitMQ 4. How the versions differ is for `tests/integration/rabbitmq`."""

import fcntl
import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone

import amqp

from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq import follow_up, options
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.driver import RabbitmqDriver
from tests.contract.rig import WORK, Rig, dramatiq_body, read_dramatiq_body
from tests.support.amqp_proxy import CommitProxy
from tests.support.rabbitmq import VirtualHost
from tests.support.rabbitmq_node import Node
from tests.support.waiting import wait_for


class RabbitmqRig(Rig):
    modules = "rabbitmq"
    options = {
        "info": options.RabbitmqInfo,
        "export": options.RabbitmqExport,
        "replay": options.RabbitmqReplay,
        "flush": options.RabbitmqFlush,
        "restore": options.RabbitmqRestore,
    }

    def __init__(self, request):
        super().__init__(request)
        owner = os.getppid() if "PYTEST_XDIST_WORKER" in os.environ else os.getpid()
        node = Node("4", int(os.environ.get("RABBITMQ_NODES_OWNER", owner))).start()
        self.cleanup.enter_context(node.in_use(fcntl.LOCK_SH))
        self._vhost = self.cleanup.enter_context(VirtualHost(node))
        for queue in (WORK, "other"):
            self._vhost.work_queue(queue)
        # The test node renews its statistics ten times as often as a default one.
        request.getfixturevalue("monkeypatch").setattr(follow_up, "STATISTICS_AGE", 1)

    def connect(self, options, seconds_left):
        return RabbitmqDriver(options, seconds_left)

    def settings(self, operation):
        # rabbitmq_info reads dead letters only when it is asked for something that needs them.
        own = {"replay": {"canary_settle": 0.3}, "info": {"samples": 1}}.get(operation, {})
        return {"url": self._vhost.url, **self._vhost.managed, **own}

    def add_failed(self, jobs):
        for (queue, ago), group in itertools.groupby(jobs, lambda job: (job.queue, job.failed_ago)):
            if ago:  # The broker cannot be made to date a death back.
                died = datetime.now(timezone.utc) - timedelta(seconds=ago)
                death = {"queue": queue, "reason": "rejected", "count": 1, "time": died}
                death |= {"exchange": "", "routing-keys": [queue]}
                self._publish(f"{queue}.XQ", group, True, {"x-death": [death]})
            else:
                self._publish(queue, group, True, {})
                self._vhost.fail_all(queue)

    def add_live(self, jobs):
        for queue, group in itertools.groupby(jobs, lambda job: job.queue):
            self._publish(queue, group, False, {})

    def live_jobs(self, queue=WORK):
        channel = self._vhost.channel.connection.channel()
        channel.auto_decode = False
        found = [read_dramatiq_body(message.body) for message in iter(lambda: channel.basic_get(queue), None)]
        channel.close()
        wait_for(lambda: self._vhost.depth(queue) >= len(found))
        return found

    def failed(self, queue=WORK):
        return self.live(f"{queue}.XQ")

    def work(self, succeeds):
        if succeeds:
            return [read_dramatiq_body(message.body)[0] for message in self._vhost.drain(WORK)]
        ran = self.live()
        self._vhost.fail_all(WORK)
        return ran

    @contextmanager
    def worker(self, succeeds=True):
        """A consumer, since the broker's count of those is part of the driver's evidence."""
        ran, stop, channel = [], threading.Event(), self._vhost.connect()

        def handle(message):
            ran.append(read_dramatiq_body(message.body)[0])
            channel.basic_ack(message.delivery_tag) if succeeds else channel.basic_reject(message.delivery_tag, False)

        def keep_working():
            while not stop.is_set():
                with suppress(OSError):
                    channel.connection.drain_events(timeout=0.02)

        channel.basic_qos(0, 1, False)
        channel.basic_consume(WORK, callback=handle)
        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(keep_working)
            try:
                yield ran
            finally:
                stop.set()
                working.result()
                channel.connection.close()

    def interrupt(self, step, operation, **options):
        with CommitProxy(self._vhost.node.ports["amqp"], (step + 1) // 2, "before" if step % 2 else "after") as proxy:
            result = self.run(operation, url=self._vhost.url_for(port=proxy.port), **options)
        assert proxy.reached or "msg" not in result, result
        return proxy.reached

    def _publish(self, queue, jobs, failed, headers):
        channel = self._vhost.channel.connection.channel()
        channel.tx_select()
        for job in jobs:
            properties = {"delivery_mode": 2, "application_headers": {**job.headers, **headers}}
            channel.basic_publish(amqp.Message(dramatiq_body(job, failed), **properties), routing_key=queue)
        channel.tx_commit()
        channel.close()
