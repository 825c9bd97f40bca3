"""pgmq_restore: put a run's backup back, batch by batch as it was taken, or discard it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._common.errors import RecoveryError
from .._common.identity import default_operator
from .._common.text import some
from .._common.times import format_time, now
from .._postgres.connection import Database
from .jobs.scope import QUEUE
from .options import open_database
from .server.queues import Catalog, Queue, Table
from .server.rights import check_rights
from .storage.backup import COLUMNS, DISCARDED, KEPT, RESTORED
from .storage.repeats import Repeats
from .storage.runs import Run, list_runs
from .storage.schema import turn
from .storage.withheld import Withheld, withheld_warnings
from .upkeep.ids import may_use_sequence
from .upkeep.partitions import Partitions

_OF_RUN = "FROM outage_recovery.backups WHERE run_id = %(run_id)s"
_OF_PART = f"{_OF_RUN} AND queue = %(queue)s AND (archived_at IS NOT NULL) = %(archived)s"


class _Part(NamedTuple):
    """What a backup holds for one table."""

    name: str
    archived: bool
    messages: int

    def table(self, queue: Queue) -> Table:
        return queue.archive if self.archived else queue.live


def restore(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    with open_database(params) as database:
        operation = _Restore(database, params)
        try:
            operation.execute(check_mode)
        except RecoveryError as error:
            error.result = operation.result()
            raise
        return operation.result()


class _Restore:
    def __init__(self, database: Database, params: Mapping[str, Any]) -> None:
        self._database = database
        self._params = params
        self._state: str = params["state"]
        self._where = {"run_id": params["run_id"]}
        self._done = self._left = 0
        self._warnings: list[str] = []
        self._repeats: Repeats | None = None
        self._excluded: dict[str, int] = {}
        self._last_batch = -1
        with database.transaction(snapshot=True):
            self._catalog = Catalog(database)
            self._run = self._find_run()
            statement = f"SELECT queue, archived_at IS NOT NULL, count(*) {_OF_RUN} GROUP BY 1, 2 ORDER BY 1, 2"
            self._parts = [_Part(*row) for row in database.rows(statement, self._where)]
            self._withheld = Withheld(database, self._run, params)
        self._left = sum(part.messages for part in self._parts)

    def execute(self, check_mode: bool) -> None:
        if not self._is_open():
            return
        parts = self._parts if self._state == RESTORED else []
        if parts and self._run.kind != "flush":
            self._check_originals()
            if self._withheld.everything:
                self._count_excluded()
                return
        with self._database.transaction():
            needs = [("INSERT", part.table(self._catalog.find(part.name))) for part in parts]
            self._warnings += check_rights(self._database, needs, check_mode)
            for part in parts:
                self._require_free_ids(part)
                self._withheld.mind_retention(part.name, part.table(self._catalog.find(part.name)))
            if parts and self._run.kind == "flush" and not self._params["include_replayed"]:
                flushed = [self._catalog.find(part.name) for part in parts]
                self._repeats = Repeats(self._database, self._run, self._catalog.queues, flushed)
        if not check_mode:
            with turn(self._database):  # A flush that is still going would fill the backup again.
                self._run.refresh(self._database)
                self._run.finish(self._database)
        if self._repeats:  # After that turn, which has waited for any batch that a replay had under way.
            with self._database.transaction():
                self._withheld.replayed_jobs |= self._repeats.at_start()
        if parts:
            self._count_excluded()
        if check_mode:
            self._done = self._left - sum(self._excluded.values())
            self._left -= self._done
            return
        for part in parts:
            self._add_partitions(part)
        while self._next_batch():
            pass
        if parts:
            self._count_excluded()
        self._left = sum(self._excluded.values())

    def result(self) -> dict[str, Any]:
        return {
            "changed": bool(self._done),
            RESTORED: 0,
            DISCARDED: 0,
            self._state: self._done,
            "excluded": self._excluded,
            "remaining": max(0, self._left - sum(self._excluded.values())),
            "run_id": self._run.id,
            "warnings": self._warnings + withheld_warnings(self._excluded),
            "diff": {"before": {"in_backup": self._done + self._left}, "after": {"in_backup": self._left}},
        }

    def _find_run(self) -> Run:
        run = Run.find(self._database, self._params["run_id"])
        if run and run.backup:
            return run
        kept = [each["run_id"] for each in list_runs(self._database, 100) if each["backup"] == {"state": KEPT}]
        problem = f"is a {run.kind} without a backup" if run else "does not exist"
        known = f"These runs have one: {some(kept)}." if kept else "No recent run has a backup."
        raise RecoveryError(f"{self._database.where}: run {self._params['run_id']!r} {problem}. {known}")

    def _check_originals(self) -> None:
        """The backup of a replay or an import holds messages as they were before it changed them."""
        request = self._run.request
        if self._run.kind == "replay" and request.get("source") == QUEUE and not request["destination"]:
            raise RecoveryError(
                f"Run {self._run.id!r} patched messages in place, so their ids are taken. Read the originals from "
                "outage_recovery.backups and patch them back, or free the space with `state: discarded`."
            )

    def _count_excluded(self) -> None:
        with self._database.transaction():
            self._excluded = self._withheld.count()

    def _is_open(self) -> bool:
        """Whether the backup still waits to be restored or discarded."""
        backup = self._run.backup or {}
        if backup["state"] == DISCARDED and self._state == RESTORED:
            raise RecoveryError(
                f"The backup of run {self._run.id!r} was discarded by {backup['operator']} at {backup['time']}, "
                "so it cannot be restored."
            )
        return bool(backup["state"] == KEPT)

    def _require_free_ids(self, part: _Part) -> None:
        """A queue hands out old ids once more if it was created again, or if its sequence fell behind."""
        queue = self._catalog.find(part.name)
        created_again = bool(queue.created_at and queue.created_at > self._run.cutoff)
        likely_behind = created_again or (queue.live.unlogged and not part.archived)
        last_id = queue.live.last_id if likely_behind or may_use_sequence(self._database, queue, "SELECT") else "NULL"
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

    def _next_batch(self) -> bool:
        database = self._database
        with turn(database):
            self._run.refresh(database)
            following = f"SELECT min(batch) {_OF_RUN} AND batch > %(last)s"
            batch = database.value(following, {**self._where, "last": self._last_batch}) if self._is_open() else None
            moved = 0
            if self._state == DISCARDED and self._is_open():
                self._close_backup()  # In one transaction: half a backup must never look like a whole one.
                moved = database.execute(f"DELETE {_OF_RUN}", self._where)
            elif batch is not None:
                moved = self._put_back_batch(batch)
            elif not database.value(f"SELECT EXISTS (SELECT {_OF_RUN})", self._where):
                self._close_backup()
            if moved:
                self._run.add(self._state, moved)
            self._run.save(database)
        self._done += moved
        self._left = max(0, self._left - moved)
        self._last_batch = self._last_batch if batch is None else batch
        return batch is not None

    def _put_back_batch(self, batch: int) -> int:
        where, rows = {**self._where, "batch": batch}, f"{_OF_RUN} AND batch = %(batch)s"
        if self._repeats and self._database.value(f"SELECT bool_or(archived_at IS NULL) {rows}", where):
            self._withheld.replayed_jobs |= self._repeats.since_start(batch)
        statement = f"SELECT queue, archived_at IS NOT NULL, count(*) {rows} AND {self._free} GROUP BY 1, 2"
        parts = self._database.rows(statement, {**self._withheld.parameters, **where})
        return sum(self._put_back(_Part(*part), batch) for part in parts)

    def _put_back(self, part: _Part, batch: int) -> int:
        table = part.table(self._catalog.find(part.name))
        columns = ", ".join(column for column in COLUMNS if column in table.columns)
        default = Partitions(self._database, table).default_oid if table.partitioned_by else None
        count: int = self._database.value(
            f"""WITH taken AS (DELETE {_OF_PART} AND batch = %(batch)s AND {self._free} RETURNING *),
            put AS (
                INSERT INTO {table.sql} ({columns}) OVERRIDING SYSTEM VALUE
                SELECT {columns} FROM taken ORDER BY msg_id RETURNING tableoid AS partition
            )
            SELECT count(*) FROM put WHERE partition <> %(default)s::oid""",
            {**self._of(part), "batch": batch, "default": default or 0},
        )
        if count != part.messages:
            raise RecoveryError(
                f"Only {count} of {part.messages} messages arrived in a proper place in {table}, so that batch stays "
                "in the backup. Run again; if it happens again, look at the table's triggers and partitions."
            )
        return count

    def _close_backup(self) -> None:
        if self._is_open():
            self._run.backup = {
                "state": self._state,
                "operator": self._params["operator"] or default_operator(),
                "reason": self._params["reason"],
                "time": format_time(now()),
            }

    def _of(self, part: _Part) -> dict[str, Any]:
        return {**self._withheld.parameters, **self._where, "queue": part.name, "archived": part.archived}

    @property
    def _free(self) -> str:
        """SQL for the rows that go back."""
        return f"{self._withheld.reason} IS NULL"
