"""One AMQP channel. Messages are framed here, in bulk, so that their properties stay the bytes that they were."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from ..._common.errors import RecoveryError
from . import wire
from .delivery import Delivery
from .errors import QueueUnavailable
from .properties import parse_properties

_GOTTEN = b""  # Stands for the consumer of messages that came by basic.get.


class Route(NamedTuple):
    exchange: bytes
    key: bytes

    @classmethod
    def to_queue(cls, queue: str) -> Route:
        """Through the default exchange, to that queue alone."""
        return cls(b"", queue.encode())


class Link(Protocol):
    """What a channel needs of its connection."""

    alarm: str | None
    frame_max: int
    timeout: float

    def call(self, channel: Any, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any: ...
    def write(self, frames: bytes) -> None: ...
    def poll(self, seconds: float) -> bool: ...
    def wait_for_frames(self) -> None: ...
    def forget(self, channel: Any) -> None: ...


class Channel:
    """Publishes and acknowledgements gather here, and leave together with `commit`."""

    def __init__(self, connection: Link, methods: Any) -> None:
        self.connection = connection
        self.methods = methods
        self.number: int = methods.channel_id
        self.is_open = True
        self._inboxes: defaultdict[bytes, list[Delivery]] = defaultdict(list)
        self.was_cancelled = False  # The broker has ended a consumer, because its queue is gone or down.
        self._consumers = 0
        self._is_consuming = False
        self._empty_gets = 0
        self._confirmed = 0  # How many publishes came before those that are awaited.
        self._awaited: set[int] = set()
        self._denied: set[int] = set()
        self._unrouted: set[Route] = set()
        self._outgoing: list[bytes] = []
        self._publish_frames: dict[Route, bytes] = {}
        self._counts: list[tuple[int, int]] | None = None
        self._method = self._properties = b""
        self._chunks: list[bytes] = []
        self._missing = 0

    def call(self, method: str, *arguments: Any, **options: Any) -> Any:
        return self._run(getattr(self.methods, method), *arguments, **options)

    def close(self) -> None:
        if self.is_open:
            self.call("close")
            self.connection.forget(self)

    def subscribe(self, queue: str, **options: Any) -> list[Delivery]:
        """A list that the queue's messages are added to as they come."""
        self._consumers += 1
        self.call("basic_consume", queue, str(self._consumers), **options)
        return self._inboxes[b"%d" % self._consumers]

    def start_consuming(self, queue: str, most: int) -> None:
        """Ask for `most` messages and not one more, since putting one back can use up a delivery limit."""
        self.call("basic_qos", 0, most, False)
        self.subscribe(queue)
        self._is_consuming = True

    def collect(self, queue: str, most: int, is_empty: Callable[[], bool]) -> list[Delivery]:
        """The messages of the last `start_consuming`, or fewer if the queue runs empty."""
        inbox = self._inboxes[b"%d" % self._consumers]
        heard = time.monotonic()
        while len(inbox) < most:
            if self._run(self.connection.poll, 0.1):
                heard = time.monotonic()
            elif self.was_cancelled:
                raise QueueUnavailable(queue)
            elif is_empty():
                break
            elif time.monotonic() - heard > min(self.connection.timeout, 10) and not self.connection.alarm:
                raise RecoveryError(
                    f"The queue {queue!r} has messages and hands out none. If it has a single active consumer, "
                    "stop that consumer and run again."
                )
        if len(inbox) < most:
            self.stop_consuming()
        return inbox

    def stop_consuming(self) -> None:
        """Until then, each message that is acknowledged or put back would bring another."""
        if self._is_consuming:
            self._is_consuming = False
            self.call("basic_cancel", str(self._consumers))
            del self._inboxes[b"%d" % self._consumers]

    def get(self, queue: str, most: int) -> list[Delivery]:
        """Slower than `start_consuming`, whose end would delete an auto-delete queue with all that is in it."""
        inbox, self._empty_gets = self._inboxes[_GOTTEN], 0
        self._run(self.connection.write, self._frame(wire.GET + b"\0\0" + _short(queue.encode()) + b"\0") * most)
        while len(inbox) + self._empty_gets < most:
            self._run(self.connection.wait_for_frames)
        return self._inboxes.pop(_GOTTEN)

    def count_all(self, queues: Sequence[str], counts: list[tuple[int, int]]) -> None:
        """Add each queue's ready messages and consumers to `counts`, with one round trip. A refusal ends that early."""
        self._counts, wanted = counts, len(counts) + len(queues)
        asks = (self._frame(wire.DECLARE + b"\0\0" + _short(queue.encode()) + b"\1\0\0\0\0") for queue in queues)
        try:
            self._run(self.connection.write, b"".join(asks))
            while len(counts) < wanted:
                self._run(self.connection.wait_for_frames)
        finally:
            self._counts = None

    def publish(self, route: Route, properties: bytes, body: bytes) -> None:
        method = self._publish_frames.get(route)
        if method is None:
            method = self._frame(wire.PUBLISH + b"\0\0" + _short(route.exchange) + _short(route.key) + b"\1")
            self._publish_frames = {**self._publish_frames, route: method} if len(self._publish_frames) < 50 else {}
        header = wire.CONTENT_HEADER.pack(wire.HEADER, self.number, 12 + len(properties), 60, 0, len(body))
        self._outgoing += (method, header, properties, wire.END)
        most = self.connection.frame_max - 8
        for at in range(0, len(body), most):
            chunk = body[at : at + most]
            self._outgoing += (wire.FRAME.pack(wire.BODY, self.number, len(chunk)), chunk, wire.END)

    def acknowledge(self, tags: Sequence[int]) -> None:
        self._outgoing += [self._settle(wire.ACK, tag, 0) for tag in tags]

    def acknowledge_up_to(self, tag: int) -> None:
        """One frame for all open messages up to this one is far less work for the broker."""
        self._outgoing.append(self._settle(wire.ACK, tag, wire.MULTIPLE))

    def put_back_all(self) -> None:
        """In their order, which closing the channel does not keep on every queue."""
        self._outgoing.append(self._settle(wire.NACK, 0, wire.MULTIPLE | wire.REQUEUE))

    def flush(self) -> None:
        frames, self._outgoing = b"".join(self._outgoing), []
        self._run(self.connection.write, frames)

    def commit(self) -> set[Route]:
        """Returns the routes that were published to and lead nowhere."""
        self._unrouted = set()
        self.flush()
        self.call("tx_commit")
        return self._unrouted

    def await_confirms(self, count: int) -> set[int]:
        """On a channel in confirm mode: which of the last `count` publishes no queue took, counted from 0."""
        self._awaited, self._denied, self._unrouted = set(range(count)), set(), set()
        self.flush()
        while self._awaited:
            self._run(self.connection.wait_for_frames)
        self._confirmed += count
        return set(range(count)) if self._unrouted else self._denied

    def absorb(self, kind: int, payload: bytes) -> bool:
        """Take in a frame if it is part of a message."""
        if kind == wire.BODY:
            self._chunks.append(payload)
            self._missing -= len(payload)
        elif kind == wire.HEADER:
            self._missing, self._properties, self._chunks = int.from_bytes(payload[4:12], "big"), payload[12:], []
        elif payload[:4] in (wire.DELIVER, wire.GET_OK, wire.RETURN):
            self._method = payload
            return True
        elif payload[:4] in (wire.ACK, wire.NACK):
            index = int.from_bytes(payload[4:12], "big") - self._confirmed - 1
            answered = {n for n in self._awaited if n <= index} if payload[12] & wire.MULTIPLE else {index}
            self._awaited -= answered
            self._denied.update(answered if payload[:4] == wire.NACK else ())
            return True
        elif payload[:4] == wire.DECLARE_OK and self._counts is not None:
            self._counts.append(wire.COUNTS.unpack(payload[-8:]))
            return True
        else:
            self._empty_gets += payload[:4] == wire.GET_EMPTY
            self.was_cancelled |= payload[:4] == wire.CANCEL
            return payload[:4] in (wire.GET_EMPTY, wire.CANCEL)
        if not self._missing:
            self._complete(self._method)
        return True

    def _complete(self, method: bytes) -> None:
        if method[:4] == wire.RETURN:
            self._unrouted.add(_route_at(method, 7 + method[6]))
            return
        consumer = method[5 : 5 + method[4]] if method[:4] == wire.DELIVER else _GOTTEN
        at = 5 + len(consumer) if consumer else 4
        tag, redelivered = wire.TAG.unpack_from(method, at)
        properties, body = parse_properties(self._properties), b"".join(self._chunks)
        self._inboxes[consumer].append(Delivery(properties, body, *_route_at(method, at + 9), tag, bool(redelivered)))

    def _run(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if not self.is_open:
            raise RecoveryError("RabbitMQ has closed the channel. Run again to go on.")
        return self.connection.call(self, method, *arguments, **options)

    def _settle(self, method: bytes, tag: int, flags: int) -> bytes:
        return self._frame(method + wire.TAG.pack(tag, flags))

    def _frame(self, method: bytes) -> bytes:
        return wire.FRAME.pack(wire.METHOD, self.number, len(method)) + method + wire.END


def _route_at(method: bytes, at: int) -> Route:
    end = at + 1 + method[at]
    return Route(method[at + 1 : end], method[end + 1 : end + 1 + method[end]])


def _short(raw: bytes) -> bytes:
    return bytes((len(raw),)) + raw
