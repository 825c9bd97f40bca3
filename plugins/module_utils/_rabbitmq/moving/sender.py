"""Sending one batch, and getting the broker's word on it.

The steps are: store the backup and the intent; send the copies; record the outcome. Only then may the originals go.

Copies go in a transaction, along with a record that it began. A task that is killed then leaves no doubt. But a
transaction does not always tell of a refusal: a quorum queue that is full, or has no leader when a channel first uses
it, drops its copies while the commit succeeds. So a queue that may be full gets publisher confirms, unless its length
can tell. After a transaction to a quorum queue, its leader and its settings must be as they were.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._common.errors import RecoveryError
from ..._queues.jobs.job import Job
from ..protocol.channel import Channel, Route
from ..protocol.delivery import Delivery
from ..protocol.errors import Lost, Refused
from ..protocol.properties import parse_properties
from ..storage.backup import Stored
from ..storage.notes import Intent, Notes, Part
from ..storage.replayed_jobs import ReplayedJobs
from ..storage.run_log import RunLog
from .evidence import Finding, record
from .headroom import Headroom, missing_destination
from .session import Session

FRAME_OVERHEAD = 20


class Copy(NamedTuple):
    queue: str
    route: Route
    properties: bytes
    body: bytes


class Take(NamedTuple):
    """A message is to leave its queue."""

    copy: Copy | None = None
    job_key: int | None = None
    is_duplicate: bool = False
    job: Job | None = None


class Target(NamedTuple):
    """What a batch belongs to."""

    run_log: RunLog | None = None
    keeps_backup: bool = False
    tracked: bool = False


@dataclass
class Batch:
    id: str
    leaving: list[tuple[Delivery, Take]] = field(default_factory=list)
    stored: list[Stored] = field(default_factory=list)  # The same messages, as a backup has them.
    going_round: list[Delivery] = field(default_factory=list)


class Fault(NamedTuple):
    queue: str
    reason: str  # A key of `excluded`.
    error: RecoveryError


class Sent(NamedTuple):
    finding: Finding
    not_round: list[Delivery]  # Their own queue has refused their copies.
    faults: list[Fault]


class Sender:
    def __init__(self, session: Session, notes: Notes, headroom: Headroom) -> None:
        self._session, self._broker, self._notes, self._headroom = session, session.broker, notes, headroom
        self._jobs = ReplayedJobs(session.logs, notes.queue)
        self._confirming: Channel | None = None

    def send(self, batch: Batch, target: Target) -> Sent:
        intent = self._store_intent(batch, target)
        not_round = self._send_round(batch)
        pairs = zip(batch.going_round, intent.going_round)
        finding = Finding(went_round=[fingerprint for one, fingerprint in pairs if one not in not_round])
        faults = self._send_copies(batch, intent, finding)
        if not_round:
            error = RecoveryError(f"{self._notes.queue!r} is too full to take its own messages back. Raise its limit.")
            faults.append(Fault(self._notes.queue, "queue_full", error))
        if intent.backup_bytes and not intent.parts and target.run_log and target.run_log.backup:
            self._session.logs.await_lasting(target.run_log.backup.log)  # It is about to be the only copy.
        outcome = record(self._session, self._notes, intent, finding, self._jobs)
        if target.run_log and intent.run_id is None:
            target.run_log.add(outcome)
        return Sent(finding, not_round, faults)

    def close(self) -> None:
        if self._confirming:
            self._confirming.close()

    def _store_intent(self, batch: Batch, target: Target) -> Intent:
        members: dict[str, list[int]] = {}
        for at, (dummy, take) in enumerate(batch.leaving):
            if take.copy:
                members.setdefault(take.copy.queue, []).append(at)
                self._session.routes.prepare(take.copy.queue, take.copy.route)
        run_log, keys = target.run_log, [take.job_key for dummy, take in batch.leaving]
        backup = run_log.backup if run_log and target.keeps_backup and batch.leaving else None
        intent = self._notes.note.intent = Intent(
            id=batch.id,
            run_id=run_log.run.id if run_log and run_log.backup and batch.leaving else None,
            backup_bytes=backup.add(batch.id, batch.stored) if backup else 0,
            leaving=[message.fingerprint() for message, dummy in batch.leaving],
            duplicates=[at for at, (dummy, take) in enumerate(batch.leaving) if take.is_duplicate],
            job_keys=keys if any(keys) else [],
            parts=[self._part(queue, places, batch) for queue, places in members.items()],
            going_round=[message.fingerprint() for message in batch.going_round],
            at=int(time.time()),
            tracked=target.tracked,
        )
        self._notes.save()
        return intent

    def _part(self, queue: str, members: list[int], batch: Batch) -> Part:
        counts, traits = self._headroom.counts(queue), self._broker.traits(queue)
        head = self._headroom.heads.get(queue)
        if head:
            copies = _copies(batch, members)
            head.stage(
                [Delivery(parse_properties(one.properties), one.body, *one.route) for one in copies], counts.ready
            )
        in_transaction = not traits.may_refuse or head is not None
        return Part(queue, members, *counts, in_transaction, traits.may_refuse, guarded=head is not None)

    def _send_round(self, batch: Batch) -> list[Delivery]:
        """Returns those that the queue has refused."""
        queue, routes, left = self._notes.queue, self._session.routes, batch.going_round
        most = self._broker.connection.frame_max - FRAME_OVERHEAD
        for dummy in range(2 if left else 0):
            copies = []
            for message in left:
                route = routes.find(queue, Route(message.exchange, message.key)) or Route.to_queue(queue)
                routes.prepare(queue, route)
                marked = message.wire.marked(batch.id)
                copies.append(Copy(queue, route, marked if len(marked) <= most else message.wire.raw, message.body))
            left = [left[at] for at in sorted(self._publish_confirmed(copies))]
            if not left:
                break
            # A queue that has been full refuses a channel until it is well below its limit, but not a new channel.
            self.close()
        return left

    def _send_copies(self, batch: Batch, intent: Intent, finding: Finding) -> list[Fault]:
        faults: list[Fault | None] = []
        together = [part for part in intent.parts if part.in_transaction]
        if together:
            leaders = {part.queue: self._leader(part.queue) for part in together}
            for part in together:
                for copy in _copies(batch, part.members):
                    self._session.logs.channel.publish(*copy[1:])
            self._notes.stage_committed(batch.id)
            unrouted = self._commit()
            for part in together:
                is_unrouted = (
                    any(copy.route in unrouted for copy in _copies(batch, part.members)) if unrouted else False
                )
                faults.append(self._check(part, finding, unrouted is None, is_unrouted, leaders[part.queue]))
        for part in intent.parts:
            if not part.in_transaction:
                refused = self._publish_confirmed(_copies(batch, part.members))
                faults.append(self._check_confirmed(part, finding, [part.members[at] for at in refused]))
        return list(filter(None, faults))

    def _commit(self) -> set[Route] | None:
        """None if a queue has refused some copies. The broker does not say which."""
        try:
            return self._session.logs.commit()
        except Refused as error:
            if "partial tx completion" not in error.text:
                raise
        except Lost as error:
            if error.code is None:
                raise
            raise RecoveryError(str(error)) from None  # From version 4, deleting the queue can end the connection.
        if self._notes.note.witness:  # Should this task be killed now, the next must not trust the transaction.
            self._broker.ask("exchange_delete", self._notes.note.witness)
        return None

    def _check(self, part: Part, finding: Finding, refused: bool, unrouted: bool, leader: str | None) -> Fault | None:
        queue, size = part.queue, len(part.members)
        if refused and not part.guarded:
            finding.in_doubt.update(part.members)
            return Fault(queue, "queue_down", _in_doubt_error(queue))
        now = None if unrouted else self._broker.counts(queue)
        if now is None:
            finding.stayed.update(part.members)
            return Fault(queue, "no_queue", missing_destination(queue))
        is_quorum, growth = self._broker.traits(queue).type == "quorum", now.ready - part.ready
        if not part.guarded:
            described = self._broker.describe_again(queue) if is_quorum else None
            is_as_it_was = described and described.is_up and described.leader == leader
            if not is_quorum or (is_as_it_was and not self._broker.traits(queue).may_refuse):
                return None
        elif not refused and (growth >= size or (now.consumers and not is_quorum)):
            return None
        elif not now.consumers:
            return self._check_length(part, finding, refused, growth)
        finding.in_doubt.update(part.members)
        return Fault(queue, "queue_down", _in_doubt_error(queue))

    def _check_length(self, part: Part, finding: Finding, refused: bool, growth: int) -> Fault:
        """A queue that nobody reads has grown by less than it was sent."""
        queue, head = part.queue, self._headroom.heads[part.queue]
        if self._broker.traits(queue).type == "quorum":
            self._broker.sure_counts(queue)
            refused = refused or not (part.ready and head.head_has_gone())
        if not refused:
            head.set_aside(len(part.members) - growth)
            return Fault(queue, "queue_full", _dropping_error(queue, len(part.members), growth))
        finding.in_doubt.update(part.members[: max(0, growth)])
        finding.stayed.update(part.members[max(0, growth) :])
        return Fault(queue, "queue_full", self._full_error(queue))

    def _check_confirmed(self, part: Part, finding: Finding, refused: list[int]) -> Fault | None:
        now = self._broker.counts(part.queue)
        if now is None:
            finding.stayed.update(part.members)
            return Fault(part.queue, "no_queue", missing_destination(part.queue))
        if not refused:
            return None
        # A queue whose node dies refuses all that it has not confirmed, although a worker may have got some.
        is_full = now.consumers or not part.consumers
        (finding.stayed if is_full else finding.in_doubt).update(refused)
        return Fault(part.queue, "queue_full", self._full_error(part.queue))

    def _publish_confirmed(self, copies: Sequence[Copy]) -> set[int]:
        if self._confirming is None or not self._confirming.is_open:
            self._confirming = self._broker.connection.channel()
            self._confirming.call("confirm_select")
        for copy in copies:
            self._confirming.publish(*copy[1:])
        return self._confirming.await_confirms(len(copies))

    def _leader(self, queue: str) -> str | None:
        described = self._broker.describe(queue)
        return described.leader if described else None

    def _full_error(self, queue: str) -> RecoveryError:
        advice = "" if self._broker.management else " With management_url, a task sees the limit and waits for room."
        return RecoveryError(
            f"{queue!r} refused messages, most likely because it is full. What it did not take is still where it was. "
            f"Make room or raise its length limit, and run again.{advice}"
        )


def _copies(batch: Batch, members: list[int]) -> list[Copy]:
    return [copy for at in members if (copy := batch.leaving[at][1].copy)]


def _in_doubt_error(queue: str) -> RecoveryError:
    return RecoveryError(
        f"RabbitMQ did not confirm that {queue!r} took the last batch, as when its node goes down. "
        "Run again when the queue is available."
    )


def _dropping_error(queue: str, sent: int, growth: int) -> RecoveryError:
    return RecoveryError(
        f"{queue!r} was sent {sent} messages and grew by {growth}, so a length limit or a TTL makes it drop its "
        "oldest. The task stopped. Start its workers, or give management_url, with which a task keeps within the limit."
    )
