"""The schema `outage_recovery`, where runs and backups are kept. Every later release must be able to open it."""

from __future__ import annotations

from ..._common.errors import RecoveryError
from ..._postgres.connection import Database

VERSION = 1

_TABLES = f"""
CREATE TABLE outage_recovery.format (version integer PRIMARY KEY);
INSERT INTO outage_recovery.format VALUES ({VERSION});
CREATE TABLE outage_recovery.runs (
    run_id text PRIMARY KEY,
    kind text NOT NULL,
    request jsonb NOT NULL,
    resolved jsonb NOT NULL,
    cutoff timestamptz NOT NULL,
    operator text NOT NULL,
    database_user text NOT NULL DEFAULT session_user,
    reason text,
    counts jsonb NOT NULL DEFAULT '{{}}',
    next_turn timestamptz,
    canary jsonb,
    backup jsonb,
    finished_at timestamptz
);
CREATE TABLE outage_recovery.backups (
    run_id text NOT NULL,
    batch bigint NOT NULL,
    queue text NOT NULL,
    msg_id bigint NOT NULL,
    read_ct integer NOT NULL,
    enqueued_at timestamptz NOT NULL,
    last_read_at timestamptz,
    archived_at timestamptz,
    vt timestamptz NOT NULL,
    message jsonb,
    headers jsonb
);
CREATE INDEX ON outage_recovery.backups (run_id, batch)
"""


def schema_exists(database: Database) -> bool:
    """Refuses a schema of another version."""
    # to_regclass could answer from a cache that is older than the wait for the lock.
    if not database.value(
        "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'outage_recovery' AND tablename = 'format')"
    ):
        return False
    version = database.value("SELECT max(version) FROM outage_recovery.format")
    if version != VERSION:
        raise RecoveryError(
            f"{database.where}: the schema outage_recovery has version {version}, and this release of "
            f"outage.recovery reads version {VERSION}. A newer release wrote it: upgrade the collection."
        )
    return True


def may_read(database: Database, *tables: str) -> bool | None:
    """Whether this role may read these tables of the schema. None if there are none."""
    statement = """
        SELECT bool_and(has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'))
            AND count(*) = cardinality(%(tables)s::name[]) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname = 'outage_recovery' AND c.relname = ANY(%(tables)s::name[]) HAVING count(*) > 0"""
    return next((bool(allowed) for (allowed,) in database.rows(statement, {"tables": list(tables)})), None)


def create_schema(database: Database) -> None:
    """Inside an exclusive transaction. A schema made beforehand spares the role the CREATE right on the database."""
    if not schema_exists(database):
        if not database.value("SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'outage_recovery')"):
            database.execute("CREATE SCHEMA outage_recovery")
        database.execute(_TABLES)
