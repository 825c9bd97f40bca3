"""Finding the job tables of a database, in any schema."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._common.errors import RecoveryError
from .._postgres.connection import Database, Params, identifier
from .._postgres.errors import DatabaseError
from .frameworks.layout import Column, Layout, Schema, TableFramework, UnknownVersion
from .frameworks.registry import FRAMEWORKS

# The catalog shows tables that the role may not read, so those are an error and never seem absent.
_COLUMNS = """
SELECT n.nspname::text, c.relname::text, a.attname::text, format_type(a.atttypid, a.atttypmod), a.attgenerated <> ''
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
WHERE c.relname = ANY(%(names)s::name[]) AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
    AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY 1, 2, a.attnum"""
_FUNCTIONS = """SELECT p.proname::text FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
WHERE n.nspname = %(schema)s AND p.proname = ANY(%(names)s::name[])"""
# The rest of the path stays, for the application's own triggers.
_ENTER = """SELECT has_schema_privilege(%(schema)s::text, 'USAGE'), set_config('search_path',
    concat_ws(', ', quote_ident(%(schema)s::text), nullif(current_setting('search_path'), '')), true)"""


class Place(NamedTuple):
    """What says, in a stored run too, which job table is meant."""

    framework: str
    schema: str


@dataclass(frozen=True)
class JobTable:
    place: Place
    name: str
    layout: Layout
    catalog: Schema

    def __str__(self) -> str:
        return f"{self.place.schema}.{self.name}"

    @property
    def sql(self) -> str:
        return f"{identifier(self.place.schema)}.{identifier(self.name)}"

    @property
    def with_archive(self) -> str:
        """In place of `sql`, for reading."""
        if not (archive := self.layout.archive):
            return self.sql
        columns = self._columns_in(archive.table)
        archived = f"SELECT {columns} FROM {archive.table} j WHERE {archive.matters}"
        return f"(SELECT {columns} FROM {self.sql} UNION ALL {archived})"

    def take_from_archive(self, database: Database, condition: str, params: Params) -> None:
        if archive := self.layout.archive:
            columns = self._columns_in(archive.table)
            taken = f"DELETE FROM {archive.table} j WHERE {archive.matters} AND {condition} RETURNING {columns}"
            database.execute(f"WITH taken AS ({taken}) INSERT INTO {self.sql} ({columns}) TABLE taken", params)

    def _columns_in(self, other: str) -> str:
        tables = self.catalog.tables
        return ", ".join(identifier(name) for name in tables[self.name] if name in tables[other])

    @property
    def id_type(self) -> str:
        return self.catalog.tables[self.name]["id"].type

    @property
    def in_batch(self) -> str:
        """The rows `j` with the parameters `ids` and `queue`."""
        in_queue = f" AND {self.layout.queue} = %(queue)s" if self.layout.ids_are_per_queue else ""
        return f"j.id = ANY(%(ids)s::{self.id_type}[]){in_queue}"

    def enter(self, database: Database) -> None:
        """Make the layout's SQL mean this table, until the transaction ends."""
        _enter(database, self.place.schema)

    def queues_among(self, names: Sequence[str] | None) -> list[str] | None:
        """The table's own names for these queues, each of which can be given in full. None means all."""
        if names is None:
            return None
        starts = (f"{self.place.framework}:{self.place.schema}:", f"{self.place.framework}:")
        return sorted({*names, *(name.removeprefix(start) for name in names for start in starts)})


@dataclass
class Found:
    tables: list[JobTable]
    unreadable: dict[Place, str]  # Each with the reason, as a whole message.

    def all_readable(self) -> list[JobTable]:
        for message in self.unreadable.values():
            others = " To work on the other job tables, give `framework` or `schema`." * bool(self.tables)
            raise RecoveryError(message + others)
        return self.tables

    def at(self, place: Place) -> JobTable | None:
        if place in self.unreadable:
            raise RecoveryError(self.unreadable[place])
        return next((table for table in self.tables if table.place == place), None)


def find_tables(database: Database, framework: str | None, schema: str | None) -> Found:
    frameworks = [one for one in FRAMEWORKS if framework in (None, one.name)]
    names = [name for one in frameworks for name in (*(table for table, column in one.marks), *one.other_tables)]
    schemas: dict[str, dict[str, dict[str, Column]]] = defaultdict(lambda: defaultdict(dict))
    with database.transaction():
        database.execute("SET LOCAL search_path = pg_catalog")  # So that types are named with their schemas.
        for home, table, column, kind, is_generated in database.rows(_COLUMNS, {"names": names}):
            if schema in (None, home):
                schemas[home][table][column] = Column(kind, is_generated)
    found = Found([], {})
    for home, tables in schemas.items():
        for one in frameworks:
            marked = (table for table, columns in one.marks if {*columns.split()} <= {*tables.get(table, ())})
            if name := next(marked, None):
                _add(found, database, one, home, name, dict(tables))
    return found


def _add(
    found: Found,
    database: Database,
    framework: TableFramework,
    schema: str,
    name: str,
    tables: dict[str, dict[str, Column]],
) -> None:
    place = Place(framework.name, schema)
    try:
        with database.transaction():
            _enter(database, schema)
            functions = database.rows(_FUNCTIONS, {"schema": schema, "names": list(framework.functions)})
            catalog = Schema(tables, frozenset(function for (function,) in functions), database.value)
            found.tables.append(JobTable(place, name, framework.layout(catalog), catalog))
    except UnknownVersion as error:
        found.unreadable[place] = (
            f"{database.where}: {framework.name}'s table {schema}.{name} {error}. So it is neither counted nor "
            "changed. Upgrade the collection, or the framework if that is the older one."
        )
    except DatabaseError as error:
        if database.closed:
            raise
        found.unreadable[place] = str(error)


def _enter(database: Database, schema: str) -> None:
    # PostgreSQL would pass over such a schema in silence, and look for the tables in the next one.
    if not database.value(_ENTER, {"schema": schema}):
        reason = f"permission denied for schema {schema}"
        raise DatabaseError(f"{database.where}: {reason}. Grant USAGE on it, or use another role.", reason, "42501")
