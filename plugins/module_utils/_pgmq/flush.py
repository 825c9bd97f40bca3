"""pgmq_flush: remove rows, in short transactions. It never truncates, so it needs no lock that stops producers."""

from __future__ import annotations

import uuid
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .._common.errors import RecoveryError
from .._common.times import now
from .._postgres.connection import Database
from .jobs.exclusions import Exclusions
from .jobs.filters import ARCHIVE_FILTERS
from .jobs.scope import Scope, request_of
from .moving.archive_batches import ArchiveBatches, StaleBatch
from .moving.live_selection import LiveSelection
from .operation import Operation, check_run_options
from .options import open_database
from .server.queues import Queue, Table
from .server.rights import check_rights
from .storage import backup
from .storage.schema import turn

ACTIVE, DEAD, ARCHIVED = "flushed_active", "flushed_dead", "flushed_archived"


def flush(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    check_run_options(params)
    if params["target"] != "dead-only" and any(params[name] is not None for name in ARCHIVE_FILTERS):
        raise RecoveryError(
            "archived_after and archived_before mean nothing for messages that are still on the queue. "
            "Say `target: dead-only`."
        )
    request = request_of(params, "target", "keep_in_flight", "backup")
    if params["dead_letters"]:
        if not all(isinstance(name, str) and name.strip() for pair in params["dead_letters"].items() for name in pair):
            raise RecoveryError("dead_letters must map each dead-letter queue to the name of the queue that it serves.")
        request["dead_letters"] = {dead.lower(): queue.lower() for dead, queue in params["dead_letters"].items()}
    with open_database(params) as database:
        return Flush(database, params, check_mode).execute(request)


class Flush(Operation):
    kind = "flush"

    def __init__(self, database: Database, params: Mapping[str, Any], check_mode: bool) -> None:
        super().__init__(database, params, check_mode)
        self._flushed: Counter[str] = Counter()  # From the queues themselves.
        self._gone_active = 0

    def prepare(self) -> None:
        self._live = LiveSelection()
        self.batches = ArchiveBatches(self.database, self.scope, Exclusions())

    def close(self) -> None:
        self.batches.close()

    def plan(self) -> None:
        if self.params["target"] != "active-only":
            self.check_statuses()
        how = self.params["keep_in_flight"], self.params["batch_size"]
        if self.params["target"] != "dead-only":
            self._live.load(self.database, self.scope, *how, dead=False)
        if self.params["target"] != "active-only":
            self._live.load(self.database, self._dead_letter_scope(), *how, dead=True)
            self.batches.select(count_only=self.check_mode, leaving=self._live.conditions)
        selected = self._live.size + self.batches.remaining.messages
        self.check_selection(self.run.count(ACTIVE, DEAD, ARCHIVED) + selected, "messages", self.batches.found.jobs)
        tables = [chunk.queue.live for chunk in self._live.chunks]
        tables += [queue.archive for queue in self.scope.searched if queue in self.batches.selection.touched]
        with self.database.transaction():
            self.warnings += check_rights(self.database, [("DELETE", table) for table in tables], self.check_mode)
        if self.params["backup"]:
            for table in tables:
                backup.require_complete(table)
            self.run.backup = self.run.backup or {"state": backup.KEPT}
            if self.run.id is None and selected and not self.check_mode:
                self.run.id = f"flush-{now():%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"

    def pretend(self) -> None:
        for chunk in self._live.chunks:
            self._flushed[DEAD if chunk.dead else ACTIVE] += chunk.size
        self.batches.count_as_taken(self.batches.remaining)

    def apply(self) -> None:
        self._flush_queues()
        self.batches.begin()
        while not self.run.finished_at and (self.batches.remaining.jobs or self.batches.select_again()):
            with suppress(StaleBatch):
                self._flush_archive_batch()
        self.batches.concede()
        with turn(self.database):
            self.run.refresh(self.database)
            self.run.finish(self.database)

    def result(self) -> dict[str, Any]:
        batches, active = self.batches, sum(self._flushed.values())
        active_left = self._live.size - active - self._gone_active
        return {
            "changed": bool(active or batches.taken.messages),
            "found": self._live.size + self._live.in_flight + batches.found.messages,
            ACTIVE: self._flushed[ACTIVE],
            DEAD: self._flushed[DEAD],
            ARCHIVED: batches.taken.messages,
            "excluded": {
                "in_flight": self._live.in_flight,
                "on_queue": batches.on_queue.messages,
                "gone": self._gone_active + batches.gone.messages,
            },
            "remaining": active_left + batches.remaining.messages,
            "backup": self.run.backup["state"] if self.run.stored and self.run.backup else None,
            "diff": {
                "before": {
                    "active": active + active_left,
                    "archived": batches.taken.messages + batches.remaining.messages,
                },
                "after": {"active": active_left, "archived": batches.remaining.messages},
            },
        }

    def _dead_letter_scope(self) -> Scope:
        """A dead letter is a failure whatever its headers say, and a msg_id means nothing on another queue."""
        scope, queues = self.scope, []
        if "Failure" in scope.filters.get("status", ["Failure"]):
            named = {queue.name.lower() for queue in scope.queues}
            for dead, served in self.run.request.get("dead_letters", {}).items():
                if dead in named or (self.catalog.find(served) in scope.queues and "msg_ids" not in scope.filters):
                    queues.append(self.catalog.find(dead))
        filters = {name: value for name, value in scope.filters.items() if name != "status"}
        return replace(scope, queues=[queue for queue in queues if queue not in self._live.conditions], filters=filters)

    def _flush_queues(self) -> None:
        for chunk in self._live.chunks:
            count = DEAD if chunk.dead else ACTIVE
            with turn(self.database):
                self.run.refresh(self.database)
                flushed = 0
                if not self.run.finished_at:
                    statement, parameters = self._live.deletion(chunk)
                    flushed = self._delete(
                        chunk.queue, chunk.queue.live, statement, {**self.scope.parameters, **parameters}
                    )
                    self._record(count, flushed)
            self._flushed[count] += flushed
            self._gone_active += chunk.size - flushed

    def _flush_archive_batch(self) -> None:
        with turn(self.database):
            before = self.run.count(ARCHIVED)
            self.run.refresh(self.database)
            if self.run.count(ARCHIVED) != before:
                self.batches.expect_rivals()
            batch = None if self.run.finished_at else self.batches.next_batch(self.params["batch_size"])
            if not batch:
                return
            with self.batches.taking(batch):
                for rows in (batch.latest, *batch.earlier):
                    self.batches.require(
                        rows, self._delete(rows.queue, rows.queue.archive, rows.deletion, rows.parameters)
                    )
            self._record(ARCHIVED, batch.size.messages)
        self.batches.committed(batch)

    def _delete(self, queue: Queue, table: Table, deletion: str, parameters: Mapping[str, Any]) -> int:
        if not self.params["backup"]:
            return self.database.execute(deletion, parameters)
        # The count so far numbers the batch, so that a restore can bring back each job's rows together.
        place = {"run_id": self.run.id, "batch": self.run.count(ACTIVE, DEAD, ARCHIVED), "queue": queue.name}
        return self.database.execute(backup.with_backup(deletion, table), {**parameters, **place})

    def _record(self, name: str, count: int) -> None:
        self.run.add(name, count)
        self.run.save(self.database)
