"""Read how a table is partitioned, and have pg_partman add partitions to it.

pg_partman's run_maintenance is never called: it also drops the partitions that are past their retention.
"""

from __future__ import annotations

import time
from functools import cached_property
from typing import Any, NamedTuple

from ..._common.errors import RecoveryError
from ..._postgres.connection import Database, Row, identifier
from ..._postgres.errors import LOCK_NOT_AVAILABLE, DatabaseError
from ..server.queues import Table

# Adding a partition locks the default one, and workers wait behind that request. So it asks briefly, and often.
_LOCK_REQUEST = 0.2

_BOUNDS = """
SELECT CASE WHEN bound = 'DEFAULT' THEN c.oid::regclass::text END,
    CASE WHEN ends[1] = 'MINVALUE' THEN NULL ELSE ends[1]::{type} END,
    CASE WHEN ends[2] = 'MAXVALUE' THEN NULL ELSE ends[2]::{type} END
FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid, pg_get_expr(c.relpartbound, c.oid) bound,
    regexp_match(bound, 'FROM [(]''?(.+?)''?[)] TO [(]''?([^'']+)''?[)]$') ends
WHERE i.inhparent = %(oid)s::oid ORDER BY 2 NULLS FIRST
"""


class Span(NamedTuple):
    """A partition's range of ids or times, with `end` outside it. None is no bound."""

    start: Any
    end: Any

    def holds(self, value: Any) -> bool:
        return (self.start is None or self.start <= value) and (self.end is None or value < self.end)


class Settings(NamedTuple):
    schema: str
    major_version: int
    interval: str
    retention: str | None


