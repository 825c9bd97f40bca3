"""pgmq_import: check a whole file, then enqueue it in batches that each record how far the run has got."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from ..._common.errors import RecoveryError
from ..._common.identity import default_operator
from ..._common.times import format_time
from ..._delivery.pacing import Budget
from ..._postgres.connection import Database
from ..._postgres.errors import OutOfTime
from ..jobs.changes import VISIBLE_AT, Changes
from ..options import largest_batch, open_database, require_at_least
from ..server.queues import Catalog, Queue
from ..server.rights import check_rights
from ..storage import backup
from ..storage.runs import Run
from ..storage.schema import turn
from ..upkeep.ids import require_unused_ids
from ..upkeep.partition_capacity import STAYED_FULL, NoCapacity, PartitionCapacity
from .export_file import BadLine, Line
from .import_file import LINES, Digest, ImportFile, as_array
from .originals import GONE, SUCCEEDED, Originals

_KIND = "import"
_IMPORTED, _LINES_DONE = "imported", "lines_done"
_LINES_NAMED = 20
_BACKLOG_POLL = 0.1
_ADVICE = {
    GONE: (
        "If this file is the only copy of the messages whose originals are gone, as after a flush or in another "
        "database, import those lines under a new run_id with `originals: keep`."
    ),
    SUCCEEDED: "To run the jobs that succeeded again, import them under a new run_id with `include_successes: true`.",
}
_NOT_STARTED = (
    "The deadline came while the file was being checked, so nothing was sent. Each task checks the whole file first: "
    "give the next one a longer deadline."
)


def import_file(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    require_at_least(params, 0, "delay", "backlog_timeout")
    require_at_least(params, 1, "batch_size")
    budget = Budget.from_options(params, check_mode)
    with budget, closing(ImportFile(params["src"])) as file, open_database(params) as database:
        operation = _Import(database, file, params, budget)
        database.stop_after(budget.seconds_left())
        try:
            operation.execute(check_mode)
        except OutOfTime:
            return operation.result_at_deadline()
        except RecoveryError as error:
            error.result = operation.result()
            raise
        return operation.result()


class _Import:
    def __init__(self, database: Database, file: ImportFile, params: Mapping[str, Any], budget: Budget) -> None:
        self._database = database
        self._file = file
        self._params = params
        self._budget = budget
        with database.transaction():
            self._catalog = Catalog(database)
        self._targets: dict[str | None, Queue] = {}  # By the name in a line.
        self._capacities: dict[Queue, PartitionCapacity] = {}
        self._originals = (
            Originals(database, self._catalog, params["keep_order"], params["include_successes"])
            if params["originals"] != "keep"
            else None
        )
        self._full_since: float | None = None
        self._total = self._done = self._imported = 0
        self._by_target: Counter[str] = Counter()
        self._excluded: Counter[str] = Counter()
        self._excluded_lines: list[str] = []
        self._opened = False  # Whether it is known how far the run has got.
        self._stopped: str | None = None
        self._warnings: list[str] = []

    def execute(self, check_mode: bool) -> None:
        request = self._check_file()
        run = self._open_run(request)
        self._opened = True
        if not self._total:
            self._warnings.append(f"{self._file.path} holds no message, so the run_id is still unused.")
        if run.finished_at or not self._total:
            return
        self._plan(check_mode)
        if check_mode:
            self._pretend()
            return
        if not run.store(self._database):
            run = self._open_run(request)
        while self._done < self._total and not self._stopped:
            self._budget.report(self._imported, self._total - self._done)
            self._stopped = self._budget.wait_until_allowed()
            if not self._stopped:
                self._next_batch(run)
                self._wait_for_room()

    def result(self) -> dict[str, Any]:
        warnings, left = list(self._warnings), self._total - self._done
        if self._excluded:
            count = sum(self._excluded.values())
            more = " and more" if count > len(self._excluded_lines) else ""
            warnings.append(
                f"{count} messages were not sent, because their originals cannot be replaced: "
                f"{', '.join(self._excluded_lines)}{more}."
            )
            warnings += [advice for reason, advice in _ADVICE.items() if reason in self._excluded]
        if self._stopped == "backlog":
            warnings.append(STAYED_FULL)
        return {
            "changed": bool(self._imported),
            "found": self._total,
            "imported": self._imported,
            "excluded": dict(self._excluded),
            "remaining": left,
            "run_imported": self._budget.spent,
            "stopped": self._stopped,
            "run_id": self._params["run_id"],
            "warnings": warnings,
            "diff": {
                "before": {"to_import": self._imported + left, "imported": 0},
                "after": {"to_import": left, "imported": self._imported},
            },
        }

    def result_at_deadline(self) -> dict[str, Any]:
        result = {**self.result(), "stopped": "deadline"}
        if not self._opened:
            result.update(found=None, remaining=None, run_imported=None, warnings=[_NOT_STARTED])
        return result

    def _check_file(self) -> dict[str, Any]:
        """Returns the request: all that must stay the same for one run_id."""
        file, digest = self._file, Digest(self._database, self._file.path)
        if self._params["queue"]:
            self._catalog.find(self._params["queue"])
        while lines := file.peek(self._params["batch_size"]):
            for line in lines:
                try:
                    self._check_line(line)
                except RecoveryError as error:
                    raise BadLine(file.path, line.number, str(error).rstrip(".")) from None
            digest.add(lines)
            file.advance(len(lines))
        self._total = file.position
        if self._originals and not self._originals.tables:
            self._originals = None
        return {
            "content": str(digest),
            "queue": self._params["queue"] and self._params["queue"].lower(),
            "originals": "replace" if self._originals else "keep",
        }

    def _check_line(self, line: Line) -> None:
        target = self._target(line)
        self._by_target[target.name] += 1
        if line.has_headers and "headers" not in target.live.columns:
            raise RecoveryError(f"queue {target.name!r} has no `headers` column. Remove the headers, or upgrade PGMQ")
        if self._originals and (line.exported or self._params["originals"]):
            if not line.original:
                raise RecoveryError(
                    "its original cannot be found without the `queue`, `msg_id` and times that the export wrote. "
                    "`originals: keep` sends it as a new message"
                )
            if not self._originals.note(line.original):
                raise RecoveryError("an earlier line has the same original. Import added messages from another file")

    def _target(self, line: Line) -> Queue:
        name = self._params["queue"] or line.queue
        if name not in self._targets:
            if name is None:
                raise RecoveryError("it names no `queue`, and neither does the task")
            self._targets[name] = self._catalog.find(name)
        return self._targets[name]

    def _open_run(self, request: dict[str, Any]) -> Run:
        params = self._params
        with self._database.transaction():
            run, now = Run.find(self._database, params["run_id"]), self._database.value("SELECT now()")
        if run is None:
            # Every release lists a run by its `queues` and `filters`.
            resolved = {"queues": sorted(self._by_target), "filters": {}, "src": params["src"], "lines": self._total}
            operator, stored = params["operator"] or default_operator(), {**request, "filters": {}}
            run = Run(params["run_id"], _KIND, stored, resolved, now, operator, params["reason"])
            run.backup = {"state": backup.KEPT} if self._originals else None
        other = [name for name, value in request.items() if run.request.get(name) != value]
        if run.kind != _KIND or other:
            difference = f"as a {run.kind}" if run.kind != _KIND else f"with another {' and '.join(other)}"
            raise RecoveryError(
                f"run_id {run.id!r} was started {difference}, by {run.operator} at {format_time(run.cutoff)}, and has "
                f"imported {run.count(_IMPORTED)} messages. Give the same file and options to go on with it. A new "
                "run_id starts at the first line, and with `originals: keep` it sends those messages again."
            )
        self._catch_up(run)
        return run

    def _catch_up(self, run: Run) -> None:
        self._done, self._budget.spent = run.count(_LINES_DONE), run.count(_IMPORTED)
        if run.finished_at and self._done < self._total:
            raise RecoveryError(
                f"pgmq_restore ended run {run.id!r} after {self._done} of its {self._total} messages. To send the "
                "rest, import the file under a new run_id. If the originals were restored, that sends those again."
            )

    def _plan(self, check_mode: bool) -> None:
        database, targets = self._database, list(dict.fromkeys(self._targets.values()))
        replaced = list(self._originals.tables) if self._originals else []
        for table in replaced:
            backup.require_complete(table)
        with database.transaction():
            needs = [("INSERT", target.live) for target in targets] + [("DELETE", table) for table in replaced]
            self._warnings += check_rights(database, needs, check_mode)
            for target in targets:
                self._capacities[target] = PartitionCapacity(database, target)
                adding = self._budget.allowed(min(self._by_target[target.name], self._total - self._done))
                self._warnings += self._capacities[target].retention_warnings(adding)
            if self._originals:
                self._originals.judge_jobs(self._params["related_queues"])
        for target in targets:
            require_unused_ids(database, target, check_mode)

    def _pretend(self) -> None:
        while self._done < self._total and (most := self._budget.allowed(self._params["batch_size"])):
            if self._originals:
                self._file.seek(self._done)
                lines = self._file.peek(most)
                with self._database.transaction():
                    verdicts = self._originals.take(lines, None)
                self._count(lines, verdicts)
            else:
                self._count([], [None] * min(most, self._total - self._done))
        self._stopped = "limit" if self._done < self._total else None

    def _next_batch(self, run: Run) -> None:
        self._file.seek(self._done)
        lines = self._file.peek(self._budget.allowed(largest_batch(self._params)))
        try:
            with turn(self._database):
                run.refresh(self._database)
                self._catch_up(run)
                if self._done != self._file.position:  # Another host has sent these lines.
                    return
                lines = self._fitting(lines)
                self._full_since = None if lines else self._full_since or time.monotonic()
                place = {"run_id": run.id, "batch": self._done}
                verdicts = self._originals.take(lines, place) if self._originals else [None] * len(lines)
                sending = [line for line, verdict in zip(lines, verdicts) if verdict is None]
                for target, some in self._group(sending).items():
                    self._enqueue(target, some)
                run.add(_IMPORTED, len(sending))
                run.add(_LINES_DONE, len(lines))
                if run.count(_LINES_DONE) == self._total:
                    run.finish(self._database)
                else:
                    run.save(self._database)
        except NoCapacity as shortage:
            shortage.capacity.grow(shortage.wanted)
        else:
            self._count(lines, verdicts)

    def _wait_for_room(self) -> None:
        if self._full_since and time.monotonic() - self._full_since >= self._params["backlog_timeout"]:
            self._stopped = "backlog"
        elif self._full_since:
            self._budget.postpone(_BACKLOG_POLL)

    def _group(self, lines: list[Line]) -> dict[Queue, list[Line]]:
        by_name = defaultdict(list)
        for line in lines:
            by_name[self._target(line).name].append(line)
        return {self._target(some[0]): some for some in by_name.values()}

    def _fitting(self, lines: list[Line]) -> list[Line]:
        """The first lines, as far as the partitions of their queues and their retention have room."""
        for target, some in self._group(lines).items():
            capacity = self._capacities[target]
            room = capacity.within_retention(len(some))
            room = room and capacity.claim(room)
            if room < len(some):
                lines = lines[: next((nth for nth, line in enumerate(lines) if line is some[room]), len(lines))]
        return lines

    def _enqueue(self, target: Queue, lines: list[Line]) -> None:
        capacity = self._capacities[target]
        changes = Changes(
            reset_retries=self._params["reset_retries"], refresh_timestamp=self._params["refresh_timestamp"]
        )
        values = {"vt": VISIBLE_AT, "message": changes.message(other_queue=True)}
        if "headers" in target.live.columns:
            values["headers"] = f"CASE WHEN archived THEN {changes.headers(True)} ELSE {changes.headers(False)} END"
        arrived, spilled = self._database.row(
            f"""WITH given AS (
                SELECT nth, line ? 'archived_at' AS archived, nullif(line -> 'headers', 'null') AS headers,
                    nullif(line -> 'message', CASE WHEN line -> 'sql_null' = 'true' THEN 'null'::jsonb END) AS message
                FROM {LINES} OFFSET 0
            ), put AS (
                INSERT INTO {target.live.sql} ({", ".join(values)})
                SELECT {", ".join(values.values())} FROM given ORDER BY nth RETURNING tableoid AS partition
            ) SELECT count(*), bool_or(partition = %(default)s::oid) FROM put""",
            {
                "lines": as_array(lines),
                "delay": self._params["delay"],
                "target": target.name,
                "default": capacity.default_oid,
            },
        )
        if spilled:  # Producers drew more ids than were left for them.
            raise NoCapacity(capacity, len(lines))
        if arrived != len(lines):
            raise RecoveryError(
                f"Only {arrived} of {len(lines)} messages arrived in {target.live}, so that batch was rolled back. "
                "Look at the table's triggers and rules, then run again with the same run_id."
            )

    def _count(self, lines: list[Line], verdicts: Sequence[str | None]) -> None:
        sent = verdicts.count(None)
        self._done += len(verdicts)
        self._imported += sent
        self._budget.spend(sent)
        for line, verdict in zip(lines, verdicts):
            if verdict:
                self._excluded[verdict] += 1
                if len(self._excluded_lines) < _LINES_NAMED:
                    self._excluded_lines.append(f"line {line.number} ({verdict})")
