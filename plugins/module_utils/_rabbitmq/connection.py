"""The AMQP connection, on the library `amqp`.

The library logs in and speaks the methods. Messages are framed here, in bulk, so that their properties stay the bytes
that they were, and so that every wait sends heartbeats and has an end.
"""

from __future__ import annotations

import math
import socket
import struct
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ansible.module_utils.basic import missing_required_lib

from .._common.errors import RecoveryError
from .._common.text import printable
from .address import Address, tls_context
from .message import Message
from .options import Params
from .properties import parse_properties

FORBIDDEN, NOT_FOUND, LOCKED, PRECONDITION_FAILED = 403, 404, 405, 406

_METHOD, _HEADER, _BODY = 1, 2, 3
_FRAME = struct.Struct(">BHI")
_CONTENT_HEADER = struct.Struct(">BHIHHQ")
_ACK = struct.Struct(">BHIHHQBB")
_TAG = struct.Struct(">Q?")
_END = b"\xce"
_HEARTBEAT = _FRAME.pack(8, 0, 0) + _END
_BLOCKED, _UNBLOCKED, _CHANNEL_CLOSE, _CANCEL, _PUBLISH, _RETURN, _DELIVER, _GET, _GET_OK, _GET_EMPTY = (
    struct.pack(">HH", *method)
    for method in ((10, 60), (10, 61), (20, 40), *((60, number) for number in (30, 40, 50, 60, 70, 71, 72)))
)
_CONFIRM, _DENY = struct.pack(">HH", 60, 80), struct.pack(">HH", 60, 120)
_GOTTEN = b""  # Stands for the consumer of messages that came by basic.get.
_GRACE = 5.0  # Seconds past the deadline in which a batch that is under way may still finish.


class Refused(RecoveryError):
    """The broker refused a request, and closed the channel that made it."""

    def __init__(self, code: int, text: str) -> None:
        advice = " Grant this user the rights that docs/rabbitmq.md lists." if code == FORBIDDEN else ""
        super().__init__(f"RabbitMQ refused: {text}.{advice}")
        self.code, self.text = code, text


class Blocked(RecoveryError):
    """A memory or disk alarm has outlasted the wait."""


