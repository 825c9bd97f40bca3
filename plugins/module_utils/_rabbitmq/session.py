"""The locks of one task, its transactional channel, and the records that it keeps in the broker.

A record is a JSON document in a queue of its own, so it can be written in the same transaction as the messages that it
describes. The task is that queue's exclusive consumer, on the same channel. So the next task cannot read a record
before the last commit of a killed one has ended.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .._common.errors import RecoveryError
from .._delivery.pacing import Budget
from .broker import OWN_PREFIX, Broker, own_queue
from .channel import Channel
from .connection import FORBIDDEN, LOCKED, NOT_FOUND, Blocked, Refused
from .properties import PERSISTENT, TRANSIENT

FORMAT = 1
RUN_LIFETIME_DAYS = 30
NO_RIGHTS = f"This user may not configure and read queues named {OWN_PREFIX}*"


class Stopped(Exception):
    """The task ends early without a fault. The argument is the result's `stopped`."""


class Record:
    """Without a queue it lasts as long as the task."""

    def __init__(self) -> None:
        self.value: dict[str, Any] | None = None
        self.broker_restarted = False  # Since `value` was written.

    def stage(self, value: dict[str, Any]) -> None:
        """Make this the value with the next commit."""
        self.value = value

    def release(self, last_tag: int) -> list[int]:
        """The tags of its own that the caller is to acknowledge, so that as few as possible stay below `last_tag`."""
        return []


class StoredRecord(Record):
    """Beside the record lies an empty message that is not persistent. If that is gone, the broker has restarted."""

    def __init__(self, channel: Channel, queue: str) -> None:
        super().__init__()
        self._channel, self._queue = channel, queue
        self._inbox = channel.subscribe(queue, exclusive=True)
        # The first answer can overtake the deliveries. The second cannot.
        channel.call("queue_declare", queue, passive=True)
        channel.call("queue_declare", queue, passive=True)
        versions = [message.body for message in self._inbox if message.body]
        self._has_witness = len(versions) < len(self._inbox)
        if versions:
            self.value, self.broker_restarted = _parse(versions[-1], queue), not self._has_witness

    def stage(self, value: dict[str, Any]) -> None:
        self.value = value
        self._channel.acknowledge(self.release(0))
        if not self._has_witness:
            self._has_witness = True
            self._channel.publish(self._queue, TRANSIENT, b"")
        self._channel.publish(self._queue, PERSISTENT, json.dumps({**value, "format": FORMAT}).encode())

    def release(self, last_tag: int) -> list[int]:
        # The latest version stays until a later one is safe on disk.
        latest = [message for message in self._inbox if message.body][-1:]
        kept = latest + [message for message in self._inbox if not message.body and message.tag > last_tag]
        released = [message for message in self._inbox if message not in kept]
        self._inbox[:] = kept
        if any(not message.body for message in released):
            self._channel.publish(self._queue, TRANSIENT, b"")
        return [message.tag for message in released]


def run_queue(run_id: str) -> str:
    return own_queue("run", run_id)


def state_queue(source: str) -> str:
    return own_queue("state", source)


def _lock_queue(record: str) -> str:
    return own_queue("lock", record.removeprefix(OWN_PREFIX))


def await_turn(broker: Broker, source: str, to_look: bool) -> bool:
    """Messages that another task is looking at are in no count, so wait for it. False if it has not finished.

    A replay or flush is not waited for. `to_look` keeps the turn until the connection ends.
    """
    end, pause = time.monotonic() + broker.connection.timeout, 0.02
    while True:
        try:
            broker.ask("queue_declare", _lock_queue(state_queue(source)), passive=not to_look, exclusive=to_look)
            return True
        except Refused as error:
            if error.code != LOCKED:
                return True
        state = broker.visible_counts(state_queue(source))
        if (state and state.consumers) or time.monotonic() >= end:
            return False
        broker.connection.sleep(pause)
        pause = min(0.5, pause * 1.5)


class Session:
    def __init__(self, broker: Broker, budget: Budget) -> None:
        self._broker, self._budget = broker, budget
        self.has_rights = True
        self.records: dict[str, Record] = {}
        self.channel = broker.connection.channel()

    def lock(self, record: str) -> None:
        """An exclusive queue, which goes with the connection. It is held even while the channel is opened anew."""
        start, pause = time.monotonic(), 0.02
        while self.has_rights:
            try:
                self._broker.ask("queue_declare", _lock_queue(record), exclusive=True)
                return
            except Refused as error:
                if error.code not in (LOCKED, FORBIDDEN):
                    raise
                self.has_rights = error.code == LOCKED
            if time.monotonic() - start > self._broker.connection.timeout:
                start, alarm = time.monotonic(), self._broker.alarm()
                if alarm:
                    raise Blocked(
                        f"Another task has this work, and RabbitMQ blocks it: it is {alarm}. Mend that first."
                    )
            if self.has_rights:
                self._wait(pause)
                pause = min(1.0, pause * 1.5)

    def open(self, names: Iterable[str] = ()) -> None:
        """Lock these records too, and read all of them on a new channel. Tasks must name them in the same order."""
        for name in names:
            self.lock(name)
            self.records[name] = Record()
        start = time.monotonic()
        while True:
            self.channel.close()
            self.channel = self._broker.connection.channel()
            self.channel.call("tx_select")
            try:
                for name in self.records if self.has_rights else ():
                    lifetime = {"x-expires": RUN_LIFETIME_DAYS * 86_400_000} if name.startswith(run_queue("")) else {}
                    self._broker.declare_own(name, **lifetime)
                    self.records[name] = StoredRecord(self.channel, name)
                return
            except Refused as error:
                ending = error.code == NOT_FOUND or "exclusive use" in error.text
                if not ending or time.monotonic() - start > self._broker.connection.timeout:
                    raise
            self._wait(0.05)

    def acknowledge(self, tags: list[int]) -> None:
        last_tag = max(tags, default=0)
        self.channel.acknowledge(tags + [tag for record in self.records.values() for tag in record.release(last_tag)])

    def commit(self) -> set[str]:
        """Returns the queues that were published to and do not exist."""
        missing = self.channel.commit()
        if missing & set(self.records):
            raise RecoveryError(f"{min(missing & set(self.records))} was deleted while this task used it. Run again.")
        return missing

    def delete(self, name: str) -> None:
        if self.records.pop(name, None) and self.has_rights:
            self._broker.ask("queue_delete", name)

    def tidy(self) -> None:
        """Remove the queues of records that were never written."""
        with suppress(RecoveryError):
            for name in [name for name, record in self.records.items() if record.value is None]:
                if isinstance(self.records[name], StoredRecord):
                    self.delete(name)

    def _wait(self, seconds: float) -> None:
        if self._budget.seconds_left() <= seconds:
            raise Stopped("deadline")
        self._broker.connection.sleep(seconds)


def _parse(body: bytes, queue: str) -> dict[str, Any]:
    with suppress(ValueError):
        value = json.loads(body)
        if isinstance(value, dict) and value.pop("format", None) == FORMAT:
            return value
    raise RecoveryError(f"The queue {queue} holds a record that this version cannot read. Upgrade outage.recovery.")
