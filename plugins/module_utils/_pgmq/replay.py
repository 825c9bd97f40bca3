"""pgmq_replay: select the jobs once, then move them back a batch at a time, at the pace that was asked for."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from .._common.errors import RecoveryError
from .._delivery.pacing import Budget
from .._postgres.connection import Database
from .._postgres.errors import OutOfTime
from . import canary
from .jobs.exclusions import Exclusions, exclusion_warnings, replay_request
from .jobs.preview import SAMPLES, Preview, preview
from .jobs.remoulade import JOB
from .jobs.scope import QUEUE
from .moving.archive_batches import StaleBatch
from .moving.archive_source import ArchiveSource
from .moving.enqueue import Delivery, Enqueued
from .moving.queue_source import QueueSource
from .moving.source import Source
from .operation import Operation, check_run_options
from .options import largest_batch, longest_pause, open_database, require_at_least
from .server.queues import Queue
from .server.rights import check_rights
from .server.traits import any_row
from .storage import backup
from .storage.receipt import Receipt
from .storage.runs import Canary
from .storage.schema import turn
from .upkeep.ids import require_unused_ids
from .upkeep.partition_capacity import STAYED_FULL, NoCapacity, PartitionCapacity

_BACKLOG_POLL = 0.1
_NOT_STARTED: Mapping[str, Any] = {
    **dict.fromkeys(["found", "remaining", "run_replayed", "canary", "canary_detail", "backup", "receipt"]),
    "replayed": 0,
    "excluded": {},
    "stopped": "deadline",
    "warnings": [
        "The deadline came while the jobs were being selected, or during a wait for a lock. Nothing was replayed, and "
        "how many jobs remain is not known. Each task selects anew, so give the next one a longer deadline."
    ],
}


def replay(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    check_run_options(params)
    require_at_least(params, 0, "canary", "canary_timeout", "backlog_timeout")
    require_at_least(params, 1, "max_queue_depth")
    request = replay_request(params)
    with Budget.from_options(params, check_mode) as budget, open_database(params) as database:
        database.stop_after(budget.seconds_left())
        try:
            return Replay(database, params, check_mode, budget).execute(request)
        except OutOfTime:
            return {**_NOT_STARTED, "run_id": params["run_id"]}


class Replay(Operation):
    kind = "replay"

    def __init__(self, database: Database, params: Mapping[str, Any], check_mode: bool, budget: Budget) -> None:
        super().__init__(database, params, check_mode)
        self._budget = budget
        self._exclusions = Exclusions.of(params)
        self._changes = self._exclusions.changes
        self._capacities: dict[Queue, PartitionCapacity] = {}  # By the queue that jobs go to.
        self._preview: Preview | None = None
        self._stopped: str | None = None
        self._canary_detail: str | None = None
        self._full_since: float | None = None

    def prepare(self) -> None:
        live = self.scope.source == QUEUE
        self._source: Source = (QueueSource if live else ArchiveSource)(self.database, self.scope, self._exclusions)
        related = self.catalog.find_all(self.params["related_queues"]) if live else self.scope.related
        redriven = self.scope.queues if live and not self._changes.in_place else []
        self._receipt = Receipt([each.name for each in related], [each.name for each in redriven], self._changes.unwrap)

    def close(self) -> None:
        self._source.close()

    def plan(self) -> None:
        self.check_statuses()
        if not self.params["include_successes"] and not self.run.stored:
            self.scope.require_sign_of_failure(self.database)
        edits = bool(self._changes.patch or self._changes.unwrap)
        jobs_by_queue = self._source.select(count_only=self.check_mode and not edits)
        counts = self._source.counts
        self._budget.spent = self.run.count("replayed")
        self.check_selection(self._budget.spent + counts.remaining, "jobs", counts.found)
        if counts.remaining and self.scope.per_job and self.params["related_queues"] is None:
            self._refuse_unseen_attempts()
        self.warnings += self._source.warnings() + exclusion_warnings(counts.excluded)
        if self._changes.patch and self.run.id:
            self.run.backup = self.run.backup or {"state": backup.KEPT}
        if counts.remaining and self.scope.passes_over_unknown_outcomes(self.database):
            # The rows that go may be the only sign of when statuses began. Tracking keeps that time.
            self._changes = replace(self._changes, track=True)
            self.warnings.append(
                "Some archived jobs have no status while others do, and `status` leaves them out. pgmq_info counts "
                "them, and `status: [unknown_outcome]` replays them."
            )
        for source in jobs_by_queue:
            self._check_columns(source)
        filled = {} if self._changes.in_place else jobs_by_queue
        with self.database.transaction():
            needs = self._source.needs() + [("INSERT", self._target(source).live) for source in filled]
            self.warnings += check_rights(self.database, needs, self.check_mode)
            for source, jobs in filled.items():
                self.warnings += self._capacity(source).retention_warnings(self._most_waiting(jobs))
                self._receipt.note_storage(self.database, self._target(source))
            if edits and (picked := self._source.first_rows(SAMPLES)):
                self._preview = preview(self.database, picked, self._changes, self._target(picked.queue))
        for target in dict.fromkeys(map(self._target, filled)):
            require_unused_ids(self.database, target, self.check_mode)

    def pretend(self) -> None:
        self.run.canary = canary.wanted(self.run.canary, self.params["canary"])
        self._refuse_failed_canary()
        self._source.count_as_taken(self._budget.allowed(self._remaining))
        self._budget.spend(self._source.counts.taken)
        self._stopped = "limit" if self._remaining else None

    def apply(self) -> None:
        try:
            self._move_all()
        except OutOfTime:
            self._stopped = "deadline"
        if self._stopped == "deadline" and self._full_since:
            self._stopped = "backlog"
        if self._stopped == "backlog":
            self.warnings.append(STAYED_FULL)
        self._recount()

    def result(self) -> dict[str, Any]:
        counts = self._source.counts
        before: dict[str, Any] = {"jobs_to_replay": counts.taken + counts.remaining, "replayed": 0}
        after: dict[str, Any] = {"jobs_to_replay": counts.remaining, "replayed": counts.taken}
        if self._preview:
            before["samples"], after["samples"] = self._preview
        return {
            "changed": bool(counts.taken),
            "found": counts.found,
            "replayed": counts.taken,
            "excluded": counts.excluded,
            "remaining": counts.remaining,
            "run_replayed": self.run.count("replayed") if self.run.finished_at else self._budget.spent,
            "stopped": self._stopped,
            "canary": self.run.canary and self.run.canary["verdict"],
            "canary_detail": self._canary_detail or (self.run.canary and self.run.canary["detail"]) or None,
            "backup": self.run.backup["state"] if self.run.stored and self.run.backup else None,
            "receipt": self._receipt.as_result(),
            "diff": {"before": before, "after": after},
        }

    @property
    def _remaining(self) -> int:
        return self._source.counts.remaining

    def _refuse_unseen_attempts(self) -> None:
        for name, table in self.catalog.incomplete.items():
            with self.database.transaction():
                if any_row(self.database, [table], f"{JOB} IS NOT NULL"):
                    raise RecoveryError(
                        f"A selected job may have been retried on the queue {name!r}, and would then run twice, so "
                        f"nothing was replayed. {self.catalog.explain_missing(name)} If no retry goes there, list "
                        "the queues that retries do go to in `related_queues`."
                    )

    def _check_columns(self, source: Queue) -> None:
        table, target = self.scope.table(source), self._target(source)
        if self.run.backup:
            backup.require_complete(table)
        if "headers" not in target.live.columns:
            lack = f"Queue {target.name!r} has no `headers` column"
            if "headers" in table.columns:
                raise RecoveryError(f"{lack}, so headers would be lost. Upgrade PGMQ.")
            if self.params["max_replays"]:
                raise RecoveryError(f"{lack}, so replays cannot be counted. Upgrade PGMQ, or leave out max_replays.")
            if self._changes.track:
                self.warnings.append(f"{lack}, so its replays are not tracked.")

    def _move_all(self) -> None:
        with turn(self.database):
            self._catch_up()
            self.run.canary = canary.wanted(self.run.canary, self.params["canary"])
            self.run.save(self.database)
        self._source.begin()
        while not self._stopped:
            self._budget.report(self._source.counts.taken, self._remaining)
            self._refuse_failed_canary()
            if self.run.finished_at:
                self._source.concede()
                return
            if self.run.canary and canary.is_due(self.run.canary, more_jobs=bool(self._remaining)):
                self._judge_canary(self.run.canary)
            elif self._remaining:
                self._stopped = self._budget.wait_until_allowed() or self._next_batch()
            elif not self._source.select_again():
                self._finish()

    def _recount(self) -> None:
        """After a stop, so that `remaining` leaves out what others have taken."""
        if self._stopped:
            with suppress(OutOfTime):
                self._source.select_again()

    def _next_batch(self) -> str | None:
        """Try to move one batch. Returns a reason to stop, if there is one."""
        try:
            with turn(self.database):
                self._catch_up()
                moved = self._move_batch()
        except StaleBatch:
            return None
        except NoCapacity as shortage:
            shortage.capacity.grow(shortage.wanted)
            return None
        if moved is not None:
            self._source.committed()
            self._budget.spent += moved.messages
            if moved.sent and self.params["receipt"]:
                self._receipt.add(moved.sent)
        elif self._full_since:
            if time.monotonic() - self._full_since >= self.params["backlog_timeout"]:
                return "backlog"
            self._budget.postpone(_BACKLOG_POLL)
        return None

    def _move_batch(self) -> Enqueued | None:
        """In a turn: move as many jobs as everything allows, and record them in the run. None if it allows none."""
        source = self._source.next_queue()
        now: datetime = self.database.value("SELECT clock_timestamp()")
        most = self._most_allowed(now)
        if not source or not most or self.run.finished_at:
            return None
        capacity = self._capacity(source)
        most = self._room_for(capacity, min(most, self._remaining))
        if most <= 0:
            return None
        trial = self.run.canary if self.run.canary and self.run.canary["verdict"] == canary.PENDING else None
        backup_batch = self.run.count("replayed") if self.run.backup else None
        delivery = Delivery(capacity, self._changes, self.run.id, backup_batch, bool(trial) or self.params["receipt"])
        moved = self._source.move(most if self._changes.in_place else capacity.claim(most), delivery)
        if moved.spilled:  # Producers drew more ids than were left for them.
            raise NoCapacity(capacity, moved.messages)
        if moved.messages:
            if trial and moved.sent:
                canary.enlist(trial, moved.sent)
            if self._budget.rate:
                self.run.next_turn = now + timedelta(seconds=moved.messages / self._budget.rate)
            self.run.add("replayed", moved.messages)
            self.run.save(self.database)
        return moved

    def _catch_up(self) -> None:
        """First in every turn: take in what other hosts have done in this run."""
        self.run.refresh(self.database)
        if self.run.count("replayed") != self._budget.spent:
            self._budget.spent = self.run.count("replayed")
            self._source.expect_rivals()

    def _most_allowed(self, now: datetime) -> int:
        """How many jobs the batch size, the limit, the canary and the rate allow now."""
        largest = largest_batch(self.params)
        most = self._budget.allowed(min(largest, canary.places_left(self.run.canary)))
        if self._budget.rate:
            wait = ((self.run.next_turn or now) - now).total_seconds()
            if 0 < wait <= longest_pause(self._budget.rate):  # A longer wait is left from before the rate was raised.
                self._budget.postpone(wait)
                return 0
        return most

    def _room_for(self, capacity: PartitionCapacity, wanted: int) -> int:
        """As far as max_queue_depth and the queue's retention allow."""
        if not wanted:
            return 0
        target, most = capacity.queue, self.params["max_queue_depth"]
        if most is not None:
            # A release adds no row, so there the depth is what workers can see.
            rows = f"{target.live.sql} WHERE vt <= statement_timestamp()" if self._changes.in_place else target.live.sql
            depth = self.database.value(f"SELECT count(*) FROM (SELECT FROM {rows} LIMIT {most}) waiting")
            wanted = min(wanted, most - depth)
        if not self._changes.in_place:
            wanted = capacity.within_retention(wanted)
        self._full_since = None if wanted else self._full_since or time.monotonic()
        return wanted

    def _judge_canary(self, trial: Canary) -> None:
        patience = self.params["canary_timeout"] + self.params["delay"]
        seconds = min(patience, self._budget.seconds_left())
        blank = replace(self._receipt, since=self.run.cutoff)
        finding = canary.await_finding(self.database, self.catalog, trial, blank, seconds)
        with turn(self.database):
            self._catch_up()
            if finding.verdict != canary.PENDING and self.run.canary == trial:  # Else another host came first.
                self.run.canary = {**trial, "verdict": finding.verdict, "detail": finding.detail}
                self.run.save(self.database)
        if self.run.canary == trial:
            if finding.worth_waiting and seconds < patience:
                self._stopped = "deadline"
                return
            waited = f" after {patience:g} s" if finding.worth_waiting else ""
            self._stop_for_canary(canary.PENDING, finding.detail + waited)

    def _refuse_failed_canary(self) -> None:
        if self.run.canary and self.run.canary["verdict"] == canary.FAILED:
            self._stop_for_canary(canary.FAILED, self.run.canary["detail"])

    def _stop_for_canary(self, verdict: str, detail: str) -> None:
        self._stopped, self._canary_detail = "canary", detail
        self._recount()
        raise RecoveryError(canary.explain(verdict, detail, self.run.id))

    def _finish(self) -> None:
        with turn(self.database):
            self._catch_up()
            if canary.places_left(self.run.canary) and not canary.is_due(self.run.canary, more_jobs=False):
                self.run.finish(self.database)

    def _target(self, source: Queue) -> Queue:
        destination = self.params["destination"]
        return self.catalog.find(destination or source.name)

    def _capacity(self, source: Queue) -> PartitionCapacity:
        target = self._target(source)
        if target not in self._capacities:
            self._capacities[target] = PartitionCapacity(self.database, target)
        return self._capacities[target]

    def _most_waiting(self, jobs: int) -> int:
        if self.params["destination"]:
            jobs = self._remaining
        return min(self._budget.allowed(jobs), self.params["max_queue_depth"] or jobs)
