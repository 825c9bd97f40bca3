"""rabbitmq_replay: put dead letters back on the queue that they failed in, as fresh messages."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from .._common.errors import RecoveryError
from .._queues.frameworks.celery import CELERY
from .._queues.jobs.filters import Filters, resolve_times
from .._queues.jobs.job import Job
from .._queues.options import seconds_of
from .._queues.runs.follow_up import Fates
from .._queues.runs.run import identity_of, new_run_id
from .deciding import Copier, Decider, Wanted
from .finding.finder import find_layout
from .finding.layout import FailureQueue
from .follow_up import MOST_TASKS, Receipt, fates_by_length, length_of, watched_queues, with_results
from .moving.headroom import Headroom
from .moving.scan import Rules
from .moving.sender import Take
from .moving.session import Session
from .moving.transfer import BrokerTransfer, Request, Source
from .options import RabbitmqReplay
from .selection import Selection
from .server.management import Statistics
from .warnings import about_unnamed


class Replay(BrokerTransfer):
    def __init__(self, session: Session, options: RabbitmqReplay, check_mode: bool) -> None:
        request = Request(
            run_id=options.run_id or (new_run_id("replay") if options.backup else None),
            is_named=options.run_id is not None,
            identity=identity_of(options),
            times=resolve_times(options),
            keeps_backup=options.backup,
            keep_for=seconds_of(options.keep_for, "keep_for"),
            tracked=options.tracks,
        )
        super().__init__(session, options, request, Headroom(session, options.max_queue_depth, True), check_mode)
        self._options = options
        # A run without an id still marks its jobs, so that it does not take them again if they fail at once.
        self._mark = request.run_id or new_run_id("replay")
        self._copier = Copier(session, options, self._mark, self)
        also = [options.destination] if options.destination else []
        self._layout = find_layout(session, options, options.all_queues, samples=bool(options.cause_ids), also=also)
        self._selection = Selection(self.broker, self._layout, options)
        self._receipt = Receipt(self._mark, {}, {}, {}, time.time())
        self._statistics: Mapping[str, Statistics] = {}
        self.record.replays = True
        self._batches_before: set[str] = set()
        self.settle_seconds = options.canary_settle

    def sources(self) -> Sequence[Source]:
        options, layout = self._options, self._layout
        named = [found for found in layout.failures.values() if self._selection.takes_from(found)]
        if options.destination in [found.name for found in named]:
            raise RecoveryError(f"destination is {options.destination!r}, which messages are taken from. Name another.")
        self.warnings += [] if options.cause_ids else about_unnamed(layout, expects_some=not options.all_queues)
        if any(layout.counts.get(found.name, (0,))[0] for found in named):
            self._check_rights()
        filters = Filters(options, self.record.times)
        is_filtered = bool(filters) or options.max_replays is not None or options.patch is not None
        return [
            Source(one.name, partial(self._rules, one, filters), True, is_filtered, destination=self._only_queue(one))
            for one in ([] if filters.selects_nothing else named)
        ]

    def on_counted(self) -> None:
        """The lengths from which any growth means that a job has failed again."""
        layout, receipt, broker = self._layout, self._receipt, self.broker
        self._batches_before = set(self.run_log.outcomes)
        if not self.counts.remaining and not self.run.canary:
            return
        owners = (owner for source in layout.failures.values() if source.is_taken_whole for owner in source.owners)
        queues = [self._options.destination] if self._options.destination else [*layout.queues, *owners]
        failures, delays = watched_queues(layout, queues)
        receipt.failures, receipt.delays = (
            {name: length_of(broker, name) for name in names} for names in (failures, delays)
        )
        if not self.resumed:
            self.record.lengths = {**receipt.failures, **receipt.delays}
        if broker.management:
            self._statistics = broker.management.statistics

    def canary_fates(self) -> Fates:
        """For the whole run, whose first jobs an earlier task may have sent."""
        receipt, canary = self._receipt_of(set(self.run_log.outcomes)), self.run.canary
        removed = self._removed(set(self.run_log.outcomes))
        lengths = self.record.lengths
        receipt.failures = {
            name: lengths.get(name, 0) - removed[name] - self.holding.get(name, 0) for name in receipt.failures
        }
        receipt.delays = {name: lengths.get(name, 0) for name in receipt.delays}
        first = next(iter(receipt.sent), None) or self._options.destination or next(iter(self._layout.queues), "")
        receipt.sent = {**dict.fromkeys(receipt.sent, 0), first: canary.sent if canary else 0}
        receipt.keep_failures = 0
        return with_results(self.session, receipt, lambda: fates_by_length(self.broker, receipt))

    def own_result(self) -> dict[str, Any]:
        return {**super().own_result(), "duplicates": self.duplicates}

    def receipt(self) -> dict[str, Any]:
        return asdict(self._receipt_of(set(self.run_log.outcomes) - self._batches_before))

    def _receipt_of(self, batches: set[str]) -> Receipt:
        sent = sum((Counter(self.run_log.outcomes[batch].sent) for batch in batches), Counter[str]())
        removed, receipt = self._removed(batches), Receipt(**{**vars(self._receipt), "ended": time.time()})
        receipt.sent = dict(sent)
        receipt.failures = {name: length - removed[name] for name, length in receipt.failures.items()}
        for known in filter(None, map(self._statistics.get, sent)):
            receipt.held_dead_letters += known.held_dead_letters
            receipt.delivered += known.delivered
            receipt.acknowledged += known.acknowledged
        return receipt

    def _removed(self, batches: set[str]) -> Counter[str]:
        removed: Counter[str] = Counter()
        for outcome in map(self.run_log.outcomes.__getitem__, batches):
            removed[outcome.queue] += outcome.removed
        return removed

    def _check_rights(self) -> None:
        if not self.broker.may_publish():
            raise RecoveryError("This login may not publish, so nothing was changed. Let it write to amq.default.")
        if self._options.backup:
            self.require_logs("a replay's backup", ", or pass `backup: false`")
        elif missing := self.session.logs.missing_right:
            self.warnings.append(f"{missing}, so if this task is killed, its last batch can be repeated.")

    def _rules(self, source: FailureQueue, filters: Filters, sends: bool) -> Rules:
        wanted = Wanted(self._layout, filters, self._selection, self._mark, self.record.started, self.resumed)
        decider = Decider(self.session, source, wanted, partial(self._copier.copy, sends=sends))

        def on_take(take: Take) -> None:
            decider.note_taken(take)
            if sends and take.job:
                self._add_to_receipt(take.job)

        return Rules(decider.decide, on_take=on_take, prepare=decider.prepare)

    def _add_to_receipt(self, job: Job) -> None:
        receipt = self._receipt
        if self.session.results and job.framework.name == CELERY.name and len(receipt.tasks) < MOST_TASKS:
            receipt.tasks += filter(None, [job.id])
        if job.framework.keeps_failures:
            receipt.keep_failures += 1
        elif not self._options.refresh_timestamp and (expires := job.expires_at) is not None:
            receipt.expiring += 1
            receipt.first_expiry = min(expires, receipt.first_expiry or expires)

    def _only_queue(self, source: FailureQueue) -> str | None:
        layout = self._layout
        only = self._options.destination or (source.owners[0] if source.has_single_owner else None)
        if only is None and not (layout.is_whole or source.is_taken_whole) and len(layout.queues) == 1:
            only = next(iter(layout.queues))
        return only if only in layout.counts else None
