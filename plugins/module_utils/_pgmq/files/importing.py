"""pgmq_import: check a whole file, then enqueue it in batches that each record how far the run has got."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing

from ..._common.errors import RecoveryError
from ..._delivery.pacing import Budget
from ..._postgres.connection import Database
from ..._queues.runs.loop import Loop
from ..._queues.runs.transfer import NoRoom
from ..jobs.changes import Changes
from ..jobs.request import Request, Resolved
from ..moving.enqueue import Delivery, insert
from ..moving.transfer import PgmqTransfer
from ..options import PgmqImport
from ..server.queues import Queue
from ..storage import backup
from ..storage.runs import StoredRun
from ..upkeep.partition_capacity import NoCapacity
from .export_file import BadLine, Line
from .import_file import LINES, Digest, ImportFile, as_array
from .originals import GONE, SUCCEEDED, Originals

_KIND = "import"
_IMPORTED, _LINES_DONE = "imported", "lines_done"
_LINES_NAMED = 20
_TAKEN = f"""taken AS (
    SELECT nth, line ? 'archived_at' AS archived, nullif(line -> 'headers', 'null') AS headers,
        nullif(line -> 'message', CASE WHEN line -> 'sql_null' = 'true' THEN 'null'::jsonb END) AS message
    FROM {LINES} OFFSET 0)"""
_ADVICE = {
    GONE: (
        "If this file is the only copy of the messages whose originals are gone, as after a flush or in another "
        "database, import those lines under a new run_id with `originals: keep`."
    ),
    SUCCEEDED: "To run the jobs that succeeded again, import them under a new run_id with `include_successes: true`.",
}


def import_file(options: PgmqImport, check_mode: bool) -> dict[str, object]:
    budget = Budget.from_options(vars(options), check_mode)
    with budget, closing(ImportFile(options.src)) as file, options.connect() as database:
        database.stop_after(budget.seconds_left())
        return Loop(_Import(database, file, options, check_mode), options, budget).execute(check_mode, dict)


class _Import(PgmqTransfer):
    counted = (_IMPORTED,)

    def __init__(self, database: Database, file: ImportFile, options: PgmqImport, check_mode: bool) -> None:
        super().__init__(database, options.run_id, check_mode)
        self._file = file
        self._options = options
        self._request: Request | None = None
        self._originals: Originals | None = None
        self._total = 0
        self._by_target: Counter[Queue] = Counter()
        self._excluded_lines: list[str] = []

    @property
    def _done(self) -> int:
        return self._total - self.counts.remaining

    def own_result(self) -> dict[str, object]:
        counts, warnings = self.counts, list(self.warnings)
        if left_out := sum(counts.excluded.values()):
            more = " and more" if left_out > len(self._excluded_lines) else ""
            warnings.append(
                f"{left_out} messages were not sent, because their originals cannot be replaced: "
                f"{', '.join(self._excluded_lines)}{more}."
            )
            warnings += [advice for reason, advice in _ADVICE.items() if reason in counts.excluded]
        before = {"to_import": counts.moved + counts.remaining, "imported": 0}
        return {
            "found": self._total,
            "imported": counts.moved,
            "run_imported": self.run.moved if self._planned else None,
            "warnings": warnings,
            "diff": {"before": before, "after": {"to_import": counts.remaining, "imported": counts.moved}},
            **super().own_result(),
        }

    def _plan(self) -> None:
        database, options = self._database, self._options
        self._request = self._request or self._check_file()
        self._open_run(self._request)
        if not self._total:
            self.warnings.append(f"{self._file.path} holds no message, so the run_id is still unused.")
        if not self.counts.remaining:
            return
        replaced = list(self._originals.tables) if self._originals else []
        for table in replaced:
            backup.require_complete(table)
        most = min(self.counts.remaining, options.limit or self._total)
        adding = {target: min(lines, most) for target, lines in self._by_target.items()}
        self._check_writes([("DELETE", table) for table in replaced], adding)
        if self._originals:
            with database.transaction():
                self._originals.judge_jobs(options.related_queues)

    def start(self) -> bool:
        return not self.counts.remaining or self._stored.store(self._database)

    def has_more(self) -> bool:
        return bool(self.counts.remaining)

    def finish(self, stopped: str | None) -> None:
        """The last batch has finished the run."""

    def _check_file(self) -> Request:
        """Returns the request: all that must stay the same for one run_id."""
        file, digest = self._file, Digest(self._database, self._file.path)
        options = self._options
        if options.originals != "keep":
            self._originals = Originals(self._database, self._catalog, options.keep_order, options.include_successes)
        if self._options.queue:
            self._catalog.find(self._options.queue)
        while lines := file.peek(self._options.batch_size):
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
            "queue": self._options.queue and self._options.queue.lower(),
            "originals": "replace" if self._originals else "keep",
            "filters": {},
        }

    def _check_line(self, line: Line) -> None:
        target = self._target(line)
        self._by_target[target] += 1
        if line.has_headers and "headers" not in target.live.columns:
            raise RecoveryError(f"queue {target.name!r} has no `headers` column. Remove the headers, or upgrade PGMQ")
        if self._originals and (line.exported or self._options.originals):
            if not line.original:
                raise RecoveryError(
                    "its original cannot be found without the `queue`, `msg_id` and times that the export wrote. "
                    "`originals: keep` sends it as a new message"
                )
            if not self._originals.note(line.original):
                raise RecoveryError("an earlier line has the same original. Import added messages from another file")

    def _target(self, line: Line) -> Queue:
        name = self._options.queue or line.queue
        if name is None:
            raise RecoveryError("it names no `queue`, and neither does the task")
        return self._catalog.find(name)

    def _open_run(self, request: Request) -> None:
        options = self._options
        with self._database.transaction():
            run = StoredRun.find(self._database, options.run_id)
            if run is None:
                # Every release lists a run by its `queues` and `filters`.
                resolved = Resolved(
                    queues=sorted(one.name for one in self._by_target), filters={}, src=options.src, lines=self._total
                )
                run = StoredRun.new(self._database, options.run_id, _KIND, request, resolved, options)
                run.backup = {"state": backup.KEPT} if self._originals else None
            try:
                run.require_same(_KIND, request)
            except RecoveryError as error:
                raise RecoveryError(
                    f"{error} It has imported {run.count(_IMPORTED)} messages. A new run_id starts at the first line, "
                    "and with `originals: keep` it sends those messages again."
                ) from None
            self._stored = run
            self._catch_up()

    def _catch_up(self) -> None:
        super()._catch_up()
        self.counts.remaining = self._total - self._stored.count(_LINES_DONE)
        if self._stored.finished_at and self.counts.remaining:
            raise RecoveryError(
                f"pgmq_restore ended run {self.run.id!r} after {self._done} of its {self._total} messages. To send the "
                "rest, import the file under a new run_id. If the originals were restored, that sends those again."
            )

    def count_as_moved(self, count: int) -> None:
        while self.counts.remaining and (most := min(count - self.counts.moved, self._options.batch_size)):
            if self._originals:
                self._file.seek(self._done)
                lines = self._file.peek(most)
                with self._database.transaction():
                    verdicts = self._originals.take(lines, None)
                self._count(lines, verdicts)
            else:
                self._count([], [None] * min(most, self.counts.remaining))

    def move(self, allowed: Callable[[], int]) -> None:
        run = self._stored
        try:
            with self._exclusively():
                most = min(allowed(), self.counts.remaining)
                if not most:  # Another host has sent these lines.
                    return
                self._file.seek(self._done)
                lines = self._fitting(self._file.peek(most))
                if not lines:
                    raise NoRoom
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

    def _group(self, lines: list[Line]) -> dict[Queue, list[Line]]:
        groups = defaultdict(list)
        for line in lines:
            groups[self._target(line)].append(line)
        return groups

    def _fitting(self, lines: list[Line]) -> list[Line]:
        """The first lines, as far as the partitions of their queues and their retention have room."""
        for target, some in self._group(lines).items():
            room = self._capacity(target).claim(len(some), self._options.max_queue_depth)
            if room < len(some):
                lines = lines[: next((nth for nth, line in enumerate(lines) if line is some[room]), len(lines))]
        return lines

    def _enqueue(self, target: Queue, lines: list[Line]) -> None:
        options = self._options
        changes = Changes(
            delay=options.delay, reset_retries=options.reset_retries, refresh_timestamp=options.refresh_timestamp
        )
        headers = f"CASE WHEN archived THEN {changes.headers(True)} ELSE {changes.headers(False)} END"
        values = changes.message(other_queue=True), headers
        given, delivery = {"lines": as_array(lines)}, Delivery(self._capacity(target), changes)
        arrived = insert(self._database, [_TAKEN], *values, "ORDER BY nth", given, delivery).messages
        if arrived != len(lines):
            raise RecoveryError(
                f"Only {arrived} of {len(lines)} messages arrived in {target.live}, so that batch was rolled back. "
                "Look at the table's triggers and rules, then run again with the same run_id."
            )

    def _count(self, lines: list[Line], verdicts: Sequence[str | None]) -> None:
        sent = verdicts.count(None)
        self.counts.remaining -= len(verdicts)
        self.counts.moved += sent
        self.run.moved += sent
        for line, verdict in zip(lines, verdicts):
            if verdict:
                self.counts.excluded[verdict] += 1
                if len(self._excluded_lines) < _LINES_NAMED:
                    self._excluded_lines.append(f"line {line.number} ({verdict})")
