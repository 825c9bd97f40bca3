"""pgmq_restore: put a run's backup back, batch by batch as it was taken, or discard it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._common.errors import RecoveryError
from .._common.identity import default_operator
from .._common.text import some
from .._common.times import format_time, now
from .._postgres.connection import Database
from .._queues.runs.transfer import NoRoom
from .jobs.remoulade import JOB
from .moving.transfer import PgmqTransfer
from .moving.withheld import Withheld
from .options import QUEUE, PgmqRestore
from .server.queues import COLUMNS, Queue, Table
from .server.rights import check_rights
from .storage.backup import DISCARDED, KEPT, OF_RUN, RESTORED
from .storage.repeats import Repeats
from .storage.runs import StoredRun, runs_with_a_backup
from .upkeep.partition_capacity import room_on
from .upkeep.partitions import Partitions

_OF_PART = f"{OF_RUN} AND queue = %(queue)s AND (archived_at IS NOT NULL) = %(archived)s"


class _Part(NamedTuple):
    """What a backup holds for one table."""

    name: str
    archived: bool
    messages: int

    def table(self, queue: Queue) -> Table:
        return queue.archive if self.archived else queue.live


class Restore(PgmqTransfer):
    _withheld: Withheld

    def __init__(self, database: Database, options: PgmqRestore, check_mode: bool) -> None:
        super().__init__(database, options.run_id, check_mode)
        self._options = options
        self._parts: list[_Part] = []  # To put back.
        self._repeats: Repeats | None = None
        self._batch: int | None = -1  # No lower one has a row to take. None at the end.

    def _plan(self) -> None:
        database, options = self._database, self._options
        with database.transaction(snapshot=True):
            self._stored = run = self._find_run()
            self._withheld = Withheld(database, run, options)
            if not self._is_open():
                self._batch = None
                return
            if options.state == RESTORED:
                self._parts = self._parts_of("true", self._withheld.parameters)
        if (
            self._parts
            and run.kind == "replay"
            and run.request.get("source") == QUEUE
            and not run.request["destination"]
        ):
            raise RecoveryError(
                f"Run {run.id!r} patched messages in place, so their ids are taken. Read the originals from "
                "outage_recovery.backups and patch them back, or free the space with `state: discarded`."
            )
        if self._parts and self._withheld.everything:
            self._parts, self._batch = [], None
        with database.transaction():
            queues = [self._catalog.find(part.name) for part in self._parts]
            tables = [part.table(queue) for part, queue in zip(self._parts, queues)]
            self.warnings += check_rights(database, [("INSERT", table) for table in tables], self._check_mode)
            for part, table in zip(self._parts, tables):
                self._require_free_ids(part)
                self._withheld.mind_retention(part.name, table)
            if self._parts and run.kind == "flush" and not options.include_replayed:
                self._repeats = Repeats(database, run, self._catalog.queues, queues)
        self._count(find_repeats=self._check_mode)

    def start(self) -> bool:
        if self._batch is not None:
            with self._exclusively():  # A flush that is still going would fill the backup again.
                self._stored.finish(self._database)
            # After that transaction, which has waited for any batch that a replay had under way.
            self._count(find_repeats=True)
            for part in self._parts:
                self._add_partitions(part)
        return True

    def has_more(self) -> bool:
        return self._batch is not None and self.counts.remaining > 0

    def move(self, allowed: Callable[[], int]) -> None:
        options, moved = self._options, 0
        with self._exclusively():
            following = f"SELECT min(batch) {OF_RUN} AND batch >= %(batch)s"
            batch = self._database.value(following, {"run_id": options.run_id, "batch": self._batch})
            if not self._is_open() or batch is None:
                batch = None
            elif options.state == DISCARDED and options.limit is None and not options.rate:
                # In one transaction, so that a kill leaves no half of a backup that looks like a whole one.
                moved, batch = (
                    self._database.execute(f"DELETE {OF_RUN} AND {self._free}", self._withheld.parameters),
                    None,
                )
            else:
                moved, is_whole = self._take(batch, allowed())
                batch += is_whole
            if moved:
                self._stored.add(options.state, moved)
            self._close_if_empty()
        self._batch = batch
        self.run.moved += moved
        self.counts.moved += moved
        self.counts.remaining -= moved

    def finish(self, stopped: str | None) -> None:
        if not stopped and self._is_open() and not self._withheld.everything:
            with self._exclusively():
                self._close_if_empty()
        if not stopped:
            self._count()

    def _catch_up(self) -> None:
        """The limit and the rate are those of this task, since the stored run is the one that made the backup."""
        self._stored.refresh(self._database)

    def _count(self, find_repeats: bool = False) -> None:
        with self._database.transaction():
            if self._repeats and find_repeats:
                self._withheld.replayed_jobs |= self._repeats.at_start()
            self.counts.remaining, self.counts.excluded = self._withheld.count()

    def _find_run(self) -> StoredRun:
        run = StoredRun.find(self._database, self._options.run_id)
        if run and run.backup:
            return run
        kept = runs_with_a_backup(self._database)
        problem = f"is a {run.kind} without a backup" if run else "does not exist"
        known = f"These runs have one: {some(kept)}." if kept else "No run has a backup."
        raise RecoveryError(f"{self._database.where}: run {self._options.run_id!r} {problem}. {known}")

    def _is_open(self) -> bool:
        """Whether the backup still waits to be restored or discarded."""
        backup = self._stored.backup or {"state": RESTORED}
        if backup["state"] == DISCARDED and self._options.state == RESTORED:
            raise RecoveryError(
                f"The backup of run {self._stored.id!r} was discarded by {backup['operator']} at {backup['time']}, "
                "so it cannot be restored."
            )
        return backup["state"] == KEPT

    def _require_free_ids(self, part: _Part) -> None:
        """A queue hands out old ids once more if it was created again, or if its sequence fell behind."""
        queue = self._catalog.find(part.name)
        created_again = bool(queue.created_at and queue.created_at > self._stored.cutoff)
        likely_behind = created_again or (queue.live.unlogged and not part.archived)
        last_id = queue.live.last_id if likely_behind or queue.live.may_read_sequence else "NULL"
        # Between two archived rows a clash is harmless, or refused by the archive's own key. That spares reading it.
        tables = [queue.live] if part.archived and not created_again else [queue.live, queue.archive]
        clashes = [f"EXISTS (SELECT FROM {each.sql} WHERE msg_id IN (SELECT msg_id {_OF_PART}))" for each in tables]
        highest, last, taken = self._database.row(
            f"SELECT (SELECT max(msg_id) {_OF_PART}), {last_id}, {' OR '.join(clashes)}", self._of(part)
        )
        if taken:
            remedy = "Some of them are in use. Flush or delete those messages first"
        elif last is not None and highest is not None and highest > last:
            by_module = "" if created_again else ", or with outage.recovery.pgmq_repair,"
            remedy = f"Move the sequence of {queue.live} past {highest} with setval{by_module} first"
        else:
            return
        event = "was created again" if created_again else "had its sequence set back"
        raise RecoveryError(
            f"Queue {queue.name!r} {event} after the flush, and its ids overlap the backup's. {remedy}."
        )

    def _add_partitions(self, part: _Part) -> None:
        table = part.table(self._catalog.find(part.name))
        if table.partitioned_by:
            with self._database.transaction():
                partitions = Partitions(self._database, table)
            key, after = table.partitioned_by, None
            while True:
                with self._database.transaction():
                    beyond = "" if after is None else f"AND {key} >= %(after)s"
                    statement = f"SELECT min({key}) {_OF_PART} AND {self._free} {beyond}"
                    value = self._database.value(statement, {**self._of(part), "after": after})
                if value is not None and not partitions.covers(value, value):
                    partitions.extend(value, value)
                after = None if value is None else partitions.first_gap(value)
                if after is None:
                    return

    def _take(self, batch: int, most: int) -> tuple[int, bool]:
        """Whole jobs of that batch, up to the one that makes `most` rows. Returns how many, and whether that is all."""
        database, where = self._database, {"run_id": self._options.run_id, "batch": batch}
        rows = f"{OF_RUN} AND batch = %(batch)s"
        if self._repeats and database.value(f"SELECT bool_or(archived_at IS NULL) {rows}", where):
            self._withheld.replayed_jobs |= self._repeats.since_start(batch)
        chosen, parameters = f"batch = %(batch)s AND {self._free}", {**self._withheld.parameters, **where}
        found = self._parts_of(chosen, parameters)
        size = sum(part.messages for part in found)
        for part in found if self._parts else ():
            if not part.archived:
                most = room_on(database, self._catalog.find(part.name), most, self._options.max_queue_depth)
        if size and most <= 0:
            raise NoRoom
        if size > most:
            parameters["ctids"] = database.value(
                f"""SELECT array_agg(one)::text FROM (
                    SELECT array_agg(ctid) AS ctids,
                        sum(count(*)) OVER (ORDER BY min(msg_id), min(ctid::text)) - count(*) AS rows_before
                    FROM (SELECT ctid, msg_id, {JOB} AS job {OF_RUN} AND {chosen}) free
                    GROUP BY job, CASE WHEN job IS NULL THEN ctid END
                ) jobs, unnest(ctids) one WHERE rows_before < {most}""",
                parameters,
            )
            chosen = "ctid = ANY(%(ctids)s::tid[])"
            found = self._parts_of(chosen, parameters)
        if self._options.state == DISCARDED:
            moved = database.execute(f"DELETE {OF_RUN} AND {chosen}", parameters)
        else:
            moved = sum(self._put_back(part, chosen, parameters) for part in found)
        return moved, moved == size

    def _parts_of(self, rows: str, parameters: dict[str, object]) -> list[_Part]:
        statement = f"SELECT queue, archived_at IS NOT NULL, count(*) {OF_RUN} AND {rows} GROUP BY 1, 2 ORDER BY 1, 2"
        return [_Part(*row) for row in self._database.rows(statement, parameters)]

    def _put_back(self, part: _Part, chosen: str, parameters: dict[str, object]) -> int:
        table = part.table(self._catalog.find(part.name))
        columns = ", ".join(column for column in COLUMNS if column in table.columns)
        count: int = self._database.value(
            f"""WITH taken AS (DELETE {_OF_PART} AND {chosen} RETURNING *),
            put AS (
                INSERT INTO {table.sql} ({columns}) OVERRIDING SYSTEM VALUE
                SELECT {columns} FROM taken ORDER BY msg_id RETURNING tableoid AS partition
            )
            SELECT count(*) FROM put WHERE partition <> %(default)s::oid""",
            {**parameters, **self._of(part), "default": table.default_oid},
        )
        if count != part.messages:
            raise RecoveryError(
                f"Only {count} of {part.messages} messages arrived in a proper place in {table}, so that batch stays "
                "in the backup. Run again; if it happens again, look at the table's triggers and partitions."
            )
        return count

    def _close_if_empty(self) -> None:
        options = self._options
        if self._is_open() and not self._database.value(f"SELECT EXISTS (SELECT {OF_RUN})", {"run_id": options.run_id}):
            operator, time = options.operator or default_operator(), format_time(now())
            self._stored.backup = {"state": options.state, "operator": operator, "reason": options.reason, "time": time}
        self._stored.save(self._database)

    def _of(self, part: _Part) -> dict[str, object]:
        return {**self._withheld.parameters, "queue": part.name, "archived": part.archived}

    @property
    def _free(self) -> str:
        """SQL for the rows that go back."""
        return f"{self._withheld.reason} IS NULL"
