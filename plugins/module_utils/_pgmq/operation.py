"""What a replay and a flush share: plan, then apply the plan unless in check mode."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from .._common.errors import RecoveryError
from .._postgres.connection import Database
from .jobs.scope import Scope
from .options import require_at_least, require_queues
from .server.queues import Catalog
from .storage.runs import Run


class Operation(ABC):
    kind: str

    def __init__(self, database: Database, params: Mapping[str, Any], check_mode: bool) -> None:
        self.database = database
        self.params = params
        self.check_mode = check_mode
        self.warnings: list[str] = []

    def execute(self, request: dict[str, Any]) -> dict[str, Any]:
        with self.database.transaction():
            self.catalog = Catalog(self.database)
        while True:
            with self.database.transaction():
                self.run = Run.open(self.database, self.catalog, self.kind, request, self.params)
                self.scope = Scope.of(self.run.resolved, self.catalog, self.run.cutoff)
            self.prepare()
            self.warnings = []
            try:
                if not self.run.finished_at:
                    self.plan()
                    if self.check_mode:
                        self.pretend()
                    elif self.run.store(self.database):
                        self.apply()
                    else:
                        continue
                return self._result()
            except RecoveryError as error:
                error.result = self._result()
                raise
            finally:
                self.close()

    @abstractmethod
    def prepare(self) -> None:
        """Start afresh on `scope`, with nothing selected."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the selection."""

    @abstractmethod
    def plan(self) -> None:
        """Select, and refuse what must not start. Writes nothing."""

    @abstractmethod
    def pretend(self) -> None:
        """Count as done what `apply` would attempt."""

    @abstractmethod
    def apply(self) -> None:
        """Do it, in turns."""

    @abstractmethod
    def result(self) -> dict[str, Any]:
        """The counts so far."""

    def check_statuses(self) -> None:
        """Only when a run starts: by the time it resumes, it may have taken every row that had a status."""
        if not self.params["assume_status"] and not self.run.stored:
            self.scope.require_statuses(self.database)

    def check_selection(self, count: int, unit: str, jobs_found: int) -> None:
        """`count` includes what earlier tasks of this run did."""
        most = self.params["max_count"]
        if most is not None and count > most:
            raise RecoveryError(
                f"The filters select {count} {unit}, which is more than max_count ({most}), so the task changed "
                "nothing. Narrow the filters, or raise max_count."
            )
        ids = self.scope.filters.get("message_ids", [])
        if len(ids) > max(count, jobs_found) and any(each.isdigit() for each in ids):
            self.warnings.append(
                "Not all message_ids were found. YAML turns 0123 into 83 and 12:30 into 750: if an id is one, quote it."
            )

    def _result(self) -> dict[str, Any]:
        result = self.result()
        result["excluded"] = {reason: count for reason, count in result["excluded"].items() if count}
        return {**result, "run_id": self.run.id, "warnings": self.warnings}


def check_run_options(params: Mapping[str, Any]) -> None:
    require_queues(params)
    require_at_least(params, 0, "max_count")
    require_at_least(params, 1, "batch_size")
