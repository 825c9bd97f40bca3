"""What a replay and a flush share: a run that is recorded in the transactions that do its work."""

from __future__ import annotations

import secrets
from abc import abstractmethod
from collections import Counter
from copy import deepcopy
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from ..._common.errors import RecoveryError
from ..._jobs_options import JobsFlush, JobsReplay
from ..._postgres.exclusive import exclusive_transaction
from ..._queues.jobs.filters import Filters, resolve_times
from ..._queues.runs.run import PENDING, Run, identity_of, new_run_id
from .. import storage
from ..failures import Failure, Failures, Scope
from ..tables import JobTable, Place
from .rights import NO_RECORDS, check_rights
from .selection import Batch
from .transfer import Outcome, Session, TableTransfer


class Planned(NamedTuple):
    """A table when its jobs were selected."""

    table: JobTable
    latest_failure: datetime  # A job that has failed after this is not the failure that was selected.
    newest: Any  # By the layout's order.


class RunTransfer(TableTransfer):
    kind: str
    right: str  # The one that it needs on a job table.

    def __init__(self, session: Session, options: JobsReplay | JobsFlush, check_mode: bool, more: list[object]) -> None:
        """`more` is what else says which work the run is."""
        super().__init__(session, Run(options.run_id), check_mode)
        self._task_options = options
        self._identity = [*identity_of(options), options.framework, options.schema, *more]
        self._is_stored = False
        self.is_recorded = True
        self.task = secrets.token_hex(8)
        self.planned: dict[Place, Planned] = {}
        self.record: storage.Record

    @abstractmethod
    def needs_record(self) -> bool: ...

    @abstractmethod
    def select_in(self, table: JobTable, scope: Scope, filters: Filters) -> None: ...

    @abstractmethod
    def change(self, table: JobTable, batch: Batch, params: dict[str, Any]) -> tuple[list[str], Counter[str]]:
        """The ids of the jobs that it has moved, and the reasons for those that stay."""

    def select(self) -> None:
        database, options = self.database, self._task_options
        tables = self.found.all_readable()
        with database.transaction():
            stored = storage.read_run(database, self.run) if self.run.id and storage.exists(database) else None
            now = database.value("SELECT date_part('epoch', now())")
            ours = replace(storage.Record.of(self._identity, now, resolve_times(options), options), kind=self.kind)
            self.record = ours.or_stored(self.run.id, stored)
            self.is_recorded = storage.may_write(database)
        self._is_stored = stored is not None
        filters = Filters(options, self.record.times)
        scope = Scope(options.queues, run_id=self.run.id if stored else None, cutoff=self.record.started)
        to_change = []
        for table in [] if filters.selects_nothing else tables:
            before = self.selection.size
            with database.transaction(snapshot=True):
                self.select_in(table, scope, filters)
                if self.selection.size > before:
                    self._note(table)
                    to_change.append(table)
        lacks_record = not self.is_recorded and bool(options.run_id or (to_change and self.needs_record()))
        self.warnings = check_rights(database, to_change, self.right, lacks_record, self.check_mode)
        if to_change and not self.is_recorded and not lacks_record:
            self.warnings.append(f"This run is not recorded, so its jobs cannot be followed up. {NO_RECORDS}")
        if to_change and self.is_recorded and not self.check_mode:
            self.run.id = self.run.id or new_run_id(self.kind)

    def add_selected(self, table: JobTable, failures: Failures, filters: Filters, reads_all: bool) -> None:
        """Only the jobs that the engine has to judge are sent to this host."""
        reads_all = reads_all or bool(filters)
        for queue, ids in () if reads_all else failures.plain_ids():
            self.selection.add(table.place, queue, ids)
        if not (reads_all or failures.has_others):
            return
        with failures.read(with_plain=reads_all) as found:
            for failure in found:
                if not filters.accept(failure.job):
                    continue
                if reason := self.judge(failure):
                    self.counts.excluded[reason] += 1
                else:
                    self.selection.add(table.place, failure.queue, [failure.job.id])

    def judge(self, failure: Failure) -> str | None:
        """Why the job stays."""
        return None

    def start(self) -> bool:
        if self.run.id is None or self._is_stored:
            self.save_run()
            return True
        with exclusive_transaction(self.database):
            if storage.exists(self.database) and storage.read_run(self.database, self.run):
                return False
            storage.add_run(self.database, self.run, self.record)
            storage.write_run(self.database, self.run)
        self._is_stored = True
        return True

    def save_run(self) -> None:
        if self._is_stored:
            with exclusive_transaction(self.database):
                self.refresh()
                storage.write_run(self.database, self.run)

    def finish(self, stopped: str | None) -> None:
        """This commit waits for the disk and the standbys on behalf of all batches."""
        if self.counts.moved:
            self.save_run()

    def refresh(self) -> None:
        known = self.run.moved
        if self._is_stored and not storage.read_run(self.database, self.run):
            raise RecoveryError(f"Run {self.run.id!r} was deleted from outage_recovery.job_runs. Run the task again.")
        if self.run.moved < known:  # A pooler can hide a crash or a failover.
            self.counts.moved = max(0, self.counts.moved - (known - self.run.moved))
            raise RecoveryError(f"{self.database.where} has undone the last batches, as after a crash. Run again.")
        if self._is_stored and (rate := self._task_options.rate):
            self.run.seconds_to_wait = storage.seconds_until_next_batch(self.database, self.run, rate)

    def apply(self, batch: Batch) -> Outcome:
        planned = self.planned[batch.place]
        params = {**batch.params, "run_id": self.run.id, "latest": planned.latest_failure, "newest": planned.newest}
        planned.table.take_from_archive(self.database, is_as_selected(planned.table), params)
        moved, excluded = self.change(planned.table, batch, params)
        if moved and self._is_stored:
            self.database.execute(
                """INSERT INTO outage_recovery.job_batches
                    (run_id, moved_before, task, framework, schema, queue, is_canary, ids)
                VALUES (%(run_id)s, %(before)s, %(task)s, %(framework)s, %(schema)s, %(queue)s, %(canary)s,
                    string_to_array(%(moved)s, ','))""",
                {
                    **params,
                    "moved": ",".join(moved),  # PostgreSQL splits a text three times as fast as it parses an array.
                    "before": self.run.moved,
                    "task": self.task,
                    "canary": self.run.canary is not None and self.run.canary.verdict == PENDING,
                },
            )
            after = deepcopy(self.run)
            after.add(len(moved))
            storage.write_run(self.database, after)
            # A crash can undo only whole batches with their records, and none whose jobs a worker has taken.
            self.database.execute("SET LOCAL synchronous_commit = off")
        return Outcome(len(moved), excluded)

    def _note(self, table: JobTable) -> None:
        """Some frameworks stamp a failure by the worker's clock, which can be ahead of the server's."""
        layout = table.layout
        latest = f"(SELECT max({layout.failed_at}) FROM {table.sql} j WHERE {layout.dead})"
        newest = f"(SELECT max({layout.order}) FROM {table.with_archive} j)" if layout.unique_key else "NULL"
        row = self.database.row(f"SELECT greatest(now(), {latest if layout.has_workers_clock else 'NULL'}), {newest}")
        self.planned[table.place] = Planned(table, *row)


def is_as_selected(table: JobTable, in_batch: str | None = None) -> str:
    """The rows `j` of a batch that are still the failures that were selected.

    Hidden in coalesce, the state cannot tempt the planner away from the primary key, however old its statistics are.
    """
    layout = table.layout
    is_unchanged = f"coalesce({layout.dead}, false) AND coalesce({layout.failed_at} <= %(latest)s, true)"
    return f"{in_batch or table.in_batch} AND {is_unchanged}"
