"""Locks, and the witness of how a task ended. Each is a queue that the broker deletes when its consumer goes.

A node that dies leaves such a queue behind. Declaring it then hangs or is refused, but deleting it if unused works.
A lock is deleted only in that case: a deletion that meets the broker's own can take the next holder's queue with it.
"""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable
from contextlib import suppress

from ..._common.errors import RecoveryError, Stopped
from ..protocol.channel import Channel
from ..protocol.errors import FORBIDDEN, NOT_FOUND, PRECONDITION_FAILED, Blocked, Refused
from ..server.broker import Broker
from .names import own_name

_ARGUMENTS = {"x-queue-type": "classic", "x-queue-master-locator": "client-local"}
_SECONDS_FOR_A_LIVE_QUEUE = 1


def _declare(broker: Broker, queue: str, passive: bool = False) -> int:
    """How many consumers it has."""
    return int(broker.ask("queue_declare", queue, passive, durable=True, auto_delete=True, arguments=_ARGUMENTS)[2])


def _delete_if_unused(broker: Broker, queue: str) -> bool:
    try:
        broker.ask("queue_delete", queue, if_unused=True)
    except Refused as error:
        if error.code != PRECONDITION_FAILED:
            raise
        return False
    return True


class Locks:
    def __init__(self, broker: Broker, seconds_left: Callable[[], float]) -> None:
        self._broker, self._seconds_left = broker, seconds_left
        self._held: dict[str, Channel] = {}
        self.has_rights = True

    def acquire(self, lock: str, patience: float | None = None) -> bool:
        """Wait for it, at most `patience` seconds. Tasks must take locks in the same order.

        A login without the rights waits too, and then goes on without it.
        """
        start = checked = time.monotonic()
        pause = 0.02
        while lock not in self._held and not self._try(lock):
            is_over = patience is not None and time.monotonic() - start >= patience
            if is_over or not (self.has_rights or self.is_taken(lock)):
                return False
            if time.monotonic() - checked > self._broker.connection.timeout:
                checked, alarm = time.monotonic(), self._broker.alarm()
                if alarm:
                    raise Blocked(
                        f"Another task is at work here, and cannot go on while RabbitMQ is {alarm}. Mend that first."
                    )
            if self._seconds_left() <= pause:
                raise Stopped("deadline")
            self._broker.connection.sleep(pause)
            pause = min(0.5, pause * 1.5)
        return True

    def release(self, lock: str) -> None:
        channel = self._held.pop(lock, None)
        if channel and self._broker.connection.is_usable:
            channel.close()

    def holds(self, lock: str) -> bool:
        return lock in self._held

    def is_taken(self, lock: str) -> bool:
        """By another task."""
        if lock in self._held:
            return False
        try:
            return self._has_holder(lock, passive=True)
        except Refused as error:
            counts = self._broker.visible_counts(lock) if error.code == FORBIDDEN else None
            return bool(counts and counts.consumers)

    def require_all(self) -> None:
        if any(channel.was_cancelled for channel in self._held.values()):
            raise RecoveryError("This task has lost its lock, as when a node goes down. Run again to go on.")

    def _try(self, lock: str) -> bool:
        for dummy in range(3):  # The broker may only now be deleting the queue of the last holder.
            try:
                if self._has_holder(lock, passive=False):
                    return False
                channel = self._broker.connection.channel()
                channel.subscribe(lock, exclusive=True)
            except Refused as error:
                if error.code == FORBIDDEN:
                    self.has_rights = "exclusive use" in error.text
                    return False
                if error.code != NOT_FOUND:
                    raise
            else:
                self._held[lock] = channel
                return True
        return False

    def _has_holder(self, lock: str, passive: bool) -> bool:
        broker, suspects = self._broker, [lock]

        def delete_leftover() -> bool:
            if suspects:
                name = suspects.pop()
                with broker.second_connection() as connection:
                    connection.channel().call("queue_delete", name, if_unused=True)
            return False

        try:
            with broker.connection.meanwhile(delete_leftover, after=_SECONDS_FOR_A_LIVE_QUEUE):
                return _declare(broker, lock, passive) > 0
        except Refused as error:
            if error.code == NOT_FOUND and "no queue" not in error.text and not _delete_if_unused(broker, lock):
                return True
            raise


class Witness:
    """Shows whether only the task ended, or something went wrong in the broker too.

    It is a queue and an exchange of one name. A task that is killed leaves the exchange alone. A node that crashes
    leaves the queue too, or forgets both, and a task that sees the broker fail removes the exchange.
    """

    def __init__(self, broker: Broker, channel: Channel) -> None:
        self._broker = broker
        self.name = own_name("witness", secrets.token_hex(8))
        _declare(broker, self.name)
        channel.subscribe(self.name, exclusive=True)
        broker.ask("exchange_declare", self.name, "fanout", durable=True, auto_delete=False)

    def withdraw(self) -> None:
        with suppress(RecoveryError):
            if self._broker.connection.is_usable:
                self._broker.ask("exchange_delete", self.name)
            else:
                with self._broker.second_connection(timeout=3) as connection:
                    connection.channel().call("exchange_delete", self.name)


def only_the_task_ended(broker: Broker, witness: str) -> bool:
    """Waits until the task's channel is gone, so that the last commit that it asked for has happened or never will."""
    start = time.monotonic()
    while broker.exists(witness):
        waited = time.monotonic() - start
        if waited > 1 and _delete_unused_witness(broker, witness):
            return False
        if waited > broker.connection.timeout:
            raise RecoveryError("The broker has not yet noticed that an earlier task has ended. Run again.")
        broker.connection.sleep(0.05)
    try:
        broker.ask("exchange_declare", witness, "fanout", passive=True)
    except Refused as error:
        if error.code != NOT_FOUND:
            raise
        return False
    return True


def _delete_unused_witness(broker: Broker, witness: str) -> bool:
    """The exchange goes first, so that a kill in between does not make a crash look like a kill."""
    broker.ask("exchange_delete", witness)
    return _delete_if_unused(broker, witness)