class Partitions:
    """The partitions of one partitioned table. Made inside a transaction."""

    def __init__(self, database: Database, table: Table) -> None:
        self.table = table
        self.by_id = table.partitioned_by == "msg_id"
        self.type, self.step_type = ("bigint", "bigint") if self.by_id else ("timestamptz", "interval")
        self._database = database
        self.refresh()

    def refresh(self) -> None:
        rows = self._database.rows(_BOUNDS.format(type=self.type), {"oid": self.table.oid})
        self.default_sql = next((default.replace("%", "%%") for default, start, end in rows if default), "")
        self.spans = [Span(start, end) for default, start, end in rows if not default]

    def default_rows(self) -> int:
        """Rights on a table say nothing of its partitions. Going through it works too, but reads them all."""
        if not self.table.default_oid:
            return 0
        default = {"default": self.table.default_oid}
        direct = self._database.value("SELECT has_table_privilege(%(default)s::oid, 'SELECT')", default)
        rows = self.default_sql if direct else f"{self.table.sql} WHERE tableoid = %(default)s::oid"
        return int(self._database.value(f"SELECT count(*) FROM {rows}", default))

    def first_gap(self, value: Any) -> Any:
        """The lowest value from `value` on that no partition holds. None if there is none."""
        for span in self.spans:
            if value is not None and span.holds(value):
                value = span.end
        return value

    def covers(self, low: Any, high: Any) -> bool:
        gap = self.first_gap(low)
        return gap is None or gap > high

    @cached_property
    def settings(self) -> Settings | None:
        """None if pg_partman does not manage the table, or this role may not read its settings."""
        if not self._partman or self.settings_are_hidden:
            return None
        schema, version, dummy = self._partman[0]
        rows = self._database.rows(
            f"SELECT partition_interval::text, retention FROM {identifier(schema)}.part_config "
            "WHERE parent_table = %(table)s",
            {"table": str(self.table)},
        )
        return Settings(schema, version, *rows[0]) if rows else None

    @property
    def settings_are_hidden(self) -> bool:
        return any(not readable for schema, version, readable in self._partman)

    @property
    def retention(self) -> int | str | None:
        """A number of ids, or a span of time. PGMQ also accepts a span beside ids, and there it means nothing."""
        text = self.settings.retention if self.settings else None
        try:
            return int(text or "") if self.by_id else text
        except ValueError:
            return None

    def dropped_at(self, value: Any) -> Any:
        """pg_partman drops the partition of `value` once its end is a retention behind now, or the highest id."""
        end = next((span.end for span in self.spans if value is not None and span.holds(value)), None)
        if end is None or self.retention is None:
            return None
        statement = f"SELECT %(end)s::{self.type} + %(kept)s::{self.step_type}"
        return self._database.value(statement, {"end": end, "kept": self.retention})

    def retained_from(self, highest_to_come: int | None = None) -> Any:
        """The start of the oldest partition that pg_partman's next maintenance keeps. None if it keeps all."""
        settings, retention = self.settings, self.retention
        if not settings or retention is None:
            return None
        newest = f"greatest((SELECT max(msg_id) FROM {self.table.sql}), %(id)s::bigint)" if self.by_id else "now()"
        edge = self._database.value(
            f"SELECT {newest} - %(kept)s::{self.step_type}", {"kept": retention, "id": highest_to_come}
        )
        if edge is None:
            return None
        oldest = [span for span in self.spans if span.holds(edge)] or self.missing(edge, edge, settings)
        return oldest[0].start if oldest else None

    def extend(self, low: Any, high: Any) -> None:
        """Outside a transaction: see to it that partitions hold `low` to `high`, or raise with the reason."""
        give_up = time.monotonic() + self._database.lock_timeout
        while True:
            try:
                with self._database.transaction(write=True):
                    self._database.set_lock_timeout(_LOCK_REQUEST)
                    reason = self._create_missing(low, high)
                break
            except DatabaseError as error:
                if self._database.closed:
                    raise
                reason = error.reason
                # pg_partman raises some errors again under a SQLSTATE of its own.
                locked = error.sqlstate == LOCK_NOT_AVAILABLE or "lock timeout" in reason
                if not locked or time.monotonic() > give_up:
                    break
                time.sleep(_LOCK_REQUEST)
        with self._database.transaction():
            self.refresh()
        if not self.covers(low, high):
            raise RecoveryError(
                f"{self.table} has no partition for {self.table.partitioned_by} {self.first_gap(low)}, and rows in "
                f"its default partition would break pg_partman's maintenance. pg_partman could not add one: {reason}. "
                "Run this as the table's owner, or have the owner add partitions with pg_partman. If the default "
                "partition holds rows already, first move them with outage.recovery.pgmq_repair."
            )

    def missing(self, low: Any, high: Any, settings: Settings) -> list[Span]:
        """The partitions that `low` to `high` lack. It steps from those that exist, so that new ones line up."""
        anchors = [span.start for span in self.spans if span.start is not None]
        if not anchors:
            return []
        step = f"%(step)s::{self.step_type}"
        bounds = self._database.rows(
            f"""SELECT start, start + {step} FROM (
                SELECT generate_series(%(anchor)s::{self.type}, %(high)s::{self.type}, {step})
                UNION SELECT generate_series(%(anchor)s::{self.type}, %(low)s::{self.type} - {step}, -{step})
            ) steps (start) WHERE start + {step} > %(low)s AND start <= %(high)s ORDER BY 1""",
            {
                "anchor": max((anchor for anchor in anchors if anchor <= low), default=anchors[0]),
                "step": settings.interval,
                "low": low,
                "high": high,
            },
        )
        return [Span(start, end) for start, end in bounds if not any(span.holds(start) for span in self.spans)]

    def create(self, spans: list[Span], settings: Settings) -> None:
        """Inside a writing transaction."""
        function = f"{identifier(settings.schema)}.create_partition_{'id' if self.by_id else 'time'}"
        no_analyze = ", p_analyze := false" if settings.major_version < 5 else ""
        self._database.execute(
            f"SELECT {function}(%(table)s::text, %(starts)s::{self.type}[]{no_analyze})",
            {"table": str(self.table), "starts": [span.start for span in spans]},
        )

    @cached_property
    def _partman(self) -> list[Row]:
        """If it is installed: its schema, its major version, and whether this role may read its settings."""
        return self._database.rows("""
            SELECT n.nspname::text, split_part(e.extversion, '.', 1)::int,
                has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
            FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace
            LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'part_config'
            WHERE e.extname = 'pg_partman'""")

    def _create_missing(self, low: Any, high: Any) -> str:
        """Returns why that may not do."""
        self.refresh()
        settings = self.settings
        if not settings or not self.spans:
            return "it does not manage this table, or this role may not read its part_config"
        if missing := self.missing(low, high, settings):
            self.create(missing, settings)
        return "it made no partition for that range"
