"""pgmq_flush: remove rows, in short transactions. It never truncates, so it needs no lock that stops producers."""

from __future__ import annotations

from dataclasses import replace

from .._common.errors import RecoveryError
from .._postgres.connection import Database
from .._queues.runs.run import new_run_id
from .jobs.exclusions import Exclusions
from .jobs.scope import Scope
from .jobs.statuses import require_statuses
from .moving.archive_source import ArchiveSource
from .moving.enqueue import Picked
from .moving.queue_source import QueueSource
from .moving.source import Source
from .moving.transfer import SelectedTransfer
from .options import ARCHIVE, QUEUE, PgmqFlush
from .storage import backup

ACTIVE, DEAD, ARCHIVED = "flushed_active", "flushed_dead", "flushed_archived"


class Flush(SelectedTransfer):
    kind = "flush"
    counted = (ACTIVE, DEAD, ARCHIVED)

    def __init__(self, database: Database, options: PgmqFlush, check_mode: bool) -> None:
        if options.target != "dead-only" and (options.archived_after, options.archived_before) != (None, None):
            raise RecoveryError(
                "archived_after and archived_before mean nothing for messages that are still on the queue. "
                "Say `target: dead-only`."
            )
        if options.target == "all" and (options.died_after, options.died_before, options.cause_ids) != (None,) * 3:
            options = replace(options, target="dead-only")  # Only a failed job has a cause, or a time of death.
        super().__init__(database, options, check_mode)
        self._options = options

    def own_result(self) -> dict[str, object]:
        return {**super().own_result(), ARCHIVED: self._flushed(ARCHIVED)}

    def _select(self, scope: Scope, dead_letters: list[Scope]) -> None:
        database, options, stored = self._database, self._options, self._stored
        live = [] if options.target == "dead-only" else [replace(scope, source=QUEUE, per_job=False, hits=None)]
        if options.target != "active-only":
            if not stored.stored:
                with database.transaction():
                    require_statuses(database, scope, options)
            live += [one for one in dead_letters if not (live and one.queues[0] in scope.queues)]
        sources = [QueueSource(database, one, Exclusions(include_in_flight=not options.keep_in_flight)) for one in live]
        self._sources = list(sources)
        if options.target != "active-only":
            leaving = {queue: source.still_selected(queue) for source in sources for queue in source.scope.queues}
            self._sources.append(ArchiveSource(database, scope, Exclusions(), leaving))
        for source in self._sources:
            source.select(count_only=self._check_mode)
        tables = [table for source in self._sources for table in source.tables]
        self._check_writes([("DELETE", table) for table in tables], {})
        if options.backup:
            for table in tables:
                backup.require_complete(table)
            stored.backup = stored.backup or {"state": backup.KEPT}
            if stored.id is None and tables and not self._check_mode:
                stored.id = new_run_id("flush")

    def start(self) -> bool:
        started = super().start()
        self.run.id = self._stored.id
        return started

    def _take(self, source: Source, most: int) -> int:
        removed = source.delete(most, self._remove)
        self._stored.add(_count_of(source), removed)
        return removed

    def _remove(self, rows: Picked) -> int:
        deletion = backup.with_backup(rows.deletion, rows.table) if self._options.backup else rows.deletion
        # The count so far numbers the batch, so that a restore can bring back each job's rows together.
        place = {"run_id": self._stored.id, "batch": self.run.moved, "queue": rows.queue.name}
        return self._database.execute(deletion, {**rows.parameters, **place})

    def _count(self) -> None:
        super()._count()
        self.counts.moved_active = self._flushed(ACTIVE)

    def _flushed(self, count: str) -> int:
        return sum(source.taken for source in self._sources if _count_of(source) == count)


def _count_of(source: Source) -> str:
    return ARCHIVED if source.scope.source == ARCHIVE else DEAD if source.scope.dead_letters else ACTIVE
