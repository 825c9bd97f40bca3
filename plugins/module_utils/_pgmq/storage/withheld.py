"""The rows that a restore leaves in the backup, because putting them back would repeat their work or lose them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._postgres.connection import Database
from ..jobs.remoulade import JOB
from ..server.queues import Table
from ..upkeep.partitions import Partitions
from .runs import Run

REPLAYED, IN_FLIGHT, PAST_RETENTION = "replayed", "in_flight", "past_retention"
_ADVICE = {
    REPLAYED: "their jobs have been sent again since, and would run twice. `include_replayed: true` restores them.",
    IN_FLIGHT: (
        "a worker held their jobs during the flush, and may have finished them. If its log says that it did not, "
        "`include_in_flight: true` restores them."
    ),
    PAST_RETENTION: (
        "they are past their table's retention, so pg_partman's next maintenance would drop them. Raise the retention "
        "in part_config and restore again, or pass `allow_expiry: true`."
    ),
}
_OF_RUN = "FROM outage_recovery.backups WHERE run_id = %(run_id)s"
_WAS_IN_FLIGHT = "(archived_at IS NULL AND read_ct > 0 AND vt > %(cutoff)s)"


def withheld_warnings(excluded: Mapping[str, int]) -> list[str]:
    return [f"{count} messages stay in the backup, because {_ADVICE[reason]}" for reason, count in excluded.items()]


class Withheld:
    """Made, and used, inside transactions. A job that would run twice stays whole, or its past would look final."""

    def __init__(self, database: Database, run: Run, params: Mapping[str, Any]) -> None:
        self.replayed_jobs: set[str] = set()
        self._database = database
        self._allow_expiry = params["allow_expiry"]
        self._parameters: dict[str, Any] = {"run_id": run.id, "cutoff": run.cutoff}
        self._tests: list[tuple[str, str]] = []
        # A replay or an import keeps the originals of what it sent.
        self.everything = run.kind != "flush" and not params["include_replayed"]
        if self.everything:
            self._tests.append(("true", REPLAYED))
        elif run.kind == "flush" and not params["include_in_flight"]:
            held = database.rows(f"SELECT DISTINCT {JOB} {_OF_RUN} AND {_WAS_IN_FLIGHT}", self._parameters)
            self._parameters["in_flight"] = [job for (job,) in held if job]
            if held:
                self._tests.append((f"{_WAS_IN_FLIGHT} OR {JOB} = ANY(%(in_flight)s::text[])", IN_FLIGHT))

    def mind_retention(self, queue: str, table: Table) -> None:
        """For the rows of `queue` that go back to `table`."""
        if self._allow_expiry or not table.partitioned_by:
            return
        number = len(self._tests)
        self._parameters[f"queue_{number}"] = queue
        rows = f"queue = %(queue_{number})s AND archived_at IS {'NOT' if 'archived_at' in table.columns else ''} NULL"
        highest = self._database.value(f"SELECT max(msg_id) {_OF_RUN} AND {rows}", self._parameters)
        start = Partitions(self._database, table).retained_from(highest)
        if start is not None:
            self._parameters[f"start_{number}"] = start
            self._tests.append((f"{rows} AND {table.partitioned_by} < %(start_{number})s", PAST_RETENTION))

    @property
    def reason(self) -> str:
        """SQL for a row of the backup: why it stays, or null. It takes `parameters`."""
        replayed = [(f"{JOB} = ANY(%(replayed)s::text[])", REPLAYED)] if self.replayed_jobs else []
        cases = " ".join(f"WHEN {test} THEN '{reason}'" for test, reason in replayed + self._tests)
        return f"CASE {cases} END" if cases else "NULL::text"

    @property
    def parameters(self) -> dict[str, Any]:
        return {**self._parameters, "replayed": list(self.replayed_jobs)}

    def count(self) -> dict[str, int]:
        statement = f"SELECT {self.reason}, count(*) {_OF_RUN} AND {self.reason} IS NOT NULL GROUP BY 1 ORDER BY 1"
        return dict(self._database.rows(statement, self.parameters))
