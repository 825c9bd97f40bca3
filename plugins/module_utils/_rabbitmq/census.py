"""Counting what is on a broker, and judging it. A message is fine only if we can see who will take it."""

from __future__ import annotations

import socket
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress

from .._common.errors import RecoveryError
from .._queues.census import Census, Problem, QueueCount, SurveyRequest
from .._queues.jobs.filters import Filters
from .._queues.jobs.job import stamp
from .._queues.jobs.repeats import SeenJobs, job_key
from .._queues.jobs.summary import Summary
from .._queues.options import UNLIMITED
from .finding import names
from .finding.dangers import find_alarms, find_dangers
from .finding.finder import find_layout
from .finding.layout import FailureQueue
from .moving.session import Session
from .moving.sources import CannotLook, locked_for_a_look, look
from .options import RabbitmqInfo
from .protocol.dead_letter import DeadLetter
from .protocol.errors import FORBIDDEN, QueueUnavailable, Refused
from .selection import Choice, Selection
from .server.broker import Counts
from .server.management import STATISTICS_AGE, Statistics
from .storage.kept import count_set_aside, find_backups
from .storage.names import LOOKING_LOCK, UNCERTAIN

_MOST_LOOKS = 50  # Dead-letter queues, unless a look was asked for.
_LONGEST_ROUND = 100_000  # A look at a quorum queue sends all of it round, however few are examined.
_NOTHING = Counts(0, 0)
_SAME_MACHINE = ("localhost", "127.0.0.1", "::1")


def take_census(session: Session, options: RabbitmqInfo, wanted: SurveyRequest) -> Census:
    if options.stalled_after not in (None, UNLIMITED):
        raise RecoveryError(
            f"A broker does not record how long a message has waited, so stalled_after can only be `{UNLIMITED}`."
        )
    return _Counter(session, options, wanted).count()


