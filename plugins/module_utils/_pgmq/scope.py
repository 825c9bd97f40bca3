"""What an operation is about: which queues, which messages, and up to when."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .._common.errors import RecoveryError
from .._postgres.connection import Database
from . import filters
from .queues import Catalog, Queue, Table


def request_of(params: Mapping[str, Any], *more: str) -> dict[str, Any]:
    """The options that decide what is selected, as typed. `more` names those of one module."""
    return {
        "queues": params["queues"],
        "related_queues": params["related_queues"],
        "filters": filters.filters_as_typed(params),
        **{name: params[name] for name in ("per", *more)},
    }


def resolve(request: Mapping[str, Any], catalog: Catalog) -> dict[str, Any]:
    """Fix what in a request depends on when it is read."""
    names = [queue.name for queue in catalog.find_all(request["queues"])]
    return {**request, "queues": names, "filters": filters.resolve_times(request["filters"])}


@dataclass(frozen=True)
class Scope:
    queues: list[Queue]  # Where candidates are taken from.
    related: list[Queue]  # Where their other attempts are looked for. Includes `queues`.
    filters: dict[str, Any]
    per_job: bool
    cutoff: datetime | None

    @classmethod
    def of(cls, resolved: Mapping[str, Any], catalog: Catalog, cutoff: datetime | None) -> Scope:
        queues = catalog.find_all(resolved["queues"])
        per_job = resolved["per"] == "job"
        others = catalog.find_all(resolved["related_queues"])
        if resolved.get("destination"):
            others = [*others, catalog.find(resolved["destination"])]
        related = list(dict.fromkeys(queues + others)) if per_job else queues
        return cls(queues, related, resolved["filters"], per_job, cutoff)

    @property
    def parameters(self) -> dict[str, Any]:
        return {**filters.parameters(self.filters), "cutoff": self.cutoff}

    def matches(self, table: Table) -> str:
        """SQL for the rows that pass the filters and did not arrive after the cut-off. It takes `parameters`.

        A stamp in the future is no arrival: such a row would otherwise be out of every run's reach.
        """
        stamp = "greatest(enqueued_at, archived_at)" if "archived_at" in table.columns else "enqueued_at"
        future = "statement_timestamp() + interval '1 minute'"
        before_cutoff = f"({stamp} <= %(cutoff)s OR {stamp} > {future})" if self.cutoff else "true"
        return f"{before_cutoff} AND {filters.condition(self.filters, table)}"

    def require_statuses(self, database: Database) -> None:
        """Refuse a status filter that cannot match, because "0 matched" would read as "nothing failed"."""
        for queue in self.queues if self.filters.get("status") else ():
            rows = f"SELECT FROM {queue.archive.sql}"
            with_status = f"{rows} WHERE {queue.archive.headers} ->> 'status' IS NOT NULL"
            with database.transaction():
                without_any = database.value(f"SELECT EXISTS ({rows}) AND NOT EXISTS ({with_status})")
            if without_any:
                raise RecoveryError(
                    f"No message in the archive of {queue.name!r} has a `status` header, so a status filter cannot "
                    "tell what failed. Remoulade writes it only with its PostgreSQL state backend (MessageState with "
                    "PostgresBackend), which seems to be missing. Select by other filters, or pass "
                    "`assume_status: true` to skip this check."
                )
