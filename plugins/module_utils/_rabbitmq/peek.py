"""Looking at messages. AMQP has no way but to take them and give them back, so it is done only where harmless."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from .._common.errors import RecoveryError
from .broker import Broker
from .message import Message

_MOST_BYTES = 8 << 20


class CannotPeek(RecoveryError):
    """A look would use up a delivery limit."""


class BatchSizes:
    """Starts small and grows, so that large messages never fill the memory."""

    def __init__(self, first: int, most: int) -> None:
        self._most = most
        self.size = min(first, most)

    def learn(self, messages: list[Message]) -> None:
        largest = max((len(message.body) + len(message.properties.raw) for message in messages), default=1)
        self.size = max(1, min(self._most, max(self.size, 2 * len(messages)), _MOST_BYTES // largest))


def why_not_peek(broker: Broker, queue: str) -> str | None:
    traits = broker.traits(queue)
    if traits.delivery_limit is None:
        return None
    if traits.known:
        return (
            f"{queue!r} is a quorum queue with a delivery limit of {traits.delivery_limit}. Each look at its messages "
            "would use up one delivery, and the broker drops them after the last. Lift the limit to look at them: "
            + ("set delivery-limit to -1." if broker.version >= (4,) else "remove delivery-limit.")
        )
    return (
        f"{queue!r} is a quorum queue, which may have a delivery limit. Each look at its messages would use up one "
        "delivery, and the broker drops them after the last. Give management_url, so that the limit can be read."
    )


@contextmanager
def peek(broker: Broker, queue: str, most: int) -> Iterator[Iterator[Message]]:
    """The first `most` messages. All are back in the queue when the block ends."""
    refusal = why_not_peek(broker, queue)
    if refusal:
        raise CannotPeek(refusal)
    channel, before = broker.connection.channel(), broker.counts(queue)
    last_tag = 0

    def messages() -> Iterator[Message]:
        nonlocal last_tag
        sizes, left = BatchSizes(8, 1000), most
        while left > 0 and (batch := broker.take(channel, queue, min(left, sizes.size))):
            sizes.learn(batch)
            channel.forget_tags()
            left, last_tag = left - len(batch), batch[-1].tag
            yield from batch

    try:
        yield messages()
    finally:
        if channel.is_open and broker.connection.is_usable:
            if broker.traits(queue).type == "quorum":
                channel.put_back_all(last_tag)
            channel.close()
            await_return(broker, queue, before.ready if before and not before.consumers else 0)


def await_return(broker: Broker, queue: str, count: int) -> None:
    """A queue takes messages back a moment after their channel has closed. Those that expired meanwhile never come."""
    most, end = -1, 0.0
    while (ready := broker.ready(queue)) < count:
        if ready > most:
            most, end = ready, time.monotonic() + 2 + count / 20000
        elif time.monotonic() >= end:
            return
        broker.connection.sleep(0.01)
