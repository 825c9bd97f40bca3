"""A virtual host on a test node, with a client that shares no code with the collection's."""

import json
import socket
import threading
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from urllib.parse import quote

import amqp
import pytest

from tests.support.amqp_proxy import FIRST_BATCH, CommitProxy
from tests.support.ansible import run_module
from tests.support.rabbitmq_node import PASSWORD, USER
from tests.support.waiting import wait_for


def job(number, actor="charge", queue="work", retries=3, **kwargs):
    """A message as Remoulade and Dramatiq write it."""
    payload = {"queue_name": queue, "actor_name": actor, "args": [number], "kwargs": kwargs}
    return json.dumps({**payload, "options": {"retries": retries}, "message_id": f"job-{number}"}).encode()


def on(*versions):
    """For a test that the broker's version makes no difference to."""
    return pytest.mark.parametrize("vhost", versions, indirect=True, ids="rabbitmq-{}".format)


def numbers(messages):
    return [json.loads(message.body)["args"][0] for message in messages]


class VirtualHost:
    def __init__(self, node):
        self.node = node
        self.name = f"test/{uuid.uuid4().hex[:8]}"
        self.path = quote(self.name, safe="")
        node.api("PUT", f"vhosts/{self.path}", {})
        self.allow(USER)
        self.url = self.url_for(USER, PASSWORD)
        self.managed = {"management_url": node.management_url}
        self._channel = None

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.disconnect()
        self.node.api("DELETE", f"vhosts/{self.path}")

    def url_for(self, user=USER, password=PASSWORD, port=None):
        return f"amqp://{user}:{password}@127.0.0.1:{port or self.node.ports['amqp']}/{self.path}"

    def allow(self, user, configure=".*", write=".*", read=".*"):
        self.node.api("PUT", f"permissions/{self.path}/{user}", {"configure": configure, "write": write, "read": read})

    def new_user(self, tags="", **rights):
        """Its URL."""
        name = f"user-{uuid.uuid4().hex[:8]}"
        self.node.api("PUT", f"users/{name}", {"password": "narrow-s3cret", "tags": tags})
        self.allow(name, **rights)
        return self.url_for(name, "narrow-s3cret")

    def policy(self, pattern, name="p", priority=0, **definition):
        definition = {key.replace("_", "-"): value for key, value in definition.items()}
        body = {"pattern": pattern, "priority": priority, "definition": definition}
        self.node.api("PUT", f"policies/{self.path}/{name}", body)

    def exchange(self, name, kind, *bindings, **arguments):
        """Each binding is a routing key and a queue."""
        arguments = {key.replace("_", "-"): value for key, value in arguments.items()}
        self.channel.exchange_declare(name, kind, durable=True, auto_delete=False, arguments=arguments)
        for key, queue in bindings:
            self.channel.queue_bind(queue, name, key)

    def interrupted(self, module, nth, cut=None, action=lambda: None, **options):
        """Run a module through a proxy that acts at the `nth` commit from its first batch."""
        with CommitProxy(self.node.ports["amqp"], nth, cut, action, FIRST_BATCH) as proxy:
            result = self.run(module, url=self.url_for(port=proxy.port), **options)
        assert proxy.reached, result
        return result

    @contextmanager
    def worker(self, queue="work", handle=lambda message: True, prefetch=1):
        """`handle` says whether a message succeeded, or returns None to hold it. Yields the messages it has taken."""
        channel, seen, done = self.connect(), [], threading.Event()

        def on_message(message):
            verdict = handle(message)
            seen.append(message)
            if verdict:
                channel.basic_ack(message.delivery_tag)
            elif verdict is not None:
                channel.basic_reject(message.delivery_tag, requeue=False)

        def work():
            while not done.is_set():
                with suppress(socket.timeout):
                    channel.connection.drain_events(timeout=0.05)

        channel.basic_qos(0, prefetch, False)
        channel.basic_consume(queue, callback=on_message)
        thread = threading.Thread(target=work)
        thread.start()
        try:
            yield seen
        finally:
            done.set()
            thread.join()
            channel.connection.close()

    def statistic(self, queue, name):
        return self.node.api("GET", f"queues/{self.path}/{quote(queue, safe='')}").get(name)

    def connect(self):
        address = f"127.0.0.1:{self.node.ports['amqp']}"
        connection = amqp.Connection(address, USER, PASSWORD, virtual_host=self.name, connect_timeout=60)
        connection.connect()
        channel = connection.channel()
        channel.auto_decode = False
        return channel

    @property
    def channel(self):
        self._channel = self._channel or self.connect()
        return self._channel

    def disconnect(self):
        channel, self._channel = self._channel, None
        with suppress(OSError, amqp.AMQPError):
            if channel:
                channel.connection.close()

    def run(self, module, **options):
        return run_module(f"rabbitmq_{module}", **{"url": self.url, **options})

    def ok(self, module, **options):
        result = self.run(module, **options)
        assert not result["failed"], result["msg"]
        return result

    def replay_once(self):
        """Before the first replay in a virtual host, each task waits for RabbitMQ to save its stream coordinator."""
        self.work_queue("earlier")
        self.publish("earlier.XQ", [job(0, queue="earlier")])
        self.ok("replay", queues=["earlier"])
        self.drain("earlier")

    def declare(self, name, kind="classic", auto_delete=False, **arguments):
        arguments = {"x-" + key.replace("_", "-"): value for key, value in {"queue_type": kind, **arguments}.items()}
        self.channel.queue_declare(name, durable=True, auto_delete=auto_delete, arguments=arguments)

    def work_queue(self, name="work", kind="classic", dead=None, dead_arguments=None, **arguments):
        """A queue with its dead-letter queue."""
        dead = dead or f"{name}.XQ"
        self.declare(dead, kind, **(dead_arguments or {}))
        self.declare(name, kind, dead_letter_exchange="", dead_letter_routing_key=dead, **arguments)

    def publish(self, key, bodies, exchange="", **properties):
        channel = self.channel.connection.channel()
        channel.tx_select()
        for body in bodies:
            channel.basic_publish(amqp.Message(body, **{"delivery_mode": 2, **properties}), exchange, key)
        channel.tx_commit()
        channel.close()

    def fail_all(self, queue="work", dead=None):
        """Reject what is on the queue, as a worker would, and wait until it is among the dead letters."""
        dead = dead or f"{queue}.XQ"
        before, messages = self.depth(dead), self._receive(queue)
        for message in messages:
            self.channel.basic_reject(message.delivery_tag, requeue=False)
        wait_for(lambda: self.depth(dead) >= before + len(messages))

    def dead_letters(self, bodies, queue="work", dead=None, **properties):
        self.publish(queue, bodies, **properties)
        self.fail_all(queue, dead)

    def depth(self, queue):
        return self.channel.queue_declare(queue, passive=True).message_count

    def depths(self, *queues):
        return [self.depth(queue) for queue in queues]

    def drain(self, queue):
        messages = self._receive(queue)
        for message in messages:
            self.channel.basic_ack(message.delivery_tag)
        return messages

    def tally(self, *queues):
        """Empty the queues, and count how often each job was there."""
        return Counter(number for queue in queues for number in numbers(self.drain(queue)))

    def queue_names(self):
        listed = self.node.api("GET", f"queues/{self.path}?disable_stats=true&columns=name")
        return sorted(queue["name"] for queue in listed)

    def _receive(self, queue):
        messages = []
        while count := min(self.depth(queue), 1000):
            self.channel.basic_qos(0, count, False)
            wanted, tag = len(messages) + count, self.channel.basic_consume(queue, callback=messages.append)
            while len(messages) < wanted:
                self.channel.connection.drain_events(timeout=60)
            self.channel.basic_cancel(tag)
        return messages
