"""Give the report's causes their times, their samples and the commands that replay them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...module_utils._common.timeline import Timeline, added, overlaid
from ...module_utils._queues.jobs.labels import cause_id
from ...module_utils._survey.queues import QueuesReading
from ...module_utils._survey.reading import CauseDetail, Reading
from .._report.model import Cause, CauseReplay, Report, SampleReport
from .._report.outage import judge_outage
from .._run.commands import Commands
from .._run.state import HostState, Store
from .playbook import Playbook
from .sharing import distinct_stores

_FLOWING_SECONDS = 60  # What a running process has had for less than this is traffic, and not stuck.


class _Sighting(NamedTuple):
    """A cause in one store."""

    host: str
    store: Store[Reading]
    before: CauseDetail | None
    now: CauseDetail | None

    @property
    def where(self) -> str:
        return self.store.name if self.store.shared_as else self.host

    @property
    def timeline(self) -> Timeline | None:
        """What was recovered since is a part of the outage all the same."""
        return overlaid(self.before.timeline if self.before else None, self.now.timeline if self.now else None)


def explain(playbook: Playbook, report: Report, fleet: Sequence[HostState], commands: Commands) -> None:
    by_cause: defaultdict[str, list[_Sighting]] = defaultdict(list)
    by_kind: defaultdict[str, list[_Sighting]] = defaultdict(list)
    left: defaultdict[str, int] = defaultdict(int)
    for listers, store in distinct_stores(fleet):
        host, before, now = listers[0].host, store.before, store.latest
        for label in {**before.details, **now.details}:
            by_cause[label].append(_Sighting(host, store, before.details.get(label), now.details.get(label)))
        for label, count in (before if now.error else now).causes.items():
            left[label] += count
        if _stuck_backlog(before) or _stuck_backlog(now):
            by_kind[store.kind].append(_Sighting(host, store, _stuck_backlog(before), _stuck_backlog(now)))
    for cause in report.causes:
        cause.left = left[cause.cause]
        details = (detail for one in by_cause[cause.cause] for detail in (one.before, one.now) if detail)
        cause.id = next((detail.id for detail in details if detail.id), None) or cause_id(cause.cause)
        _describe(cause, by_cause[cause.cause])
        cause.expires_in = _expires_in(cause.cause, by_cause[cause.cause])
        where = [one.where for one in by_cause[cause.cause] if one.now and one.now.can_replay]
        if where:
            cause.replays = [CauseReplay(list(dict.fromkeys(where)), [commands.recover(recovery_cause=cause.id)])]
    # The one that expires first leads, and then the largest.
    expiring = [cause for cause in report.causes if cause.expires_in is not None]
    first = min(expiring, key=lambda cause: cause.expires_in or 0, default=None)
    report.causes.sort(key=lambda cause: cause is not first)
    report.waiting = [_waiting(playbook, name, seen, commands) for name, seen in by_kind.items()]
    report.commands = {"recover": commands.recover(), "flush": commands.playbook("flush")}
    report.outage = judge_outage(report)


def _stuck_backlog(reading: Reading) -> CauseDetail | None:
    flows = reading.served and not reading.uncertain and not reading.held_by and (reading.age or 0) < _FLOWING_SECONDS
    return None if flows or not reading.backlog else reading.queued


def _describe(cause: Cause, seen: Sequence[_Sighting]) -> None:
    cause.timeline = added(one.timeline for one in seen)
    if cause.timeline:
        cause.first, cause.last = cause.timeline["first"], cause.timeline["last"]
    details = [(one.where, detail) for one in seen for detail in (one.now, one.before) if detail]
    samples = (SampleReport(where, **vars(detail.sample)) for where, detail in details if detail.sample)
    cause.sample = next(samples, None)
    cause.caution = next((detail.caution for dummy, detail in details if detail.caution), None)


def _expires_in(label: str, seen: Sequence[_Sighting]) -> float | None:
    readings = (one.store.latest for one in seen if isinstance(one.store.latest, QueuesReading))
    seconds = [
        reading.seconds_until(queue.expires_at)
        for reading in readings
        for queue in reading.queues.values()
        if label in queue.causes
    ]
    return min((one for one in seconds if one is not None), default=None)


def _waiting(playbook: Playbook, name: str, seen: Sequence[_Sighting], commands: Commands) -> Cause:
    """The backlog of one kind, where nothing says why it waits."""
    kind = playbook.kinds[name]
    count = sum(max(one.store.before.backlog, one.store.latest.backlog) for one in seen)
    cause = Cause(f"waiting in a {name}", count, list(dict.fromkeys(one.where for one in seen)))
    cause.left = sum((one.store.before if one.store.unknown else one.store.latest).backlog for one in seen)
    _describe(cause, seen)
    if any(kind.can_move(one.store) for one in seen if not one.store.unknown):
        recover = commands.playbook("recover", "--tags", kind.tags[0], **commands.safeguards)
        cause.replays = [CauseReplay(cause.where, [recover])]
    return cause
