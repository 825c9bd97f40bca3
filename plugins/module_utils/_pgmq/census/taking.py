"""pgmq_info and the survey: an operator's first questions, answered from one snapshot."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from ..._common.errors import RecoveryError
from ..._common.text import MOST_GROUPS
from ..._common.times import format_time, parse_stamp
from ..._postgres.connection import Database
from ..._postgres.standby import why_not_current
from ..._queues.census import Census, PastRun, Problem, QueueCount, SurveyRequest
from ..jobs.filters import UNKNOWN_OUTCOME
from ..jobs.labels import NO_STATUS, Labels
from ..jobs.request import resolve
from ..jobs.scope import Scope
from ..jobs.statuses import explain_no_statuses, require_statuses, statuses_since
from ..options import ARCHIVE, PgmqInfo
from ..server.dead_letters import is_dead_letter_queue
from ..server.queues import Catalog, Queue
from ..server.scans import MANY
from ..storage.runs import latest_runs, runs_with_a_backup
from ..upkeep.health import health_warnings, partition_health
from ..upkeep.ids import InUse
from ..upkeep.partitions import Partitions
from ..upkeep.problems import find_problems, unchecked_warnings
from .causes import ShownCause, SqlSummary, merged_causes, shown_cause
from .rows import RowCounts, count_rows, describe_rows
from .samples import as_item, read_samples
from .summary import DEFAULT_GROUPS, Findings, Group, summarise_jobs

_SHOWN_COUNTS = ("jobs", "on_queue", "without_status", "before_statuses", "unknown_outcome")


def take_census(database: Database, options: PgmqInfo, look: SurveyRequest) -> Census:
    behind = why_not_current(database)
    if behind and look.by_default:
        raise RecoveryError(_explain_behind(behind))
    with database.transaction():
        catalog = Catalog(database)
        resolved = resolve(options, catalog, database, count_found=look.by_default, all_queues=look.all_queues)
    scope = Scope.of(resolved, catalog, cutoff=None)
    with database.transaction(snapshot=True):
        taker = _CensusTaker(database, catalog, options, look)
        census = taker.count(scope, scope.of_dead_letters(resolved, catalog), behind)
    in_use = {queue: InUse(rows.highest_id, bool(rows.active)) for queue, rows in taker.rows.items()}
    with database.transaction():
        census.problems += find_problems(database, catalog, in_use)
    census.warnings += unchecked_warnings(in_use)
    census.own.update(queue_names=[queue.name for queue in catalog.queues], runs=None)
    try:
        with database.transaction():
            runs = latest_runs(database, options.runs)
            census.backups = dict.fromkeys(runs_with_a_backup(database, look.backup))
    except RecoveryError as error:  # The queues matter more than the history.
        census.warnings.append(f"Past runs cannot be listed. {error}")
    else:
        census.own["runs"] = [run.as_result(user) for run, user in runs]
        names = {queue.name for queue in in_use}
        census.runs = [
            PastRun(run.id or "", run.kind, format_time(run.cutoff), run.operator, run.reason or "")
            for run, user in runs
            if names.intersection(run.resolved["queues"] or ())
        ]
    return census


class _CensusTaker:
    """Inside a snapshot."""

    def __init__(self, database: Database, catalog: Catalog, options: PgmqInfo, look: SurveyRequest) -> None:
        self._database, self._catalog, self._options, self._look = database, catalog, options, look
        self._census = Census(is_instance_unique=True)
        self.rows: dict[Queue, RowCounts] = {}
        self._found: dict[Queue, Findings] = {}
        self._causes: list[ShownCause] = []

    def count(self, scope: Scope, dead_letters: list[Scope], behind: str | None) -> Census:
        database, census, survey = self._database, self._census, self._look.by_default
        self._identify(behind)
        scope = scope.searched_once(database)
        holding = {one.queues[0] for one in dead_letters}
        queues = list(dict.fromkeys([*scope.queues, *(one.queues[0] for one in dead_letters)]))
        # A survey does not show how many archive rows pass the filters, so it counts them only where that saves time.
        judges = scope.source == ARCHIVE and (not survey or len(queues) > MANY)
        rows = self.rows = count_rows(
            database, scope, queues, self._options, None if judges else scope.source == ARCHIVE
        )
        doubtful = [
            one
            for one in scope.queues
            if scope.source != ARCHIVE or (rows[one].archived_total and not rows[one].with_status)
        ]
        require_statuses(database, replace(scope, queues=doubtful), self._options)
        for queue in scope.queues:
            self._add_queue(queue, rows[queue], queue in holding)
        if scope.source == ARCHIVE:  # A queue without rows has no jobs, and no attempts of others' jobs.
            idle = {queue for queue, found in rows.items() if not (found.active or found.archived_total)}
            queues, related = ([one for one in some if one not in idle] for some in (scope.queues, scope.related))
            if set(queues) == set(related):  # Then each job counts for the queue of the attempt that passes.
                queues = [one for one in queues if rows[one].archived or rows[one].lacks_statuses]
            scope = replace(scope, queues=queues, related=related)
        if any(found.lacks_statuses for found in rows.values()) or not rows.keys() >= set(scope.related):
            scope = replace(scope, statuses_since=statuses_since(database, scope))
        for queue, found in summarise_jobs(database, scope, self._options, self._look).items():
            self._add(queue, found, scope)
        for one in dead_letters:
            self._add_dead_letters(one, rows[one.queues[0]])
        blind = [
            queue
            for queue, found in self._found.items()
            if found.counts["without_status"] and not rows[queue].with_status and not self._options.assume_status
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
            causes=merged_causes(self._causes),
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

    def _add_queue(self, queue: Queue, rows: RowCounts, holds_dead_letters: bool) -> None:
        database, census = self._database, self._census
        self._found[queue] = Findings()
        count = census.queues[queue.name] = QueueCount(SqlSummary(self._options, queue.name))
        if not (holds_dead_letters or is_dead_letter_queue(queue.name)):  # No worker is meant to read those.
            count.active, count.delayed = rows.visible + rows.in_flight, rows.active - rows.visible - rows.in_flight
            count.stalled, count.poison = rows.stalled, rows.poison
            count.oldest_waiting = rows.oldest_active.timestamp() if rows.oldest_active else None
        health = {table: partition_health(database, table) for table in (queue.live, queue.archive)}
        census.warnings += [text for table, found in health.items() for text in health_warnings(table, found)]
        count.own = {
            **describe_rows(database, queue, rows, self._options.reread_threshold),
            "partitions": {"active": health[queue.live], "archive": health[queue.archive]},
            "causes": [],
            "samples": [],
        }

    def _add_dead_letters(self, scope: Scope, rows: RowCounts) -> None:
        """They count for their work queue, if that is one of those asked for, and otherwise for their own."""
        (queue,), about, census = scope.queues, scope.dead_letters, self._census
        served = about["work_queues"] if about else []
        owner = self._catalog.find(served[0]) if len(served) == 1 and served[0] in census.queues else queue
        if owner not in self._found:
            self._add_queue(owner, rows, holds_dead_letters=True)
        census.dead_letter_queues[queue.name] = rows.active
        if about and not about["taken"] and owner != queue:
            census.found_queues[queue.name] = [owner.name]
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
        table = scope.table(scope.queues[0] if scope.dead_letters else owner)
        if "stuck" in found.oldest and table.partitioned_by == table.failed_at:  # A retention by ids tells no time.
            end = Partitions(database, table).dropped_at(parse_stamp(found.oldest["stuck"]))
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
            if survey and isinstance(count.summary, SqlSummary):
                count.summary.add_cause(cause, read[number, msg_id] if options.payloads else None)
            else:
                count.own["causes"].append(shown_cause(cause, queues[number], read[number, msg_id]))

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
            causes=merged_causes(count.own["causes"]),
            groups=_groups(found.groups, DEFAULT_GROUPS if options.group_by is None else options.group_by),
        )
        self._census.warnings += _warnings(queue, counts)


def _explain_behind(reason: str) -> str:
    return (
        f"The server is a standby that is not known to be current: {reason}. So how many jobs have failed is not "
        "known. Connect to the primary."
    )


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
