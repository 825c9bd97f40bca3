"""What has become of replayed messages.

A broker keeps no history, so this goes by the lengths of queues and by the header `x-recovery`. Other traffic on the
same queues makes the answer worse than the truth, never better.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from .._queues.jobs.repeats import job_key
from .._queues.runs.follow_up import Fates
from .finding.layout import Layout
from .moving.session import Session
from .moving.sources import CannotLook, locked_for_a_look, look
from .server.broker import Broker
from .server.management import STATISTICS_AGE
from .storage.names import LOOKING_LOCK

_MOST_LOOKED_AT = 100_000
MOST_TASKS = 10_000  # Whose results are asked for.


@dataclass
class Receipt:
    """What a replay returns, so that its jobs can be followed up."""

    run_id: str | None
    sent: dict[str, int]  # By queue.
    # The lengths that these would have if no job failed again.
    failures: dict[str, int]
    delays: dict[str, int]
    started: float
    ended: float = field(default_factory=time.time)
    held_dead_letters: int = 0
    # The management API's running totals for the queues in `sent`, before the replay.
    delivered: int = 0
    acknowledged: int = 0
    keep_failures: int = 0  # Jobs whose framework keeps every failure.
    expiring: int = 0  # Jobs that their worker discards after a time,
    first_expiry: float | None = None  # and the earliest such time.
    tasks: list[str] = field(default_factory=list)  # Celery's ids, with result_backend.


def watched_queues(layout: Layout, queues: Collection[str]) -> tuple[list[str], list[str]]:
    """Where a job of these queues turns up if it fails again, and where it waits for a retry."""
    failures = [
        name
        for name, found in layout.all_failures.items()
        if (found.is_named and name in layout.failures) or not found.owners or not set(found.owners).isdisjoint(queues)
    ]
    delays = [name for name, onward in layout.delays.items() if not set(onward).isdisjoint(queues)]
    return [name for name in failures if name in layout.counts], [name for name in delays if name in layout.counts]


def length_of(broker: Broker, queue: str) -> int:
    """With the messages that consumers hold, as far as that is seen."""
    counts = broker.sure_counts(queue)
    known = broker.management.statistics_now(queue) if broker.management and counts and counts.consumers else None
    return max(counts.ready, known.total - known.held_dead_letters if known else 0) if counts else 0


def fates_by_length(broker: Broker, receipt: Receipt, tagged: int = 0) -> Fates:
    """`tagged` have been seen among the failures."""
    total = sum(receipt.sent.values())
    # In the order in which a message travels, so that none slips between two counts.
    live = sum(length_of(broker, queue) for queue in receipt.sent)
    retrying = _growth(broker, receipt.delays)
    statistics = [broker.management.statistics_now(queue) for queue in receipt.sent] if broker.management else []
    known = list(filter(None, statistics))
    held = max(0, sum(one.held_dead_letters for one in known) - receipt.held_dead_letters)
    dead = min(total, max(tagged, _growth(broker, receipt.failures)) + held)
    fates = Fates(why_failed="the dead letters have grown" if dead else "")
    fates.retrying = min(retrying, total - dead)
    fates.failed_again = dead + fates.retrying
    fates.waiting = min(live, total - fates.failed_again)
    gone = total - fates.failed_again - fates.waiting
    was_delivered = sum(one.delivered for one in known) - receipt.delivered >= total
    if not all(_workers_took(broker, queue, receipt, was_delivered) for queue in receipt.sent):
        fates.unknown, fates.why_unknown = gone, "are gone, and nothing shows that a worker took them"
        return fates
    if receipt.first_expiry is not None and time.time() > receipt.first_expiry:
        fates.unknown, fates.why_unknown = min(gone, receipt.expiring), "may have been discarded as too old"
    fates.consumed = gone - fates.unknown
    was_acknowledged = sum(one.acknowledged for one in known) - receipt.acknowledged >= gone
    if known and was_acknowledged and receipt.failures and not any(receipt.delays.values()):
        fates.succeeded = max(0, fates.consumed - (total - receipt.keep_failures))
        fates.consumed -= fates.succeeded
    return fates


def follow_up(session: Session, receipt: Receipt) -> Fates:
    return with_results(session, receipt, lambda: _fates_by_queues(session, receipt))


def with_results(session: Session, receipt: Receipt, by_queues: Callable[[], Fates]) -> Fates:
    """Celery acknowledges a task that raises, so only its result tells such a failure from a success."""
    total = sum(receipt.sent.values())
    results = session.results.of(receipt.tasks[:total]) if session.results else []
    # Until a task has run again, its result is that of the failure.
    statuses = Counter(one.status for one in results if one and one.time and one.time >= receipt.started)
    succeeded, failed = statuses["SUCCESS"], statuses["FAILURE"] + statuses["REVOKED"]
    if succeeded + failed == total:
        return Fates(succeeded=succeeded, failed_again=failed, why_failed="Celery's results say so")
    fates = by_queues()
    if statuses:
        fates.succeeded = max(fates.succeeded, succeeded)
        fates.failed_again = min(total - fates.succeeded, max(fates.failed_again, failed + statuses["RETRY"]))
        fates.retrying = min(fates.failed_again, max(fates.retrying, statuses["RETRY"]))
        rest = total - fates.succeeded - fates.failed_again
        fates.waiting = min(rest, fates.waiting)
        fates.unknown = min(rest - fates.waiting, fates.unknown)
        fates.consumed = rest - fates.waiting - fates.unknown
    return fates


def _fates_by_queues(session: Session, receipt: Receipt) -> Fates:
    broker = session.broker
    session.locks.acquire(LOOKING_LOCK, broker.connection.timeout)  # What another task looks at is in no count.
    fates = fates_by_length(broker, receipt)
    gone = fates.succeeded + fates.consumed + fates.unknown
    if gone and time.time() < receipt.ended + STATISTICS_AGE:
        return Fates(failed_again=fates.failed_again, retrying=fates.retrying, waiting=fates.waiting + gone)
    if gone and not fates.waiting:
        # A dead-letter queue that loses messages by itself can hide a failure from a count.
        fates = fates_by_length(
            broker, receipt, tagged=sum(_tagged(session, name, receipt) for name in receipt.failures)
        )
    if not broker.management:  # A TTL may have taken them.
        fates.unknown, fates.consumed = fates.unknown + fates.consumed, 0
    return fates


def _growth(broker: Broker, expected: Mapping[str, int]) -> int:
    return sum(max(0, length_of(broker, queue) - length) for queue, length in expected.items())


def _workers_took(broker: Broker, queue: str, receipt: Receipt, was_delivered: bool) -> bool:
    """The totals in the receipt were some seconds old, so `was_delivered` proves nothing by itself."""
    counts, traits, described = broker.counts(queue), broker.traits(queue), broker.describe(queue)
    may_expire = traits.ttl is not None and time.time() - receipt.started > traits.ttl
    may_drop = may_expire or (traits.is_limited and not traits.rejects_when_full)
    drops_are_seen = described and described.setting("dead-letter-exchange") is not None and receipt.failures
    return bool(counts and counts.consumers and (drops_are_seen or was_delivered or not may_drop))


def _tagged(session: Session, queue: str, receipt: Receipt) -> int:
    found: set[object] = set()
    ready = session.broker.ready(queue)
    if receipt.run_id is None or not 0 < ready <= _MOST_LOOKED_AT or not session.locks.has_rights:
        return 0
    with suppress(CannotLook), locked_for_a_look(session, queue):
        for number, letter in enumerate(map(session.read, look(session, queue, ready))):
            if letter.tracking.get("run_id") == receipt.run_id and (letter.failed_at or time.time()) >= int(
                receipt.started
            ):
                found.add(job_key(letter, None) or (number,))
    return len(found)
