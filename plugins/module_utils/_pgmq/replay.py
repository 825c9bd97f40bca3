"""pgmq_replay: select the jobs once, then move them back a batch at a time, at the pace that was asked for."""

from __future__ import annotations

import time
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from .._common.errors import RecoveryError
from .._delivery.pacing import Budget
from .._postgres.connection import Database
from . import canary
from .archive_batches import Batch, StaleBatch
from .enqueue import enqueue
from .operation import Operation, check_run_options
from .options import open_database, require_at_least
from .partition_capacity import NoCapacity, PartitionCapacity
from .queues import Queue
from .rights import check_rights
from .schema import turn
from .scope import request_of
from .selection import Size

_BACKLOG_POLL = 0.1
_BATCHES_A_SECOND = 10  # Under a rate, so that it is a trickle and not a series of bursts.


def replay(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    check_run_options(params)
    require_at_least(params, 0, "delay", "canary", "canary_timeout", "backlog_timeout")
    require_at_least(params, 1, "max_queue_depth")
    request = request_of(params, "destination")
    with Budget.from_options(params, check_mode) as budget, open_database(params) as database:
        return Replay(database, params, check_mode, budget).execute(request)


class Replay(Operation):
    kind = "replay"

    def __init__(self, database: Database, params: Mapping[str, Any], check_mode: bool, budget: Budget) -> None:
        super().__init__(database, params, check_mode)
        self._budget = budget
        self._capacities: dict[Queue, PartitionCapacity] = {}  # By the queue that jobs come from.
        self._stopped: str | None = None
        self._full_since: float | None = None

    def plan(self) -> None:
        self.check_statuses()
        self.batches.select(count_only=self.check_mode)
        selection = self.batches.selection
        self._budget.spent = self.run.count("replayed")
        self.check_selection(self._budget.spent + selection.size.jobs, "jobs")
        if selection.successes and "status" not in self.scope.filters:
            self.warnings.append(
                f"{selection.successes} of the {selection.size.jobs} selected jobs had succeeded, and a replay runs "
                "them again. `status: [Failure]` selects only those that failed."
            )
        with self.database.transaction():
            needs = [("DELETE", queue.archive) for queue in self.scope.related if queue in selection.touched]
            needs += [("INSERT", self._target(source).live) for source in selection.jobs_by_queue]
            self.warnings += check_rights(self.database, needs, self.check_mode)
            for source, jobs in selection.jobs_by_queue.items():
                self.warnings += self._capacity(source).retention_warnings(self._most_waiting(jobs))

    def pretend(self) -> None:
        self.run.canary = canary.wanted(self.run.canary, self.params["canary"])
        self._refuse_failed_canary()
        self.batches.count_as_taken(Size(self._budget.allowed(self.batches.remaining.jobs)))
        self._budget.spend(self.batches.taken.jobs)
        self._stopped = "limit" if self.batches.remaining.jobs else None

    def apply(self) -> None:
        with turn(self.database):
            self._catch_up()
            self.run.canary = canary.wanted(self.run.canary, self.params["canary"])
            self.run.save(self.database)
        self.batches.begin()
        while not self._stopped:
            self._budget.report(self.batches.taken.jobs, self.batches.remaining.jobs)
            self._refuse_failed_canary()
            if self.run.finished_at:
                self.batches.concede()
                return
            if self.run.canary and canary.is_due(self.run.canary, more_jobs=bool(self.batches.remaining.jobs)):
                self._judge_canary(self.run.canary)
            elif self.batches.remaining.jobs:
                self._stopped = self._budget.wait_turn() or self._next_batch()
            elif not self.batches.select_again():
                self._finish()
        if self._stopped == "deadline" and self._full_since:
            self._stopped = "backlog"
        if self._stopped == "backlog":
            self.warnings.append("The queue stayed at max_queue_depth. Check that its workers run, then run again.")
        self.batches.select_again()

    def result(self) -> dict[str, Any]:
        batches = self.batches
        return {
            "changed": bool(batches.taken.jobs),
            "found": batches.found.jobs,
            "replayed": batches.taken.jobs,
            "excluded": {"on_queue": batches.on_queue.jobs, "gone": batches.gone.jobs},
            "remaining": batches.remaining.jobs,
            "run_replayed": self.run.count("replayed") if self.run.finished_at else self._budget.spent,
            "stopped": self._stopped,
            "canary": self.run.canary and self.run.canary["verdict"],
            "diff": {
                "before": {"jobs_to_replay": batches.taken.jobs + batches.remaining.jobs, "replayed": 0},
                "after": {"jobs_to_replay": batches.remaining.jobs, "replayed": batches.taken.jobs},
            },
        }

    def _next_batch(self) -> str | None:
        """Try to move one batch. Returns a reason to stop, if there is one."""
        try:
            with turn(self.database):
                self._catch_up()
                batch = self._move_batch()
        except StaleBatch:
            return None
        except NoCapacity as shortage:
            shortage.capacity.grow(shortage.wanted)
            return None
        if batch:
            self.batches.committed(batch)
            self._budget.spent += batch.size.jobs
        elif self._full_since:
            if time.monotonic() - self._full_since >= self.params["backlog_timeout"]:
                return "backlog"
            self._budget.postpone(_BACKLOG_POLL)
        return None

    def _move_batch(self) -> Batch | None:
        """In a turn: move as many jobs as everything allows, and record them in the run."""
        source = self.batches.next_queue()
        now: datetime = self.database.value("SELECT clock_timestamp()")
        most = self._most_allowed(now)
        if not source or not most or self.run.finished_at:
            return None
        capacity = self._capacity(source)
        most = self._below_depth(capacity.queue, min(most, self.batches.remaining.jobs))
        batch = most and self.batches.next_batch(capacity.claim(most))
        if not batch:
            return None
        trial = self.run.canary if self.run.canary and self.run.canary["verdict"] == canary.PENDING else None
        with self.batches.taking(batch):
            moved = enqueue(self.database, batch.latest, capacity, self.params, list_jobs=bool(trial))
            self.batches.require(batch.latest, moved.messages)
            for rows in batch.earlier:
                self.batches.require(rows, self.database.execute(rows.deletion, rows.parameters))
        if moved.spilled:  # Producers drew more ids than were left for them.
            raise NoCapacity(capacity, batch.size.jobs)
        if trial:
            trial["jobs"] += moved.jobs
        if self._budget.rate:
            self.run.next_turn = now + timedelta(seconds=batch.size.jobs / self._budget.rate)
        self.run.add("replayed", batch.size.jobs)
        self.run.save(self.database)
        return batch

    def _catch_up(self) -> None:
        """First in every turn: take in what other hosts have done in this run."""
        self.run.refresh(self.database)
        if self.run.count("replayed") != self._budget.spent:
            self._budget.spent = self.run.count("replayed")
            self.batches.expect_rivals()

    def _most_allowed(self, now: datetime) -> int:
        """How many jobs the batch size, the limit, the canary and the rate allow now."""
        most = self._budget.allowed(min(self.params["batch_size"], canary.places_left(self.run.canary)))
        if self._budget.rate:
            largest = max(1, int(self._budget.rate / _BATCHES_A_SECOND))
            wait = ((self.run.next_turn or now) - now).total_seconds()
            if 0 < wait <= largest / self._budget.rate:  # A longer wait is left from before the rate was raised.
                self._budget.postpone(wait)
                return 0
            most = min(most, largest)
        return most

    def _below_depth(self, target: Queue, wanted: int) -> int:
        most = self.params["max_queue_depth"]
        if most is not None:
            depth = self.database.value(f"SELECT count(*) FROM (SELECT FROM {target.live.sql} LIMIT {most}) waiting")
            wanted = min(wanted, most - depth)
            self._full_since = None if wanted else self._full_since or time.monotonic()
        return wanted

    def _judge_canary(self, trial: Mapping[str, Any]) -> None:
        patience = self.params["canary_timeout"] + self.params["delay"]
        seconds = min(patience, self._budget.seconds_left())
        queues = list(dict.fromkeys(self.scope.related + [self.catalog.find(job[0]) for job in trial["jobs"]]))
        finding = canary.await_finding(self.database, trial, queues, self.run.cutoff, seconds)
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
        self._stopped = "canary"
        self.batches.select_again()
        raise RecoveryError(canary.explain(verdict, detail, self.run.id))

    def _finish(self) -> None:
        with turn(self.database):
            self._catch_up()
            if canary.places_left(self.run.canary) and not canary.is_due(self.run.canary, more_jobs=False):
                self.run.finish(self.database)

    def _target(self, source: Queue) -> Queue:
        destination = self.params["destination"]
        return self.catalog.find(destination) if destination else source

    def _capacity(self, source: Queue) -> PartitionCapacity:
        if source not in self._capacities:
            self._capacities[source] = PartitionCapacity(self.database, self._target(source))
        return self._capacities[source]

    def _most_waiting(self, jobs: int) -> int:
        if self.params["destination"]:
            jobs = self.batches.remaining.jobs
        return min(self._budget.allowed(jobs), self.params["max_queue_depth"] or jobs)
