"""jobs_replay on Redis."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from hashlib import blake2b
from typing import Any, Optional

from ..._common.errors import RecoveryError
from ..._jobs_options import JobsReplay
from ..._queues.jobs.changes import Changes
from ..._queues.jobs.exclusions import Exclusions
from ..._queues.jobs.job import TRACKING, Job
from ..._queues.jobs.repeats import SeenJobs
from ..._queues.messages.message import Message
from ..._queues.runs.follow_up import Fates
from ..._queues.runs.transfer import NoRoom
from ..follow_up import Receipt, fates_of
from ..frameworks.installation import FailedJob, FailureSet
from ..server import Server, raw
from ..storage import REPLAYS, ReplayedBatch, forget_old_replays
from ..walk import Entry, Walk
from . import scripts
from .mover import Choice, Source
from .run import StoredTransfer

_Batch = list[tuple[FailureSet, Entry, Optional[FailedJob]]]  # A job is None if only the script will read it.
_CLOCKS_DIFFER_BY = 60  # Seconds.
_ANY_JOB = Job(Message(b"", {}, {}))  # `SeenJobs` asks for one, and has no use for it here.


class Replay(StoredTransfer[Optional[FailedJob]]):
    def __init__(self, server: Server, options: JobsReplay, seconds_left: Callable[[], float]) -> None:
        super().__init__(server, options, seconds_left)
        self.options = options
        self._exclusions, self._changes = Exclusions(options), Changes(options, self.run.id)
        self._tracks = options.tracks
        self._edits = self._tracks or options.patch is not None or options.destination is not None
        self._replayed = SeenJobs()
        self._batches_seen = 0
        if any(place.owner.hides_running_jobs for place in self.places.values()):
            self.settle_seconds = options.canary_settle

    def sources(self) -> list[Source]:
        sources = super().sources()
        for owner in {self.places[source.key].owner for source in sources}:
            for name, reason in owner.cannot.items():
                if getattr(self.options, name):
                    raise RecoveryError(f"{name} cannot be used here, because {reason}.")
        return sources

    def head_start(self, source: Source) -> Iterator[_Batch]:
        """Where every job is wanted, the script takes the oldest itself, until one stays."""
        place, options = self.places[source.key], self.options
        bounds = {options.limit, options.canary, options.max_queue_depth}
        if bounds != {None} or self.run.canary or not self._needs_no_reading(place):
            return
        if not place.owner.score_is_failure_time or self.obstacle(place, place.queue or ""):
            return
        old = (self.record.started - _CLOCKS_DIFFER_BY) * place.owner.score_per_second
        highest = repr(min(source.top, old))
        while count := self.server.ask("ZCOUNT", source.key, "-inf", highest):
            yield [(place, ("", highest), None)] * min(count, self.options.batch_size)

    def choose(
        self, source: str, page: Sequence[Entry], walk: Walk, for_a_count: bool
    ) -> list[Choice[FailureSet, FailedJob | None]]:
        place = self.places[source]
        owner, recent = place.owner, self.record.started - _CLOCKS_DIFFER_BY
        is_old = owner.score_is_failure_time and float(page[-1][1]) / owner.score_per_second < recent
        if not is_old:
            self._note_replayed_jobs()
        if self._needs_no_reading(place) and not for_a_count:
            page = page if is_old else [entry for entry in page if not self._was_replayed(source, entry[0])]
            obstacle = self.obstacle(place, place.queue or "")
            return [obstacle or (place, entry, None) for entry in page]
        return [
            self._reason(place, job) or (place, entry, job)
            for entry, job in zip(page, owner.read_page(place, page, walk))
            if self.is_selected(place, job) and (is_old or not self._was_replayed(source, job.id or ""))
        ]

    def request(self, place: FailureSet, batch: _Batch) -> tuple[str, dict[str, Any]]:
        owner, now = place.owner, self.server.now()
        batch = self._with_room(place, batch)
        queues = {self._destination(place, one[2]) for one in batch} if batch[0][2] else {place.queue or ""}
        jobs = [entry if job is None else self._arguments(place, entry, job) for dummy, entry, job in batch]
        about = asdict(
            ReplayedBatch(self.task, owner.name, owner.prefix, place.key, sorted(queues), now, self.run.moved)
        )
        del about["ids"]
        return scripts.replay(owner.replay_lua), {
            **owner.replay_settings(place),
            "source": place.key,
            "prefix": owner.key(""),
            "jobs": jobs,
            "reset_retries": self.options.reset_retries,
            "replayed": self.stored.replayed_key,
            "replays": REPLAYS,
            "batch": json.dumps(about),
            "at": repr(now),
        }

    def reload(self) -> None:
        """A score in whole seconds does not show that the other task has replayed a job, which has failed again."""
        super().reload()
        if self._chosen and not (place := self._chosen[0][0]).owner.score_is_failure_time:
            self._note_replayed_jobs()
            self._chosen = [one for one in self._chosen if not self._was_replayed(place.key, one[1][0])]

    def finish(self, stopped: str | None) -> None:
        super().finish(stopped)
        if self.counts.moved:
            forget_old_replays(self.server)

    def receipt(self) -> dict[str, Any]:
        return Receipt(self.stored.id, self.task, self.counts.moved)._asdict()

    def canary_fates(self) -> Fates:
        first, sent = self.record.canary_from, self.run.canary.sent if self.run.canary else 0
        batches = (one for one in self.stored.batches() if one and first <= one.after < first + sent)
        return fates_of(self.server, batches, sent)

    def _needs_no_reading(self, place: FailureSet) -> bool:
        return place.owner.judges_in_lua and not (self.filters or self._edits)

    def _arguments(self, place: FailureSet, entry: Entry, job: FailedJob) -> list[Any]:
        queue = self._destination(place, job)
        return [*entry, job.id, *place.owner.replay_arguments(job, self._changed(job, queue), queue)]

    def _destination(self, place: FailureSet, job: FailedJob | None) -> str:
        return self.options.destination or (job.queue if job else place.queue or "")

    def _reason(self, place: FailureSet, job: FailedJob) -> str | None:
        queue = self._destination(place, job)
        reason = self.obstacle(place, job.queue) or job.why_not_replayed or self.obstacle(place, queue)
        owner, is_moved = place.owner, queue != job.queue
        if is_moved and not reason and owner.lists_empty_queues and queue not in owner.queues:
            return "no_queue"
        reason = reason or self._exclusions.reason(job)
        if not reason and self.options.patch is not None and self.wants_edit_sample:
            before, after = (one.body.decode("utf-8", "replace") for one in (job.message, self._changed(job, queue)))
            self.add_edit_sample(before, after)
        return reason

    def _changed(self, job: FailedJob, queue: str) -> Message:
        """A message that was never tracked stays so unless that is asked for."""
        options, is_tracked = self.options, self._tracks or job.tracking
        is_at_home = job.framework.queue_name is None or job.message.at(job.framework.queue_name) == queue
        if is_at_home and not (self._edits or is_tracked or options.reset_retries or options.refresh_timestamp):
            return job.message
        changed = self._changes.apply(job, queue, {})
        return Message(changed.body, {TRACKING: changed.headers[TRACKING]} if is_tracked else {}, {})

    def _with_room(self, place: FailureSet, batch: _Batch) -> _Batch:
        most = self.options.max_queue_depth
        if most is None:
            return batch
        depths: Counter[str] = Counter()
        for number, job in enumerate(one[2] for one in batch):
            queue = self._destination(place, job)
            depths[queue] = depths[queue] + 1 if queue in depths else place.owner.depth(queue) + 1
            if depths[queue] > most:
                if not number:
                    raise NoRoom
                return batch[:number]
        return batch

    def _note_replayed_jobs(self) -> None:
        """A job that fails again can get a score that the run has yet to reach, as clocks and lifetimes differ."""
        for batch in self.stored.batches(self._batches_seen):
            self._batches_seen += 1
            if batch:
                self._replayed.add(_key(batch.source, one) for one in batch.ids)

    def _was_replayed(self, source: str, job_id: str) -> bool:
        return self._batches_seen > 0 and self._replayed.has(_key(source, job_id), _ANY_JOB)


def _key(source: str, job_id: str) -> int:
    return int.from_bytes(blake2b(raw(f"{source} {job_id}"), digest_size=8).digest(), "big", signed=True)
