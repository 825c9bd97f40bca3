"""What can be learned about a broker's queues without touching a message. No application's queue is ever declared."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from ..options import Server
from ..protocol.channel import Channel, Route
from ..protocol.connection import Connection
from ..protocol.errors import FORBIDDEN, INTERNAL_ERROR, NOT_FOUND, Lost, NoAnswer, QueueUnavailable, Refused
from ..protocol.properties import TRANSIENT
from .management import Description, Management, ManagementError, Statistics
from .routing import OWN_PREFIX
from .traits import Traits

_NOWHERE = Route.to_queue(f"{OWN_PREFIX}nowhere")
_ASKS_AT_ONCE = 500
_ABSENT = "absent"


class Counts(NamedTuple):
    ready: int
    consumers: int


class Broker:
    def __init__(self, server: Server, seconds_left: Callable[[], float] = lambda: math.inf) -> None:
        self.connection = Connection(server, seconds_left)
        self.version = tuple(map(int, re.findall(r"\d+", self.connection.version)[:2]))
        self.management: Management | None = None
        self.no_management = "management_url is not given"  # Why `management` is None.
        self._server = server
        self._asking: Channel | None = None
        self._traits: dict[str, Traits] = {}
        self._may_publish: dict[tuple[bytes, bytes], bool] = {}

    def use_management(self, required: bool = True) -> None:
        """An address that the user has not given is never required."""
        url = self._server.management_url or self.connection.address.usual_management_url
        try:
            self.management = Management(self._server, self.connection.address, url) if url else None
        except ManagementError as error:
            if required and self._server.management_url:
                raise
            self.no_management = str(error).rstrip(".")

    def ask(self, method: str, *arguments: Any, **options: Any) -> Any:
        """A request on a channel that holds no message, so that a refusal costs nothing."""
        return self._spare_channel().call(method, *arguments, **options)

    def transaction(self) -> Channel:
        channel = self.connection.channel()
        channel.call("tx_select")
        return channel

    @contextmanager
    def second_connection(self, timeout: float | None = None) -> Iterator[Connection]:
        with closing(Connection(replace(self._server, timeout=timeout or self._server.timeout))) as connection:
            yield connection

    def describe(self, queue: str) -> Description | None:
        """As it was when the task began."""
        return self.management.queues.get(queue) if self.management else None

    def describe_again(self, queue: str) -> Description | None:
        """From now on, `describe` and `traits` go by this."""
        described = self.management.describe_now(queue) if self.management else None
        if self.management and described:
            self.management.queues[queue] = described
            self._traits.pop(queue, None)
        return described

    def statistics(self, queue: str) -> Statistics | None:
        return self.management.statistics.get(queue) if self.management else None

    def traits(self, queue: str) -> Traits:
        if queue not in self._traits:
            described = self.describe(queue)
            kind = None if described else self._type_by_refusal(queue)
            self._traits[queue] = Traits.of(described, self.version) if described else Traits.guessed(kind)
        return self._traits[queue]

    def exists(self, queue: str) -> bool:
        """Unlike `counts`, this answers at once if the queue's node is down. It needs the right to read the queue."""
        return self._type_by_refusal(queue) != _ABSENT

    def counts(self, queue: str) -> Counts | None:
        """None if there is no such queue. A quorum queue that has just lost its leader answers with zeros."""
        described = self.describe(queue)
        if described and not described.is_up and described.type != "stream":
            raise QueueUnavailable(queue)
        if len(queue.encode()) > 255:
            return None
        try:
            return Counts(*self.ask("queue_declare", queue, passive=True)[1:])
        except Refused as error:
            if error.code != NOT_FOUND:
                raise
            if "no queue" in error.text:
                return None
            raise QueueUnavailable(queue) from None
        except NoAnswer:
            raise NoAnswer(str(QueueUnavailable(queue))) from None

    def sure_counts(self, queue: str) -> Counts | None:
        """Like `counts`, but zeros are true."""
        counts = self.counts(queue)
        if counts == (0, 0) and self.traits(queue).type == "quorum":
            self.require_leader(queue)
            return self.counts(queue)
        return counts

    def visible_counts(self, queue: str) -> Counts | None:
        """Like `counts`, for a queue that the user has not named, and may have no right to ask for."""
        try:
            return self.counts(queue)
        except Refused as error:
            if error.code != FORBIDDEN:
                raise
            known = self.statistics(queue)
            return Counts(known.ready, known.consumers) if known else None

    def count_all(self, queues: Sequence[str]) -> dict[str, Counts]:
        """As `visible_counts` of each, and far quicker. They must be up."""
        found: dict[str, Counts] = {}
        at = 0
        while at < len(queues):
            answers: list[tuple[int, int]] = []
            asked = queues[at : at + _ASKS_AT_ONCE]
            with suppress(Refused):
                self._spare_channel().count_all(asked, answers)
            found.update(zip(asked, map(Counts._make, answers)))
            at += len(answers)
            if len(answers) < len(asked):  # The next one was refused.
                found.update({queues[at]: counts} if (counts := self.visible_counts(queues[at])) else {})
                at += 1
        return found

    def await_ready(self, queue: str, count: int) -> None:
        """A queue takes messages back a moment after their channel has closed. Those that have expired never come."""
        most, end = -1, 0.0
        while (ready := self.ready(queue)) < count:
            if ready > most:
                most, end = ready, time.monotonic() + 2 + count / 20000
            elif time.monotonic() >= end:
                return
            self.connection.sleep(0.01)

    def ready(self, queue: str) -> int:
        counts = self.counts(queue)
        return counts.ready if counts else 0

    def require_leader(self, queue: str) -> None:
        """For a quorum queue that seems empty. Only a request for a message tells that from one without a leader."""
        with self.second_connection() as connection:  # The broker's answer is to end the connection.
            try:
                connection.channel().get(queue, 1)
            except Refused:
                return
            except (Lost, NoAnswer) as error:
                if not isinstance(error, Lost) or error.code in (None, INTERNAL_ERROR):
                    raise QueueUnavailable(queue) from None

    def may_publish(self, route: Route = _NOWHERE, user: str | None = None) -> bool:
        """The broker checks a message's `user_id` against the login, unless that has the tag `impersonator`."""
        name = (user or "").encode()[:255]
        properties = b"\x00\x10" + bytes((len(name),)) + name if name else TRANSIENT
        if (route.exchange, name) not in self._may_publish:
            channel = self.transaction()
            channel.publish(route, properties, b"?")
            try:
                channel.flush()
                channel.call("tx_rollback")
                channel.close()
            except Refused as error:  # The broker checks the right before it looks for the exchange.
                self._may_publish[route.exchange, name] = error.code == NOT_FOUND
        return self._may_publish.setdefault((route.exchange, name), True)

    def alarm(self) -> str | None:
        """The broker tells of an alarm only when it blocks a publisher, so this asks on a connection of its own."""
        with self.second_connection() as connection:
            channel = connection.channel()
            channel.call("tx_select")
            channel.publish(_NOWHERE, TRANSIENT, b"?")
            channel.flush()
            channel.call("send_method", (90, 30))  # tx.rollback, whose answer does not come under an alarm.
            connection.call(channel, connection.wait_for_frames)
            return connection.alarm

    def _spare_channel(self) -> Channel:
        if not (self._asking and self._asking.is_open):
            self._asking = self.connection.channel()
        return self._asking

    def _type_by_refusal(self, queue: str) -> str | None:
        """Asked to be read as a stream, any other queue refuses before it delivers, and names its type."""
        channel = self.connection.channel()
        try:
            channel.call("basic_qos", 0, 1, False)
            channel.call("basic_consume", queue, "type", arguments={"x-stream-offset": "next"})
        except Refused as error:
            if error.code == NOT_FOUND and "no queue" in error.text:
                return _ABSENT
            # The text is cut at 255 bytes, so a long name can hide the type.
            found = re.search(r"of queue type rabbit_(classic|quorum)_queue$", error.text)
            return found[1] if found else "stream" if "stream queue" in error.text else None
        channel.close()
        return "stream"
