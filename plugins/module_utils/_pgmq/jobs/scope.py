"""What an operation is about: which queues, which messages, and up to when."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from ..._common.errors import RecoveryError
from ..._postgres.connection import Database
from ..server.queues import Catalog, Queue, Table
from ..server.traits import any_rare_row, any_row, has_statuses, statuses_since
from . import filters
from .remoulade import JOB

ARCHIVE, QUEUE = "archive", "queue"


def request_of(params: Mapping[str, Any], *more: str) -> dict[str, Any]:
    """The options that decide what is selected, as typed. `more` names those of one module.

    An option that is newer than format 1 is left out at its default, so that a run stored without it still compares.
    """
    request = {
        "queues": params["queues"],
        "related_queues": params["related_queues"],
        "filters": filters.filters_as_typed(params),
        **{name: params[name] for name in ("per", *more)},
    }
    if params.get("source") == QUEUE:
        if any(name in request["filters"] for name in filters.ARCHIVE_FILTERS):
            raise RecoveryError(
                "archived_after and archived_before mean nothing with `source: queue`. "
                "Use enqueued_after and enqueued_before."
            )
        request["source"] = QUEUE
    return request


def resolve(request: Mapping[str, Any], catalog: Catalog, database: Database) -> dict[str, Any]:
    """Inside a transaction: fix what in a request depends on when it is read."""
    names = [queue.name for queue in catalog.find_all(request["queues"])]
    resolved = {**request, "queues": names, "filters": filters.resolve_times(request["filters"])}
    if filters.UNKNOWN_OUTCOME in request["filters"].get("status", ()):
        resolved["statuses_since"] = Scope.of(resolved, catalog, None).find_statuses_since(database)
    return resolved


@dataclass(frozen=True)
class Scope:
    queues: list[Queue]  # Where candidates are taken from.
    related: list[Queue]  # Where their other attempts are looked for. Includes `queues`.
    filters: dict[str, Any]
    per_job: bool
    cutoff: datetime | None
    source: str
    statuses_since: Mapping[str, str]  # By queue. Where it is missing, no outcome counts as unknown.

    @classmethod
    def of(cls, resolved: Mapping[str, Any], catalog: Catalog, cutoff: datetime | None) -> Scope:
        queues, source = catalog.find_all(resolved["queues"]), resolved.get("source", ARCHIVE)
        per_job = resolved["per"] == "job" and source == ARCHIVE
        others = catalog.find_all(resolved["related_queues"])
        if resolved.get("destination"):
            others = [*others, catalog.find(resolved["destination"])]
            if source == QUEUE and others[-1] in queues:
                raise RecoveryError(
                    f"The destination {others[-1].name!r} is also one of the queues to take from. List only the "
                    "others in `queues`, or leave out `destination` to make its messages visible in place."
                )
        related = list(dict.fromkeys(queues + others)) if per_job else queues
        return cls(queues, related, resolved["filters"], per_job, cutoff, source, resolved.get("statuses_since", {}))

    @property
    def sources(self) -> list[Queue]:
        """`queues`, and the former archives among them."""
        return self._with_formers(self.queues)

    @property
    def searched(self) -> list[Queue]:
        """`related`, and the former archives among them."""
        return self._with_formers(self.related)

    @property
    def named(self) -> bool:
        """Whether the jobs are given by their ids, which all of a job's attempts share."""
        return self.per_job and "message_ids" in self.filters

    @property
    def by_number(self) -> dict[int, Queue]:
        return {queue.number: queue for queue in self.searched}

    @property
    def parameters(self) -> dict[str, Any]:
        since = {f"since_{queue.archive.oid}": self.statuses_since.get(queue.name) for queue in self.searched}
        return {**filters.parameters(self.filters), **since, "cutoff": self.cutoff}

    def table(self, queue: Queue) -> Table:
        """The one whose rows the filters judge."""
        return queue.live if self.source == QUEUE else queue.archive

    def matches(self, table: Table) -> str:
        """SQL for the rows that pass the filters and did not arrive after the cut-off. It takes `parameters`.

        A stamp in the future is no arrival: such a row would otherwise be out of every run's reach.
        """
        stamp = "greatest(enqueued_at, archived_at)" if "archived_at" in table.columns else "enqueued_at"
        future = "statement_timestamp() + interval '1 minute'"
        before_cutoff = f"({stamp} <= %(cutoff)s OR {stamp} > {future})" if self.cutoff else "true"
        return f"{before_cutoff} AND {filters.condition(self.filters, table, self.unknown_outcome(table))}"

    def unknown_outcome(self, table: Table) -> str:
        """SQL for Remoulade's rows that lack a status although its workers were writing them by then."""
        if not self.statuses_since or "archived_at" not in table.columns:
            return "false"
        return f"""coalesce({table.headers} ->> 'status' IS NULL AND archived_at >= %(since_{table.oid})s::timestamptz
            AND {JOB} IS NOT NULL, false)"""

    def find_statuses_since(self, database: Database) -> dict[str, str]:
        queues = self.related if self.source == ARCHIVE else []
        return {queue.name: since.isoformat() for queue in queues if (since := statuses_since(database, queue))}

    def passes_over_unknown_outcomes(self, database: Database) -> bool:
        """Whether there are rows of unknown outcome that the status filter does not ask for."""
        if self.source == QUEUE or filters.UNKNOWN_OUTCOME in self.filters.get("status", [filters.UNKNOWN_OUTCOME]):
            return False
        with database.transaction():
            tables = [queue.archive for queue in self.sources if "headers" in queue.archive.columns]
            if not any_rare_row(database, tables, f"headers ->> 'status' IS NULL AND {JOB} IS NOT NULL"):
                return False
            dated = replace(self, statuses_since=self.find_statuses_since(database))
            rows = " UNION ALL ".join(f"SELECT FROM {each.sql} WHERE {dated.unknown_outcome(each)}" for each in tables)
            return bool(database.value(f"SELECT EXISTS ({rows})", dated.parameters))

    def require_statuses(self, database: Database) -> None:
        """Refuse a status filter that cannot match, because "0 matched" would read as "nothing failed"."""
        for queue in self.queues if self.filters.get("status") else ():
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
