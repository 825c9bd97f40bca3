"""Counting the queues of the job tables."""

from __future__ import annotations

import time
from collections import Counter
from typing import NamedTuple

from .._common.errors import RecoveryError
from .._common.text import printable
from .._jobs_options import JobsInfo
from .._postgres.connection import Database
from .._queues.census import Census, Problem, QueueCount, SurveyRequest
from .._queues.jobs.exclusions import Exclusions
from .._queues.jobs.filters import Filters
from .._queues.jobs.summary import Summary
from .._queues.options import seconds_of
from . import storage
from .failed_job import seconds
from .failures import Failures, Scope
from .tables import Found, JobTable

_STALLED_AFTER = "15m"
_ORPHANS_NAMED = 5
_PRUNING_SECONDS = 600  # A failure that has outlived a default by more than this shows that it does not apply.
_INSTANCE = """SELECT oid::bigint, date_part('epoch', pg_postmaster_start_time()), date_part('epoch', now())
FROM pg_database WHERE datname = current_database()"""


class _Counted(NamedTuple):
    due: int = 0
    waiting: int = 0
    overdue: int = 0
    running: int = 0
    orphaned: int = 0
    orphans: list[str] | None = None
    dead: int = 0
    deleted_at: float | None = None
    oldest_due: float | None = None


def take_census(database: Database, found: Found, options: JobsInfo, look: SurveyRequest, full_names: bool) -> Census:
    census, filters = Census(unknown=list(found.unreadable.values())), Filters(options)
    with database.transaction():
        oid, started, census.time = database.row(_INSTANCE)
        census.instance, census.is_instance_unique = f"{oid}-{started:.6f}", True
        if has_runs := storage.is_readable(database):
            census.backups = dict.fromkeys(storage.backups(database))
            census.runs = storage.latest_runs(database)
        elif storage.is_hidden(database):
            census.unseen.append("The backups of jobs are not listed: this role may not read outage_recovery.job_*.")
    counts_replays = has_runs and bool(options.max_replays or options.samples)
    scope = Scope(options.queues, True, options.include_superseded, counts_replays)
    counters = [_TableCensus(database, table, options, look) for table in found.tables]
    for counter in counters:
        try:
            with database.transaction(snapshot=True):
                counter.count(Failures(database, counter.table, scope), filters)
        except RecoveryError as error:
            if database.closed:
                raise
            census.unknown.append(str(error))
            counter.queues.clear()
    places = [(counter.table.place.framework, name) for counter in counters for name in counter.queues]
    in_full, in_short = Counter(places), Counter(name for framework, name in places)
    for counter in counters:
        framework, schema = counter.table.place
        for name in counter.queues:
            start = [framework] * (full_names or in_short[name] > 1) + [schema] * (in_full[framework, name] > 1)
            counter.report(census, name, ":".join([*start, name]))
        census.unseen += counter.notes
    if not census.unknown:
        seen = {name for one in counters for name in options.queues or () if one.has(name)}
        for name in sorted({*(options.queues or ())} - seen):
            _add_absent(census, name, counters, options)
    return census


def _add_absent(census: Census, name: str, counters: list[_TableCensus], options: JobsInfo) -> None:
    """Oban and Procrastinate know a queue only by its jobs."""
    if all(counter.table.layout.known_queues for counter in counters):
        census.unknown.append(f"No job table has a queue {name!r}. Check its name, or leave `queues` out to see all.")
    else:
        census.queues[name] = QueueCount(Summary(options, name), own={"framework": None, "orphaned": 0})
        census.warnings.append(f"No job table has a job of the queue {name!r}. Check its name.")


