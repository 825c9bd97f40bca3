"""Asking one question of many tables, inside a transaction. To plan a scan takes longer than to read a small table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from ..._postgres.connection import Database, Params, Row
from .queues import COLUMNS, Queue, Table

Sql = Callable[[Table], str]
MANY = 20  # For more queues or tables than this, it pays to find out first which of them need not be read.
_LONGEST_UNION = 25  # The time to plan a union grows with the square of its length.
# Rows can be in partitions and child tables, and a standby lacks an unlogged table's. A refusal is left to the scan.
_EMPTY = """
SELECT oid::bigint, CASE
    WHEN relkind = 'r' AND NOT relhassubclass AND NOT (relpersistence = 'u' AND pg_is_in_recovery())
        AND has_table_privilege(oid, 'SELECT') AND NOT row_security_active(oid) THEN pg_relation_size(oid) = 0 END
FROM pg_class WHERE oid = ANY(%(oids)s::oid[])"""


def union(scans: Iterable[str]) -> str:
    """A long one is planned in parts."""
    parts = short_unions(list(scans))
    return parts[0] if len(parts) == 1 else " UNION ALL ".join(f"({part} OFFSET 0)" for part in parts)


def rows_of_all(database: Database, queries: list[str], parameters: Params | None = None) -> list[Row]:
    """Of queries that give the same columns, in few round trips and in no order."""
    return [row for part in short_unions(queries) for row in database.rows(part, parameters)]


def possibly_filled(database: Database, tables: Iterable[Table]) -> list[Table]:
    """Of many tables, it leaves out those whose file is empty."""
    tables = list(tables)
    if len(tables) <= MANY:
        return tables
    empty = {oid for oid, is_empty in database.rows(_EMPTY, {"oids": [table.oid for table in tables]}) if is_empty}
    return [table for table in tables if table.oid not in empty]


def queues_with(
    database: Database, tables: Mapping[Queue, list[Table]], condition: Sql, parameters: Params | None = None
) -> list[Queue]:
    """Those that have such a row in one of their tables. Each scan ends at the first."""
    asked = possibly_filled(database, (table for some in tables.values() for table in some))
    scans = [f"SELECT {one.oid}::bigint WHERE EXISTS (SELECT FROM {one.sql} WHERE {condition(one)})" for one in asked]
    found = {oid for (oid,) in rows_of_all(database, scans, parameters)}
    return [queue for queue, some in tables.items() if any(table.oid in found for table in some)]


def any_row(database: Database, table: Table, condition: str = "true") -> bool:
    return bool(database.value(f"SELECT EXISTS (SELECT FROM {table.sql} WHERE {condition})"))


def aggregates(
    database: Database, tables: Iterable[Table], columns: Sql, condition: Sql, parameters: Params | None = None
) -> dict[Table, Row]:
    """For each table that has such rows. `place` is a row's ctid. Unlike an EXISTS, it can use parallel workers."""
    by_oid, alike = {table.oid: table for table in possibly_filled(database, tables)}, defaultdict(list)
    for oid, table in by_oid.items():
        stored = ", ".join(name for name in COLUMNS if name in table.columns)
        alike[columns(table), condition(table), stored].append(
            f"SELECT {oid}::bigint AS its, ctid AS place, {stored} FROM {table.sql}"
        )
    statements = [
        f"SELECT its, {wanted} FROM ({part}) stored WHERE {test} GROUP BY its"
        for (wanted, test, dummy), scans in alike.items()
        for part in short_unions(scans)
    ]
    return {by_oid[row[0]]: row[1:] for statement in statements for row in database.rows(statement, parameters)}


def any_rare_row(database: Database, tables: Iterable[Table], condition: Sql, parameters: Params | None = None) -> bool:
    """For when there is mostly none, so that the tables are read to their ends."""
    return bool(aggregates(database, tables, lambda table: "count(*)", condition, parameters))


def short_unions(scans: list[str]) -> list[str]:
    return [" UNION ALL ".join(scans[at : at + _LONGEST_UNION]) for at in range(0, len(scans), _LONGEST_UNION)]