class Connection:
    def __init__(self, params: Params, seconds_left: Callable[[], float] = lambda: math.inf) -> None:
        try:
            import amqp
        except ImportError:
            raise RecoveryError(missing_required_lib("amqp", reason="to talk to RabbitMQ")) from None
        self.address = address = Address.of(params)
        self.timeout: float = params["timeout"]
        self.alarm: str | None = None
        self._seconds_left = seconds_left
        self._errors = (OSError, amqp.AMQPError)
        self._channels: dict[int, Channel] = {}
        self._calling: Channel | None = None
        self._buffer = bytearray()
        self._broken = False
        context = tls_context(params) if address.tls else None

        class Client(amqp.Connection):  # type: ignore[misc]
            def Transport(self, *arguments: Any, **options: Any) -> Any:
                transport = super().Transport(*arguments, **options)
                if context:
                    # The library's own wrapping does not check the host's name in every version.
                    transport._wrap_socket = lambda plain, **dummy: context.wrap_socket(
                        plain, server_hostname=address.host, do_handshake_on_connect=False
                    )
                return transport

        self._client = Client(
            address.endpoint,
            address.user,
            address.password,
            login_method="PLAIN",
            virtual_host=address.vhost,
            ssl=address.tls,
            connect_timeout=min(self.timeout, max(1.0, seconds_left())),
            heartbeat=params["heartbeat"],
            client_properties={"connection_name": "outage.recovery"},
        )
        try:
            self._client.connect()
        except (*self._errors, struct.error, UnicodeError) as error:
            raise RecoveryError(
                f"Cannot connect to RabbitMQ at {address} as {address.user!r}: {_describe(error)}. Check that it runs, "
                "that this is its AMQP port, with or without TLS as it expects, and that the user may log in there."
            ) from None
        self._socket: socket.socket = self._client.sock
        self._client.drain_events = lambda timeout=None: self.wait_for_frames()
        self._beat_due = 0.0
        self.frame_max: int = self._client.frame_max
        self.version: str = self._client.server_properties.get("version", "")
        self.cluster_name: str = self._client.server_properties.get("cluster_name", "")

    @property
    def is_usable(self) -> bool:
        return not self._broken and not self.alarm

    def close(self) -> None:
        """The broker puts back every message that was taken and not acknowledged."""
        if self.is_usable:
            self.timeout = min(self.timeout, _GRACE)
            with suppress(RecoveryError):
                self.call(None, self._client.close)
        self._broken = True
        with suppress(OSError):
            # A broker under an alarm reads nothing, and notices only a reset.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._socket.close()

    def channel(self) -> Channel:
        channel = Channel(self, self.call(None, self._client.channel))
        self._channels[channel.number] = channel
        return channel

    def call(self, channel: Channel | None, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Make a request on behalf of `channel`, which is the only one whose refusal is raised as `Refused`."""
        self._calling = channel
        try:
            self._socket.settimeout(self._patience())
            return method(*arguments, **options)
        except self._errors as error:
            self._broken = True
            raise RecoveryError(
                f"The connection to RabbitMQ at {self.address} was lost: {_describe(error)}. Nothing is lost with it. "
                "Run again when the broker is back."
            ) from None
        finally:
            self._calling = None

    def write(self, frames: bytes) -> None:
        start, rest = time.monotonic(), memoryview(frames)
        while rest:
            self._socket.settimeout(0.25)
            try:
                rest = rest[self._socket.send(rest[: 1 << 18]) :]
                start = time.monotonic()
            except socket.timeout:
                # Only an alarm is looked for: any answer of ours would land in the middle of a frame.
                self._receive(0.01)
                self._note_alarm_in_buffer()
                self._give_up_if_overdue(start)

    def wait_for_frames(self) -> None:
        start = time.monotonic()
        while not self.poll(0.25):
            self._give_up_if_overdue(start)

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.call(None, self.poll, min(left, 0.25))

    def poll(self, seconds: float) -> bool:
        """Handle what has come or comes within `seconds`. True if that was more than heartbeats."""
        if self._client.heartbeat and not self.alarm and time.monotonic() >= self._beat_due:
            self._beat_due = time.monotonic() + self._client.heartbeat / 4
            self.write(_HEARTBEAT)
        return self._handle_frames() or (self._receive(seconds) and self._handle_frames())

    def _patience(self) -> float:
        return min(self.timeout, self._seconds_left() + _GRACE)

    def _give_up_if_overdue(self, start: float) -> None:
        waited, left = time.monotonic() - start, self._seconds_left()
        if self.alarm and (waited > self.timeout if left == math.inf else left == 0):
            self._broken = True
            raise Blocked(
                f"RabbitMQ at {self.address} blocks all publishers: it is {self.alarm}. Nothing is lost. Free some "
                "memory or disk there and run again. A flush without filters, run_id or backup works meanwhile."
            )
        if not self.alarm and (waited > self.timeout or (left == 0 and waited > _GRACE)):
            raise OSError(f"no answer for {waited:.0f} s")

    def _receive(self, seconds: float) -> bool:
        self._socket.settimeout(seconds)
        try:
            data = self._socket.recv(1 << 18)
        except socket.timeout:
            return False
        if not data:
            raise OSError("the other end closed it")
        self._buffer += data
        return True

    def _note_alarm_in_buffer(self) -> None:
        at = 0
        while at + 12 <= len(self._buffer):
            kind, number, size = _FRAME.unpack_from(self._buffer, at)
            if kind == _METHOD and number == 0:
                self._note_alarm(bytes(self._buffer[at + 7 : at + 7 + size]))
            at += size + 8

    def _note_alarm(self, method: bytes) -> bool:
        if method[:4] not in (_BLOCKED, _UNBLOCKED):
            return False
        self.alarm = method[5:].decode("utf-8", "replace") if method[:4] == _BLOCKED else None
        return True

    def _handle_frames(self) -> bool:
        data, at, handled = bytes(self._buffer), 0, False
        try:
            while at + 7 <= len(data):
                kind, number, size = _FRAME.unpack_from(data, at)
                if at + size + 8 > len(data):
                    break
                payload, at = data[at + 7 : at + 7 + size], at + size + 8
                if kind > _BODY:
                    continue
                handled = True
                channel = self._channels.get(number)
                if channel and channel.absorb(kind, payload):
                    continue
                if channel and payload[:4] == _CHANNEL_CLOSE:
                    self._closed_by_broker(channel, payload)
                elif not self._note_alarm(payload):
                    self._client.on_inbound_method(number, struct.unpack_from(">HH", payload), payload, None)
        finally:
            del self._buffer[:at]
        return handled

    def _closed_by_broker(self, channel: Channel, method: bytes) -> None:
        """The library would open the channel again in silence, and without its transaction."""
        self.write(_FRAME.pack(_METHOD, channel.number, 4) + struct.pack(">HH", 20, 41) + _END)
        self.forget(channel)
        text = printable(method[7 : 7 + method[6]].decode("utf-8", "replace"))
        if channel is self._calling:
            raise Refused(int.from_bytes(method[4:6], "big"), text)
        raise RecoveryError(f"RabbitMQ ended the work: {text}. Nothing is lost. Run again to go on.")

    def forget(self, channel: Channel) -> None:
        del self._channels[channel.number]
        channel.is_open = False
        channel.methods.collect()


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
        self._run(self.connection.write, self._frame(_GET + b"\0\0" + _short(queue) + b"\0") * most)
        while len(inbox) + self._empty_gets < most:
            self._run(self.connection.wait_for_frames)
        return self._inboxes.pop(_GOTTEN)

    def publish(self, queue: str, properties: bytes, body: bytes) -> None:
        """To that queue alone, through the default exchange."""
        method = self._publish_frames.get(queue)
        if method is None:
            method = self._publish_frames[queue] = self._frame(_PUBLISH + b"\0\0\0" + _short(queue) + b"\1")
        header = _CONTENT_HEADER.pack(_HEADER, self.number, 12 + len(properties), 60, 0, len(body))
        self._outgoing += (method, header, properties, _END)
        most = self.connection.frame_max - 8
        for at in range(0, len(body), most):
            chunk = body[at : at + most]
            self._outgoing += (_FRAME.pack(_BODY, self.number, len(chunk)), chunk, _END)

    def acknowledge(self, tags: Sequence[int]) -> None:
        """With one frame, which is far less work for the broker, if no earlier message is still open."""
        self._open_tags.difference_update(tags)
        if tags and max(tags) < min(self._open_tags, default=math.inf):
            self._outgoing.append(_ACK.pack(_METHOD, self.number, 13, 60, 80, max(tags), 1, 0xCE))
        else:
            self._outgoing += [_ACK.pack(_METHOD, self.number, 13, 60, 80, tag, 0, 0xCE) for tag in sorted(tags)]

    def put_back(self, tags: Sequence[int]) -> None:
        self._open_tags.difference_update(tags)
        self._outgoing += [_ACK.pack(_METHOD, self.number, 13, 60, 90, tag, 1, 0xCE) for tag in tags]

    def forget_tags(self) -> None:
        """For a channel that acknowledges nothing, so that its memory stays flat."""
        self._open_tags.clear()

    def put_back_all(self, last_tag: int) -> None:
        """In their order, which closing the channel does not keep on every queue."""
        if last_tag:
            self._run(self.connection.write, _ACK.pack(_METHOD, self.number, 13, 60, 120, last_tag, 3, 0xCE))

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
        if kind == _BODY:
            self._chunks.append(payload)
            self._missing -= len(payload)
        elif kind == _HEADER:
            self._missing, self._properties, self._chunks = int.from_bytes(payload[4:12], "big"), payload[12:], []
        elif payload[:4] in (_DELIVER, _GET_OK, _RETURN):
            self._method = payload
            return True
        elif payload[:4] in (_CONFIRM, _DENY):
            index = int.from_bytes(payload[4:12], "big") - self._confirmed - 1
            answered = {n for n in self._awaited if n <= index} if payload[12] & 1 else {index}
            self._awaited -= answered
            self._denied.update(answered if payload[:4] == _DENY else ())
            return True
        else:
            self._empty_gets += payload[:4] == _GET_EMPTY
            return payload[:4] in (_GET_EMPTY, _CANCEL)
        if not self._missing:
            self._complete(self._method)
        return True

    def _complete(self, method: bytes) -> None:
        if method[:4] == _RETURN:
            self._unrouted.add(method[9 + method[6] :].decode())
            return
        consumer = method[5 : 5 + method[4]] if method[:4] == _DELIVER else _GOTTEN
        tag, redelivered = _TAG.unpack_from(method, 5 + len(consumer) if consumer else 4)
        message = Message(tag, redelivered, parse_properties(self._properties), b"".join(self._chunks))
        self._inboxes[consumer].append(message)
        self._open_tags.add(tag)

    def _run(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if not self.is_open:
            raise RecoveryError("RabbitMQ has closed the channel. Nothing is lost. Run again to go on.")
        return self.connection.call(self, method, *arguments, **options)

    def _frame(self, method: bytes) -> bytes:
        return _FRAME.pack(_METHOD, self.number, len(method)) + method + _END


def _short(text: str) -> bytes:
    raw = text.encode()
    return bytes((len(raw),)) + raw


def _describe(error: BaseException) -> str:
    return printable(str(getattr(error, "reply_text", None) or error) or type(error).__name__, 300).rstrip(".")