class _TableCensus:
    def __init__(self, database: Database, table: JobTable, options: JobsInfo, look: SurveyRequest) -> None:
        self._database, self._options, self._look = database, options, look
        self._patience = seconds_of(
            _STALLED_AFTER if options.stalled_after is None else options.stalled_after, "stalled_after"
        )
        self._orphans: dict[str, list[str]] = {}
        self.table = table
        self.queues: dict[str, QueueCount] = {}
        self.notes: list[str] = []

    def has(self, name: str) -> bool:
        return not self.queues.keys().isdisjoint(self.table.queues_among([name]) or ())

    def count(self, failures: Failures, filters: Filters) -> None:
        options, layout = self._options, self.table.layout
        counted = self._counts()
        workers: dict[str, int | None] = dict(
            self._database.rows(
                f"SELECT name, {layout.workers} FROM unnest(%(names)s::text[]) q (name)", {"names": list(counted)}
            )
        )
        moving = self._moving([name for name, one in counted.items() if one.overdue])
        for name, one in sorted(counted.items()):
            is_assumed_wrongly = layout.retention and (one.deleted_at or 0) < time.time() - _PRUNING_SECONDS
            has_no_worker = workers[name] == 0 and options.stalled_after is None
            self._orphans[name] = one.orphans or []
            self.queues[name] = QueueCount(
                Summary(options, name, self._look.items),
                active=one.due,
                delayed=one.waiting - one.due,
                held=one.running,
                consumers=workers[name],
                stalled=one.due if has_no_worker or (one.overdue and name not in moving) else 0,
                oldest_waiting=one.oldest_due,
                dead=one.dead,
                failed_jobs=0 if filters.selects_nothing else one.dead,
                flushable=one.dead,
                expires_at=None if is_assumed_wrongly else one.deleted_at,
                own={"framework": self.table.place.framework, "orphaned": one.orphaned},
            )
        if any(queue.failed_jobs for queue in self.queues.values()):
            self._examine(failures, filters)
        if layout.retention and any(queue.expires_at for queue in self.queues.values()):
            self.notes.append(layout.retention)

    def report(self, census: Census, name: str, label: str) -> None:
        queue = census.queues[label] = self.queues[name]
        for item in queue.summary.items:
            item["queue"] = label
        if count := queue.own["orphaned"]:
            ids = ", ".join(self._orphans[name]) + ", ..." * (count > _ORPHANS_NAMED)
            detail = f"{count} jobs of {printable(label)} are held by a worker that seems to have died (ids {ids})."
            census.problems.append(Problem(label, "orphaned", f"{detail} {self.table.layout.rescue}", True))

    def _examine(self, failures: Failures, filters: Filters) -> None:
        exclusions = Exclusions(self._options)
        most = self._options.scan_limit
        has_more = any(queue.dead > most for queue in self.queues.values())
        with failures.read(most_in_a_queue=most if has_more else None) as found:
            for name, job, obstacle in found:
                queue = self.queues[name]
                if not filters.accept(job):
                    queue.failed_jobs -= 1
                    continue
                if reason := obstacle or exclusions.reason(job):
                    queue.excluded[reason] += 1
                queue.summary.add(job, not reason)
        for queue in self.queues.values():
            queue.replayable = queue.failed_jobs - sum(queue.excluded.values())

    def _counts(self) -> dict[str, _Counted]:
        table, layout = self.table, self.table.layout
        names = table.queues_among(self._options.queues)
        copies = layout.dependants if layout.dependants and layout.dependants.are_copies else None
        source = f"{table.with_archive} j"
        if copies:  # A failure counts once.
            original = f"SELECT FROM {source} WHERE {layout.dead} AND {copies.link}"
            source = f"(SELECT * FROM {table.with_archive} d WHERE NOT EXISTS ({original})) j"
        statement = f"""
            SELECT queue, count(*) FILTER (WHERE due_at <= now()), count(due_at),
                count(*) FILTER (WHERE due_at <= now() - make_interval(secs => %(patience)s::float8)),
                count(*) FILTER (WHERE running), count(*) FILTER (WHERE orphaned),
                (array_agg(id::text ORDER BY id) FILTER (WHERE orphaned))[:{_ORPHANS_NAMED}],
                count(*) FILTER (WHERE dead), {seconds("min(deleted_at)")},
                {seconds("min(due_at) FILTER (WHERE due_at <= now() AND isfinite(due_at))")}
            FROM (
                SELECT {layout.queue} AS queue, j.id, {layout.running} AS running, {layout.dead} AS dead,
                    CASE WHEN {layout.waiting} THEN {layout.due_at} END AS due_at,
                    CASE WHEN {layout.running} THEN {layout.orphaned} END AS orphaned,
                    CASE WHEN {layout.dead} THEN ({layout.deleted_at})::timestamptz END AS deleted_at
                FROM {source} {"" if names is None else f"WHERE {layout.queue} = ANY(%(names)s::text[])"} OFFSET 0
            ) j GROUP BY queue"""
        rows = self._database.rows(statement, {"names": names, "patience": self._patience})
        counted = {row[0]: _Counted(*row[1:]) for row in rows}
        if layout.known_queues:
            for (name,) in self._database.rows(layout.known_queues):
                if names is None or name in names:
                    counted.setdefault(name, _Counted())
        # The framework's own queues matter only if jobs have failed in them.
        return {name: one for name, one in counted.items() if one.dead or not name.startswith(layout.own_queues)}

    def _moving(self, names: list[str]) -> set[str]:
        """Those of these queues of which a worker has lately started a job."""
        layout = self.table.layout
        statement = f"""SELECT DISTINCT {layout.queue} FROM {self.table.sql} j
            WHERE {layout.queue} = ANY(%(names)s::text[]) AND {layout.started_lately}"""
        if not names:
            return set()
        since = self._database.value("SELECT now() - make_interval(secs => %(s)s::float8)", {"s": self._patience})
        return {name for (name,) in self._database.rows(statement, {"names": names, "since": since})}
