"""What can be learned about a broker's queues without touching a message. No application's queue is ever declared."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from .._common.errors import RecoveryError
from .channel import Channel
from .connection import FORBIDDEN, NOT_FOUND, PRECONDITION_FAILED, Connection, Refused
from .management import Description, Management
from .message import Message
from .options import Params, check_numbers
from .properties import TRANSIENT

OWN_PREFIX = "outage.recovery."
DEFAULT_DELIVERY_LIMIT = 20  # Of a quorum queue, from RabbitMQ 4.0.


class Counts(NamedTuple):
    ready: int
    consumers: int


class Traits(NamedTuple):
    """Without the management API, `known` is false, and the rest is the careful guess."""

    type: str | None
    known: bool = False
    delivery_limit: int | None = None
    max_length: int | None = None
    max_bytes: int | None = None
    rejects_when_full: bool = False
    ttl: float | None = None
    has_priorities: bool = True
    auto_delete: bool = True

    @property
    def may_refuse(self) -> bool:
        return not self.known or (self.rejects_when_full and (self.max_length, self.max_bytes) != (None, None))


def own_queue(purpose: str, name: str) -> str:
    """The name of a queue of this collection's, within AMQP's 255 bytes."""
    raw = name.encode("utf-8", "backslashreplace")
    plain = len(raw) <= 200 and name.isprintable()
    return f"{OWN_PREFIX}{purpose}.{name if plain else hashlib.sha256(raw).hexdigest()}"


class Broker:
    def __init__(self, params: Params, seconds_left: Callable[[], float] = lambda: math.inf) -> None:
        check_numbers(params)
        self.connection = Connection(params, seconds_left)
        self.version = tuple(map(int, re.findall(r"\d+", self.connection.version)[:2]))
        self.management: Management | None = None
        self._params = params
        self._asking: Channel | None = None
        self._traits: dict[str, Traits] = {}
        self._users = {self.connection.address.user: True}

    def __enter__(self) -> Broker:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.connection.close()

    def use_management(self) -> None:
        if self._params["management_url"]:
            self.management = Management(self._params, self.connection.address)

    def ask(self, method: str, *arguments: Any, **options: Any) -> Any:
        """A request on a channel that holds no message, so that a refusal costs nothing."""
        if not (self._asking and self._asking.is_open):
            self._asking = self.connection.channel()
        return self._asking.call(method, *arguments, **options)

    def counts(self, queue: str) -> Counts | None:
        """None if there is no such queue."""
        if len(queue.encode()) > 255:
            return None
        try:
            return Counts(*self.ask("queue_declare", queue, passive=True)[1:])
        except Refused as error:
            # A queue whose node is down is refused with the same code, in other words.
            if error.code == NOT_FOUND and "no queue" in error.text:
                return None
            raise

    def visible_counts(self, queue: str) -> Counts | None:
        """Like `counts`, for a queue that the user has not named, and may have no right to ask for."""
        try:
            return self.counts(queue)
        except Refused as error:
            if error.code != FORBIDDEN:
                raise
            return None

    def ready(self, queue: str) -> int:
        counts = self.counts(queue)
        return counts.ready if counts else 0

    def declare_own(self, queue: str, **arguments: object) -> None:
        self.ask(
            "queue_declare", queue, durable=True, auto_delete=False, arguments={"x-queue-type": "classic", **arguments}
        )

    def describe(self, queue: str) -> Description | None:
        return self.management.describe(queue) if self.management else None

    def forget(self) -> None:
        """Read policies and statistics anew."""
        if self.management:
            self.management.forget()
            self._traits.clear()

    def traits(self, queue: str) -> Traits:
        if queue not in self._traits:
            described = self.describe(queue)
            self._traits[queue] = self._described(described) if described else self._guessed(queue)
        return self._traits[queue]

    def take(self, channel: Channel, queue: str, most: int) -> list[Message]:
        """Up to `most` messages from the head. They go back unless they are acknowledged on `channel`."""
        return self.order(channel, queue, most)()

    def order(self, channel: Channel, queue: str, most: int) -> Callable[[], list[Message]]:
        """Like `take`, but the messages travel while the caller does other things, and the result collects them."""
        traits = self.traits(queue)
        if traits.type not in ("classic", "quorum"):
            raise RecoveryError(
                f"Messages are taken only from classic and quorum queues, and {queue!r} is "
                + (f"a {traits.type}." if traits.type else "one that this user may not read, or of an unknown type.")
            )
        most = min(most, self.ready(queue))
        if not most:
            return list
        if traits.auto_delete:
            return lambda: channel.get(queue, most)
        channel.order(queue, most)
        return lambda: channel.collect(queue, most, lambda: not self.ready(queue))

    def may_publish_as(self, user: str) -> bool:
        """The broker checks a message's `user_id` against the login, unless that has the tag `impersonator`."""
        if user not in self._users:
            name = user.encode()[:255]
            try:
                self._publish_and_withdraw(b"\x00\x10" + bytes((len(name),)) + name)
                self._users[user] = True
            except Refused:
                self._users[user] = False
        return self._users[user]

    def alarm(self) -> str | None:
        """The broker tells of an alarm only when it blocks a publisher, so this asks on a connection of its own."""
        connection = Connection(self._params)
        try:
            channel = connection.channel()
            channel.call("tx_select")
            channel.publish(own_queue("probe", "nowhere"), TRANSIENT, b"?")
            channel.flush()
            channel.call("send_method", (90, 30))  # tx.rollback, whose answer does not come under an alarm.
            connection.call(channel, connection.wait_for_frames)
            return connection.alarm
        finally:
            connection.close()

    def _publish_and_withdraw(self, properties: bytes) -> None:
        channel = self.connection.channel()
        channel.call("tx_select")
        channel.publish(own_queue("probe", "nowhere"), properties, b"?")
        channel.flush()
        channel.call("tx_rollback")
        channel.close()

    def _described(self, described: Description) -> Traits:
        settings = described.settings

        def least(name: str) -> int | None:
            return min(
                (value for value in settings.get(name, ()) if isinstance(value, int) and value >= 0), default=None
            )

        limit = least("delivery-limit")
        if self.version >= (4,) and "delivery-limit" not in settings:
            limit = DEFAULT_DELIVERY_LIMIT
        elif self.version < (4,) and any(isinstance(n, int) and n < 0 for n in settings.get("delivery-limit", ())):
            limit = 0  # Only from 4.0 does -1 mean no limit. Before, the first return drops a message.
        ttl = least("message-ttl")
        return Traits(
            type=described.type,
            known=True,
            delivery_limit=limit if described.type == "quorum" else None,
            max_length=least("max-length"),
            max_bytes=least("max-length-bytes"),
            rejects_when_full=any(str(value).startswith("reject") for value in settings.get("overflow", ())),
            ttl=None if ttl is None else ttl / 1000,
            has_priorities=self.version >= (4,) if described.type == "quorum" else "max-priority" in settings,
            auto_delete=described.auto_delete,
        )

    def _guessed(self, queue: str) -> Traits:
        kind = "classic" if queue.startswith(OWN_PREFIX) else self._type_by_refusal(queue)
        if kind == "quorum":
            return Traits(kind, False, DEFAULT_DELIVERY_LIMIT, has_priorities=self.version >= (4,), auto_delete=False)
        return Traits(kind, auto_delete=not queue.startswith(OWN_PREFIX))

    def _type_by_refusal(self, queue: str) -> str | None:
        """Asked to be read as a stream, any other queue refuses before it delivers, and names its type."""
        if self.version < (3, 10):
            return None
        channel = self.connection.channel()
        try:
            channel.call("basic_qos", 0, 1, False)
            channel.call("basic_consume", queue, "type", arguments={"x-stream-offset": "next"})
        except Refused as error:
            # The text is cut at 255 bytes, so a long name can hide the type.
            found = re.search(r"of queue type rabbit_(classic|quorum)_queue$", error.text)
            return found[1] if found and error.code == PRECONDITION_FAILED else None
        channel.close()
        return "stream"
