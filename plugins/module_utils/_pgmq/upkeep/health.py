"""Whether a partitioned table is in good order, and when its retention will drop the oldest rows."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from ..._common.times import format_time
from ..._postgres.connection import Database
from ..server.queues import Table
from .partitions import Partitions


def partition_health(database: Database, table: Table) -> dict[str, Any] | None:
    """None for a table that is not partitioned."""
    if not table.partitioned_by:
        return None
    partitions = Partitions(database, table)
    settings = partitions.settings()
    key, default = table.partitioned_by, "tableoid = %(default)s::oid"
    in_default, oldest, highest, now = database.row(
        f"SELECT count(*) FILTER (WHERE {default}), min({key}) FILTER (WHERE NOT {default}), max({key}), now() "
        f"FROM {table.sql}",
        {"default": partitions.default_oid or 0},
    )
    dropped = _dropped(database, partitions, oldest)
    position = now if not partitions.by_id else highest
    ready_until = partitions.spans[-1].end if position is None and partitions.spans else partitions.first_gap(position)
    return {
        "by": key,
        "count": len(partitions.spans),
        "default_rows": in_default,
        "ready_until": _shown(ready_until),
        "interval": settings and settings.interval,
        "retention": settings and settings.retention,
        "oldest_dropped_at": _shown(dropped),
        "settings_known": settings is not None,
    }


def dropped_at(database: Database, table: Table, failed_at: datetime) -> datetime | None:
    """When retention may drop a row that failed then. None if it never does, or if that goes by ids."""
    if table.partitioned_by != table.failed_at:
        return None
    end = _dropped(database, Partitions(database, table), failed_at)
    return end if isinstance(end, datetime) else None


def _dropped(database: Database, partitions: Partitions, value: datetime | int | None) -> datetime | int | None:
    """pg_partman drops a partition once its end is a retention behind now, or behind the highest id."""
    settings = partitions.settings()
    end = next((span.end for span in partitions.spans if value is not None and span.holds(value)), None)
    retention = settings and (settings.retained_ids if partitions.by_id else settings.retention)
    if retention is None or end is None:
        return None
    dropped: datetime | int = database.value(
        f"SELECT %(end)s::{partitions.type} + %(retention)s::{partitions.step_type}",
        {"end": end, "retention": retention},
    )
    return dropped


def health_warnings(table: Table, health: Mapping[str, Any] | None) -> list[str]:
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