class _Counter:
    def __init__(self, session: Session, options: RabbitmqInfo, wanted: SurveyRequest) -> None:
        self._session, self._broker, self._options, self._wanted = session, session.broker, options, wanted
        self._filters, self._census = Filters(options), Census()
        self._alarms = find_alarms(session.broker)
        has_lock = session.locks.acquire(LOOKING_LOCK, options.timeout)
        self._was_asked = bool(options.samples or options.group_by or self._filters)
        self._looks = self._was_asked or (wanted.by_default and has_lock and options.scan_limit > 0)
        self._layout = find_layout(session, options, wanted.all_queues, samples=True)
        self._selection = Selection(self._broker, self._layout, options)
        self._statistics_are_new_at = time.monotonic() + STATISTICS_AGE
        self._dead: dict[str, Counter[str]] = {}  # For each work queue, by the queue that holds them.

    def count(self) -> Census:
        layout, census = self._layout, self._census
        for name in layout.queues:
            self._count_work(name)
        longest = sorted(layout.failures, key=lambda name: -layout.counts.get(name, _NOTHING).ready)
        for rank, name in enumerate(longest):
            self._count_failures(layout.failures[name], self._looks and (self._was_asked or rank < _MOST_LOOKS))
        for name, onward in layout.delays.items():
            ours = [queue for queue in onward if queue in layout.queues]
            if name not in layout.queues and (layout.is_whole or (ours and len(onward) == 1)):
                self._count_held_back(name, ours[0] if len(ours) == len(onward) == 1 else name)
            if len(onward) > 1 and ours and not any(layout.counts.get(queue, _NOTHING).consumers for queue in onward):
                self._stall(ours[0], layout.counts.get(name, _NOTHING).ready)
        for name, queue in census.queues.items():
            self._finish_queue(name, queue)
        self._note_what_is_not_seen()
        self._describe_broker()
        return census

    def _queue(self, name: str) -> QueueCount:
        if name not in self._census.queues:
            self._census.queues[name] = QueueCount(Summary(self._options, name, self._wanted.items))
            self._dead[name] = Counter()
        return self._census.queues[name]

    def _sure_counts(self, name: str) -> Counts:
        """Zeros are asked for again only where something speaks against them, since that takes a write to disk."""
        counts = self._layout.counts.get(name)
        try:
            if counts == _NOTHING and self._broker.traits(name).type == "quorum":
                known = self._broker.statistics(name)
                counts = counts if known and not known.ready else self._broker.sure_counts(name)
        except QueueUnavailable:
            counts = None
        if counts is None:
            self._census.unknown.append(f"{name} cannot be counted: its node is down, or it has no leader")
        return counts or _NOTHING

    def _held(self, name: str, counts: Counts) -> int | None:
        known = self._broker.statistics(name) if counts.consumers else None
        return (known.unacknowledged if known else None) if counts.consumers else 0

    def _stranded(self, name: str) -> int:
        """A quorum queue can keep messages for a consumer whose node has died, until it gets a new leader."""
        known = self._broker.statistics(name) if self._broker.traits(name).type == "quorum" else None
        if not known or not known.unacknowledged:
            return 0
        # They may only be from a task that has just ended. Then they are back in the queue, which is counted again.
        known = self._lasting(name, lambda found: bool(found and found.unacknowledged))
        self._layout.counts.pop(name, None)
        with suppress(QueueUnavailable):
            self._layout.counts.update({name: counts} if (counts := self._broker.sure_counts(name)) else {})
        if known and known.unacknowledged:
            detail = f"{name} keeps messages for a consumer that is gone. Restarting its leader's node frees them"
            self._census.problems.append(Problem(name, "in_use", detail, True))
        return known.unacknowledged if known else 0

    def _lasting(self, name: str, is_bad: Callable[[Statistics | None], bool]) -> Statistics | None:
        """Its statistics, once they are good or newer than this task."""
        management, known = self._broker.management, self._broker.statistics(name)
        while management and is_bad(known):
            left = self._statistics_are_new_at - time.monotonic()
            self._broker.connection.sleep(min(left, 0.5))
            known = management.statistics_now(name)
            if left <= 0.5:
                break
        return known

    def _count_work(self, name: str) -> None:
        queue, counts = self._queue(name), self._sure_counts(name)
        delays = {delay: self._sure_counts(delay) for delay in self._layout.queues[name].delays}
        held = [self._held(one, its) for one, its in {name: counts, **delays}.items()]
        queue.active, queue.consumers = counts
        queue.delayed = sum(its.ready for its in delays.values())
        queue.held = None if None in held else sum(filter(None, held))
        if not counts.consumers and name in self._layout.counts:
            self._stall(name, queue.active + queue.delayed)
        self._count_held_back(name, name)

    def _stall(self, name: str, count: int) -> None:
        if count:
            self._queue(name).stalled += count if self._options.stalled_after is None else 0
            detail = f"{count} messages wait for {name}, which has no consumer"
            self._census.problems.append(Problem(name, "no_consumer", detail))

    def _count_held_back(self, name: str, owner: str) -> None:
        """A quorum queue that dead-letters at least once keeps what no queue has taken yet."""
        described = self._broker.describe(name)
        if not described or described.type != "quorum" or described.setting("dead-letter-strategy") != "at-least-once":
            return
        if self._options.cause_ids is not None:  # They cannot be read, so they have no cause that can be named.
            return
        is_delay = name in self._layout.delays  # In a busy one, some are often just on their way.
        known = self._lasting(name, lambda found: is_delay and (not found or found.held_dead_letters > 0))
        if known is None and described.is_up:
            self._census.unknown.append(f"{name} may hold dead letters back, and the broker has no statistics on it")
        if known and (count := known.held_dead_letters):
            queue = self._queue(owner)
            queue.dead += count
            queue.failed_jobs += count
            queue.excluded["held_in_queue"] += count
            queue.other_causes["dead letters that their quorum queue cannot pass on"] += count

    def _count_failures(self, source: FailureQueue, looks: bool) -> None:
        layout, name, problems = self._layout, source.name, self._census.problems
        first = next((owner for owner in source.owners if layout.is_ours(owner, source)), name)
        is_read = layout.counts.get(name, _NOTHING).consumers or name in layout.in_use
        stranded = 0 if is_read else self._stranded(name)
        counts = self._sure_counts(name)
        held = self._held(name, counts) if counts.consumers else stranded
        if name in layout.in_use or held is None:
            who = "another task is at work on" if name in layout.in_use else "a consumer reads"
            problems.append(Problem(first, "in_use", f"{who} {name}, and what it holds is not counted", True))
        unread = self._census.dead_letter_queues[name] = counts.ready + (held or 0)
        if not source.is_named:
            self._census.found_queues[name] = [owner for owner in source.owners if owner in layout.queues]
        if counts.ready and looks and name not in layout.in_use and not counts.consumers:
            examined = self._look(source, first, counts.ready)
            # The look may have removed what an interrupted one had left.
            unread = (held or 0) + (self._broker.ready(name) if examined < counts.ready else counts.ready) - examined
        # One that nothing ties to the named queues is theirs only as far as its messages say so.
        is_ours = layout.is_ours("", source) or source.owners or name in names.guesses("")
        if (unread > 0 or first != name) and (is_ours or any(name in dead for dead in self._dead.values())):
            queue = self._queue(first)
            self._dead[first][name] += unread
            queue.failed_jobs += unread
            self._count_selected(queue, source, unread)
        self._count_held_back(name, first)
        problems += find_dangers(self._broker, first, name, counts.ready)

    def _count_selected(self, queue: QueueCount, source: FailureQueue, count: int) -> None:
        if self._selection.takes_from(source):
            queue.replayable += count
        elif count:
            queue.excluded["unmapped"] += count
            queue.unmapped = sorted({*queue.unmapped, source.name})

    def _look(self, source: FailureQueue, first: str, ready: int) -> int:
        """Returns how many it has accounted for. A filter makes it read them all, as the replay would."""
        name, examined = source.name, 0
        limit = ready if self._filters else self._options.scan_limit
        try:
            if self._broker.traits(name).type == "quorum" and ready > max(limit, _LONGEST_ROUND):
                raise CannotLook(f"A look at the quorum queue {name!r} reads all of it. Raise scan_limit to {ready}.")
            with closing(SeenJobs()) as seen, locked_for_a_look(self._session, name):
                for message in look(self._session, name, min(ready, limit)):
                    examined += 1
                    self._add(self._session.read(message), source, first, seen)
        except CannotLook as error:
            self._census.warnings.append(f"No causes were read. {error}")
        except Refused as error:
            if error.code != FORBIDDEN:
                raise
            self._census.warnings.append(f"No causes were read from {name!r}, which this login may not read.")
        return examined

    def _add(self, letter: DeadLetter, source: FailureQueue, first: str, seen: SeenJobs) -> None:
        origin = self._layout.origin(letter, source)
        is_ours = self._layout.is_ours(origin.queue or "", source) or (source.owners and not origin.queue)
        if not is_ours and not source.is_named:
            return  # It is another service's, in a queue that nobody has put down to this entry.
        name = origin.queue or first
        queue, key = self._queue(name), job_key(letter, origin.queue)
        self._dead[name][source.name] += 1
        if letter.ttl is not None:
            # It has been in the queue since it failed, or at any rate since now.
            end = max(time.time(), min(time.time(), letter.failed_at or time.time()) + letter.ttl)
            queue.expires_at = min(end, queue.expires_at or end)
        if not self._filters.accept(letter) or (key is not None and seen.has(key, letter)):
            return
        seen.add(() if key is None else [key])
        choice = self._selection.choose(letter, origin, source)
        queue.failed_jobs += 1
        queue.summary.add(letter, replayable=isinstance(choice, Choice))
        if isinstance(choice, Choice):
            self._count_selected(queue, source, 1)
        else:
            queue.excluded[choice] += 1

    def _finish_queue(self, name: str, queue: QueueCount) -> None:
        broker, dead, failures = self._broker, self._dead[name], self._layout.failures
        queue.dead += sum(dead.values())
        queue.flushable = sum(count for source, count in dead.items() if self._selection.takes_from(failures[source]))
        ttls = {source: broker.traits(source).ttl for source in dead if broker.describe(source)}
        ttl = min((one for one in ttls.values() if one is not None), default=None)
        running = min((one for source, one in ttls.items() if one is not None and dead[source]), default=None)
        by = None if running is None else time.time() + running
        first = None if running is None or queue.summary.oldest is None else queue.summary.oldest + running
        # A look at a quorum queue starts its TTL anew, so the time of death can be too early.
        queue.expires_at = min(filter(None, (queue.expires_at, first and max(first, time.time()), by)), default=None)
        queue.own = {
            "type": broker.traits(name).type if name in self._layout.counts else None,
            "dead_letter_queues": [source for source in dead if failures[source].is_named],
            "unmapped": {source: count for source, count in dead.items() if not failures[source].is_named},
            "dead_ttl": ttl,
            "dead_expire_from": stamp(first),
            "dead_expire_by": stamp(by),
        }

    def _note_what_is_not_seen(self) -> None:
        census, options = self._census, self._options
        if self._wanted.by_default and not self._looks and not self._session.locks.has_rights:
            census.unseen.append("Causes are not read, since this login may not configure outage.recovery.*.")
        census.unseen += [
            f"The dead letters of {name} go to the stream {queue.streams[0]}, which does not show what is still open."
            for name, queue in self._layout.queues.items()
            if queue.streams and not queue.failures
        ]
        if self._alarms is None:
            census.unseen.append("Alarms are not seen, as this user may not publish.")
        if self._broker.management:
            return
        census.warnings += [f"{self._broker.no_management}."] if options.management_url else []
        census.unseen.append(
            "Without the management API, these are not seen: other queues and their bindings, messages that workers "
            "hold, dead letters that a quorum queue holds back, and TTL and length limits."
        )
        census.unknown += [
            f"no dead-letter queue is known for {name}, and the broker's bindings cannot be read. Give "
            "management_url, or name it in `dead_letters`, where `{}` says that there is none"
            for name, queue in self._layout.queues.items()
            if not queue.failures and options.dead_letters != {}
        ]

    def _describe_broker(self) -> None:
        census, layout, connection = self._census, self._layout, self._broker.connection
        try:
            census.set_aside = count_set_aside(self._session.logs)
        except RecoveryError as error:
            census.unknown.append(f"messages are set aside, and cannot be counted. {error}")
        census.backups = find_backups(self._session.logs, self._wanted.backup)
        if census.set_aside:
            detail = f"{census.set_aside} messages of an interrupted batch are set aside in the backup {UNCERTAIN}"
            census.problems.append(Problem("", "set_aside", detail, True))
        for alarm in self._alarms or ():
            census.problems.append(Problem("", "alarm", f"RabbitMQ blocks all publishers: it is {alarm}", True))
        # A cluster's name is not unique. Two names for one broker count it twice, which hides nothing.
        machine = socket.gethostname() if connection.address.host in _SAME_MACHINE else ""
        census.instance = f"{connection.cluster_name} {machine}"
        others = {**dict.fromkeys(layout.delays, "delay"), **layout.passive} if layout.is_whole else {}
        census.own = {
            "other_queues": {name: {"kind": kind, "messages": self._length(name)} for name, kind in others.items()},
            "uncertain": census.set_aside,
            "alarms": self._alarms,
            "broker": {
                "address": connection.address.endpoint,
                "vhost": connection.address.vhost,
                "version": connection.version,
                "cluster_name": connection.cluster_name,
            },
        }

    def _length(self, name: str) -> int | None:
        counts, known = self._layout.counts.get(name), self._broker.statistics(name)
        return counts.ready if counts else known.total if known else None
