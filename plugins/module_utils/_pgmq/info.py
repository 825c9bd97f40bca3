"""pgmq_info: an operator's first questions, answered from one snapshot."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from .._common.errors import RecoveryError
from .._common.times import format_time
from .._postgres.connection import Database
from . import filters
from .health import health_warnings, partition_health
from .jobs import IN_FLIGHT
from .options import open_database, require_at_least
from .queues import Catalog, Queue
from .runs import list_runs
from .scope import Scope, request_of, resolve
from .summary import summarise_jobs

_MOST_SAMPLES = 100
_REREADS_SHOWN = 5


def describe(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    require_at_least(params, 0, "samples", "runs")
    require_at_least(params, 1, "reread_threshold")
    if params["samples"] > _MOST_SAMPLES:
        raise RecoveryError(f"samples is {params['samples']}. Give at most {_MOST_SAMPLES}, and narrow the filters.")
    request = request_of(params)
    with open_database(params) as database:
        with database.transaction():
            catalog = Catalog(database)
        scope = Scope.of(resolve(request, catalog), catalog, cutoff=None)
        if not params["assume_status"]:
            scope.require_statuses(database)
        with database.transaction(snapshot=True):
            result: dict[str, Any] = {"database": _identify(database)}
            queues = {queue: _describe_queue(database, scope, queue, params) for queue in scope.queues}
            for queue, summary in summarise_jobs(database, scope, params).items():
                queues[queue].update(summary)
        result["queues"] = {queue.name: facts for queue, facts in queues.items()}
        result["failed_jobs"] = sum(facts["failed_jobs"] for facts in queues.values())
        result["oldest_failed"] = min(filter(None, (facts["oldest_failed"] for facts in queues.values())), default=None)
        result["warnings"] = [text for queue, facts in queues.items() for text in _warnings(queue, facts)]
        try:
            with database.transaction():
                result["runs"] = list_runs(database, params["runs"])
        except RecoveryError as error:  # The queues matter more than the history.
            result["runs"] = None
            result["warnings"].append(f"Past runs cannot be listed. {error}")
    return result


def _identify(database: Database) -> dict[str, Any]:
    """Copies of a server share its system identifier, so only the start time tells a clone from the original."""
    name, identity, started, replica, version, now = database.row("""
        SELECT datname::text, system_identifier || '-' || oid, pg_postmaster_start_time(), pg_is_in_recovery(),
            current_setting('server_version'), now()
        FROM pg_control_system(), pg_database WHERE datname = current_database()""")
    return {
        "name": name,
        "id": identity,
        "instance": f"{identity}-{started.timestamp():.6f}",
        "replica": replica,
        "version": version,
        "now": format_time(now),
    }


def _describe_queue(database: Database, scope: Scope, queue: Queue, params: Mapping[str, Any]) -> dict[str, Any]:
    parameters = {**scope.parameters, "reads": params["reread_threshold"]}
    active, in_flight, visible, oldest_active, reread = database.row(
        f"""SELECT count(*), count(*) FILTER (WHERE {IN_FLIGHT}), count(*) FILTER (WHERE vt <= statement_timestamp()),
            min(enqueued_at), count(*) FILTER (WHERE read_ct >= %(reads)s)
        FROM {queue.live.sql}""",
        parameters,
    )
    most_read = reread and database.rows(
        f"""SELECT msg_id, read_ct, enqueued_at, left(message ->> 'message_id', 200),
            left(message ->> 'actor_name', 200)
        FROM {queue.live.sql} WHERE read_ct >= %(reads)s ORDER BY read_ct DESC, msg_id LIMIT {_REREADS_SHOWN}""",
        parameters,
    )
    matches = filters.condition(scope.filters, queue.archive)
    total, archived = database.row(
        f"SELECT count(*), count(*) FILTER (WHERE {matches}) FROM {queue.archive.sql}", parameters
    )
    return {
        "kind": "partitioned" if queue.live.partitioned_by else "unlogged" if queue.live.unlogged else "plain",
        "active": active,
        "visible": visible,
        "in_flight": in_flight,
        "delayed": active - visible - in_flight,
        "oldest_active": _time(oldest_active),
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
    if facts["without_status"]:
        warnings.append(
            f"{facts['without_status']} Remoulade jobs of {queue.name!r} have no `status` header, so failed_jobs "
            "cannot count them. Remoulade writes it only with its PostgreSQL state backend."
        )
    return warnings


def _time(moment: datetime | None) -> str | None:
    return format_time(moment) if moment else None
