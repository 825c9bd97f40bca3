"""What the first message of a queue says about that queue, where its bindings and its name say nothing."""

from __future__ import annotations

import time
from typing import NamedTuple

from ..moving.readers import QueueReader
from ..moving.session import Session
from ..protocol.channel import Route
from ..protocol.dead_letter import DeadLetter
from ..protocol.delivery import Delivery
from ..protocol.errors import Refused
from ..storage.index import Index, Listed
from ..storage.names import own_name, queue_lock
from .dangers import find_alarms

_REMEMBERED_FOR = 86400


class Sample(NamedTuple):
    has_error: bool = False  # A framework or an application has recorded one.
    rejected_in: tuple[str, ...] = ()
    expired_in: tuple[str, ...] = ()
    ttl: float | None = None  # Its own.

    @classmethod
    def of(cls, message: Delivery) -> Sample:
        letter = DeadLetter(message)
        framework = letter.framework
        # Dramatiq's record of an error stays in a job that is only being retried.
        has_error = bool(letter.recorded_error and not framework.queue_name) or framework.needs_application
        has_error |= bool(framework.origin and framework.origin(message))
        rejected, expired = ({one.queue for one in letter.deaths if one.is_expiry == kind} for kind in (False, True))
        return cls(has_error, tuple(sorted(rejected)), tuple(sorted(expired)), letter.ttl)


def sample(session: Session, queue: str, may_reorder: bool) -> Sample | None:
    """None if it cannot be had without harm. The queue may be one whose workers are down."""
    traits, locks = session.broker.traits(queue), session.locks
    # Without a delivery limit, a quorum queue puts a message back at its tail. With a very low one, we would have to.
    if traits.type == "quorum" and (traits.delivery_limit or 0) < 2 and not may_reorder:
        return None
    if traits.type not in ("classic", "quorum") or (not locks.acquire(queue_lock(queue), 0) and locks.has_rights):
        return None
    try:
        if traits.delivery_limit is None:
            return _take_and_put_back(session, queue, None)
        can_write = not find_alarms(session.broker) and session.usable_logs
        return _remembered(session, queue, traits.delivery_limit) if can_write else None
    except Refused:
        return None
    finally:
        locks.release(queue_lock(queue))


def _remembered(session: Session, queue: str, limit: int) -> Sample | None:
    """Putting a message back uses up one delivery, so that is done once a day, or once in its own TTL."""
    logs, log = session.logs, own_name("log.sample", queue)
    for record in logs.records(log):
        if time.time() < record["until"]:
            has_error, rejected_in, expired_in, ttl = record["sample"]
            return Sample(has_error, tuple(rejected_in), tuple(expired_in), ttl)
    found = _take_and_put_back(session, queue, limit)
    if found:
        logs.delete(log)
        logs.append(log, {"until": time.time() + min(_REMEMBERED_FOR, found.ttl or _REMEMBERED_FOR), "sample": found})
        Index(logs).add(Listed(log, queue_lock(queue), time.time() + _REMEMBERED_FOR))
        logs.commit()
    return found


def _take_and_put_back(session: Session, queue: str, limit: int | None) -> Sample | None:
    reader = QueueReader(session.broker, queue, goes_round=False)
    taken = reader.take(1)
    for message in taken:
        if limit is not None and message.wire.returns + 1 >= limit and _send_to_tail(session, queue, message):
            reader.remove(taken, lambda channel: None)
    reader.close()
    return Sample.of(taken[0]) if taken else None


def _send_to_tail(session: Session, queue: str, message: Delivery) -> bool:
    """For a message that would otherwise be on its last delivery."""
    if not session.broker.may_publish(user=message.wire.user_id):
        return False
    route = session.routes.find(queue, Route(message.exchange, message.key)) or Route.to_queue(queue)
    session.routes.prepare(queue, route)
    channel = session.broker.connection.channel()
    channel.call("confirm_select")
    channel.publish(route, message.wire.raw, message.body)
    arrived = not channel.await_confirms(1)
    channel.close()
    return arrived
