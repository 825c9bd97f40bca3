"""The rows of each queue's tables, whichever jobs they belong to. All of it is inside a snapshot."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from ..._common.times import format_time
from ..._postgres.connection import Database
from ..._queues.options import seconds_of
from ..jobs import remoulade
from ..jobs.jobs import IN_FLIGHT
from ..jobs.scope import Scope
from ..jobs.statuses import of_remoulade
from ..options import PgmqInfo
from ..server.queues import Queue, Table
from ..server.scans import aggregates

_REREADS_SHOWN = 5
_LONG_AGO = "statement_timestamp() - make_interval(secs => %(patience)s::float8)"  # Null without a limit.
_POISON = f"read_ct >= %(reads)s AND enqueued_at < {_LONG_AGO}"
# The first page mostly tells, which spares reading every payload.
_STARTS_WITH_JOB = f"bool_or({remoulade.IS_JOB}) FILTER (WHERE place < '(1,0)')"
_LIVE_COUNTS = f"""count(*), count(*) FILTER (WHERE {IN_FLIGHT}), count(*) FILTER (WHERE vt <= statement_timestamp()),
    min(enqueued_at), count(*) FILTER (WHERE read_ct >= %(reads)s), count(*) FILTER (WHERE {_POISON}),
    count(*) FILTER (WHERE vt < {_LONG_AGO} AND NOT ({_POISON}))"""


class RowCounts(NamedTuple):
    """pgmq_info shows them under these names."""

    remoulade: bool
    highest_id: int  # Not shown.
    archived_total: int
    archived: int
    with_status: int  # Of the archived ones. Only whether there are any is shown.
    active: int = 0  # From here on, in the order of `_LIVE_COUNTS`.
    in_flight: int = 0
    visible: int = 0
    oldest_active: datetime | None = None
    reread: int = 0
    poison: int = 0
    stalled: int = 0

    @property
    def lacks_statuses(self) -> bool:
        return self.with_status < self.archived_total


def count_rows(
    database: Database, scope: Scope, queues: list[Queue], options: PgmqInfo, archived: bool | None
) -> dict[Queue, RowCounts]:
    """`archived` says whether every archived row counts as passing the filters, or none. With None they are judged."""

    def columns(table: Table) -> str:
        passes = scope.matches(table) if archived is None else archived
        of_archive = f"count(*), count(*) FILTER (WHERE {passes}), count({table.status})"
        return f"{_STARTS_WITH_JOB}, max(msg_id), {of_archive if table.is_archive else _LIVE_COUNTS}"

    own = {"reads": options.reread_threshold, "patience": seconds_of(options.stalled_after, "stalled_after")}
    tables = [table for queue in queues for table in (queue.live, *queue.archives)]
    found = aggregates(database, tables, columns, lambda table: "true", {**scope.parameters, **own})
    counts = {}
    for queue in queues:
        is_job, highest, *live = found.get(queue.live, (False, 0))
        archives = [found.get(table, (False, 0, 0, 0, 0)) for table in queue.archives]
        are_jobs, ids, totals, passing, with_status = zip(*archives)
        counts[queue] = RowCounts(
            any((is_job, *are_jobs)), max(highest, *ids), sum(totals), sum(passing), sum(with_status), *live
        )
    undecided = [one for one, rows in counts.items() if (rows.active or rows.archived_total) and not rows.remoulade]
    counts.update({queue: counts[queue]._replace(remoulade=True) for queue in of_remoulade(database, undecided)})
    return counts


def describe_rows(database: Database, queue: Queue, rows: RowCounts, reread_threshold: int) -> dict[str, object]:
    """For the result of pgmq_info."""
    statement = f"""SELECT msg_id, read_ct, enqueued_at, left({remoulade.ID}, 200), left({remoulade.NAME}, 200)
        FROM {queue.live.sql} WHERE read_ct >= %(reads)s ORDER BY read_ct DESC, msg_id LIMIT {_REREADS_SHOWN}"""
    most_read = database.rows(statement, {"reads": reread_threshold}) if rows.reread else []
    return {
        **{name: value for name, value in rows._asdict().items() if name not in ("highest_id", "with_status")},
        "has_statuses": bool(rows.with_status),
        "kind": "partitioned" if queue.live.partitioned_by else "unlogged" if queue.live.unlogged else "plain",
        "delayed": rows.active - rows.visible - rows.in_flight,
        "held": rows.in_flight,
        "oldest_active": rows.oldest_active and format_time(rows.oldest_active),
        "most_read": [
            {"msg_id": msg_id, "read_ct": reads, "enqueued_at": format_time(at), "message_id": job, "actor_name": actor}
            for msg_id, reads, at, job, actor in most_read
        ],
    }
