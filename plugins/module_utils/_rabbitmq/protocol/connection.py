"""The connection. The library `amqp` logs in and speaks the methods. Each wait has heartbeats and an end."""

from __future__ import annotations

import math
import re
import socket
import ssl
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ansible.module_utils.basic import missing_required_lib

from ..._common.errors import RecoveryError
from ..._common.text import printable
from ..options import Server
from . import wire
from .address import Address, tls_context
from .channel import Channel
from .errors import Blocked, Lost, NoAnswer, Refused

_GRACE = 5.0  # Seconds past the deadline in which a batch that is under way may still finish.


class Connection:
    def __init__(self, server: Server, seconds_left: Callable[[], float] = lambda: math.inf) -> None:
        try:
            import amqp
        except ImportError:
            raise RecoveryError(missing_required_lib("amqp", reason="to talk to RabbitMQ")) from None
        self.address = address = Address.of(server)
        self.timeout = server.timeout
        self.alarm: str | None = None
        self._seconds_left = seconds_left
        self._errors = (OSError, amqp.AMQPError)
        self._channels: dict[int, Channel] = {}
        self._calling: Channel | None = None
        self._buffer = bytearray()
        self._broken = self._is_using_a_wait = False
        self._spare_work: tuple[Callable[[], bool], float] | None = None  # With the time from which it is due.
        self._client = amqp.Connection(
            address.endpoint,
            address.user,
            address.password,
            login_method="PLAIN",
            virtual_host=address.vhost,
            ssl=_tls_options(server, address) if address.tls else False,
            connect_timeout=min(self.timeout, max(1.0, seconds_left())),
            heartbeat=server.heartbeat,
            client_properties={"connection_name": "outage.recovery"},
        )
        try:
            self._client.connect()
        except (*self._errors, struct.error, UnicodeError) as error:
            raise RecoveryError(_why_not_connected(address, error)) from None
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
        if self._is_using_a_wait:
            raise RecoveryError("No request can be made while another awaits its answer.")
        self._calling = channel
        try:
            self._socket.settimeout(self._patience())
            return method(*arguments, **options)
        except self._errors as error:
            self._broken = True
            raise Lost(
                f"The connection to RabbitMQ at {self.address} was lost: {_describe(error)}. Run again to go on.",
                getattr(error, "reply_code", None),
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

    @contextmanager
    def meanwhile(self, step: Callable[[], bool], after: float = 0) -> Iterator[None]:
        """Call `step` whenever the broker is awaited, from `after` seconds on. It says whether it has more to do now.

        It must be work that can as well be left undone: a fault, or a request on this connection, ends the step.
        """
        outer, self._spare_work = self._spare_work, (step, time.monotonic() + after)
        try:
            yield
        finally:
            self._spare_work = outer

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
            self.write(wire.HEARTBEAT)
        if self._handle_frames():
            return True
        while self._use_the_wait():
            if self._receive(0):
                return self._handle_frames()
        return self._receive(seconds) and self._handle_frames()

    def _use_the_wait(self) -> bool:
        """True if there may be more to do."""
        if not self._spare_work or time.monotonic() < self._spare_work[1]:
            return False
        self._is_using_a_wait = True
        try:
            return self._spare_work[0]()
        except RecoveryError:
            return False
        finally:
            self._is_using_a_wait = False

    def _patience(self) -> float:
        return min(self.timeout, self._seconds_left() + _GRACE)

    def _give_up_if_overdue(self, start: float) -> None:
        waited, left = time.monotonic() - start, self._seconds_left()
        if self.alarm and (waited > self.timeout if left == math.inf else left == 0):
            self._broken = True
            raise Blocked(
                f"RabbitMQ at {self.address} blocks all publishers: it is {self.alarm}. Free some memory or disk "
                "there and run again. A flush without filters, run_id or backup works meanwhile."
            )
        if not self.alarm and (waited > self.timeout or (left == 0 and waited > _GRACE)):
            self._broken = True
            raise NoAnswer(
                f"RabbitMQ at {self.address} gave no answer for {waited:.0f} s. The node of a queue may be down. "
                "Run again when it is back."
            )

    def _receive(self, seconds: float) -> bool:
        self._socket.settimeout(seconds)
        try:
            data = self._socket.recv(1 << 18)
        except (socket.timeout, BlockingIOError, ssl.SSLWantReadError):
            return False
        if not data:
            raise OSError("the other end closed it")
        self._buffer += data
        return True

    def _note_alarm_in_buffer(self) -> None:
        at = 0
        while at + 12 <= len(self._buffer):
            kind, number, size = wire.FRAME.unpack_from(self._buffer, at)
            if kind == wire.METHOD and number == 0:
                self._note_alarm(bytes(self._buffer[at + 7 : at + 7 + size]))
            at += size + 8

    def _note_alarm(self, method: bytes) -> bool:
        if method[:4] not in (wire.BLOCKED, wire.UNBLOCKED):
            return False
        self.alarm = method[5:].decode("utf-8", "replace") if method[:4] == wire.BLOCKED else None
        return True

    def _handle_frames(self) -> bool:
        data, at, handled = bytes(self._buffer), 0, False
        try:
            while at + 7 <= len(data):
                kind, number, size = wire.FRAME.unpack_from(data, at)
                if at + size + 8 > len(data):
                    break
                payload, at = data[at + 7 : at + 7 + size], at + size + 8
                if kind > wire.BODY:
                    continue
                handled = True
                channel = self._channels.get(number)
                if channel and channel.absorb(kind, payload):
                    continue
                if channel and payload[:4] == wire.CHANNEL_CLOSE:
                    self._closed_by_broker(channel, payload)
                elif not self._note_alarm(payload):
                    self._client.on_inbound_method(number, struct.unpack_from(">HH", payload), payload, None)
        finally:
            del self._buffer[:at]
        return handled

    def _closed_by_broker(self, channel: Channel, method: bytes) -> None:
        """The library would open the channel again in silence, and without its transaction."""
        self.write(wire.FRAME.pack(wire.METHOD, channel.number, 4) + wire.CHANNEL_CLOSE_OK + wire.END)
        self.forget(channel)
        text = printable(method[7 : 7 + method[6]].decode("utf-8", "replace"))
        if channel is self._calling:
            raise Refused(int.from_bytes(method[4:6], "big"), text)
        raise RecoveryError(f"RabbitMQ ended the work: {text}. Run again to go on.")

    def forget(self, channel: Channel) -> None:
        del self._channels[channel.number]
        channel.is_open = False
        channel.methods.collect()


def _tls_options(server: Server, address: Address) -> dict[str, object]:
    """Given the host's name, the library checks it."""
    tls_context(server)  # For its message, should a file not load.
    files = {"ca_certs": server.ca_cert, "certfile": server.client_cert, "keyfile": server.client_key}
    return {**files, "cert_reqs": ssl.CERT_REQUIRED, "server_hostname": address.host}


def _why_not_connected(address: Address, error: BaseException) -> str:
    text, where = _describe(error), f"RabbitMQ at {address.endpoint}"
    if "Login was refused" in text:
        return f"{where} refused the login of the user {address.user!r}, so check that name and its password."
    if re.search("vhost .* not found", text):
        return f"{where} has no virtual host {address.vhost!r}, which is the path of the URL, with / written as %2F."
    if "refused for user" in text:
        return f"{where} gives the user {address.user!r} no permissions in the virtual host {address.vhost!r}."
    return f"Cannot connect to {where} ({text}), so check that this is its AMQP port, with TLS only if it expects that."


def _describe(error: BaseException) -> str:
    return printable(str(getattr(error, "reply_text", None) or error) or type(error).__name__, 300).rstrip(".")
