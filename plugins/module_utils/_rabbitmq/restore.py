"""rabbitmq_restore: put the messages of a backup back where they were, or discard them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._common.errors import RecoveryError
from .._queues.jobs.filters import Filters
from .._queues.jobs.job import TRACKING
from .._queues.jobs.repeats import RESTORED
from .moving.headroom import Headroom
from .moving.readers import BackupReader
from .moving.scan import NOT_SELECTED, Decision, Rules
from .moving.sender import Copy, Take
from .moving.session import Session
from .moving.transfer import BrokerTransfer, Request, Source
from .options import RabbitmqRestore
from .protocol.channel import Route
from .protocol.dead_letter import DeadLetter
from .protocol.delivery import Delivery
from .protocol.errors import PRECONDITION_FAILED, QueueUnavailable, Refused
from .storage import format_1
from .storage.backup import Stored
from .storage.index import Index
from .storage.names import UNCERTAIN, backup_log, run_lock

_REASONS_THAT_FAIL_A_RESTORE = ("user_id", "no_queue", "queue_down", "not_a_backup")


class Restore(BrokerTransfer):
    """It is no run of its own: what is left in the backup is what remains to do."""

    def __init__(self, session: Session, options: RabbitmqRestore, check_mode: bool) -> None:
        self._filters = Filters(options)
        request = Request(None, False, ["restore", options.run_id], self._filters.times)
        super().__init__(session, options, request, Headroom(session, options.max_queue_depth), check_mode)
        self._options, self._backed_up = options, session.run_log(options.run_id)
        self._old_queue = format_1.backup_queue(options.run_id)
        self._backup_reader: BackupReader | None = None
        self._why_unusable: dict[str, str | None] = {}

    def sources(self) -> Sequence[Source]:
        broker, backed_up, run_id = self.broker, self._backed_up, self._options.run_id
        if not self.check_mode:
            self.require_logs("a restore", "")
            self.session.locks.acquire(run_lock(run_id))  # The run may still be going on.
        backed_up.read(writing=not self.check_mode)
        old_run = None if backed_up.record else format_1.read_record(broker, format_1.run_queue(run_id))
        has_old_backup = broker.counts(self._old_queue) is not None
        if not (backed_up.record or old_run or has_old_backup) and run_id != UNCERTAIN and not self._discards:
            raise RecoveryError(
                f"There is no backup or run {run_id!r} at {broker.connection.address}. Check the run_id and the "
                "virtual host. rabbitmq_info lists the backups."
            )
        # The last batch of an interrupted run can be both in its queue and in the backup.
        for queue in sorted(
            backed_up.record.covered if backed_up.record else old_run.record["left"] if old_run else ()
        ):
            if not self.check_mode and self._ask_about(queue) != "no_queue":
                self.finish_leftovers_of(queue)
        has_stream = self.session.logs.exists(backup_log(run_id))
        if backed_up.in_backup and not has_stream and not self._discards:
            raise RecoveryError(
                f"The backup of the run {run_id!r} is gone: its keep_for has passed, or it was deleted."
            )
        is_filtered = bool(self._filters)
        sources = []
        if has_stream:
            rules = self._rules(
                lambda message: (self._backup_reader.home(message), message) if self._backup_reader else None
            )
            sources.append(Source(backup_log(run_id), rules, is_filtered, is_filtered, self._new_reader))
        if has_old_backup:
            sources.append(Source(self._old_queue, self._rules(format_1.unwrap), is_filtered, is_filtered))
        return [] if self._filters.selects_nothing else sources

    def finish(self, stopped: str | None) -> None:
        super().finish(stopped)
        logs, backed_up, run_id = self.session.logs, self._backed_up, self._options.run_id
        if not backed_up.in_backup and logs.exists(backup_log(run_id)):
            if run_id == UNCERTAIN:
                logs.delete(backed_up.log)
            else:
                backed_up.keep(None, has_backup=False)
            Index(logs).delete(backup_log(run_id))
        try:
            self.broker.ask("queue_delete", self._old_queue, if_empty=True)
        except Refused as error:
            if error.code != PRECONDITION_FAILED:
                raise
        if stuck := sum(self.counts.excluded[reason] for reason in _REASONS_THAT_FAIL_A_RESTORE):
            raise RecoveryError(
                f"{stuck} messages could not be restored, and stay in the backup. The warning says why."
            )

    def own_result(self) -> dict[str, Any]:
        return {**super().own_result(), "run_id": self._options.run_id}

    @property
    def _discards(self) -> bool:
        return self._options.state == "discarded"

    def _new_reader(self) -> BackupReader:
        self._backup_reader = BackupReader(self.session.logs, self._backed_up)
        return self._backup_reader

    def _rules(self, unwrap: Callable[[Delivery], Stored | None]) -> Callable[[bool], Rules]:
        def decide(wrapper: Delivery) -> Decision:
            stored = unwrap(wrapper)
            if self._filters and not (stored and self._filters.accept(self.session.read(stored[1]))):
                return NOT_SELECTED
            if self._discards:
                return Take()
            if stored is None:
                return "not_a_backup"
            queue, message = stored
            user = message.wire.user_id
            if user is not None and not self.broker.may_publish(user=user):
                return "user_id"
            if reason := self._ask_about(queue):
                return reason
            route = self.session.routes.find(queue, Route(message.exchange, message.key)) or Route.to_queue(queue)
            return Take(Copy(queue, route, self._properties(message), message.body))

        return lambda sends: Rules(decide)

    def _properties(self, message: Delivery) -> bytes:
        """A job that has been replayed is marked, so that the next replay does not take it for a duplicate."""
        record = self._backed_up.record
        if not (record and record.replays):
            return message.wire.raw
        tracking = {**DeadLetter(message).tracking, RESTORED: self._options.run_id}
        return message.wire.changed({**message.headers, TRACKING: tracking}, message.properties)

    def _ask_about(self, queue: str) -> str | None:
        if queue not in self._why_unusable:
            try:
                self._why_unusable[queue] = None if self.broker.counts(queue) else "no_queue"
            except QueueUnavailable:
                self._why_unusable[queue] = "queue_down"
        return self._why_unusable[queue]
