"""Backups: for each batch, its messages as they were, each with the name of its queue.

They are packed as bytes, so that a message's own TTL does not run, and the broker does not check its `user_id`.
"""

from __future__ import annotations

import struct
from collections.abc import Collection, Generator, Iterable
from contextlib import closing

from ..._common.errors import RecoveryError
from ..protocol.delivery import Delivery
from ..protocol.properties import parse_properties
from ..server.routing import OWN_PREFIX
from .logs import SEGMENT_BYTES, Logs

_FORMAT = b"outage.recovery backup 2\n"
_PART = struct.Struct(">16s?")  # The batch's id, and whether this is its last part.
_LENGTHS = struct.Struct(">BBBII")  # Of the queue's name, the exchange, the routing key, the properties and the body.
_PART_BYTES = 1 << 18  # Far below any limit on the size of a message.
Stored = tuple[str, Delivery]  # With the queue that it was in.


def pack(messages: Iterable[Stored]) -> bytes:
    pieces: list[bytes] = []
    for queue, message in messages:
        fields = (queue.encode(), message.exchange, message.key, message.wire.raw, message.body)
        pieces += (_LENGTHS.pack(*map(len, fields)), *fields)
    return b"".join(pieces)


def unpack(packed: bytes) -> list[Stored]:
    messages, at = [], 0
    try:
        while at < len(packed):
            fields, lengths = [], _LENGTHS.unpack_from(packed, at)
            at += _LENGTHS.size
            for length in lengths:
                fields.append(packed[at : at + length])
                at += length
            if at > len(packed):
                raise struct.error
            queue, exchange, key, properties, body = fields
            messages.append((queue.decode(), Delivery(parse_properties(properties), body, exchange, key)))
    except (struct.error, UnicodeError):
        raise RecoveryError("A backup holds bytes that outage.recovery did not put there.") from None
    return messages


class Backup:
    def __init__(self, logs: Logs, log: str) -> None:
        self._logs, self.log = logs, log
        self.size = 0  # Bytes so far.
        self._most: float | None = None

    def add(self, batch: str, messages: Iterable[Stored]) -> int:
        """With the next commit. Returns the bytes that they take."""
        packed = pack(messages)
        self._require_room(len(packed))
        for at in range(0, len(packed), _PART_BYTES):
            head = _FORMAT + _PART.pack(batch.encode(), at + _PART_BYTES >= len(packed))
            self._logs.append(self.log, head + packed[at : at + _PART_BYTES])
        self.size += len(packed)
        return len(packed)

    def read(self, batches: Collection[str]) -> Generator[tuple[str, list[Stored]], None, None]:
        missing, parts, current = set(batches), list[bytes](), ""
        if not missing:
            return
        if not self._logs.exists(self.log):
            raise RecoveryError(f"The backup {self.log} has been deleted, although it still held messages.")
        with closing(self._logs.stream(self.log)) as stream:
            for delivery in stream:
                if not delivery.body.startswith(_FORMAT):
                    raise RecoveryError(f"{self.log} holds a record that this version cannot read.")
                raw_id, is_last = _PART.unpack_from(delivery.body, len(_FORMAT))
                if raw_id.decode() != current:
                    current, parts = raw_id.decode(), []
                if current in missing:
                    parts.append(delivery.body[len(_FORMAT) + _PART.size :])
                    if is_last:
                        missing.remove(current)
                        yield current, unpack(b"".join(parts))
                if not missing:
                    return

    def _require_room(self, more: int) -> None:
        """A policy that bounds streams could take all but the newest segment."""
        if self._most is None:
            self._logs.create(self.log)
            management = self._logs.broker.management
            described = management.describe_now(self.log) if management else None
            policy = described.policy if described else {}
            is_bounded = not described or "max-age" in policy or "max-length-bytes" in policy
            segment = min(SEGMENT_BYTES, policy.get("stream-max-segment-size-bytes", SEGMENT_BYTES))
            self._most = segment * 0.9 if is_bounded else float("inf")
        if self.size + more > self._most:
            raise RecoveryError(
                f"The backup {self.log} has reached a size at which a policy with max-age or max-length-bytes could "
                f"delete its start. Keep such policies away from {OWN_PREFIX}* and give management_url, or go on "
                "under a new run_id."
            )
