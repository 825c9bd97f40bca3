"""pgmq_replay: the jobs of each dead-letter queue, and then those of the archives or the queues."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from .._common.errors import RecoveryError
from .._postgres.connection import Database
from .._queues.runs.follow_up import Fates
from .._queues.runs.run import PENDING
from .._queues.runs.transfer import NoRoom
from .follow_up import follow_up
from .jobs.exclusions import Exclusions
from .jobs.remoulade import IS_JOB
from .jobs.scope import Scope
from .jobs.statuses import passes_over_unknown_outcomes, require_sign_of_failure, require_statuses
from .moving.archive_source import ArchiveSource
from .moving.enqueue import Delivery, edit_samples
from .moving.queue_source import QueueSource
from .moving.source import Source
from .moving.transfer import SelectedTransfer
from .options import ARCHIVE, QUEUE, PgmqReplay
from .server.dead_letters import is_dead_letter_queue
from .server.queues import Queue
from .server.scans import any_row
from .storage import backup
from .storage.receipt import Receipt, Sent
from .upkeep.partition_capacity import room_on

_SAMPLES = 3


class Replay(SelectedTransfer):
    kind = "replay"
    counted = ("replayed",)

    def __init__(self, database: Database, options: PgmqReplay, check_mode: bool) -> None:
        super().__init__(database, options, check_mode)
        self.settle_seconds, self.delay_seconds = 1.0, options.delay
        self._options = options
        self._receipt = Receipt([], [], [])
        self._sent: Sent | None = None

    def receipt(self) -> dict[str, str] | None:
        return self._receipt.as_result()

    def canary_fates(self) -> Fates:
        stored = self._stored
        jobs, fingerprints = (
            (stored.canary["jobs"], stored.canary.get("fingerprints", {})) if stored.canary else ([], {})
        )
        return follow_up(self._database, self._receipt.of_canary(stored.cutoff, jobs, fingerprints))

    def _select(self, scope: Scope, dead_letters: list[Scope]) -> None:
        database, options = self._database, self._options
        if not self._stored.stored:  # By the time that a run resumes, it may have taken every row that had a status.
            with database.transaction():
                require_statuses(database, scope, options)
                if not options.include_successes:
                    require_sign_of_failure(database, scope)
        for one in (scope, *dead_letters):
            source = (QueueSource if one.source == QUEUE else ArchiveSource)(database, one, Exclusions.of(options, one))
            edits = bool(source.exclusions.changes.patch or source.exclusions.changes.unwrap)
            source.select(count_only=self._check_mode and not edits)
            self._sources.append(source)
            if edits and source.remaining and not self.edit_samples:
                picked, changes = source.next_rows(_SAMPLES), source.exclusions.changes
                with database.transaction():
                    self.edit_samples = edit_samples(database, picked, changes, self._target(source, picked.queue))
        if (options.patch or options.header_patch) and self._stored.id:
            self._stored.backup = self._stored.backup or {"state": backup.KEPT}
        if scope.source == ARCHIVE:
            with database.transaction():
                self._check_archives(self._sources[0])
            # A job can be in both. Once its dead letter has gone back, its archived failure is only an earlier attempt.
            self._sources.append(self._sources.pop(0))
        self._start_receipt(scope, dead_letters)
        self._check_targets()

    def _check_archives(self, source: Source) -> None:
        database, scope = self._database, source.scope
        if source.remaining and scope.per_job and self._options.related_queues is None:
            self._refuse_unseen_attempts()
        if source.group_members:
            self.warnings.append(
                f"{source.group_members} of the {source.remaining} selected jobs are members of a Remoulade group. If "
                "the other members' results have expired (result_ttl, 10 minutes by default), the step after the "
                "group will not start."
            )
        for queue in () if source.remaining or source.excluded or self._sources[1:] else scope.queues:
            if is_dead_letter_queue(queue.name) and any_row(database, queue.live):
                self.warnings.append(
                    f"Nothing was found in the archive of {queue.name!r}, but messages wait on that queue. "
                    f"To move them back, pass `dead_letters: {{{queue.name}: <its work queue>}}`."
                )
        changes = source.exclusions.changes
        if source.remaining and passes_over_unknown_outcomes(database, scope):
            # The rows that go may be the only sign of when statuses began. Tracking keeps that time.
            source.exclusions = replace(source.exclusions, changes=replace(changes, track=True))
            if self._options.cause_ids is None:
                self.warnings.append(
                    "Some archived jobs have no status while others do, and `status` leaves them out. pgmq_info "
                    "counts them, and `status: [unknown_outcome]` replays them."
                )

    def _refuse_unseen_attempts(self) -> None:
        for name, table in self._catalog.incomplete.items():
            if any_row(self._database, table, IS_JOB):
                raise RecoveryError(
                    f"A selected job may have been retried on the queue {name!r}, and would then run twice, so "
                    f"nothing was replayed. {self._catalog.explain_missing(name)} If no retry goes there, list "
                    "the queues that retries do go to in `related_queues`."
                )

    def _start_receipt(self, scope: Scope, dead_letters: list[Scope]) -> None:
        related = scope.related if scope.source == ARCHIVE else self._catalog.find_all(self._options.related_queues)
        redriven = [one for one in (scope, *dead_letters) if one.source == QUEUE and not one.in_place]
        self._receipt = Receipt(
            [queue.name for queue in related],
            [queue.name for one in redriven for queue in one.queues],
            next(filter(None, (source.exclusions.changes.unwrap for source in self._sources)), []),
        )

    def _check_targets(self) -> None:
        database, options = self._database, self._options
        adding: Counter[Queue] = Counter()
        needs = []
        for source in self._sources:
            # Locking a row takes the right to update it.
            rights = ["DELETE"] * (not source.scope.in_place) + ["UPDATE"] * (source.scope.source == QUEUE)
            needs += [(right, table) for table in source.tables for right in rights]
            for queue, jobs in source.jobs_by_queue.items():
                self._check_columns(source, queue)
                adding[self._target(source, queue)] += 0 if source.scope.in_place else jobs
        limit, depth = options.limit, options.max_queue_depth
        self._check_writes(needs, {one: min(jobs, limit or jobs, depth or jobs) for one, jobs in (+adding).items()})
        with database.transaction():
            for target in +adding:
                self._receipt.note_storage(database, target)

    def _check_columns(self, source: Source, queue: Queue) -> None:
        table, target = source.scope.table(queue), self._target(source, queue)
        if self._stored.backup:
            backup.require_complete(table)
        if "headers" not in target.live.columns:
            lack = f"Queue {target.name!r} has no `headers` column"
            if "headers" in table.columns or self._options.header_patch:
                raise RecoveryError(f"{lack}, so headers would be lost. Upgrade PGMQ.")
            if self._options.max_replays:
                raise RecoveryError(f"{lack}, so replays cannot be counted. Upgrade PGMQ, or leave out max_replays.")
            if source.exclusions.changes.track:
                self.warnings.append(f"{lack}, so its replays are not tracked.")

    def _target(self, source: Source, queue: Queue) -> Queue:
        return source.scope.destination or self._catalog.find(queue.name)

    def _take(self, source: Source, most: int) -> int:
        database, stored, changes = self._database, self._stored, source.exclusions.changes
        target = self._target(source, source.next_rows(1).queue)
        capacity, depth = self._capacity(target), self._options.max_queue_depth
        if changes.in_place:  # A release adds no row, so there the depth is what workers can see.
            most = room_on(database, target, most, depth, only_visible=True)
        else:
            most = capacity.claim(most, depth)
        if not most:
            raise NoRoom
        for_canary = bool(self.run.canary and self.run.canary.verdict == PENDING)
        backup_batch = self.run.moved if stored.backup else None
        delivery = Delivery(capacity, changes, stored.id, backup_batch, for_canary or self._options.receipt)
        moved = source.move(most, delivery)
        if for_canary and moved.sent:
            stored.add_to_canary(moved.sent)
        stored.add("replayed", moved.messages)
        self._sent = moved.sent
        return moved.messages

    def _committed(self) -> None:
        if self._sent and self._options.receipt:
            self._receipt.add(self._sent)
