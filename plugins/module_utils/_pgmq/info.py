"""pgmq_info: an operator's first questions, answered from one snapshot."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from .._common.errors import RecoveryError
from .._common.text import MOST_GROUPS
from .._common.times import format_time
from .._postgres.connection import Database
from .._postgres.standby import why_not_current
from .jobs.exclusions import replay_request
from .jobs.jobs import IN_FLIGHT
from .jobs.scope import ARCHIVE, Scope, resolve
from .jobs.summary import summarise_jobs
from .options import info_options, open_database, require_at_least, stalled_after
from .server.queues import Catalog, Queue
from .server.traits import traits_of
from .storage.runs import list_runs
from .upkeep.health import health_warnings, partition_health
from .upkeep.problems import find_problems, unchecked_warnings

_MOST_SAMPLES = 100
_REREADS_SHOWN = 5


def describe(params: dict[str, Any], check_mode: bool, known_current: bool = False) -> dict[str, Any]:
    """An option that `params` lacks has its default. `known_current` spares a standby a second proof."""
    params = {**{name: spec.get("default") for name, spec in info_options().items()}, **params}
    require_at_least(params, 0, "samples", "runs")
    require_at_least(params, 1, "reread_threshold")
    if params["samples"] > _MOST_SAMPLES:
        raise RecoveryError(f"samples is {params['samples']}. Give at most {_MOST_SAMPLES}, and narrow the filters.")
    request, patience = replay_request(params), stalled_after(params["stalled_after"])
    with open_database(params) as database:
        behind = None if known_current else why_not_current(database)
        with database.transaction():
            catalog = Catalog(database)
            scope = Scope.of(resolve(request, catalog, database), catalog, cutoff=None)
        if not params["assume_status"]:
            scope.require_statuses(database)
        with database.transaction(snapshot=True):
            scope = replace(scope, statuses_since=scope.statuses_since or scope.find_statuses_since(database))
            result: dict[str, Any] = {"database": {**_identify(database), "behind": behind}}
            reads = params["reread_threshold"]
            queues = {queue: _describe_queue(database, scope, queue, reads, patience) for queue in scope.queues}
            for queue, summary in summarise_jobs(database, scope, params).items():
                facts = queues[queue]
                facts.update(summary)
                if behind or (facts["without_status"] and not facts["has_statuses"] and not params["assume_status"]):
                    facts["failed_jobs"] = None
        with database.transaction():
            result["problems"] = find_problems(database, catalog, scope.queues)
            unchecked = unchecked_warnings(database, scope.queues)
        result["queue_names"] = [queue.name for queue in catalog.queues]
        result["queues"] = {queue.name: facts for queue, facts in queues.items()}
        result.update(_totals(list(queues.values())))
        result["warnings"] = [text for queue, facts in queues.items() for text in _warnings(queue, facts)] + unchecked
        if behind:
            result["failed_jobs"] = None
            result["warnings"].insert(0, explain_behind(behind))
        try:
            with database.transaction():
                result["runs"] = list_runs(database, params["runs"])
        except RecoveryError as error:  # The queues matter more than the history.
            result["runs"] = None
            result["warnings"].append(f"Past runs cannot be listed. {error}")
    return result


def explain_behind(reason: str) -> str:
    return (
        f"The server is a standby that is not known to be current: {reason}. So how many jobs have failed is not "
        "known. Connect to the primary."
    )


def _identify(database: Database) -> dict[str, Any]:
    """Copies of a server share its system identifier, so only the start time tells a clone from the original.

    Managed servers often withhold pg_control_system(). `instance` does without it, so that all roles agree on that.
    """
    name, oid, started, replica, version, now, may_ask = database.row("""
        SELECT datname::text, oid::bigint, pg_postmaster_start_time(), pg_is_in_recovery(),
            current_setting('server_version'), now(), has_function_privilege('pg_control_system()', 'EXECUTE')
        FROM pg_database WHERE datname = current_database()""")
    return {
        "name": name,
        "id": f"{database.value('SELECT system_identifier FROM pg_control_system()')}-{oid}" if may_ask else None,
        "instance": f"{oid}-{started.timestamp():.6f}",
        "replica": replica,
        "version": version,
        "now": format_time(now),
    }


def _totals(queues: list[dict[str, Any]]) -> dict[str, Any]:
    failed = [facts["failed_jobs"] for facts in queues]
    return {
        "failed_jobs": None if None in failed else sum(failed),
        **{name: sum(facts[name] for facts in queues) for name in ("unknown_outcome", "replayable")},
        "excluded": dict(sum((Counter(facts["excluded"]) for facts in queues), Counter())),
        "oldest_failed": min(filter(None, (facts["oldest_failed"] for facts in queues)), default=None),
        "causes": _merged_causes(cause for facts in queues for cause in facts["causes"]),
    }


def _merged_causes(causes: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    merged: dict[str | None, dict[str, Any]] = {}
    for cause in sorted(causes, key=lambda cause: cause["last"]):
        known = merged.get(cause["cause"], {**cause, "count": 0})
        count, first = known["count"] + cause["count"], min(known["first"], cause["first"])
        merged[cause["cause"]] = {**cause, "count": count, "first": first}
    return sorted(merged.values(), key=lambda cause: (-cause["count"], cause["cause"] or ""))[:MOST_GROUPS]


def _describe_queue(
    database: Database, scope: Scope, queue: Queue, reads: int, patience: float | None
) -> dict[str, Any]:
    parameters = {**scope.parameters, "reads": reads, "patience": patience}
    long_ago = "statement_timestamp() - make_interval(secs => %(patience)s::float8)"  # Null without a limit.
    poisoned = f"read_ct >= %(reads)s AND enqueued_at < {long_ago}"
    active, in_flight, visible, oldest_active, reread, poison, stalled = database.row(
        f"""SELECT count(*), count(*) FILTER (WHERE {IN_FLIGHT}), count(*) FILTER (WHERE vt <= statement_timestamp()),
            min(enqueued_at), count(*) FILTER (WHERE read_ct >= %(reads)s), count(*) FILTER (WHERE {poisoned}),
            count(*) FILTER (WHERE vt < {long_ago} AND NOT ({poisoned}))
        FROM {queue.live.sql}""",
        parameters,
    )
    most_read = reread and database.rows(
        f"""SELECT msg_id, read_ct, enqueued_at, left(message ->> 'message_id', 200),
            left(message ->> 'actor_name', 200)
        FROM {queue.live.sql} WHERE read_ct >= %(reads)s ORDER BY read_ct DESC, msg_id LIMIT {_REREADS_SHOWN}""",
        parameters,
    )
    scans = [
        f"SELECT {scope.matches(table) if scope.source == ARCHIVE else 'false'} AS matches FROM {table.sql}"
        for table in queue.archives
    ]
    total, archived = database.row(
        f"SELECT count(*), count(*) FILTER (WHERE matches) FROM ({' UNION ALL '.join(scans)}) archived", parameters
    )
    return {
        "kind": "partitioned" if queue.live.partitioned_by else "unlogged" if queue.live.unlogged else "plain",
        **traits_of(database, queue)._asdict(),
        "active": active,
        "visible": visible,
        "in_flight": in_flight,
        "delayed": active - visible - in_flight,
        "oldest_active": _time(oldest_active),
        "stalled": stalled,
        "poison": poison,
        "reread": reread,
        "most_read": [
            {"msg_id": msg_id, "read_ct": reads, "enqueued_at": _time(enqueued), "message_id": job, "actor_name": actor}
            for msg_id, reads, enqueued, job, actor in most_read or []
        ],
        "archived": archived,
        "archived_total": total,
        "partitions": {
            "active": partition_health(database, queue.live),
            "archive": partition_health(database, queue.archive),
        },
    }


def _warnings(queue: Queue, facts: Mapping[str, Any]) -> list[str]:
    warnings = health_warnings(queue.live, facts["partitions"]["active"])
    warnings += health_warnings(queue.archive, facts["partitions"]["archive"])
    if facts["unknown_outcome"]:
        warnings.append(
            f"{facts['unknown_outcome']} jobs of {queue.name!r} were archived with no status while other jobs got one. "
            "Remoulade does that when a worker does not know the actor, and then the job never ran. Once the workers "
            "know it, replay them with `status: [unknown_outcome]`."
        )
    if facts["before_statuses"]:
        warnings.append(
            f"{facts['before_statuses']} Remoulade jobs of {queue.name!r} have no `status` header, so failed_jobs "
            "cannot count them. Remoulade writes it only with its PostgreSQL state backend."
        )
    return warnings


def _time(moment: datetime | None) -> str | None:
    return format_time(moment) if moment else None
