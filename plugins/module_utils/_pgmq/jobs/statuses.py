"""Whether the header `status` tells failures from successes, and since when. All of it is inside a transaction."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from ..._common.errors import RecoveryError
from ..._common.text import some
from ..._common.times import parse_stamp
from ..._postgres.connection import Database
from ..options import ARCHIVE, QUEUE, Selecting
from ..server.queues import Catalog, Queue, Table
from ..server.scans import aggregates, any_rare_row, queues_with
from .filters import UNKNOWN_OUTCOME, narrows
from .remoulade import IS_JOB
from .request import Resolved, means_failures, resolve
from .scope import Scope
from .tracking import first_failed_at

_TAKEN_UP = "greatest(enqueued_at, archived_at - interval '5 minutes')"


def has_succeeded(archive: Table) -> str:
    return f"lower({archive.status}) IN ('success', 'succeeded')"


def has_failed(archive: Table) -> str:
    return f"(coalesce({archive.status}, '') IN ('Failure', 'Skipped', 'Canceled'))"


def has_status(table: Table) -> str:
    return f"{table.status} IS NOT NULL"


def of_remoulade(database: Database, queues: Iterable[Queue]) -> list[Queue]:
    return queues_with(database, {queue: [queue.live, *queue.archives] for queue in queues}, lambda table: IS_JOB)


def resolve_with_statuses(options: Selecting, catalog: Catalog, database: Database) -> Resolved:
    resolved = resolve(options, catalog, database)
    if UNKNOWN_OUTCOME in resolved["filters"].get("status", ()):
        resolved["statuses_since"] = statuses_since(database, Scope.of(resolved, catalog, None))
    return resolved


def statuses_since(database: Database, scope: Scope) -> dict[str, str]:
    """When each queue's workers began to write statuses, for those with a sign that they do.

    A job counts from when it was taken up, a few minutes before its end at most. A replay removes the oldest
    failures, so what a tracked job remembers of them counts too, also while it waits on the queue.
    """
    queues, found = scope.related if scope.source == ARCHIVE else [], {}
    firsts = aggregates(
        database,
        [table for queue in queues for table in (queue.live, *queue.archives)],
        lambda table: f"min({_TAKEN_UP if table.is_archive else 'NULL'}), min({first_failed_at(table.headers)})",
        lambda table: has_status(table) if table.is_archive else IS_JOB,
    )
    for queue in queues:
        rows = [firsts[table] for table in (queue.live, *queue.archives) if table in firsts]
        if times := [taken_up for taken_up, remembered in rows if taken_up]:
            for dummy, remembered in rows:
                with suppress(ValueError):  # Anyone can write a header.
                    times.append(parse_stamp(remembered or ""))
            found[queue.name] = min(times).isoformat()
    return found


def passes_over_unknown_outcomes(database: Database, scope: Scope) -> bool:
    """Whether the archives have rows of unknown outcome that the status filter does not ask for."""
    if UNKNOWN_OUTCOME in scope.filters.get("status", [UNKNOWN_OUTCOME]) and "cause_ids" not in scope.filters:
        return False
    tables = [queue.archive for queue in scope.sources if "headers" in queue.archive.columns]
    if not any_rare_row(database, tables, lambda table: f"{table.status} IS NULL AND {IS_JOB}"):
        return False
    dated = replace(scope, statuses_since=statuses_since(database, scope))
    return bool(
        queues_with(database, {one: [one.archive] for one in scope.sources}, dated.unknown_outcome, dated.parameters)
    )


def explain_no_statuses(queues: list[Queue]) -> str:
    return (
        f"The archive of {some([queue.name for queue in queues])} has Remoulade's jobs, and none has a `status` "
        "header, so failed jobs cannot be told from the others. Remoulade writes it only with its PostgreSQL state "
        "backend. To judge only the live queues and the dead letters, add `assume_status: true`."
    )


def require_statuses(database: Database, scope: Scope, options: Selecting) -> None:
    """Refuse a status filter that cannot match, because "0 matched" would read as "nothing failed"."""
    if options.assume_status or not (options.status or means_failures(options)):
        return
    queues = _without_statuses(database, scope)
    if not options.status:  # Then an archive of other messages simply has no failed jobs.
        if blind := of_remoulade(database, queues):
            raise RecoveryError(explain_no_statuses(blind))
    elif queues and scope.source == QUEUE:
        raise RecoveryError(
            f"No message on the queue {queues[0].name!r} has a `status` header, so a status filter selects "
            "nothing. Leave it out with `source: queue`, or pass `assume_status: true` to skip this check."
        )
    elif queues:
        raise RecoveryError(
            f"No message in the archive of {queues[0].name!r} has a `status` header, so a status filter cannot "
            "tell what failed. Remoulade writes it only with its PostgreSQL state backend (MessageState with "
            "PostgresBackend), which seems to be missing. Other applications keep their failures on the queue "
            "or on a dead-letter queue: select those with `source: queue` and no `status`. Or select by other "
            "filters, or pass `assume_status: true` to skip this check."
        )


def require_sign_of_failure(database: Database, scope: Scope) -> None:
    """Refuse to take all of an archive in which a failure looks like a success."""
    if scope.source == ARCHIVE and not narrows(scope.filters) and (queues := _without_statuses(database, scope)):
        raise RecoveryError(
            f"No message in the archive of {queues[0].name!r} has a `status` header, so the task cannot tell what "
            "failed, and would run the successes again. Nothing was replayed. Failures that are on a queue or a "
            "dead-letter queue need `source: queue`. To replay from the archive, select the jobs with a filter "
            "such as `archived_after`, or pass `include_successes: true`."
        )


def _without_statuses(database: Database, scope: Scope) -> list[Queue]:
    """Those that have messages for the filters to judge, and none with a status."""
    tables = {queue: [queue.live] if scope.source == QUEUE else queue.archives for queue in scope.queues}
    for queue in queues_with(database, tables, has_status):
        del tables[queue]
    return queues_with(database, tables, lambda table: "true")
