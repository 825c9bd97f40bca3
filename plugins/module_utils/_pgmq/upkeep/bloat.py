"""A queue whose table is nearly all dead tuples. It looks short, and every read steps over them."""

from __future__ import annotations

from collections.abc import Sequence

from ..._common.text import printable
from ..._postgres.connection import Database
from ..server.queues import Table

_LEAST_DEAD = 10_000
_DEAD_FOR_EACH_LIVE = 4
_LEAST_PAGES = 1000

_PARTS = "SELECT %(oid)s::oid UNION SELECT relid::oid FROM pg_partition_tree(%(oid)s::oid)"
_STATISTICS = """
SELECT coalesce(pg_partition_root(oid)::oid, oid)::bigint,
    sum(pg_stat_get_live_tuples(oid))::bigint, sum(pg_stat_get_dead_tuples(oid))::bigint,
    coalesce(sum(pg_relation_size(oid) / current_setting('block_size')::int) FILTER (
        WHERE pg_stat_get_vacuum_count(oid) + pg_stat_get_autovacuum_count(oid) = 0 AND NOT pg_is_in_recovery()
    ), 0)::bigint
FROM pg_class WHERE relkind = 'r' AND coalesce(pg_partition_root(oid)::oid, oid) = ANY(%(oids)s::oid[]) GROUP BY 1"""

_OLDEST_HOLDER = """
SELECT holder FROM (
    SELECT 'the transaction of process ' || pid, greatest(age(backend_xmin), age(backend_xid)) FROM pg_stat_activity
    WHERE pid <> pg_backend_pid() AND (datname = current_database() OR datname IS NULL)
        AND backend_type IS DISTINCT FROM 'autovacuum worker'
        AND coalesce(xact_start, '-infinity') <= now() - make_interval(secs => %(seconds)s)
    UNION ALL SELECT 'the replication slot ' || slot_name, age(xmin) FROM pg_replication_slots
    UNION ALL SELECT 'the prepared transaction ' || gid, age(transaction) FROM pg_prepared_xacts
    WHERE database = current_database()
) holders (holder, age) WHERE age > 0 ORDER BY age DESC LIMIT 1"""


def describe_bloat(database: Database, tables: Sequence[Table]) -> list[str | None]:
    """Inside a transaction. None for a table that has none."""
    found = {oid: counts for oid, *counts in database.rows(_STATISTICS, {"oids": [table.oid for table in tables]})}
    return [_described(database, table, *found.get(table.oid, (0, 0, 0))) for table in tables]


def _described(database: Database, table: Table, live: int, dead: int, unvacuumed_pages: int) -> str | None:
    if dead >= max(_LEAST_DEAD, live * _DEAD_FOR_EACH_LIVE):
        return f"{table} has about {dead} dead tuples beside {live} messages, which slows every read."
    # A crash or a failover erases the statistics, also for autovacuum. A page has room for at least four messages.
    if unvacuumed_pages >= _LEAST_PAGES:
        live = database.value(f"SELECT count(*) FROM (SELECT FROM {table.sql} LIMIT {unvacuumed_pages}) waiting")
        if live < unvacuumed_pages:
            return (
                f"{table} takes {unvacuumed_pages} pages for {live} messages and has no vacuum on record, "
                "which slows every read."
            )
    return None


def oldest_holder(database: Database, older_than: float) -> str | None:
    """What keeps VACUUM from removing dead tuples. Transactions younger than `older_than` seconds do not count."""
    rows = database.rows(_OLDEST_HOLDER, {"seconds": older_than})
    return printable(rows[0][0], 200) if rows else None


def may_vacuum(database: Database, table: Table) -> bool:
    """VACUUM runs outside a transaction, where session_role does not apply. It passes over others' tables silently."""
    statement = f"""
        SELECT bool_and(pg_has_role(session_user, relowner, 'USAGE') OR pg_has_role(session_user, datdba, 'USAGE'))
        FROM pg_class c, pg_database WHERE datname = current_database() AND c.oid IN ({_PARTS})"""
    return bool(database.value(statement, {"oid": table.oid}))


def vacuum(database: Database, table: Table) -> None:
    """Outside a transaction. It waits for no lock, and workers go on."""
    database.execute_alone(f"VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON) {table.sql}")
