"""What there is to know about a framework's job table. Each framework has one file beside this one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple


class Column(NamedTuple):
    type: str
    is_generated: bool


class Schema(NamedTuple):
    """What PostgreSQL's catalog shows of the schema that has a job table."""

    tables: Mapping[str, Mapping[str, Column]]
    functions: frozenset[str]
    ask: Callable[[str], object]  # The one value of a query in that schema.


class UnknownVersion(Exception):
    """The argument completes the sentence "The table ...", and says which versions are known."""


class Alike(NamedTuple):
    """Where a copy `d` does not name its job `j`, so that equal jobs have the same copies."""

    is_copy: str
    of_copy: str  # A list of values,
    of_job: str  # which is equal to this one.


class Dependants(NamedTuple):
    """Rows `d` that belong to a failed job. A flush takes them along, and a restore puts them back."""

    table: str
    link: str
    are_copies: bool = False  # They could run the job once more, so a replay deletes them.
    alike: Alike | None = None

    def one_each(self, table: str, jobs: str) -> str:
        """The rows `d` of those jobs `j`. Of copies that are alike, it leaves the rest for the jobs that stay."""
        if not self.alike:
            return f"{jobs} AND {self.link}"
        is_copy, of_copy, of_job = self.alike.is_copy, self.alike.of_copy, self.alike.of_job

        def numbered(row: str, key: str, rows: str) -> str:
            place = f"row_number() OVER (PARTITION BY {key} ORDER BY {row}.id)"
            return f"(SELECT {row}.id AS {row}_id, jsonb_build_array({key}) AS key, {place} AS place FROM {rows}) {row}"

        chosen = f"{table} j WHERE {jobs}"
        copies = f"{self.table} d WHERE {is_copy} AND ({of_copy}) IN (SELECT {of_job} FROM {chosen})"
        pairs = f"{numbered('d', of_copy, copies)} JOIN {numbered('j', of_job, chosen)} USING (key, place)"
        return f"{jobs} AND {self.link} AND (d.id, j.id) IN (SELECT d_id, j_id FROM {pairs})"


class Archive(NamedTuple):
    """A table to which the framework moves old jobs. A failure there is moved back to be replayed or flushed."""

    table: str
    matters: str  # The row `j` is a failure, or could supersede one.


class Layout(NamedTuple):
    """SQL about the row `j`. The table's schema is first in the search path."""

    # The job.
    queue: str
    name: str
    payload: str  # A column.
    details: str  # A JSON object, which filters and exports know as the headers.
    error: str
    failed_at: str

    # Its states. Each is false for a row in another state, and never null.
    dead: str
    waiting: str
    running: str
    succeeded: str
    due_at: str  # Of a waiting job.
    started_lately: str  # An attempt has begun after the parameter `since`.
    orphaned: str  # Of a running job: its worker has died.
    retrying: str  # Of a waiting job: it has failed since `replayed_at`.
    rescue: str  # A sentence on what becomes of orphaned jobs.

    retry: str  # The assignments that the framework's own retry makes.

    order: str = "j.id"  # Rises with each new job.
    has_workers_clock: bool = False  # `failed_at` can be ahead of the server's time.
    ids_are_per_queue: bool = False
    known_queues: str | None = None  # A query, if queues exist while they are empty.
    own_queues: tuple[str, ...] = ()  # The starts of the names of those that the framework uses itself.
    workers: str = "NULL"  # How many serve the queue `q.name`.
    when_gone: str = "unknown"  # The fate of a replayed job whose row has been deleted.
    deleted_at: str = "NULL"  # When the framework deletes a failed job.
    retention: str | None = None  # A sentence, if `deleted_at` rests on a default that the application can change.
    archive: Archive | None = None
    expires_at: str = "NULL"  # From then on, the framework would delete the retried job unrun.
    renewal: str | None = None  # Further assignments, which prevent that.

    # What stands in the way of a retry.
    unique_key: str | None = None  # Null for a job without one.
    obstacle: str = "NULL"  # A reason of `excluded`. It can use the parameter `include_superseded`.
    obstacle_joins: str = ""
    is_plain: str = "true"  # The job has no obstacle and no copy, as its own row shows.

    dependants: Dependants | None = None
    references: str = "NULL"  # A JSON object for the backup, with what the row only points to.
    before_restore: tuple[str, ...] = ()  # Statements, which can read the rows `b` of `batch`.
    restored: Mapping[str, str] = MappingProxyType({})  # Columns that do not simply get their old value back.
    also_inserts: tuple[str, ...] = ()  # The tables to which a retry's triggers add rows.


class TableFramework(NamedTuple):
    name: str
    # The job table's name in any version, with the columns that together tell it from other tables of that name.
    marks: tuple[tuple[str, str], ...]
    layout: Callable[[Schema], Layout]  # Raises UnknownVersion.
    other_tables: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()


def require_columns(schema: Schema, table: str, columns: str, known: str) -> None:
    if table not in schema.tables:
        raise UnknownVersion(f"has no table {table} beside it, as {known} has")
    if missing := [name for name in columns.split() if name not in schema.tables[table]]:
        raise UnknownVersion(f"lacks columns that {known} has in {table}: {', '.join(missing)}")
