"""Taking messages from the head of a queue or of a backup, and letting go of them."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from ..._common.errors import RecoveryError
from ..protocol.channel import Channel
from ..protocol.delivery import Delivery
from ..server.broker import Broker, Counts
from ..storage.logs import Logs
from ..storage.run_log import RunLog

_MOST_BYTES = 8 << 20
_MOST_CHANNELS = 50
_FEWEST_HELD_ON_A_CHANNEL = 2000
_SLOW_ANSWER = 2  # Seconds. The broker does not answer for a classic queue while its node restarts.


class Reader(ABC):
    queue: str
    goes_round = False  # Whether a message that stays is copied to the tail. Else it is held until `close`.
    delivery_limit: int | None = None
    is_free_to_put_back = False  # A message that was taken too early loses neither its place nor a delivery.
    next_size = 16  # The most that `take` gives. It starts small, so that large messages never fill the memory.
    may_have_restarted = False
    holding_since: float | None = None

    @abstractmethod
    def length(self) -> int:
        """Without those that have been taken."""

    @abstractmethod
    def take(self, most: int) -> list[Delivery]:
        """Nothing only if there is nothing."""

    def hold(self) -> None:
        """One of the messages that were taken will not be removed for now."""
        return

    @abstractmethod
    def remove(self, messages: Sequence[Delivery], stage_note: Callable[[Channel], None]) -> None:
        """They and the note change in one commit. All that were taken before them are removed or held."""

    @abstractmethod
    def close(self) -> None:
        """What was taken and not removed is back when this returns."""

    def home(self, message: Delivery) -> str:
        """The queue that a restore would put it on."""
        return self.queue


class QueueReader(Reader):
    def __init__(self, broker: Broker, queue: str, goes_round: bool) -> None:
        self._broker, self.queue, self.goes_round = broker, queue, goes_round
        self._traits = traits = broker.traits(queue)
        if traits.type not in ("classic", "quorum"):
            raise RecoveryError(
                f"Messages are taken only from classic and quorum queues, and {queue!r} is "
                + (f"a {traits.type}." if traits.type else "one that this user may not read, or of an unknown type.")
            )
        self.delivery_limit = traits.delivery_limit
        self.is_free_to_put_back = traits.type == "classic" and not traits.has_priorities
        self._channels: list[Channel] = []
        self._held = self._out = 0  # On the last channel, and in all.
        self._has_seen_a_first_delivery = self._has_workers = self._is_collecting = False

    def length(self) -> int:
        counts = self._counts()
        if counts == (0, 0) and self._traits.type == "quorum":
            counts = self._broker.sure_counts(self.queue)
        return counts.ready if counts else 0

    def take(self, most: int) -> list[Delivery]:
        self._stop_consuming()
        ready = self.length() if most else 0
        if not ready:
            return []
        most, channel = min(most, self.next_size, ready), self._channel(ready)
        if self._traits.auto_delete:
            messages = channel.get(self.queue, most)
        else:
            channel.start_consuming(self.queue, most)
            self._is_collecting = True
            messages = channel.collect(self.queue, most, lambda: not self.length())
            self._is_collecting = False
            # If the node that a task is connected to dies, a quorum queue takes back what a consumer there holds, but
            # not once that consumer has been cancelled. So it is cancelled as late as possible.
            if self._traits.type != "quorum":
                channel.stop_consuming()
        self._out += len(messages)
        if messages:
            largest = max(message.size for message in messages)
            self.next_size = max(1, min(max(self.next_size, 2 * len(messages)), _MOST_BYTES // max(1, largest)))
        if messages and self._traits.type == "classic" and not self._has_workers:
            # What was handed out before comes first. After a restart, the broker says that of every message.
            has_priority = self._traits.has_priorities and any(message.wire.priority for message in messages)
            self.may_have_restarted |= self._has_seen_a_first_delivery and messages[0].redelivered and not has_priority
            self._has_seen_a_first_delivery = not messages[-1].redelivered and not has_priority
        return messages

    def hold(self) -> None:
        self._held += 1
        self.holding_since = self.holding_since or time.monotonic()

    def remove(self, messages: Sequence[Delivery], stage_note: Callable[[Channel], None]) -> None:
        channel, tags = self._channels[-1], [message.tag for message in messages]
        channel.stop_consuming()
        stage_note(channel)
        if self._held:
            channel.acknowledge(sorted(tags))
        elif tags:
            channel.acknowledge_up_to(max(tags))
        channel.commit()
        self._out -= len(tags)

    def close(self) -> None:
        if not self._broker.connection.is_usable:
            return
        self._stop_consuming()
        counts = self._counts()
        while self._channels:  # The last first, which a classic queue takes back most quickly.
            channel = self._channels.pop()
            if channel.is_open and self._out and self._traits.type == "quorum":
                channel.put_back_all()
                channel.commit()
            channel.close()
        if self._out and counts and not counts.consumers:
            self._broker.await_ready(self.queue, counts.ready + self._out)
        self._out = self._held = 0

    def _stop_consuming(self) -> None:
        if self._channels and self._channels[-1].is_open:
            self._channels[-1].stop_consuming()

    def _counts(self) -> Counts | None:
        start = time.monotonic()
        counts = self._broker.counts(self.queue)
        self._has_workers |= bool(counts and counts.consumers > self._is_collecting)
        self.may_have_restarted |= self._traits.type == "classic" and time.monotonic() - start > _SLOW_ANSWER
        return counts

    def _channel(self, ready: int) -> Channel:
        """The broker goes through all that a channel holds for each acknowledgement, so the held are spread out."""
        is_full = self._held > max(_FEWEST_HELD_ON_A_CHANNEL, (ready + self._out) // _MOST_CHANNELS)
        if not self._channels or (is_full and not self.goes_round):
            self._channels.append(self._broker.transaction())
            self._held = 0
        return self._channels[-1]


class BackupReader(Reader):
    def __init__(self, logs: Logs, run_log: RunLog) -> None:
        if not run_log.backup:
            raise ValueError("A run that is not stored has no backup.")
        self._logs, self._run_log, self.queue = logs, run_log, run_log.backup.log
        self._present, self._left = run_log.in_backup, run_log.backup_count
        self._batches = run_log.backup.read(self._present)
        self._ahead: deque[Delivery] = deque()
        self._homes: dict[str, str] = {}

    def length(self) -> int:
        return self._left

    def take(self, most: int) -> list[Delivery]:
        if self._left and not self._ahead:
            batch, stored = next(self._batches)
            self._homes = {}
            for number, (queue, message) in enumerate(stored):
                if self._present[batch] >> number & 1:
                    message.place, message.redelivered = f"{batch}:{number}", True
                    self._homes[message.place] = queue
                    self._ahead.append(message)
        taken = [self._ahead.popleft() for dummy in range(min(most, len(self._ahead)))]
        self._left -= len(taken)
        return taken

    def remove(self, messages: Sequence[Delivery], stage_note: Callable[[Channel], None]) -> None:
        places: defaultdict[str, int] = defaultdict(int)
        for message in messages:
            batch, dummy, number = message.place.partition(":")
            places[batch] |= 1 << int(number)
        self._run_log.add_restored(places, self._logs.channel)
        stage_note(self._logs.channel)
        self._logs.commit()

    def close(self) -> None:
        self._batches.close()

    def home(self, message: Delivery) -> str:
        return self._homes[message.place]
