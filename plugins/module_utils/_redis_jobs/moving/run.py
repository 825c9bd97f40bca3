"""A replay or a flush as a stored run, which many tasks can work on at once."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from dataclasses import replace

from ..._common.errors import RecoveryError
from ..._jobs_options import JobsFlush, JobsReplay
from ..._queues.jobs.filters import Filters, resolve_times
from ..._queues.runs.run import identity_of, new_run_id
from ..frameworks.installation import FailedJob, FailureSet
from ..layout import Layout
from ..server import Server
from ..storage import Record, StoredRun
from .mover import Detail, Mover, Source


class StoredTransfer(Mover[FailureSet, Detail]):
    def __init__(self, server: Server, options: JobsReplay | JobsFlush, seconds_left: Callable[[], float]) -> None:
        kind = "flush" if isinstance(options, JobsFlush) else "replay"
        super().__init__(server, StoredRun(server, options.run_id or new_run_id(kind)), seconds_left, options.rate)
        self.task = secrets.token_hex(8)
        self.layout = Layout(server, options, None if options.all_queues else options.queues or [])
        self.places = {place.key: place for place in self.layout.failure_sets()}
        identity = [identity_of(options), options.framework, options.prefix]
        self.record = Record.of(identity, server.now(), resolve_times(options), options)
        self.record.kind, self.record.has_backup = kind, isinstance(options, JobsFlush) and options.backup
        self.filters = Filters(options, self.record.times)
        self._options = options
        self._obstacles: dict[tuple[FailureSet, str], str | None] = {}

    def sources(self) -> list[Source]:
        self._refuse_eviction()
        if found := self.stored.load():
            self._adopt(found)
        else:
            self.layout.require()
            tops = self.server.ask_all([("ZRANGE", key, -1, -1, "WITHSCORES") for key in self.places])
            self.record.tops = {key: top[1] for key, top in zip(self.places, tops) if top}
        self.warnings = self.layout.warnings()
        if self.record.is_finished or self.filters.selects_nothing:
            return []
        return [Source(key, float(top)) for key, top in self.record.tops.items() if key in self.places]

    def is_selected(self, place: FailureSet, job: FailedJob) -> bool:
        return (place.queue is not None or self.layout.is_meant(place.owner, job.queue)) and self.filters.accept(job)

    def obstacle(self, place: FailureSet, queue: str) -> str | None:
        if (place, queue) not in self._obstacles:
            self._obstacles[place, queue] = place.owner.obstacle(queue)
        return self._obstacles[place, queue]

    def start(self) -> bool:
        is_needed = self.stored.text or self._options.run_id or self.counts.remaining
        return not is_needed or self._save()

    def save_run(self) -> None:
        is_finished = self.record.is_finished
        while not self._save():
            self.reload()
            self.record.is_finished |= is_finished

    def reload(self) -> None:
        found = self.stored.load()
        if found is None:
            raise RecoveryError(
                f"The record of the run {self.run.id!r} has disappeared from {self.server.address}: it was deleted or "
                "evicted, or the server has lost data. See what jobs_info counts before you run again."
            )
        self._adopt(found)

    def finish(self, stopped: str | None) -> None:
        super().finish(stopped)
        if stopped is None and self.stored.text:
            self.record.is_finished = True
            self.save_run()

    def _save(self) -> bool:
        """How many jobs a canary has sent follows from the run's count."""
        if self.run.canary and not self.record.canary:
            self.record.canary_from = self.run.moved
        self.record.canary = self.run.canary and replace(self.run.canary, sent=0)
        return self.stored.save(self.record)

    def _adopt(self, found: Record) -> None:
        self.record, moved, canary = self.record.or_stored(self.run.id, found), self.stored.counters.moved, found.canary
        self.run.catch_up(moved, canary and replace(canary, sent=min(canary.size, moved - found.canary_from)))
        self.filters = Filters(self._options, found.times)

    def _refuse_eviction(self) -> None:
        """Nothing would show that the record of a named run was evicted between two tasks."""
        may_evict, has_backup = self.server.may_evict, self.record.has_backup
        if self._options.accept_eviction or may_evict is False:
            return
        if has_backup or (may_evict and self._options.run_id):
            why = (
                "Its maxmemory-policy lets it evict any key. Set that to noeviction or to a volatile one"
                if may_evict
                else "This login may not read its maxmemory-policy. Grant it the command INFO"
            )
            raise RecoveryError(
                f"{self.server.address} might evict {'the backup' if has_backup else 'the record of this run'}, so "
                f"nothing was changed. {why}, or pass `accept_eviction: true`."
            )
