"""Lists of records that the collection keeps in the broker, each in a stream.

Only a stream is safe from the policies that empty or delete queues, and it has a replica on every node.
"""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from ..._common.errors import RecoveryError
from ..protocol.channel import Channel, Route
from ..protocol.delivery import Delivery
from ..protocol.errors import FORBIDDEN, NOT_FOUND, NoAnswer, QueueUnavailable, Refused
from ..protocol.properties import PERSISTENT
from ..server.broker import Broker
from ..server.routing import OWN_PREFIX
from .names import INDEX, own_name

FORMAT = 2
# A policy can take only whole segments from a stream, so each is as large as the broker allows.
SEGMENT_BYTES = 3_000_000_000
_ARGUMENTS = {"x-queue-type": "stream", "x-stream-max-segment-size-bytes": SEGMENT_BYTES, "x-initial-cluster-size": 99}
_PREFETCH = 32
_SECONDS_FOR_A_FIRST_RECORD = 1
_SECONDS_TO_START = 10
_SECONDS_TO_SAVE_THE_COORDINATOR = 1.5
_END = b"end "
Record = dict[str, Any]


class Logs:
    def __init__(self, broker: Broker) -> None:
        self.broker = broker
        self._channel: Channel | None = None
        self._created: dict[str, float] = {}
        self._is_coordinator_saved = False

    @cached_property
    def missing_right(self) -> str | None:
        """What keeps this login from using logs."""
        probe = f"{OWN_PREFIX}log.rights"
        if not self.broker.may_publish():
            return "This login lacks the right to write to amq.default"
        try:
            self.broker.ask("queue_delete", probe)
            self.broker.ask("queue_purge", probe)
        except Refused as error:
            if error.code == FORBIDDEN:
                return f"This login lacks the rights to configure and read {OWN_PREFIX}*"
        return None

    @property
    def channel(self) -> Channel:
        """In transaction mode."""
        if not (self._channel and self._channel.is_open):
            self._channel = self.broker.transaction()
        return self._channel

    def exists(self, log: str) -> bool:
        end = self._end_of_a_start()
        while time.monotonic() < end:
            with suppress(QueueUnavailable):
                return self.broker.visible_counts(log) is not None
            self.broker.connection.sleep(0.1)
        return self.broker.visible_counts(log) is not None

    def create(self, log: str) -> None:
        if log not in self._created:
            is_new = not self.exists(log)
            if is_new and not self._is_coordinator_saved:
                self._await_saved_coordinator(log)
            self._declare(log)
            self._created[log] = time.monotonic() if is_new else 0

    def await_lasting(self, log: str) -> None:
        """Before 4.2, a crash can erase a queue that is under two seconds old, with all that it has confirmed."""
        if self.broker.version < (4, 2):
            self.broker.connection.sleep(self._created[log] + 2.5 - time.monotonic())

    def delete(self, log: str) -> None:
        """Not during a scan, whose witness ends with the channel."""
        was_written = log in self._created and self._channel and self._channel.is_open
        if was_written:
            self.commit()
        self._created.pop(log, None)
        self.broker.ask("queue_delete", log)
        if was_written:  # While a node is down, a channel is not told of this, and would wait for the old stream.
            self.close()

    def close(self) -> None:
        if self._channel:
            self._channel.close()

    def append(self, log: str, record: Record | bytes, channel: Channel | None = None) -> None:
        """With the next commit of the channel."""
        self.create(log)
        body = record if isinstance(record, bytes) else json.dumps({**record, "format": FORMAT}).encode()
        (channel or self.channel).publish(Route.to_queue(log), PERSISTENT, body)

    def commit(self, channel: Channel | None = None) -> set[Route]:
        """Returns the routes to other queues that led nowhere."""
        unrouted = (channel or self.channel).commit()
        for log in self._created:
            if Route.to_queue(log) in unrouted:
                raise RecoveryError(f"{log} was deleted while this task used it. Run again.")
        return unrouted

    def records(self, log: str, writing: bool = True) -> Iterator[Record]:
        return (_parse(body, log) for body in self.read(log, writing))

    def read(self, log: str, writing: bool = True) -> Iterator[bytes]:
        """All that it has. Without `writing`, what was added a moment ago can be missing."""
        if not self.exists(log):
            return
        end = _END + secrets.token_hex(8).encode()
        if writing:  # AMQP cannot tell where a stream ends, so this marks the end.
            self.append(log, end)
            self.commit()
        last = None if writing else self._last_offset(log)
        for delivery in self.stream(log) if last != -1 else ():
            if delivery.body == end:
                return
            if not delivery.body.startswith(_END):
                yield delivery.body
            if delivery.headers["x-stream-offset"] == last:
                return

    def stream(self, log: str) -> Generator[Delivery, None, None]:
        """From its start. The caller must know where to stop."""
        connection = self.broker.connection
        channel, inbox = self._subscribe(log, "first", 1000 if log == INDEX else _PREFETCH)
        is_first = True
        try:
            while True:
                if not self._await(channel, inbox, connection.timeout):
                    raise NoAnswer(f"{log} cannot be read to its end. See that most nodes run, and run again.")
                arrived, inbox[:] = inbox[:], []
                if is_first and arrived[0].headers["x-stream-offset"]:
                    raise RecoveryError(
                        f"A policy has removed the start of {log}. Keep policies with max-age or max-length-bytes "
                        f"away from {OWN_PREFIX}*, and delete that stream to go on without it."
                    )
                is_first = False
                yield from arrived
                channel.acknowledge_up_to(arrived[-1].tag)
                channel.flush()
        finally:
            if connection.is_usable:
                channel.close()

    def _declare(self, log: str) -> None:
        self.broker.ask("queue_declare", log, durable=True, auto_delete=False, arguments=_ARGUMENTS)

    def _await_saved_coordinator(self, log: str) -> None:
        """A broker's first stream starts its stream coordinator, which is on disk only a second later.

        After a crash in that second, every stream is still listed, but none can ever be used again. So if nothing shows
        that this broker has had a stream, one that is deleted at once goes first.
        """
        if not self.exists(INDEX):
            first = own_name("first", log.removeprefix(OWN_PREFIX))
            self._declare(first)
            self.broker.ask("queue_delete", first)
            self.broker.connection.sleep(_SECONDS_TO_SAVE_THE_COORDINATOR)
        self._is_coordinator_saved = True

    def _end_of_a_start(self) -> float:
        """A node takes connections before its streams have started."""
        return time.monotonic() + min(self.broker.connection.timeout, _SECONDS_TO_START)

    def _last_offset(self, log: str) -> int:
        channel, inbox = self._subscribe(log, "last", prefetch=1000)
        if self._await(channel, inbox, _SECONDS_FOR_A_FIRST_RECORD):
            channel.call("basic_qos", 0, 1000, False)  # Its answer comes after the rest of the last chunk.
        channel.close()
        return int(inbox[-1].headers["x-stream-offset"]) if inbox else -1

    def _subscribe(self, log: str, offset: str, prefetch: int) -> tuple[Channel, list[Delivery]]:
        connection = self.broker.connection
        end = self._end_of_a_start()
        while True:
            channel = connection.channel()
            channel.call("basic_qos", 0, prefetch, False)
            try:
                return channel, channel.subscribe(log, arguments={"x-stream-offset": offset})
            except Refused as error:
                if error.code == NOT_FOUND or "replica" not in error.text:
                    raise
            if time.monotonic() > end:  # Until then, the replica may only be starting.
                raise RecoveryError(
                    f"This node has no replica of {log}, which was made while the node was away. Connect through "
                    f"another node, or add one with `rabbitmq-streams add_replica`."
                )
            connection.sleep(0.1)

    def _await(self, channel: Channel, inbox: list[Delivery], seconds: float) -> bool:
        connection, end = self.broker.connection, time.monotonic() + seconds
        while not inbox and not channel.was_cancelled and time.monotonic() < end:
            connection.call(channel, connection.poll, 0.1)
        return bool(inbox)


def _parse(body: bytes, log: str) -> Record:
    with suppress(ValueError):
        record = json.loads(body)
        if isinstance(record, dict) and record.pop("format", None) == FORMAT:
            return record
    raise RecoveryError(f"{log} holds a record that this version cannot read. Upgrade outage.recovery.")
