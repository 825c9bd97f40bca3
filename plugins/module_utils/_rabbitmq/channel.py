"""One AMQP channel. Messages are framed here, in bulk, so that their properties stay the bytes that they were."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .._common.errors import RecoveryError
from . import wire
from .message import Message
from .properties import parse_properties

if TYPE_CHECKING:
    from .connection import Connection

_GOTTEN = b""  # Stands for the consumer of messages that came by basic.get.


class Channel:
    """Publishes and acknowledgements gather here, and leave together with `commit`."""

    def __init__(self, connection: Connection, methods: Any) -> None:
        self.connection = connection
        self.methods = methods
        self.number: int = methods.channel_id
        self.is_open = True
        self._inboxes: defaultdict[bytes, list[Message]] = defaultdict(list)
        self._open_tags: set[int] = set()
        self._consumers = 0
        self._empty_gets = 0
        self._confirmed = 0  # How many publishes came before those that are awaited.
        self._awaited: set[int] = set()
        self._denied: set[int] = set()
        self._unrouted: set[str] = set()
        self._outgoing: list[bytes] = []
        self._publish_frames: dict[str, bytes] = {}
        self._method = self._properties = b""
        self._chunks: list[bytes] = []
        self._missing = 0

    def call(self, method: str, *arguments: Any, **options: Any) -> Any:
        return self._run(getattr(self.methods, method), *arguments, **options)

    def close(self) -> None:
        if self.is_open:
            self.call("close")
            self.connection.forget(self)

    def subscribe(self, queue: str, exclusive: bool = False) -> list[Message]:
        """A list that the queue's messages are added to as they come."""
        self._consumers += 1
        self.call("basic_consume", queue, str(self._consumers), exclusive=exclusive)
        return self._inboxes[b"%d" % self._consumers]

    def order(self, queue: str, most: int) -> None:
        """Ask for `most` messages and not one more, since putting one back can use up a delivery limit."""
        self.call("basic_qos", 0, most, False)
        self.subscribe(queue)

    def collect(self, queue: str, most: int, is_empty: Callable[[], bool]) -> list[Message]:
        """The messages of the last `order`, or fewer if the queue runs empty."""
        inbox = self._inboxes[b"%d" % self._consumers]
        heard = time.monotonic()
        while len(inbox) < most:
            if self._run(self.connection.poll, 0.1):
                heard = time.monotonic()
            elif is_empty():
                break
            elif time.monotonic() - heard > min(self.connection.timeout, 10) and not self.connection.alarm:
                raise RecoveryError(
                    f"The queue {queue!r} has messages and hands out none. If it has a single active consumer, "
                    "stop that consumer and run again."
                )
        self.call("basic_cancel", str(self._consumers))
        return self._inboxes.pop(b"%d" % self._consumers)

    def get(self, queue: str, most: int) -> list[Message]:
        """Slower than `order`, whose end would delete an auto-delete queue with all that is in it."""
        inbox, self._empty_gets = self._inboxes[_GOTTEN], 0
        self._run(self.connection.write, self._frame(wire.GET + b"\0\0" + _short(queue) + b"\0") * most)
        while len(inbox) + self._empty_gets < most:
            self._run(self.connection.wait_for_frames)
        return self._inboxes.pop(_GOTTEN)

    def publish(self, queue: str, properties: bytes, body: bytes) -> None:
        """To that queue alone, through the default exchange."""
        method = self._publish_frames.get(queue)
        if method is None:
            method = self._publish_frames[queue] = self._frame(wire.PUBLISH + b"\0\0\0" + _short(queue) + b"\1")
        header = wire.CONTENT_HEADER.pack(wire.HEADER, self.number, 12 + len(properties), 60, 0, len(body))
        self._outgoing += (method, header, properties, wire.END)
        most = self.connection.frame_max - 8
        for at in range(0, len(body), most):
            chunk = body[at : at + most]
            self._outgoing += (wire.FRAME.pack(wire.BODY, self.number, len(chunk)), chunk, wire.END)

    def acknowledge(self, tags: Sequence[int]) -> None:
        """With one frame, which is far less work for the broker, if no earlier message is still open."""
        self._open_tags.difference_update(tags)
        if tags and max(tags) < min(self._open_tags, default=math.inf):
            self._outgoing.append(self._settle(wire.ACK, max(tags), wire.MULTIPLE))
        else:
            self._outgoing += [self._settle(wire.ACK, tag, 0) for tag in sorted(tags)]

    def put_back(self, tags: Sequence[int]) -> None:
        self._open_tags.difference_update(tags)
        self._outgoing += [self._settle(wire.REJECT, tag, wire.REJECT_REQUEUE) for tag in tags]

    def forget_tags(self) -> None:
        """For a channel that acknowledges nothing, so that its memory stays flat."""
        self._open_tags.clear()

    def put_back_all(self, last_tag: int) -> None:
        """In their order, which closing the channel does not keep on every queue."""
        if last_tag:
            self._run(self.connection.write, self._settle(wire.NACK, last_tag, wire.MULTIPLE | wire.NACK_REQUEUE))

    def flush(self) -> None:
        frames, self._outgoing = b"".join(self._outgoing), []
        self._run(self.connection.write, frames)

    def commit(self) -> set[str]:
        """Returns the queues that were published to and do not exist."""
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
        else:
            self._empty_gets += payload[:4] == wire.GET_EMPTY
            return payload[:4] in (wire.GET_EMPTY, wire.CANCEL)
        if not self._missing:
            self._complete(self._method)
        return True

    def _complete(self, method: bytes) -> None:
        if method[:4] == wire.RETURN:
            self._unrouted.add(method[9 + method[6] :].decode())
            return
        consumer = method[5 : 5 + method[4]] if method[:4] == wire.DELIVER else _GOTTEN
        tag, redelivered = wire.TAG.unpack_from(method, 5 + len(consumer) if consumer else 4)
        message = Message(tag, bool(redelivered), parse_properties(self._properties), b"".join(self._chunks))
        self._inboxes[consumer].append(message)
        self._open_tags.add(tag)

    def _run(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if not self.is_open:
            raise RecoveryError("RabbitMQ has closed the channel. Nothing is lost. Run again to go on.")
        return self.connection.call(self, method, *arguments, **options)

    def _settle(self, method: bytes, tag: int, flags: int) -> bytes:
        return self._frame(method + wire.TAG.pack(tag, flags))

    def _frame(self, method: bytes) -> bytes:
        return wire.FRAME.pack(wire.METHOD, self.number, len(method)) + method + wire.END


def _short(text: str) -> bytes:
    raw = text.encode()
    return bytes((len(raw),)) + raw
