"""pgmq_info and the survey: an operator's first questions, answered from one snapshot."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, TypedDict

from .._common.errors import RecoveryError
from .._common.text import MOST_GROUPS
from .._common.times import format_time, parse_stamp
from .._postgres.connection import Database
from .._postgres.standby import why_not_current
from .._queues.census import Census, Look, PastRun, Problem, QueueCount
from .._queues.jobs.job import Job
from .._queues.jobs.labels import cause_id
from .._queues.jobs.message import Message
from .._queues.jobs.summary import Series, Summary
from .._queues.options import seconds_of
from .jobs import remoulade
from .jobs.filters import UNKNOWN_OUTCOME
from .jobs.jobs import IN_FLIGHT
from .jobs.labels import NO_STATUS, Labels
from .jobs.request import resolve
from .jobs.samples import Sample, as_item, read_samples
from .jobs.scope import Scope, explain_no_statuses
from .jobs.summary import DEFAULT_GROUPS, Cause, Findings, Group, summarise_jobs
from .options import ARCHIVE, PgmqInfo
from .server.dead_letters import is_dead_letter_queue
from .server.queues import Catalog, Queue
from .server.traits import traits
from .storage.runs import latest_runs, runs_with_a_backup
from .upkeep.health import dropped_at, health_warnings, partition_health
from .upkeep.problems import BLOAT, MISSING_TABLE, find_problems, unchecked_warnings

_REREADS_SHOWN = 5
_MANY_QUEUES = 20
_SHOWN_COUNTS = ("jobs", "on_queue", "without_status", "before_statuses", "unknown_outcome")


class _Rows(NamedTuple):
    """Of one queue, in the order of `_count_rows`. pgmq_info shows them under these names."""

    active: int
    in_flight: int
    visible: int
    oldest_active: datetime | None
    reread: int
    poison: int
    stalled: int
    archived_total: int
    archived: int
    lacks_statuses: bool  # Whether an archived message has no `status` header.
    remoulade: bool
    has_statuses: bool


class _ShownCause(TypedDict):
    id: str
    cause: str | None
    count: int
    first: str
    last: str
    sample: dict[str, object]


class _SqlSummary(Summary):
    """The server has counted, so that no payload has to travel."""

    def __init__(self, options: PgmqInfo, queue: str) -> None:
        super().__init__(options, queue)
        self.series: dict[str, Series] = {}

    @property
    def by_label(self) -> dict[str, Series]:
        return self.series

    def add_cause(self, cause: Cause, sample: Sample | None) -> None:
        stored = Message(
            str(sample["message"] or "null").encode() if sample else b"", {"error": sample and sample["error"]}, {}
        )
        series = self.series.setdefault(cause["label"], Series(Job(stored), payloads=bool(sample)))
        series.count += cause["count"]
        series.replayable += cause["replayable"]
        for time in filter(None, (cause["first"], cause["last"])):
            series.deaths.reach(parse_stamp(time).timestamp())
        for minute, count in cause["minutes"] or ():
            series.deaths.count(minute, count)


def take_census(database: Database, options: PgmqInfo, look: Look) -> Census:
    behind = why_not_current(database)
    if behind and look.by_default:
        raise RecoveryError(_explain_behind(behind))
    with database.transaction():
        catalog = Catalog(database)
        resolved = resolve(options, catalog, database, count_found=look.by_default, all_queues=look.all_queues)
    scope = Scope.of(resolved, catalog, cutoff=None)
    scope.require_statuses(database, options)
    with database.transaction(snapshot=True):
        taker = _CensusTaker(database, catalog, options, look)
        census = taker.count(scope, scope.of_dead_letters(resolved, catalog), behind)
    with database.transaction():
        queues = catalog.find_all([*census.queues, *census.dead_letter_queues])
        # Any queue that was just drained has bloat until autovacuum's next round, so that closes no gate.
        census.problems += [
            Problem(one["queue"], one["kind"], one["detail"], one["kind"] != BLOAT, one["kind"] != MISSING_TABLE)
            for one in find_problems(database, catalog, queues)
        ]
        census.warnings += unchecked_warnings(database, queues)
    census.own.update(queue_names=[queue.name for queue in catalog.queues], runs=None)
    try:
        with database.transaction():
            runs = latest_runs(database, options.runs)
            census.backups = dict.fromkeys(runs_with_a_backup(database, look.backup))
    except RecoveryError as error:  # The queues matter more than the history.
        census.warnings.append(f"Past runs cannot be listed. {error}")
    else:
        census.own["runs"] = [run.as_result(user) for run, user in runs]
        names = {queue.name for queue in queues}
        census.runs = [
            PastRun(run.id or "", run.kind, format_time(run.cutoff), run.operator, run.reason or "")
            for run, user in runs
            if names.intersection(run.resolved["queues"] or ())
        ]
    return census


class _CensusTaker:
    """Inside a snapshot."""

    def __init__(self, database: Database, catalog: Catalog, options: PgmqInfo, look: Look) -> None:
        self._database, self._catalog, self._options, self._look = database, catalog, options, look
        self._census = Census(is_instance_unique=True)
        self._found: dict[Queue, Findings] = {}
        self._causes: list[_ShownCause] = []

    def count(self, scope: Scope, dead_letters: list[Scope], behind: str | None) -> Census:
        database, census, survey = self._database, self._census, self._look.by_default
        self._identify(behind)
        scope = scope.searched_once(database)
        rows = self._count_rows(scope, [*scope.queues, *(one.queues[0] for one in dead_letters)])
        holding = {one.queues[0] for one in dead_letters}
        for queue in scope.queues:
            self._add_queue(queue, rows[queue], queue in holding)
        if scope.source == ARCHIVE:  # A queue without rows has no jobs, and no attempts of others' jobs.
            idle = {queue for queue, found in rows.items() if not (found.active or found.archived_total)}
            queues, related = ([one for one in some if one not in idle] for some in (scope.queues, scope.related))
            if set(queues) == set(related):  # Then each job counts for the queue of the attempt that passes.
                queues = [one for one in queues if rows[one].archived or rows[one].lacks_statuses]
            scope = replace(scope, queues=queues, related=related)
        if any(found.lacks_statuses for found in rows.values()) or not rows.keys() >= set(scope.related):
            scope = replace(scope, statuses_since=scope.find_statuses_since(database))
        for queue, found in summarise_jobs(database, scope, self._options, self._look).items():
            self._add(queue, found, scope)
        for one in dead_letters:
            self._add_dead_letters(one, rows[one.queues[0]])
        blind = [
            queue
            for queue, found in self._found.items()
            if found.counts["without_status"] and not rows[queue].has_statuses and not self._options.assume_status
        ]
        if blind and survey:  # An entry that names jobs can still be recovered. It must not open a gate.
            census.problems.append(Problem(blind[0].name, "no_statuses", explain_no_statuses(blind), True))
        for queue, found in self._found.items():
            self._finish_queue(queue, found, is_known=not behind and queue not in blind)
        total = Findings()
        for found in self._found.values():
            total.add(found)
        census.unknown += [_explain_behind(behind)] if behind else []
        census.warnings[:0] = census.unknown
        census.own.update(
            failed_jobs=None if behind or blind else total.counts["failed_jobs"],
            unknown_outcome=total.counts["unknown_outcome"],
            replayable=total.counts["replayable"],
            excluded=dict(total.excluded),
            oldest_failed=total.oldest.get("failed_jobs"),
            causes=_merged(self._causes),
        )
        if survey and (unfailed := sum(max(0, one.replayable - one.failed_jobs) for one in census.queues.values())):
            census.warnings.append(
                f"the entry selects {unfailed} archived jobs that are not known to have failed. "
                "Those that succeeded would run again, at every recover"
            )
        return census

    def _identify(self, behind: str | None) -> None:
        """Copies of a server share its system identifier, so only the start time tells a clone from the original.

        Managed servers often withhold pg_control_system(). `instance` does without it, so that all roles agree on it.
        """
        database, census = self._database, self._census
        name, oid, started, replica, version, now, may_ask = database.row("""
            SELECT datname::text, oid::bigint, pg_postmaster_start_time(), pg_is_in_recovery(),
                current_setting('server_version'), now(), has_function_privilege('pg_control_system()', 'EXECUTE')
            FROM pg_database WHERE datname = current_database()""")
        census.instance, census.time = f"{oid}-{started.timestamp():.6f}", now.timestamp()
        census.own["database"] = {
            "name": name,
            "id": f"{database.value('SELECT system_identifier FROM pg_control_system()')}-{oid}" if may_ask else None,
            "instance": census.instance,
            "replica": replica,
            "behind": behind,
            "version": version,
            "now": format_time(now),
        }

    def _count_rows(self, scope: Scope, queues: list[Queue]) -> dict[Queue, _Rows]:
        long_ago = "statement_timestamp() - make_interval(secs => %(patience)s::float8)"  # Null without a limit.
        poisoned = f"read_ct >= %(reads)s AND enqueued_at < {long_ago}"
        # A survey does not show how many archive rows pass the filters, so it counts them only where that saves time.
        judges = scope.source == ARCHIVE and (not self._look.by_default or len(queues) > _MANY_QUEUES)

        def statement(queue: Queue) -> str:
            passes = [scope.matches(table) if judges else scope.source == ARCHIVE for table in queue.archives]
            scans = [f"SELECT {test}, {table.headers} FROM {table.sql}" for test, table in zip(passes, queue.archives)]
            return f"""SELECT live.*, archive.*, {traits(queue)} FROM (
                SELECT count(*), count(*) FILTER (WHERE {IN_FLIGHT}),
                    count(*) FILTER (WHERE vt <= statement_timestamp()), min(enqueued_at),
                    count(*) FILTER (WHERE read_ct >= %(reads)s), count(*) FILTER (WHERE {poisoned}),
                    count(*) FILTER (WHERE vt < {long_ago} AND NOT ({poisoned}))
                FROM {queue.live.sql}) live,
                (SELECT count(*), count(*) FILTER (WHERE ok), bool_or(headers ->> 'status' IS NULL)
                    FROM ({" UNION ALL ".join(scans)}) archived (ok, headers)) archive"""

        own = {
            "reads": self._options.reread_threshold,
            "patience": seconds_of(self._options.stalled_after, "stalled_after"),
        }
        rows = self._database.row_of_each(list(map(statement, queues)), {**scope.parameters, **own})
        return {queue: _Rows(*row) for queue, row in zip(queues, rows)}

    def _add_queue(self, queue: Queue, rows: _Rows, holds_dead_letters: bool) -> None:
        database, census = self._database, self._census
        self._found[queue] = Findings()
        count = census.queues[queue.name] = QueueCount(_SqlSummary(self._options, queue.name))
        delayed = rows.active - rows.visible - rows.in_flight
        if not (holds_dead_letters or is_dead_letter_queue(queue.name)):  # No worker is meant to read those.
            count.active, count.delayed = rows.visible + rows.in_flight, delayed
            count.stalled, count.poison = rows.stalled, rows.poison
            count.oldest_waiting = rows.oldest_active.timestamp() if rows.oldest_active else None
        most_read = rows.reread and database.rows(
            f"""SELECT msg_id, read_ct, enqueued_at, left({remoulade.ID}, 200), left({remoulade.NAME}, 200)
            FROM {queue.live.sql} WHERE read_ct >= %(reads)s ORDER BY read_ct DESC, msg_id LIMIT {_REREADS_SHOWN}""",
            {"reads": self._options.reread_threshold},
        )
        health = {table: partition_health(database, table) for table in (queue.live, queue.archive)}
        census.warnings += [text for table, found in health.items() for text in health_warnings(table, found)]
        count.own = {
            **{name: value for name, value in rows._asdict().items() if name != "lacks_statuses"},
            "kind": "partitioned" if queue.live.partitioned_by else "unlogged" if queue.live.unlogged else "plain",
            "delayed": delayed,
            "held": rows.in_flight,
            "oldest_active": rows.oldest_active and format_time(rows.oldest_active),
            "most_read": [
                {
                    "msg_id": msg_id,
                    "read_ct": reads,
                    "enqueued_at": format_time(at),
                    "message_id": job,
                    "actor_name": actor,
                }
                for msg_id, reads, at, job, actor in most_read or []
            ],
            "partitions": {"active": health[queue.live], "archive": health[queue.archive]},
            "causes": [],
            "samples": [],
        }

    def _add_dead_letters(self, scope: Scope, rows: _Rows) -> None:
        """They count for their work queue, if that is one of those asked for, and otherwise for their own."""
        (queue,), about, census = scope.queues, scope.dead_letters, self._census
        served = about["work_queues"] if about else []
        owner = self._catalog.find(served[0]) if len(served) == 1 and served[0] in census.queues else queue
        if owner not in self._found:
            self._add_queue(owner, rows, holds_dead_letters=True)
        census.dead_letter_queues[queue.name] = rows.active
        if rows.active:
            found = summarise_jobs(self._database, scope, self._options, self._look)[queue]
            self._add(owner, found, scope)
            if found.excluded["unmapped"]:
                census.queues[owner.name].unmapped.append(queue.name)
                census.queues[owner.name].flushable -= found.excluded["unmapped"]
                if not scope.destination:
                    census.warnings.append(
                        f"Nothing says which queue the dead letters of {queue.name} belong to. To replay them, give "
                        f"the entry `dead_letters: {{{queue.name}: <queue>}}`."
                    )

    def _add(self, owner: Queue, found: Findings, scope: Scope) -> None:
        database, options, survey = self._database, self._options, self._look.by_default
        count, queues = self._census.queues[owner.name], scope.by_number
        self._found[owner].add(found)
        if oldest := found.oldest.get("stuck"):
            end = dropped_at(
                database, scope.table(scope.queues[0] if scope.dead_letters else owner), parse_stamp(oldest)
            )
            count.expires_at = min(filter(None, (count.expires_at, end.timestamp() if end else None)), default=None)
        places = found.samples + [cause["sample"] for cause in found.causes if options.payloads or not survey]
        tables = {number: scope.table(queues[number]) for number in {place["queue"] for place in places}}
        read = read_samples(database, tables, places, Labels(options.error_path, ()), options.payloads and not survey)
        for place in found.samples:
            sample = read[place["queue"], place["msg_id"]]
            if survey:
                count.summary.items.append(as_item(owner, sample, place["label"]))
            elif len(count.own["samples"]) < options.samples:
                hidden = ("error",) if options.payloads else ("error", "message", "headers")
                shown = {name: value for name, value in sample.items() if name not in hidden}
                count.own["samples"].append(
                    {"queue": queues[place["queue"]].name, "attempts": place["attempts"], **shown}
                )
        for cause in found.causes:
            number, msg_id = cause["sample"]["queue"], cause["sample"]["msg_id"]
            if survey and isinstance(count.summary, _SqlSummary):
                count.summary.add_cause(cause, read[number, msg_id] if options.payloads else None)
            else:
                count.own["causes"].append(_shown(cause, queues[number], read[number, msg_id]))

    def _finish_queue(self, queue: Queue, found: Findings, is_known: bool) -> None:
        count, counts, options = self._census.queues[queue.name], found.counts, self._options
        count.dead = count.failed_jobs = count.summary.examined = counts["stuck"]
        count.flushable += counts["stuck"]
        count.replayable = counts["replayable"]
        count.excluded = Counter({**found.excluded, "on_queue": 0, UNKNOWN_OUTCOME: counts["not_asked_for"]})
        count.cautions = {NO_STATUS: "If the workers' log says that these jobs did not run"}
        count.summary.oldest = parse_stamp(found.oldest["stuck"]).timestamp() if "stuck" in found.oldest else None
        self._causes += count.own["causes"]
        count.own.update(
            {name: counts[name] for name in _SHOWN_COUNTS},
            failed_jobs=counts["failed_jobs"] if is_known else None,
            excluded=dict(found.excluded),
            oldest=found.oldest.get("jobs"),
            oldest_failed=found.oldest.get("failed_jobs"),
            oldest_unknown_outcome=found.oldest.get("unknown_outcome"),
            causes=_merged(count.own["causes"]),
            groups=_groups(found.groups, DEFAULT_GROUPS if options.group_by is None else options.group_by),
        )
        self._census.warnings += _warnings(queue, counts)


def _explain_behind(reason: str) -> str:
    return (
        f"The server is a standby that is not known to be current: {reason}. So how many jobs have failed is not "
        "known. Connect to the primary."
    )


def _shown(cause: Cause, queue: Queue, sample: Sample) -> _ShownCause:
    job = {"message_id": sample["message_id"], "actor_name": sample["actor_name"]}
    return _ShownCause(
        id=cause_id(cause["label"]),
        cause=cause["cause"],
        count=cause["count"],
        first=cause["first"],
        last=cause["last"],
        sample={"queue": queue.name, "msg_id": sample["msg_id"], **job, "error": cause["error"]},
    )


def _merged(causes: Iterable[_ShownCause]) -> list[_ShownCause]:
    merged: dict[str, _ShownCause] = {}
    for cause in sorted(causes, key=lambda cause: cause["last"] or ""):
        known, merged[cause["id"]] = merged.get(cause["id"]), cause.copy()
        if known:
            first = min(filter(None, (known["first"], cause["first"])), default=cause["first"])
            merged[cause["id"]].update({"count": known["count"] + cause["count"], "first": first})
    return sorted(merged.values(), key=lambda cause: (-cause["count"], cause["cause"] or ""))[:MOST_GROUPS]


def _groups(groups: Iterable[Group], fields: Iterable[str]) -> list[dict[str, object]]:
    largest = sorted(groups, key=lambda group: -group["count"])[:MOST_GROUPS] if fields else []
    return [
        {
            "key": dict(zip(fields, one["values"])),
            "count": one["count"],
            "oldest": one["oldest"],
            "newest": one["newest"],
        }
        for one in largest
    ]


def _warnings(queue: Queue, counts: Mapping[str, int]) -> Iterable[str]:
    if counts["unknown_outcome"]:
        yield (
            f"{counts['unknown_outcome']} jobs of {queue.name!r} were archived with no status while others got one. "
            "Remoulade does that when a worker does not know the actor, and then the job never ran. Once the workers "
            "know it, replay them with `status: [unknown_outcome]`."
        )
    if counts["before_statuses"]:
        yield (
            f"{counts['before_statuses']} Remoulade jobs of {queue.name!r} have no `status` header, so failed_jobs "
            "cannot count them. Remoulade writes it only with its PostgreSQL state backend."
        )
