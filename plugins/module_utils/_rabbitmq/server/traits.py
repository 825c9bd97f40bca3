"""The settings by which a queue refuses or drops messages."""

from __future__ import annotations

from typing import NamedTuple

from .management import Description

DEFAULT_DELIVERY_LIMIT = 20  # Of a quorum queue, from RabbitMQ 4.0.


class Traits(NamedTuple):
    """Without the management API, `known` is false, and the rest is the careful guess."""

    type: str | None
    known: bool = False
    delivery_limit: int | None = None
    max_length: int | None = None
    max_bytes: int | None = None
    rejects_when_full: bool = False
    ttl: float | None = None
    has_priorities: bool = True
    auto_delete: bool = True

    @classmethod
    def guessed(cls, kind: str | None) -> Traits:
        return cls(kind, False, DEFAULT_DELIVERY_LIMIT, auto_delete=False) if kind == "quorum" else cls(kind)

    @classmethod
    def of(cls, queue: Description, version: tuple[int, ...]) -> Traits:
        limit = queue.least("delivery-limit")
        if queue.setting("delivery-limit") is None:
            limit = DEFAULT_DELIVERY_LIMIT if version >= (4,) else None
        elif limit is None and version < (4,):
            limit = 0  # Only from 4.0 does -1 mean no limit. Before, the first return drops a message.
        ttl = queue.least("message-ttl")
        overflows = (queue.arguments.get("overflow"), queue.policy.get("overflow"))
        return cls(
            type=queue.type,
            known=True,
            delivery_limit=limit if queue.type == "quorum" else None,
            max_length=queue.least("max-length"),
            max_bytes=queue.least("max-length-bytes"),
            rejects_when_full=any(str(value).startswith("reject") for value in overflows),
            ttl=None if ttl is None else ttl / 1000,
            has_priorities=version >= (4,) if queue.type == "quorum" else "max-priority" in queue.arguments,
            auto_delete=queue.auto_delete,
        )

    @property
    def is_limited(self) -> bool:
        return (self.max_length, self.max_bytes) != (None, None)

    @property
    def may_refuse(self) -> bool:
        return not self.known or (self.rejects_when_full and self.is_limited)
