"""Whether a partitioned table is in good order, and when its retention will drop the oldest rows."""

from __future__ import annotations

from datetime import datetime
from typing import TypedDict

from ..._common.times import format_time
from ..._postgres.connection import Database
from ..server.queues import Table
from .partitions import Partitions


class Health(TypedDict):
    by: str
    count: int
    default_rows: int
    ready_until: str | int | None
    interval: str | None
    retention: str | None
    oldest_dropped_at: str | int | None
    settings_known: bool


def partition_health(database: Database, table: Table) -> Health | None:
    """None for a table that is not partitioned."""
    if not table.partitioned_by:
        return None
    partitions = Partitions(database, table)
    settings = partitions.settings
    key, default = table.partitioned_by, "tableoid = %(default)s::oid"
    in_default, oldest, highest, now = database.row(
        f"SELECT count(*) FILTER (WHERE {default}), min({key}) FILTER (WHERE NOT {default}), max({key}), now() "
        f"FROM {table.sql}",
        {"default": table.default_oid},
    )
    position = now if not partitions.by_id else highest
    ready_until = partitions.spans[-1].end if position is None and partitions.spans else partitions.first_gap(position)
    return {
        "by": key,
        "count": len(partitions.spans),
        "default_rows": in_default,
        "ready_until": _shown(ready_until),
        "interval": settings.interval if settings else None,
        "retention": settings.retention if settings else None,
        "oldest_dropped_at": _shown(partitions.dropped_at(oldest)),
        "settings_known": settings is not None,
    }


def health_warnings(table: Table, health: Health | None) -> list[str]:
    if not health:
        return []
    warnings = []
    if health["default_rows"]:
        warnings.append(
            f"The default partition of {table} holds {health['default_rows']} rows, which makes pg_partman's "
            "maintenance fail for it. Move them with outage.recovery.pgmq_repair."
        )
    if health["by"] == "msg_id" and health["retention"] and not health["retention"].strip().isdigit():
        warnings.append(
            f"{table} is partitioned by msg_id, but its retention is {health['retention']!r}, which makes "
            "pg_partman's maintenance fail. Set a number of ids in pg_partman's part_config."
        )
    return warnings


def _shown(value: datetime | int | None) -> str | int | None:
    return format_time(value) if isinstance(value, datetime) else value
