"""A replay, flush or restore on RabbitMQ: its run, its locks, and one scan of each source."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from ..._common.errors import RecoveryError
from ..._queues.jobs.filters import Times
from ..._queues.options import PaceOptions
from ..._queues.runs.canary import places_left
from ..._queues.runs.run import Run
from ..._queues.runs.transfer import Transfer
from ..protocol.delivery import Delivery
from ..protocol.errors import QueueUnavailable
from ..storage import format_1
from ..storage.index import Index
from ..storage.names import LOOKING_LOCK, UNCERTAIN, queue_lock, run_lock
from ..storage.notes import Notes
from ..storage.run_log import RunLog, RunRecord
from .evidence import finish_interrupted, take_over_format_1
from .headroom import Headroom
from .readers import Reader
from .scan import Decision, Rules, Scan
from .sender import Take, Target
from .session import Session
from .sources import CannotLook, finish_leftovers, locked_for_a_look, looking, queue_reader, scanning

_MOST_LOCKS = 50  # Each takes a channel.
_LONGEST_HOLD = 600  # Seconds. By default the broker closes a channel that holds a message for 30 minutes.
_TEMPORARY_REASONS = ("no_queue", "queue_down", "queue_full", "no_rights")  # A later task of the run may get further.


class Source(NamedTuple):
    queue: str
    # Makes the rules for one scan. It is told whether that will send.
    rules: Callable[[bool], Rules]
    is_selective: bool = True  # Whether it may leave a message.
    is_filtered: bool = False  # Whether the user has asked for a part, so that its length is no answer.
    new_reader: Callable[[], Reader] | None = None  # For a backup.
    destination: str | None = None  # If all that is selected goes to one queue.
    is_live: bool = False
    is_purged: bool = False  # All of it goes in one step, without a note.


class Request(NamedTuple):
    run_id: str | None
    is_named: bool  # By the user, so that the run is recorded even if it has nothing to do.
    identity: object
    times: Times
    keeps_backup: bool = False
    keep_for: float | None = None
    tracked: bool = False


class BrokerTransfer(Transfer):
    def __init__(
        self, session: Session, options: PaceOptions, request: Request, headroom: Headroom, check: bool
    ) -> None:
        if request.run_id == UNCERTAIN:
            raise RecoveryError(f"The run_id {UNCERTAIN!r} is reserved. Choose another.")
        self.session, self.broker, self._request, self._headroom = session, session.broker, request, headroom
        self.run_log = session.run_log(request.run_id) if request.run_id else RunLog(None, Run(None))
        super().__init__(self.run_log.run)
        self.check_mode, self._pace = check, options
        self.record = RunRecord.of([request.run_id, request.identity], 0, request.times, options)
        self.resumed = False
        self.moved: Counter[str] = Counter()  # By source.
        self.duplicates = 0
        self.unusable: dict[str, str] = {}  # Queues that take nothing in this task, each with a key of `excluded`.
        self._sources: list[Source] = []  # Those that are left. The first is being scanned.
        self._live: list[str] = []
        self._notes: dict[str, Notes] = {}
        self._left: dict[str, int] = {}
        self._scan: Scan | None = None
        self._moved_before = self._moved_before_scan = 0
        self._excluded: Counter[str] = Counter()
        self._errors: list[RecoveryError] = []
        self._is_saved = False

    def sources(self) -> Sequence[Source]:
        """Called once the run has been read."""
        raise NotImplementedError

    def on_counted(self) -> None:
        """The sources have been counted, and nothing has moved yet."""
        return

    def plan(self, exactly: Callable[[int], bool]) -> None:
        self._read_run()
        for source in sorted(self.sources(), key=lambda source: source.queue):
            self._live += [source.queue] if source.is_live else []
            try:
                self._open(source)
            except QueueUnavailable as error:
                self.session.locks.release(queue_lock(source.queue))
                self._errors.append(error)
        if not self.resumed:
            self.record.started = int(time.time())
        self._count()
        self.on_counted()
        if exactly(self.counts.remaining):
            for source in self._sources:
                self._count_exactly(source)
            self._count()

    def count_as_moved(self, count: int) -> None:
        self.run.moved += count
        for queue, left in self._left.items():
            self.moved[queue] = min(left, count - sum(self.moved.values()))
            self._left[queue] -= self.moved[queue]
        self._count()
        self._raise_first_error()

    def save_run(self) -> None:
        if not self._is_saved and (self._request.is_named or any(not one.is_purged for one in self._sources)):
            self._is_saved = True
            self._excluded.clear()
            self.duplicates = 0
            if self.session.usable_logs:
                Index(self.session.logs).delete_expired(self.session.locks)
            self.run_log.keep(self._request.keep_for, self._request.keeps_backup and bool(self.record.covered))
        if self._is_saved:
            self.run_log.record = self.record
            self.run_log.save()

    def has_more(self) -> bool:
        with self._failing_safely():
            while self._scan and not self._scan.has_more:
                self._end_scan(self._scan, is_complete=True)
        return bool(self._sources)

    def move(self, allowed: Callable[[], int]) -> None:
        with self._failing_safely():
            since = self.run.moved > self._moved_before_scan and self._scan and self._scan.holding_since
            if self._scan and since and time.monotonic() > since + _LONGEST_HOLD:
                self._end_scan(self._scan, is_complete=False, again=True)
            if self._sources[0].is_purged:
                return self._purge(self._sources.pop(0).queue)
            scan = self._scan or self._begin_scan(self._sources[0])
            faults = len(scan.faults)
            try:
                most = allowed()
                is_at_full_speed = most == self._pace.batch_size and not self._pace.rate
                scan.step(most, reads_ahead=is_at_full_speed and places_left(self.run.canary) == math.inf)
            finally:
                self._count()
            for fault in scan.faults[faults:]:
                if fault.queue == self._sources[0].queue or not self._leave_out(fault.queue, fault.reason, fault.error):
                    self._end_scan(scan, is_complete=False)
                    raise fault.error
        return None

    def go_on_without(self, queue: str) -> bool:
        error = RecoveryError(f"The queue {queue!r} stayed too near its length limit to take more. Start its workers.")
        return self._leave_out(queue, "queue_full", error)

    def finish(self, stopped: str | None) -> None:
        with self._failing_safely():
            scan = self._scan
            counts_rest = stopped in ("limit", "backlog") and self.session.seconds_left() > 0
            if scan and counts_rest and self._sources[0].is_filtered:
                scan.counts_only = True
                while scan.has_more and self.session.seconds_left():
                    scan.step(0)
            if scan:
                self._end_scan(scan, is_complete=False)
            for source in self._sources[bool(scan) :] if counts_rest else ():
                if source.is_filtered:
                    self._count_exactly(source)
        self._headroom.close()
        self._count()
        self._raise_first_error()

    def sleep(self, seconds: float) -> None:
        with self._failing_safely():
            self.broker.connection.sleep(seconds)

    @property
    def holding(self) -> dict[str, int]:
        return {self._sources[0].queue: self._scan.holding} if self._scan else {}

    @property
    def backup(self) -> str | None:
        return "kept" if self._request.keeps_backup and (self.run_log.in_backup or self.record.moved_before) else None

    def own_result(self) -> dict[str, Any]:
        session, warnings = self.session, self.warnings
        if session.may_repeat:
            warnings.append(
                f"{session.may_repeat} messages may be handled twice. Their batch was interrupted, and they could not "
                "be set aside."
            )
        if session.set_aside:
            warnings.append(
                f"{session.set_aside} messages were set aside, as the broker cannot say whether they reached a worker. "
                f"Decide with rabbitmq_restore and `run_id: {UNCERTAIN}`: `state: discarded` if they did, else "
                "`state: restored`, which puts them back where they were."
            )
        changed = bool(self.counts.moved or self.duplicates or session.set_aside)
        run_id = self.run.id if self._request.is_named or self._is_saved else None
        found = {"may_repeat": session.may_repeat, "uncertain": session.set_aside, "run_id": run_id}
        return {**found, "changed": changed}

    def require_logs(self, needed_by: str, advice: str) -> None:
        if missing := self.session.logs.missing_right:
            raise RecoveryError(
                f"{missing}, which {needed_by} needs, so nothing was changed. Grant the rights that "
                f"docs/rabbitmq.md lists{advice}."
            )

    def finish_leftovers_of(self, queue: str) -> None:
        """On a queue that is no source of this task."""
        self._lock_and_finish_leftovers(Source(queue, lambda sends: Rules()))
        del self._notes[queue]
        self.session.locks.release(queue_lock(queue))

    def _purge(self, queue: str) -> None:
        session = self.session
        session.locks.acquire(queue_lock(queue))
        count = self.broker.ask("queue_purge", queue)
        if session.locks.has_rights:
            session.logs.delete(Notes(None, queue).log)
        session.locks.release(queue_lock(queue))
        self.moved[queue], self._left[queue] = count, 0
        self.run.moved += count
        self._count()

    def _read_run(self) -> None:
        request, run_log = self._request, self.run_log
        if request.is_named and not self.check_mode:
            self.require_logs("run_id", ", or leave run_id out")
        if request.run_id and request.is_named:
            if not self.check_mode:
                self.session.locks.acquire(run_lock(request.run_id))
            run_log.read(writing=not self.check_mode)
            if not run_log.record and (found := format_1.read_record(self.broker, format_1.run_queue(request.run_id))):
                format_1.convert_run(found.record, run_log)
        self.record, self.resumed = self.record.or_stored(request.run_id, run_log.record), bool(run_log.record)
        run_log.record, self._moved_before = self.record, self.run.moved

    def _open(self, source: Source) -> None:
        """Count it, after finishing what an interrupted task has left there."""
        session, queue, lock = self.session, source.queue, queue_lock(source.queue)
        if self.check_mode and not source.new_reader:
            with locked_for_a_look(session, queue):
                length = self._length(source)
        else:
            if source.is_purged:
                session.locks.acquire(lock)
            elif not self.check_mode:
                self._lock_and_finish_leftovers(source)
            length = self._length(source)
        if not self.resumed or (queue not in self.record.covered and queue not in self.record.finished):
            self.record.covered.update({queue: length} if length else {})
            self.record.finished += [] if length else [queue]
        self._left[queue] = min(length, self.run_log.left(queue))
        if source.is_live and self.resumed and self._left[queue]:
            self._require_unchanged(queue, length)
        if self._left[queue]:
            self._sources.append(source)
        if not self._left[queue] or len(self._sources) > _MOST_LOCKS:
            self._notes.pop(queue, None)
            session.locks.release(lock)

    def _require_unchanged(self, queue: str, length: int) -> None:
        """A live message does not say when it came, so a run knows its own only by their place at the head."""
        counts = self.broker.counts(queue)
        if length < self.run_log.left(queue) or (counts and counts.consumers):
            raise RecoveryError(
                f"Workers have read {queue!r} since the run {self.run.id!r} began, so what is there now may be new "
                "jobs. None was removed. To flush them too, use a new run_id."
            )

    def _lock_and_finish_leftovers(self, source: Source) -> Notes:
        session, queue = self.session, source.queue
        if queue not in self._notes:
            session.locks.acquire(queue_lock(queue))
            notes = self._notes[queue] = Notes(session.usable_logs, queue)
            if notes.can_store:
                finish_interrupted(session, notes)
                take_over_format_1(session, notes, self.run.id, self.record.request)
            if notes.is_stored and not source.new_reader:
                self.broker.await_ready(queue, len(notes.note.done) + len(notes.note.in_doubt))
            finish_leftovers(session, notes, lambda: self._reader(source), self.record.request)
            notes.close()
            self._credit(queue)
        return self._notes[queue]

    def _reader(self, source: Source) -> Reader:
        return source.new_reader() if source.new_reader else queue_reader(self.session, source.queue)

    def _length(self, source: Source) -> int:
        if source.new_reader:
            return source.new_reader().length()
        counts = self.broker.sure_counts(source.queue)
        return counts.ready if counts else 0

    def _count_exactly(self, source: Source) -> None:
        session, queue = self.session, source.queue
        if not source.is_selective:
            return
        rules = source.rules(False)._replace(covered=self.run_log.left(queue), only_looks=True)
        try:
            with ExitStack() as stack:
                if source.new_reader:
                    scan = stack.enter_context(scanning(session, Notes(None, queue), source.new_reader(), rules))
                else:
                    if self.check_mode:
                        session.locks.acquire(LOOKING_LOCK, self.broker.connection.timeout)
                    if queue not in self._notes:
                        stack.enter_context(locked_for_a_look(session, queue))
                    scan = stack.enter_context(looking(session, queue, rules))
                while scan.has_more:
                    session.stop_at_deadline()
                    scan.step(0)
        except CannotLook as error:
            if source.is_filtered and self.check_mode:
                raise RecoveryError(f"A dry run with filters must look at the messages. {error}") from None
            self.warnings.append(f"All of {queue!r} is counted, although some may be left. {error}")
            return
        if queue in self._notes:
            self._notes[queue].read()
        self._left[queue] = scan.selected
        self._excluded += scan.excluded
        self.duplicates += scan.duplicates if self.check_mode else 0

    def _begin_scan(self, source: Source) -> Scan:
        notes, rules = self._lock_and_finish_leftovers(source), source.rules(True)

        def decide(message: Delivery) -> Decision:
            decision = rules.decide(message)
            copy = decision.copy if isinstance(decision, Take) else None
            return self.unusable.get(copy.queue, decision) if copy else decision

        own = rules._replace(
            decide=decide,
            covered=self.run_log.left(source.queue),
            request=self.record.request if self._request.is_named else "",
            target=Target(self.run_log, self._request.keeps_backup, self._request.tracked),
            destination=None if source.destination in self.unusable else source.destination,
        )
        scan = Scan(self.session, notes, self._reader(source), own, self._headroom)
        scan.begin()
        self._scan, self._moved_before_scan = scan, self.run.moved
        return scan

    def _end_scan(self, scan: Scan, is_complete: bool, again: bool = False) -> None:
        queue = self._sources[0].queue
        self._count()
        scan.end(restores_order=self.session.seconds_left() > 0)
        self._scan = None
        self.duplicates += 0 if scan.counts_only else scan.duplicates
        if again:
            return
        self._excluded += scan.excluded
        if is_complete:
            self._excluded += scan.not_taken
            self._left[queue] = 0
            if self._notes[queue].note.after_fault:
                self._errors.append(RecoveryError(f"The node of {queue!r} may have restarted meanwhile. Run again."))
            elif not any(scan.excluded[reason] + scan.not_taken[reason] for reason in _TEMPORARY_REASONS):
                self.record.finished.append(queue)
                self.run_log.save()
            del self._notes[queue], self._sources[0]
            self.session.locks.release(queue_lock(queue))
        self._count()

    def _leave_out(self, queue: str, reason: str, error: RecoveryError) -> bool:
        if queue in self.unusable or all(source.destination == queue for source in self._sources):
            return False
        self.unusable[queue] = reason
        self._errors.append(error)
        return True

    def _count(self) -> None:
        scan, counts = self._scan, self.counts
        if scan:
            queue = self._sources[0].queue
            self._credit(queue)
            self._left[queue] = (scan.unseen if scan.has_more else 0) + scan.selected + sum(scan.not_taken.values())
        counts.moved, counts.remaining = sum(self.moved.values()), sum(self._left.values())
        counts.moved_active = sum(self.moved[queue] for queue in self._live)
        counts.excluded = self._excluded + scan.excluded if scan else self._excluded

    def _credit(self, queue: str) -> None:
        """What the run has moved since the last count came from this queue."""
        self.moved[queue] += self.run.moved - self._moved_before - sum(self.moved.values())

    def _raise_first_error(self) -> None:
        for error in self._errors:
            raise error

    @contextmanager
    def _failing_safely(self) -> Iterator[None]:
        try:
            yield
        except RecoveryError as error:
            self._count()
            if self._scan:
                self._scan.abandon(error)
            raise
