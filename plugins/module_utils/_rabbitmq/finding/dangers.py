"""What threatens dead letters where they are, or stops them from being moved."""

from __future__ import annotations

from collections.abc import Iterator

from ..._queues.census import Problem
from ..protocol.errors import FORBIDDEN, Refused
from ..server.broker import Broker

_NEARLY_FULL = 0.9


def find_alarms(broker: Broker) -> list[str] | None:
    """None if they cannot be seen."""
    try:
        alarm = broker.alarm()
    except Refused as error:
        if error.code != FORBIDDEN:
            raise
        return broker.management.alarms() if broker.management else None
    return [alarm] if alarm else []


def find_dangers(broker: Broker, owner: str, queue: str, ready: int) -> Iterator[Problem]:
    if not broker.describe(queue) or not ready:
        return
    traits, known = broker.traits(queue), broker.statistics(queue)
    if traits.ttl is not None:
        yield Problem(owner, "ttl", f"{queue} drops each dead letter {_span(traits.ttl)} after it arrived")
    fate = "refuses new dead letters" if traits.rejects_when_full else "drops the oldest"
    for used, limit, unit in (
        (ready, traits.max_length, "messages"),
        (known.ready_bytes if known else 0, traits.max_bytes, "bytes"),
    ):
        if limit is not None:
            kind = "nearly_full" if used >= limit * _NEARLY_FULL else "length_limit"
            yield Problem(owner, kind, f"{queue} holds {used} of at most {limit} {unit}, and {fate} beyond that")


def _span(seconds: float) -> str:
    size, unit = next(
        ((size, unit) for size, unit in ((86400, "d"), (3600, "h"), (60, "m")) if seconds >= size), (1, "s")
    )
    return f"{seconds / size:.3g}{unit}"
