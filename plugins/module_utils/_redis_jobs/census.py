"""Counting the queues of every framework that was found, and reading their failures."""

from __future__ import annotations

from .._common.text import printable, some
from .._jobs_options import JobsInfo
from .._queues.census import Census, Problem, QueueCount, SurveyRequest
from .._queues.jobs.exclusions import Exclusions
from .._queues.jobs.filters import Filters
from .._queues.jobs.summary import Summary
from .._queues.options import seconds_of
from .frameworks.installation import NO_QUEUE, Activity, FailedJob, FailureSet, Installation
from .layout import Layout
from .server import Server
from .storage import BACKUPS, StoredRun, latest_runs

_ENQUEUED_WITHIN = 60  # Seconds after its time, for a delayed job.
_UNKNOWN = {
    "wrong_type": "One of the keys of the {framework} queue {queue!r} has another type than {framework} gives it.",
    "unknown_layout": "The queue {queue!r} belongs to Bull, or to a version of BullMQ other than 5 and 6.",
}


class CensusTaker:
    def __init__(self, server: Server, options: JobsInfo, look: SurveyRequest) -> None:
        self._server, self._options, self._look = server, options, look
        self._filters, self._exclusions = Filters(options), Exclusions(options)
        self._stalled_after = seconds_of(options.stalled_after or 0, "stalled_after")
        self._layout = Layout(server, options, options.queues)
        self._census = Census(instance=server.instance, is_instance_unique=True)
        self._obstacles: dict[str, str | None] = {}

    def take(self) -> Census:
        census, layout = self._census, self._layout
        census.unknown += layout.faults()
        census.warnings += layout.warnings()
        # A queue's label depends on the queues of all other frameworks.
        if len(layout.installations) > 1:
            layout.add_queues_of_failures()
        activities = {owner: owner.activity(layout.queues_of(owner)) for owner in layout.installations}
        for owner, by_queue in activities.items():
            owner.queues.update(by_queue)
        for owner, by_queue in activities.items():
            for queue, activity in by_queue.items():
                if layout.is_meant(owner, queue):
                    self._add_activity(owner, queue, activity)
            census.problems += owner.problems(layout.queues_of(owner))
            census.unseen += owner.unseen
        for place in layout.failure_sets():
            self._add_failures(place)
        self._add_server()
        return census

    def _count(self, owner: Installation, queue: str) -> tuple[str, QueueCount]:
        census, label = self._census, self._layout.label(owner, queue)
        if label not in census.queues:
            census.queues[label] = QueueCount(Summary(self._options, label, self._look.items))
            census.queues[label].own = {"framework": owner.name, "prefix": printable(owner.prefix), "orphaned": 0}
            self._obstacles[label] = obstacle = owner.obstacle(queue)
            if obstacle:
                census.unknown.append(_UNKNOWN[obstacle].format(framework=owner.name, queue=label))
        return label, census.queues[label]

    def _add_activity(self, owner: Installation, queue: str, activity: Activity) -> None:
        (label, count), problems = self._count(owner, queue), self._census.problems
        count.active, count.delayed = activity.active, activity.delayed
        count.held, count.consumers = activity.held, activity.consumers
        count.oldest_waiting = activity.waiting_since
        now = self._server.now()
        waited = now - (activity.waiting_since or (not activity.active and activity.due_since) or 0)
        is_late = self._stalled_after is not None and (not self._stalled_after or waited >= self._stalled_after)
        if (activity.consumers == 0 or activity.is_paused) and is_late and activity.active + activity.due:
            count.stalled = activity.active + activity.due
            kind, why = ("paused", "it is paused") if activity.is_paused else ("no_consumer", owner.about_no_worker)
            problems.append(Problem(label, kind, f"{count.stalled} jobs wait in the queue {label!r}, and {why}."))
        elif self._is_overdue(now - (activity.due_since or now)):
            count.stalled = activity.due
            detail = f"{activity.due} delayed jobs of the queue {label!r} are due, and nothing enqueues them. "
            problems.append(Problem(label, "overdue", detail + owner.about_overdue))
        if stranded := activity.stranded:
            detail = (
                f"{len(stranded)} jobs of the queue {label!r} will never run, as the jobs that they depend on were "
                f"deleted or cancelled: {some(stranded)}. Enqueue or cancel them with {owner.name}'s own tools."
            )
            problems.append(Problem(label, "stranded", detail, closes_gate=True))
        if orphans := activity.orphans:
            count.own["orphaned"] = len(orphans)
            detail = f"A dead worker left {len(orphans)} jobs of the queue {label!r}: {some(orphans)}. "
            problems.append(Problem(label, "orphans", detail + owner.about_orphans, closes_gate=True))

    def _is_overdue(self, seconds: float) -> bool:
        return self._stalled_after is not None and seconds >= max(self._stalled_after, _ENQUEUED_WITHIN)

    def _add_failures(self, place: FailureSet) -> None:
        """A set that all queues share is read to its end, since only its jobs say whose they are."""
        owner, most, strangers = place.owner, self._options.scan_limit, 0
        counts: dict[str, tuple[str, QueueCount] | None] = {}
        for (dummy, score), job in owner.failed_jobs(place):
            if job.queue not in counts:
                counts[job.queue] = self._count(owner, job.queue) if self._layout.is_meant(owner, job.queue) else None
            counted = counts[job.queue]
            if counted is None:
                strangers += job.queue == NO_QUEUE
                continue
            label, count = counted
            ends = (count.expires_at, job.deleted_at or owner.deleted_at(float(score)))
            count.expires_at = min(filter(None, ends), default=None)
            if count.dead < most:
                self._add_job(label, count, job)
            elif place.queue is None:
                self._add_unread(label, count, 1)
            else:
                self._add_unread(label, count, max(1, self._server.ask("ZCARD", place.key) - count.dead))
                break
        if strangers:
            self._census.unknown.append(
                f"{strangers} of the dead jobs of {owner.name} cannot be read, so their queue is not known. Export or "
                f"flush them as the queue {NO_QUEUE!r}."
            )

    def _add_job(self, label: str, count: QueueCount, job: FailedJob) -> None:
        count.dead += 1
        if self._filters.accept(job):
            reason = self._obstacles[label] or job.why_not_replayed or self._exclusions.reason(job)
            count.failed_jobs += 1
            count.replayable += not reason
            count.excluded.update([reason] if reason else [])
            count.flushable += not (self._obstacles[label] or job.why_not_flushed)
            count.summary.add(job, replayable=not reason)

    def _add_unread(self, label: str, count: QueueCount, number: int) -> None:
        if count.dead == self._options.scan_limit:
            self._census.unseen.append(
                f"Only the first {count.dead} failed jobs of the queue {label!r} were read. Raise scan_limit for more."
            )
        count.dead += number
        count.failed_jobs += number
        if obstacle := self._obstacles[label]:
            count.excluded[obstacle] += number
        else:
            count.replayable += number
            count.flushable += number

    def _add_server(self) -> None:
        census, server = self._census, self._server
        census.runs = latest_runs(server)
        for run_id in server.members(BACKUPS):
            census.backups[printable(run_id)] = None
            if missing := StoredRun(server, run_id).missing_from_backup():
                detail = (
                    f"{missing} jobs of the backup {run_id!r} were deleted or evicted. Restore or discard the rest."
                )
                census.problems.append(Problem("", "backup_lost", detail, closes_gate=True))
        if server.may_evict:
            detail = f"The maxmemory-policy of {server.address} lets it evict jobs. Set it to noeviction."
            census.problems.append(Problem("", "eviction", detail))
        if server.is_cut_off:
            census.unknown.append(f"{server.address} is a replica that is not known to be current. Ask its primary.")
