"""RabbitMQ set-ups that are drawn at random, and what must hold on every one of them."""

from __future__ import annotations

import random
import time
from collections import Counter
from contextlib import ExitStack
from typing import NamedTuple

from ansible_collections.outage.recovery.plugins.module_utils._survey.broker import read
from tests.support.amqp_proxy import FIRST_BATCH, CommitProxy
from tests.support.rabbitmq import numbers
from tests.support.waiting import wait_for

OWN = r"^outage\.recovery\."
RIGHTS = {
    "all": {},
    "as the manual lists them": {"configure": OWN, "write": rf"^amq\.default$|{OWN}|^work$|^dead$", "read": ".*"},
    "as version 1.1 needed them": {"configure": OWN, "write": r"^amq\.default$", "read": ".*"},
    "none on our own queues": {"configure": "", "write": ".*", "read": "^work$|^dead$"},
    "no publishing": {"configure": OWN, "write": "", "read": ".*"},
}
POLICIES_FOR_ALL = [{"message_ttl": 200}, {"expires": 1000}, {"max_length": 2}, {"max_length_bytes": 50}]


class SetUp(NamedTuple):
    work_type: str
    dead_type: str
    delivery_limit: int | None
    max_length: int | None
    overflow: str
    limit_by_policy: bool
    skipped_policy: bool
    policy_for_all: dict | None
    exchange: str
    rights: str
    managed: bool
    worker: str | None
    waiting: int  # Jobs that are on the work queue already.
    jobs: int
    filtered: bool
    interruption: tuple[int, str] | None

    @classmethod
    def draw(cls, seed):
        pick = random.Random(seed).choice
        return cls(
            work_type=pick(["classic", "quorum"]),
            dead_type=pick(["classic", "quorum"]),
            delivery_limit=pick([None, None, 2]),
            max_length=pick([None, None, 4, 15]),
            overflow=pick(["drop-head", "reject-publish"]),
            limit_by_policy=pick([True, False]),
            skipped_policy=pick([True, False, False]),
            policy_for_all=pick([None, None, None, *POLICIES_FOR_ALL]),
            exchange=pick(["", "direct", "topic", "fanout", "headers"]),
            rights=pick(["all", "all", "all", "as the manual lists them", *RIGHTS]),
            managed=pick([True, False]),
            worker=pick([None, "succeeds", "fails some"]),
            waiting=pick([0, 0, 3]),
            jobs=pick([1, 12, 40]),
            filtered=pick([True, False]),
            interruption=pick([None, (pick(range(1, 10)), pick(["before", "after"]))]),
        )


def body(number):
    return b'{"args": [%d], "even": %s}' % (number, b"false" if number % 2 else b"true")


def build(vhost, drawn):
    """Returns the exchange and the key with which a job gets to `work`, and to `audit` if that is bound too."""
    limit = {"max_length": drawn.max_length, "overflow": drawn.overflow} if drawn.max_length else {}
    is_limited = drawn.delivery_limit and drawn.dead_type == "quorum"
    vhost.declare("dead", drawn.dead_type, **({"delivery_limit": drawn.delivery_limit} if is_limited else {}))
    vhost.declare("audit")
    vhost.exchange("dlx", "topic", ("order.*", "dead"), ("work", "dead"))
    vhost.declare("work", drawn.work_type, dead_letter_exchange="dlx", **({} if drawn.limit_by_policy else limit))
    vhost.policy("^(work|dead|audit)$", "own", 1, max_length_bytes=10**9)
    if drawn.policy_for_all:
        vhost.policy(".*", "all", 0, **drawn.policy_for_all)
    if drawn.skipped_policy and drawn.dead_type == "quorum":
        vhost.policy("^dead$", "skipped", 3, queue_mode="lazy", delivery_limit=100)
    if drawn.exchange:
        vhost.exchange("shop", drawn.exchange, ("order.paid", "work"), ("order.paid", "audit"))
    for start in range(0, drawn.jobs, 4):  # No limit is below that.
        bodies = map(body, range(start, min(drawn.jobs, start + 4)))
        vhost.publish("order.paid" if drawn.exchange else "work", bodies, "shop" if drawn.exchange else "")
        vhost.fail_all(dead="dead")
    vhost.drain("audit")
    if limit and drawn.limit_by_policy:
        vhost.policy("^work$", "limit", 2, **limit)
    vhost.publish("work", map(body, range(1000, 1000 + drawn.waiting)))


def check_gate(vhost):
    """It is open exactly if nothing is stuck."""
    (reading,) = read({"url": vhost.url, "all_queues": True, **vhost.managed})
    work = vhost.channel.queue_declare("work", passive=True)
    set_aside = vhost.ok("restore", check=True, run_id="uncertain")["restored"]
    is_stuck = vhost.depth("dead") or set_aside or (work.message_count and not work.consumer_count)
    is_open = not (reading.error or reading.backlog or reading.stalled or reading.faults or reading.unknown)
    assert is_open == (not is_stuck), reading
    return is_open


def check(vhost, drawn):
    """Every job has been handled, is on a queue, or comes back with rabbitmq_restore. None is handled twice unasked."""
    build(vhost, drawn)
    assert not check_gate(vhost)
    options = {"dead_letters": {"dead": "work"}, "run_id": "r", "batch_size": 5, "backlog_timeout": 0.2}
    options.update({"match": {"even": True}} if drawn.filtered else {}, **(vhost.managed if drawn.managed else {}))
    url = vhost.new_user("management", **RIGHTS[drawn.rights])
    if drawn.rights == "none on our own queues":
        options.update(backup=False, run_id=None)
    options = {name: value for name, value in options.items() if value is not None}

    def succeeds(message):
        (number,) = numbers([message])  # One that was waiting would be replayed if it failed, and so be seen twice.
        return drawn.worker == "succeeds" or number % 3 > 0 or number >= 1000

    with ExitStack() as stack:
        seen = stack.enter_context(vhost.worker(handle=succeeds)) if drawn.worker else []
        if drawn.interruption and "run_id" in options:
            with CommitProxy(vhost.node.ports["amqp"], *drawn.interruption, marker=FIRST_BATCH) as proxy:
                vhost.run("replay", url=url.replace(str(vhost.node.ports["amqp"]), str(proxy.port)), **options)
        result = vhost.run("replay", url=url, **options)
        if drawn.worker:
            wait_for(lambda: not vhost.depth("work"))
            time.sleep(0.2)  # For the last rejection to reach the dead letters.
        check_gate(vhost)
    assert max(Counter(numbers(seen)).values(), default=0) <= 1, result
    assert {message.delivery_info["routing_key"] for message in seen} <= {
        "work" if not drawn.exchange else "order.paid",
        "work",
    }
    assert vhost.depth("audit") == 0

    found = Counter(numbers(filter(succeeds, seen))) + vhost.tally("work", "dead")
    owed = {*range(drawn.jobs), *range(1000, 1000 + drawn.waiting)}
    assert max(found.values(), default=0) <= 1, (result, found)
    while vhost.run("restore", run_id="uncertain", backlog_timeout=0, **vhost.managed)["restored"]:
        found += vhost.tally("work", "dead")
    assert set(found) == owed, (result, owed - set(found))
    assert check_gate(vhost)
