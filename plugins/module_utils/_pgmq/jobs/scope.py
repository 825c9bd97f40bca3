"""What an operation is about: which queues, which messages, and up to when."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from ..._common.errors import RecoveryError
from ..._common.text import some
from ..._postgres.connection import Database
from ..options import ARCHIVE, QUEUE, Selecting
from ..server.dead_letters import DeadLetters
from ..server.queues import Catalog, Queue, Table
from ..server.traits import any_rare_row, any_row, archives_without_statuses, has_statuses, statuses_since
from . import filters
from .remoulade import ID, JOB
from .request import Resolved, means_failures, resolve

_MOST_HITS = 10_000


class Hits(NamedTuple):
    """The rows that have the text of `search`."""

    msg_ids: list[int]
    jobs: list[str]


def explain_no_statuses(queues: list[Queue]) -> str:
    return (
        f"The archive of {some([queue.name for queue in queues])} has Remoulade's jobs, and none has a `status` "
        "header, so failed jobs cannot be told from the others. Remoulade writes it only with its PostgreSQL state "
        "backend. To judge only the live queues and the dead letters, add `assume_status: true`."
    )


def resolve_scope(options: Selecting, catalog: Catalog, database: Database) -> Resolved:
    """Inside a transaction."""
    resolved = resolve(options, catalog, database)
    if filters.UNKNOWN_OUTCOME in resolved["filters"].get("status", ()):
        resolved["statuses_since"] = Scope.of(resolved, catalog, None).find_statuses_since(database)
    return resolved


@dataclass(frozen=True)
class Scope:
    queues: list[Queue]  # Where candidates are taken from.
    related: list[Queue]  # Where their other attempts are looked for. Includes `queues`.
    filters: filters.Filters
    per_job: bool
    cutoff: datetime | None
    source: str
    statuses_since: Mapping[str, str] = field(default_factory=dict)  # By queue. Without, no outcome is unknown.
    destination: Queue | None = None
    unwrap: str | None = None
    dead_letters: DeadLetters | None = None  # If this is the scope of one dead-letter queue.
    hits: Hits | None = None

    @classmethod
    def of(cls, resolved: Resolved, catalog: Catalog, cutoff: datetime | None) -> Scope:
        queues, source = catalog.find_all(resolved["queues"]), resolved.get("source", ARCHIVE)
        per_job = resolved["per"] == "job" and source == ARCHIVE
        others, destination = catalog.find_all(resolved["related_queues"]), None
        if name := resolved.get("destination"):
            destination = catalog.find(name)
            others = [*others, destination]
            if source == QUEUE and destination in queues:
                raise RecoveryError(
                    f"The destination {destination.name!r} is also one of the queues to take from. List only the "
                    "others in `queues`, or leave out `destination` to make its messages visible in place."
                )
        related = list(dict.fromkeys(queues + others)) if per_job else queues
        # Beside a dead-letter queue, the wrapper is that queue's.
        unwrap = None if source == ARCHIVE and "dead_letter_queues" in resolved else resolved.get("unwrap")
        since = resolved.get("statuses_since", {})
        return cls(queues, related, resolved["filters"], per_job, cutoff, source, since, destination, unwrap)

    def of_dead_letters(self, resolved: Resolved, catalog: Catalog) -> list[Scope]:
        """One for each dead-letter queue. A dead letter is a failure whatever its headers say."""
        kept, scopes = {name: value for name, value in self.filters.items() if name != "status"}, []
        for one in resolved.get("dead_letter_queues", ()):
            queue, served = catalog.find(one["queue"]), catalog.find_all(one["work_queues"])
            destination = self.destination or (served[0] if len(served) == 1 else None)
            unwrap = resolved.get("unwrap") or one["wrapper"]
            if queue != destination:
                scopes.append(Scope([queue], [queue], kept, False, self.cutoff, QUEUE, {}, destination, unwrap, one))
        return scopes

    def searched_once(self, database: Database) -> Scope:
        """Inside a transaction. Reading payloads as text is slow, so do it once, and go by a few hits from then on."""
        if "search" not in self.filters or not self.queues:
            return self
        search = {"search": self.filters["search"]}
        tables = map(self.table, self.searched)  # A job's latest attempt can be in any of them.
        scans = [f"SELECT msg_id, {ID} FROM {one.sql} WHERE {filters.condition(search, one)}" for one in tables]
        database.execute("SET LOCAL parallel_tuple_cost = 0")
        statement = f"WITH hit AS MATERIALIZED ({' UNION ALL '.join(scans)}) SELECT * FROM hit LIMIT {_MOST_HITS}"
        rows = database.rows(statement, filters.parameters(search))
        hits = Hits([row[0] for row in rows], [row[1] for row in rows if row[1]])
        return replace(self, hits=hits) if len(rows) < _MOST_HITS else self

    @property
    def in_place(self) -> bool:
        """Whether a replay leaves the messages where they are, and only makes them visible."""
        return self.source == QUEUE and not self.destination and not self.dead_letters

    @cached_property
    def sources(self) -> list[Queue]:
        """`queues`, and the former archives among them."""
        return self._with_formers(self.queues)

    @cached_property
    def searched(self) -> list[Queue]:
        """`related`, and the former archives among them."""
        return self._with_formers(self.related)

    @property
    def few_jobs(self) -> str | None:
        """SQL for all attempts of the candidates, if those are known by their ids."""
        if self.per_job and self.hits:
            return f"{ID} = ANY(%(hit_jobs)s::text[]) OR msg_id = ANY(%(hit_ids)s::bigint[])"
        return filters.NAMED if self.per_job and "message_ids" in self.filters else None

    @cached_property
    def by_number(self) -> dict[int, Queue]:
        return {queue.number: queue for queue in self.searched}

    @cached_property
    def parameters(self) -> dict[str, object]:
        since = {f"since_{queue.archive.oid}": self.statuses_since.get(queue.name) for queue in self.searched}
        hits = {"hit_ids": self.hits.msg_ids, "hit_jobs": self.hits.jobs} if self.hits else {}
        return {**filters.parameters(self.filters), **since, **hits, "cutoff": self.cutoff}

    def table(self, queue: Queue) -> Table:
        """The one whose rows the filters judge."""
        return queue.live if self.source == QUEUE else queue.archive

    def matches(self, table: Table) -> str:
        """SQL for the rows that pass the filters and did not arrive after the cut-off. It takes `parameters`.

        A stamp in the future is no arrival: such a row would otherwise be out of every run's reach.
        """
        stamp = "greatest(enqueued_at, archived_at)" if table.is_archive else "enqueued_at"
        future = "statement_timestamp() + interval '1 minute'"
        before_cutoff = f"({stamp} <= %(cutoff)s OR {stamp} > {future})" if self.cutoff else "true"
        hit = "msg_id = ANY(%(hit_ids)s::bigint[])" if self.hits else "true"
        return f"{hit} AND {before_cutoff} AND {filters.condition(self.filters, table, self.unknown_outcome(table))}"

    def unknown_outcome(self, table: Table) -> str:
        """SQL for Remoulade's rows that lack a status although its workers were writing them by then."""
        if not self.statuses_since or not table.is_archive:
            return "false"
        return f"""coalesce({table.headers} ->> 'status' IS NULL AND archived_at >= %(since_{table.oid})s::timestamptz
            AND {JOB} IS NOT NULL, false)"""

    def find_statuses_since(self, database: Database) -> dict[str, str]:
        return statuses_since(database, self.related if self.source == ARCHIVE else [])

    def passes_over_unknown_outcomes(self, database: Database) -> bool:
        """Whether there are rows of unknown outcome that the status filter does not ask for."""
        asked = filters.UNKNOWN_OUTCOME in self.filters.get("status", [filters.UNKNOWN_OUTCOME])
        if self.source == QUEUE or (asked and "cause_ids" not in self.filters):
            return False
        with database.transaction():
            tables = [queue.archive for queue in self.sources if "headers" in queue.archive.columns]
            if not any_rare_row(database, tables, f"headers ->> 'status' IS NULL AND {JOB} IS NOT NULL"):
                return False
            dated = replace(self, statuses_since=self.find_statuses_since(database))
            rows = " UNION ALL ".join(f"SELECT FROM {each.sql} WHERE {dated.unknown_outcome(each)}" for each in tables)
            return bool(database.value(f"SELECT EXISTS ({rows})", dated.parameters))

    def require_statuses(self, database: Database, options: Selecting) -> None:
        """Refuse a status filter that cannot match, because "0 matched" would read as "nothing failed"."""
        if options.assume_status:
            return
        if means_failures(options):  # Then an archive of other messages simply has no failed jobs.
            with database.transaction():
                if blind := archives_without_statuses(database, self.queues):
                    raise RecoveryError(explain_no_statuses(blind))
        for queue in self.queues if options.status else ():
            tables = [queue.live] if self.source == QUEUE else queue.archives
            with database.transaction():
                if has_statuses(database, tables) or not any_row(database, tables):
                    continue
            if self.source == QUEUE:
                raise RecoveryError(
                    f"No message on the queue {queue.name!r} has a `status` header, so a status filter selects "
                    "nothing. Leave it out with `source: queue`, or pass `assume_status: true` to skip this check."
                )
            raise RecoveryError(
                f"No message in the archive of {queue.name!r} has a `status` header, so a status filter cannot "
                "tell what failed. Remoulade writes it only with its PostgreSQL state backend (MessageState with "
                "PostgresBackend), which seems to be missing. Other applications keep their failures on the queue "
                "or on a dead-letter queue: select those with `source: queue` and no `status`. Or select by other "
                "filters, or pass `assume_status: true` to skip this check."
            )

    def require_sign_of_failure(self, database: Database) -> None:
        """Refuse to take all of an archive in which a failure looks like a success."""
        for queue in () if self.source == QUEUE or filters.narrows(self.filters) else self.queues:
            with database.transaction():
                if has_statuses(database, queue.archives) or not any_row(database, queue.archives):
                    continue
            raise RecoveryError(
                f"No message in the archive of {queue.name!r} has a `status` header, so the task cannot tell what "
                "failed, and would run the successes again. Nothing was replayed. Failures that are on a queue or a "
                "dead-letter queue need `source: queue`. To replay from the archive, select the jobs with a filter "
                "such as `archived_after`, or pass `include_successes: true`."
            )

    def _with_formers(self, queues: list[Queue]) -> list[Queue]:
        return [*queues, *(queue.former for queue in queues if queue.former and self.source == ARCHIVE)]
