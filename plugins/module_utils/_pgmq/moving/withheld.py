"""The rows that a restore leaves in the backup, because putting them back would repeat their work or lose them."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from ..._postgres.connection import Database
from ..jobs import filters
from ..jobs.remoulade import JOB
from ..options import PgmqRestore
from ..server.queues import COLUMNS, Table
from ..storage.backup import DISCARDED, OF_RUN
from ..storage.runs import StoredRun
from ..upkeep.partitions import Partitions

REPLAYED, IN_FLIGHT, PAST_RETENTION = "replayed", "in_flight", "past_retention"
NOT_SELECTED = "not_selected"
# To the filters, the backups are two tables.
_ARCHIVED_ROWS = Table("backups", 0, False, COLUMNS)
_LIVE_ROWS = replace(_ARCHIVED_ROWS, columns=tuple(name for name in COLUMNS if name != "archived_at"))
_WAS_IN_FLIGHT = "(archived_at IS NULL AND read_ct > 0 AND vt > %(cutoff)s)"


class Withheld:
    """Made, and used, inside transactions. A job that would run twice stays whole, or its past would look final."""

    def __init__(self, database: Database, run: StoredRun, options: PgmqRestore) -> None:
        self.replayed_jobs: set[str] = set()
        self._database = database
        self._allow_expiry = options.allow_expiry
        self._parameters: dict[str, object] = {"run_id": run.id, "cutoff": run.cutoff}
        self._tests: list[tuple[str, str]] = []
        if typed := filters.filters_as_typed(options):
            self._mind_filters(filters.resolve_times(typed))
        self.everything = False
        if options.state == DISCARDED:
            return
        # A replay or an import keeps the originals of what it sent.
        self.everything = run.kind != "flush" and not options.include_replayed
        if self.everything:
            self._tests.append(("true", REPLAYED))
        elif run.kind == "flush" and not options.include_in_flight:
            held = database.rows(f"SELECT DISTINCT {JOB} {OF_RUN} AND {_WAS_IN_FLIGHT}", self._parameters)
            self._parameters["in_flight"] = [job for (job,) in held if job]
            if held:
                self._tests.append((f"{_WAS_IN_FLIGHT} OR {JOB} = ANY(%(in_flight)s::text[])", IN_FLIGHT))

    def _mind_filters(self, given: filters.Filters) -> None:
        """A job is selected if one of its rows passes."""
        live, archived = (filters.condition(given, table) for table in (_LIVE_ROWS, _ARCHIVED_ROWS))
        passes = f"CASE WHEN archived_at IS NULL THEN {live} ELSE {archived} END"
        self._parameters.update(filters.parameters(given))
        jobs = self._database.rows(f"SELECT DISTINCT {JOB} {OF_RUN} AND {passes}", self._parameters)
        self._parameters["selected"] = [job for (job,) in jobs if job]
        self._tests.append((f"coalesce({JOB} = ANY(%(selected)s::text[]) OR {passes}, false) = false", NOT_SELECTED))

    def mind_retention(self, queue: str, table: Table) -> None:
        """For the rows of `queue` that go back to `table`."""
        if self._allow_expiry or not table.partitioned_by:
            return
        number = len(self._tests)
        self._parameters[f"queue_{number}"] = queue
        rows = f"queue = %(queue_{number})s AND archived_at IS {'NOT' if table.is_archive else ''} NULL"
        highest = self._database.value(f"SELECT max(msg_id) {OF_RUN} AND {rows}", self._parameters)
        start = Partitions(self._database, table).retained_from(highest)
        if start is not None:
            self._parameters[f"start_{number}"] = start
            self._tests.append((f"{rows} AND {table.partitioned_by} < %(start_{number})s", PAST_RETENTION))

    @property
    def reason(self) -> str:
        """SQL for a row of the backup: why it stays, or null. It takes `parameters`."""
        replayed = [(f"{JOB} = ANY(%(replayed)s::text[])", REPLAYED)] if self.replayed_jobs else []
        tests = sorted(replayed + self._tests, key=lambda test: test[1] != NOT_SELECTED)
        cases = " ".join(f"WHEN {test} THEN '{reason}'" for test, reason in tests)
        return f"CASE {cases} END" if cases else "NULL::text"

    @property
    def parameters(self) -> dict[str, object]:
        return {**self._parameters, "replayed": list(self.replayed_jobs)}

    def count(self) -> tuple[int, Counter[str]]:
        """The rows that go, and the selected ones that stay, by reason."""
        rows = self._database.rows(f"SELECT {self.reason}, count(*) {OF_RUN} GROUP BY 1", self.parameters)
        counts = Counter({reason or "": count for reason, count in rows if reason != NOT_SELECTED})
        return counts.pop("", 0), counts
