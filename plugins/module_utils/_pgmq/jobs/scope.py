"""What an operation is about: which queues, which messages, and up to when."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from ..._common.errors import RecoveryError
from ..._postgres.connection import Database
from ..options import ARCHIVE, QUEUE
from ..server.dead_letters import DeadLetters
from ..server.queues import Catalog, Queue, Table
from ..server.scans import union
from . import filters
from .remoulade import ID, JOB
from .request import Resolved

_MOST_HITS = 10_000


class Hits(NamedTuple):
    """The rows that have the text of `search`."""

    msg_ids: list[int]
    jobs: list[str]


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
    # The dead-letter queues that go to the same destination before this one, each with its wrapper.
    taken_before: Mapping[Queue, str | None] = field(default_factory=dict)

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
        kept, scopes = self.filters.copy(), list[Scope]()
        kept.pop("status", None)
        for one in resolved.get("dead_letter_queues", ()):
            queue, served = catalog.find(one["queue"]), catalog.find_all(one["work_queues"])
            destination = self.destination or (served[0] if len(served) == 1 else None)
            unwrap = resolved.get("unwrap") or one["wrapper"]
            before = {
                other.queues[0]: other.unwrap
                for other in scopes
                if other.destination == destination and other.dead_letters and other.dead_letters["taken"]
            }
            if queue != destination:
                scope = Scope([queue], [queue], kept, False, self.cutoff, QUEUE, {}, destination, unwrap, one)
                scopes.append(replace(scope, taken_before=before))
        return scopes

    def searched_once(self, database: Database) -> Scope:
        """Inside a transaction. Reading payloads as text is slow, so do it once, and go by a few hits from then on."""
        if "search" not in self.filters or not self.queues:
            return self
        search = filters.Filters(search=self.filters["search"])
        tables = map(self.table, self.searched)  # A job's latest attempt can be in any of them.
        scans = [f"SELECT msg_id, {ID} FROM {one.sql} WHERE {filters.condition(search, one)}" for one in tables]
        database.execute("SET LOCAL parallel_tuple_cost = 0")
        statement = f"WITH hit AS MATERIALIZED ({union(scans)}) SELECT * FROM hit LIMIT {_MOST_HITS}"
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
        return f"""coalesce({table.status} IS NULL AND archived_at >= %(since_{table.oid})s::timestamptz
            AND {JOB} IS NOT NULL, false)"""

    def _with_formers(self, queues: list[Queue]) -> list[Queue]:
        return [*queues, *(queue.former for queue in queues if queue.former and self.source == ARCHIVE)]
