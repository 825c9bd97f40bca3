"""What has become of replayed messages, as far as the lengths of queues tell.

A broker keeps no history. A message has succeeded if it is on no queue, no worker holds it, and the dead letters have
not grown. Other traffic on the same queues makes the answer worse than the truth, never better.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import NamedTuple, TypedDict

from .broker import Broker
from .layout import DELAYED
from .options import Params
from .runs import Run

_STATISTICS_AGE = 10  # Seconds within which the management API's numbers may still be from before the replay.


class Receipt(TypedDict):
    replayed: int
    queues: list[str]
    dead_letters: list[str]
    dead: int  # How many those should hold.
    ended: float


class FollowUp(NamedTuple):
    succeeded: int
    failed_again: int
    waiting: int
    unknown: int


class Outstanding(NamedTuple):
    ready: int
    total: int  # With those that workers hold, as far as that is seen.
    complete: bool


def receipt_of(run: Run, replayed: int) -> Receipt:
    return {
        "replayed": replayed,
        "queues": run.destinations,
        "dead_letters": sorted(run.dead_at_start),
        "dead": sum(run.dead_at_start.values()) - run.moved,
        "ended": time.time(),
    }


def outstanding(broker: Broker, queues: Iterable[str]) -> Outstanding:
    ready, total, complete = 0, 0, True
    for name in [name for queue in queues for name in (queue, queue + DELAYED)]:
        counts = broker.counts(name)
        if counts:
            described = broker.describe(name) if counts.consumers else None
            seen = described.total if described else None
            ready, total = ready + counts.ready, total + max(counts.ready, seen or 0)
            complete = complete and (seen is not None or not counts.consumers)
    return Outstanding(ready, total, complete)


def died_since(broker: Broker, receipt: Receipt) -> int:
    return sum(map(broker.ready, receipt["dead_letters"])) - receipt["dead"]


def follow_up(params: Params, receipt: Receipt) -> FollowUp:
    with Broker(params) as broker:
        broker.use_management()
        # In the order in which a message travels, so that none slips between the two.
        live = outstanding(broker, receipt["queues"])
        failed = min(receipt["replayed"], max(0, died_since(broker, receipt)))
    waiting = min(receipt["replayed"] - failed, live.total)
    gone = receipt["replayed"] - failed - waiting
    if time.time() < receipt["ended"] + _STATISTICS_AGE:
        return FollowUp(0, failed, waiting + gone, 0)
    return FollowUp(gone, failed, waiting, 0) if live.complete else FollowUp(0, failed, waiting, gone)
