"""Runs and backups, in tables of their own in the schema `outage_recovery`. Every later release must open them."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass

from .._common.errors import RecoveryError
from .._common.times import format_time
from .._postgres.connection import Database
from .._queues.census import PastRun
from .._queues.runs.run import Canary, Origin, Run
from .tables import JobTable

VERSION = 1
TABLES = ("job_format", "job_runs", "job_batches", "job_backups")

_CREATE = f"""
CREATE TABLE outage_recovery.job_format (version integer PRIMARY KEY);
INSERT INTO outage_recovery.job_format VALUES ({VERSION});
CREATE TABLE outage_recovery.job_runs (
    run_id text PRIMARY KEY,
    kind text NOT NULL,
    identity text NOT NULL,
    times jsonb NOT NULL,
    cutoff timestamptz NOT NULL,
    operator text NOT NULL,
    reason text,
    database_user text NOT NULL DEFAULT session_user,
    moved bigint NOT NULL DEFAULT 0,
    canary jsonb
);
CREATE TABLE outage_recovery.job_batches (
    run_id text NOT NULL,
    moved_before bigint NOT NULL,
    task text NOT NULL,
    framework text NOT NULL,
    schema text NOT NULL,
    queue text NOT NULL,
    is_canary boolean NOT NULL,
    moved_at timestamptz NOT NULL DEFAULT now(),
    ids text[] NOT NULL,
    PRIMARY KEY (run_id, moved_before)
);
ALTER TABLE outage_recovery.job_batches ALTER ids SET STORAGE EXTERNAL; -- Compressing them would slow each batch.
CREATE TABLE outage_recovery.job_backups (
    run_id text NOT NULL,
    number bigint GENERATED ALWAYS AS IDENTITY,
    framework text NOT NULL,
    schema text NOT NULL,
    queue text NOT NULL,
    job jsonb NOT NULL,
    deleted_at timestamptz,
    content jsonb NOT NULL,
    dependants jsonb,
    refers jsonb,
    PRIMARY KEY (run_id, number)
)"""
_EXISTING = """
SELECT c.relname::text, has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = 'outage_recovery' AND c.relname = ANY(%(tables)s::name[])"""
_MAY_CREATE = """SELECT coalesce(
    (SELECT has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')
    FROM pg_namespace WHERE nspname = 'outage_recovery'), has_database_privilege(current_database(), 'CREATE'))"""
_MAY_WRITE = """SELECT bool_and(has_table_privilege('outage_recovery.' || name, kind))
FROM unnest(%(tables)s::text[]) name, unnest('{INSERT,UPDATE,DELETE}'::text[]) kind"""
# One look into the index for each run, however large the backups are.
_BACKUPS = """SELECT run_id FROM outage_recovery.job_runs r WHERE kind = 'flush'
    AND (SELECT true FROM outage_recovery.job_backups b WHERE b.run_id = r.run_id LIMIT 1) ORDER BY cutoff DESC"""
_RUNS_LISTED = 20
_KEPT_DAYS = 30


def exists(database: Database) -> bool:
    """Refuses tables of another version."""
    if not database.rows(_EXISTING, {"tables": ["job_format"]}):
        return False
    version = database.value("SELECT max(version) FROM outage_recovery.job_format")
    if version != VERSION:
        raise RecoveryError(
            f"{database.where}: outage_recovery.job_format has version {version}, and this release of "
            f"outage.recovery reads version {VERSION}. A newer release wrote it: upgrade the collection."
        )
    return True


def is_hidden(database: Database) -> bool:
    """Whether the tables exist, and this role may not read them."""
    return not all(may_read for name, may_read in database.rows(_EXISTING, {"tables": list(TABLES)}))


def is_readable(database: Database) -> bool:
    return not is_hidden(database) and exists(database)


def may_write(database: Database) -> bool:
    if is_hidden(database):
        return False
    return bool(
        database.value(_MAY_WRITE, {"tables": list(TABLES[1:])}) if exists(database) else database.value(_MAY_CREATE)
    )


def backups(database: Database) -> list[str]:
    """The ids of the runs that have one."""
    return [run_id for (run_id,) in database.rows(_BACKUPS)]


def latest_runs(database: Database) -> list[PastRun]:
    rows = database.rows(
        f"""SELECT run_id, kind, cutoff, operator, coalesce(reason, '') FROM outage_recovery.job_runs
        ORDER BY cutoff DESC LIMIT {_RUNS_LISTED}"""
    )
    return [PastRun(run_id, kind, format_time(started), who, why) for run_id, kind, started, who, why in rows]


def ids_in_runs(table: JobTable, condition: str) -> str:
    """A subquery: the jobs of this table in the batches `r`. It needs the parameters `framework` and `schema`."""
    return f"""(SELECT r.queue, unnest(r.ids)::{table.id_type} AS id, r.moved_at FROM outage_recovery.job_batches r
        WHERE r.framework = %(framework)s AND r.schema = %(schema)s AND {condition})"""


@dataclass
class Record(Origin):
    kind: str = ""


def read_run(database: Database, run: Run) -> Record | None:
    """Brings the run's counts up to date, if it is stored."""
    rows = database.rows(
        """SELECT moved, canary, identity, date_part('epoch', cutoff), times, operator, reason, kind
        FROM outage_recovery.job_runs WHERE run_id = %(id)s""",
        {"id": run.id},
    )
    if not rows:
        return None
    moved, canary, *fields = rows[0]
    run.catch_up(moved, canary and Canary(**canary))
    return Record(*fields)


def add_run(database: Database, run: Run, record: Record) -> None:
    """In an exclusive transaction. A schema made beforehand spares the role the CREATE right on the database."""
    if not exists(database):
        if not database.value("SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'outage_recovery')"):
            database.execute("CREATE SCHEMA outage_recovery")
        database.execute(_CREATE)
    database.execute(f"DELETE FROM outage_recovery.job_batches WHERE moved_at < now() - interval '{_KEPT_DAYS} days'")
    database.execute(
        """INSERT INTO outage_recovery.job_runs (run_id, kind, identity, times, cutoff, operator, reason)
        VALUES (%(id)s, %(kind)s, %(request)s, %(times)s::jsonb, to_timestamp(%(started)s), %(operator)s,
            %(reason)s)""",
        {**vars(record), "id": run.id, "times": json.dumps(record.times)},
    )


def write_run(database: Database, run: Run) -> None:
    """In the transaction that has read it."""
    database.execute(
        "UPDATE outage_recovery.job_runs SET moved = %(moved)s, canary = %(canary)s::jsonb WHERE run_id = %(id)s",
        {"id": run.id, "moved": run.moved, "canary": run.canary and json.dumps(asdict(run.canary))},
    )


def seconds_until_next_batch(database: Database, run: Run, rate: float) -> float:
    """By the run's latest batch, whichever host has moved that."""
    rows = database.rows(
        """SELECT cardinality(ids), date_part('epoch', clock_timestamp() - moved_at) FROM outage_recovery.job_batches
        WHERE run_id = %(id)s ORDER BY moved_before DESC LIMIT 1""",
        {"id": run.id},
    )
    return max((jobs / rate - age for jobs, age in rows), default=0.0)
