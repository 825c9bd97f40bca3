"""One message as the broker has handed it out."""

from __future__ import annotations

from hashlib import blake2b

from ..._queues.messages.message import Message
from .properties import Properties


class Delivery(Message):
    __slots__ = ("exchange", "key", "place", "redelivered", "tag", "wire")

    def __init__(
        self, wire: Properties, body: bytes, exchange: bytes, key: bytes, tag: int = 0, redelivered: bool = False
    ) -> None:
        super().__init__(body, wire.headers, wire.fields)
        self.wire = wire
        self.exchange, self.key = exchange, key
        self.tag, self.redelivered = tag, redelivered
        self.place = ""  # In a backup, which is all that is needed to know it again.

    def fingerprint(self) -> str:
        """Equal only for messages that can stand in for each other."""
        return self.place or blake2b(self.wire.identity + self.body, digest_size=10).hexdigest()

    @property
    def size(self) -> int:
        return len(self.body) + len(self.wire.raw)
