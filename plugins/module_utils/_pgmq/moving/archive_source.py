"""`source: archive`: a job's latest attempt is enqueued, and all of its archive rows go."""

from __future__ import annotations

from collections.abc import Mapping

from ..._postgres.connection import Database
from ..jobs.exclusions import Exclusions
from ..jobs.scope import Scope
from ..jobs.tracking import EarlierAttempts
from ..server.queues import Queue, Table
from ..server.traits import any_row
from .addresses import Rows
from .archive_batches import ArchiveBatches, Batch
from .enqueue import Delivery, Enqueued, Picked, enqueue
from .selection import Size
from .source import Counts, Source


class ArchiveSource(Source):
    def __init__(self, database: Database, scope: Scope, exclusions: Exclusions) -> None:
        self._database = database
        self._scope = scope
        self._batches = ArchiveBatches(database, scope, exclusions)
        self._moved: Batch | None = None

    @property
    def counts(self) -> Counts:
        batches = self._batches
        excluded = {"on_queue": batches.on_queue.jobs, **batches.selection.excluded, "gone": batches.gone.jobs}
        return Counts(batches.taken.jobs, batches.remaining.jobs, excluded)

    def select(self, count_only: bool) -> Mapping[Queue, int]:
        self._batches.select(count_only)
        return self._batches.selection.jobs_by_queue

    def needs(self) -> list[tuple[str, Table]]:
        touched = self._batches.selection.touched
        return [("DELETE", queue.archive) for queue in self._scope.searched if queue in touched]

    def warnings(self) -> list[str]:
        selection, warnings = self._batches.selection, []
        of_all = f"of the {selection.size.jobs} selected jobs"
        if selection.group_members:
            warnings.append(
                f"{selection.group_members} {of_all} are members of a Remoulade group. If the other members' results "
                "have expired (result_ttl, 10 minutes by default), the step after the group will not start."
            )
        for queue in self._scope.queues if not self.counts.found else ():
            with self._database.transaction():
                if queue.name.lower().endswith("_dlq") and any_row(self._database, [queue.live]):
                    warnings.append(
                        f"Nothing was found in the archive of {queue.name!r}, but messages wait on that queue. "
                        "To move them, pass `source: queue` and a `destination`."
                    )
        return warnings

    def first_rows(self, most: int) -> Picked | None:
        rows = self._batches.first_rows(most)
        return _picked(rows, EarlierAttempts()) if rows else None

    def begin(self) -> None:
        self._batches.begin()

    def next_queue(self) -> Queue | None:
        return self._batches.next_queue()

    def move(self, most: int, delivery: Delivery) -> Enqueued:
        batches, database, earlier = self._batches, self._database, EarlierAttempts()
        self._moved = batch = batches.next_batch(most)
        if not batch:
            return Enqueued()
        with batches.taking(batch):
            for rows in batch.earlier:
                if delivery.changes.track:
                    batches.require(rows, earlier.delete(database, rows))
                else:
                    batches.require(rows, database.execute(rows.deletion, rows.parameters))
            moved = enqueue(database, _picked(batch.latest, earlier), delivery)
            batches.require(batch.latest, moved.messages)
        return moved

    def committed(self) -> None:
        if self._moved:
            self._batches.committed(self._moved)

    def count_as_taken(self, jobs: int) -> None:
        self._batches.count_as_taken(Size(jobs))

    def expect_rivals(self) -> None:
        self._batches.expect_rivals()

    def concede(self) -> None:
        self._batches.concede()

    def select_again(self) -> bool:
        return self._batches.select_again()

    def close(self) -> None:
        self._batches.close()


def _picked(rows: Rows, earlier: EarlierAttempts) -> Picked:
    in_order = rows.ids == sorted(rows.ids)
    return Picked(rows.queue, rows.queue.archive, rows.condition, rows.parameters, in_order, earlier.json)
