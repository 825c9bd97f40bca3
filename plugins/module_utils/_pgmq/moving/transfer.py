"""What PGMQ's transfers share. Each batch is one transaction that also records it in the run, so a kill tears none."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import ClassVar

from ..._postgres.connection import Database
from ..._postgres.errors import OutOfTime
from ..._postgres.exclusive import exclusive_transaction
from ..._queues.runs import canary
from ..._queues.runs.run import Run
from ..._queues.runs.transfer import Transfer
from ..jobs.request import request_of
from ..jobs.scope import Scope
from ..jobs.statuses import resolve_with_statuses
from ..options import PgmqFlush, PgmqReplay
from ..server.queues import Catalog, Queue, Table
from ..server.rights import check_rights
from ..storage.runs import StoredRun
from ..upkeep.ids import require_unused_ids
from ..upkeep.partition_capacity import NoCapacity, PartitionCapacity
from .source import Source, StaleBatch

_NOT_STARTED = (
    "The deadline came while the jobs were being selected, or during a wait for a lock. Nothing was changed, and how "
    "many remain is not known. Each task selects anew, so give the next one a longer deadline."
)


class PgmqTransfer(Transfer):
    counted: ClassVar[tuple[str, ...]]  # The counts of the stored run that add up to what it has moved.
    _stored: StoredRun
    _catalog: Catalog

    def __init__(self, database: Database, run_id: str | None, check_mode: bool) -> None:
        super().__init__(Run(run_id))
        self._database = database
        self._check_mode = check_mode
        self._planned = False
        self._capacities: dict[Queue, PartitionCapacity] = {}

    def plan(self, exactly: Callable[[int], bool]) -> None:
        self.warnings = []
        try:
            with self._database.transaction():
                self._catalog = Catalog(self._database)
            self._plan()
        except OutOfTime:
            self.warnings = [_NOT_STARTED]
            raise
        self._planned = True

    @abstractmethod
    def _plan(self) -> None:
        """Open the run, count, and refuse what must not start. It writes nothing."""

    def own_result(self) -> dict[str, object]:
        return {} if self._planned else {"found": None, "remaining": None}

    def start(self) -> bool:
        self._stored.share_canary(self.run)
        return self._stored.store(self._database) and super().start()

    def save_run(self) -> None:
        with self._exclusively():
            self._stored.save(self._database)

    def _capacity(self, target: Queue) -> PartitionCapacity:
        """Inside a transaction."""
        if target not in self._capacities:
            self._capacities[target] = PartitionCapacity(self._database, target)
        return self._capacities[target]

    def _check_writes(self, needs: list[tuple[str, Table]], adding: Mapping[Queue, int]) -> None:
        """Refuse what must not start, by the rights on the sources and the most messages that each queue is to get."""
        database = self._database
        with database.transaction():
            self.warnings += check_rights(database, needs + [("INSERT", one.live) for one in adding], self._check_mode)
            for target, most in adding.items():
                self.warnings += self._capacity(target).retention_warnings(most)
        for target in adding:
            require_unused_ids(database, target, self._check_mode)

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        with exclusive_transaction(self._database):
            self._catch_up()
            yield

    def _catch_up(self) -> None:
        """Take in what other hosts have done in this run."""
        self.run.seconds_to_wait = self._stored.refresh(self._database)
        self.run.moved = self._stored.count(*self.counted)
        self._stored.share_canary(self.run)


class SelectedTransfer(PgmqTransfer):
    """A replay or a flush: it selects once, and takes from one source after another."""

    kind: ClassVar[str]

    def __init__(self, database: Database, options: PgmqReplay | PgmqFlush, check_mode: bool) -> None:
        super().__init__(database, options.run_id, check_mode)
        self._selecting, self._request = options, request_of(options)
        self._sources: list[Source] = []
        self._pending: list[Source] = []

    @abstractmethod
    def _select(self, scope: Scope, dead_letters: list[Scope]) -> None:
        """Fill `_sources`, and refuse what must not start."""

    @abstractmethod
    def _take(self, source: Source, most: int) -> int:
        """In an exclusive transaction: take at most so many, and add them to the stored run's counts."""

    def _committed(self) -> None:
        """The last `_take` was committed."""
        return

    @property
    def backup(self) -> str | None:
        return self._stored.backup["state"] if self._planned and self._stored.stored and self._stored.backup else None

    def _plan(self) -> None:
        database, catalog, options = self._database, self._catalog, self._selecting
        with database.transaction():
            stored = StoredRun.find(database, options.run_id)
            if stored is None:
                resolved = resolve_with_statuses(options, catalog, database)
                stored = StoredRun.new(database, options.run_id, self.kind, self._request, resolved, options)
            else:
                stored.require_same(self.kind, self._request)
        self._stored, self.run, self._sources = stored, Run(stored.id, stored.count(*self.counted)), []
        stored.share_canary(self.run)
        scope = Scope.of(stored.resolved, catalog, stored.cutoff)
        if not stored.finished_at:
            with database.transaction():
                scope = scope.searched_once(database)
            self._select(scope, scope.of_dead_letters(stored.resolved, catalog))
            self._count()
            ids = options.message_ids or []
            found = self.run.moved + self.counts.remaining + sum(self.counts.excluded.values())
            if len(set(ids)) > found and any(map(str.isdigit, ids)):
                self.warnings.append(
                    "Not all message_ids were found. YAML turns 0123 into 83 and 12:30 into 750: "
                    "if an id is one, quote it."
                )
        self._pending = list(self._sources)
        self._count()

    def count_as_moved(self, count: int) -> None:
        self.run.moved += count
        for source in self._sources:
            part = min(count, source.remaining)
            source.count_as_taken(part)
            count -= part
        self._count()

    def has_more(self) -> bool:
        while self._pending and self._stored.finished_at:  # Another host has finished the run.
            source = self._pending.pop()
            source.count_as_excluded("gone", source.remaining)
        while self._pending and not (self._pending[0].remaining or self._pending[0].select_again()):
            del self._pending[0]
        if not self._pending:  # Another host's canary may have begun.
            with self._database.transaction():
                self._catch_up()
        self._count()
        return bool(self._pending)

    def move(self, allowed: Callable[[], int]) -> None:
        source, rate = self._pending[0], self._selecting.rate
        source.begin()
        try:
            with self._exclusively():
                most = 0 if self._stored.finished_at else min(allowed(), source.remaining)
                if not most:
                    return
                moved = self._take(source, most)
                self._stored.save(self._database, moved / rate if rate else None)
        except StaleBatch:
            return
        except NoCapacity as shortage:
            shortage.capacity.grow(shortage.wanted)
            return
        source.committed()
        self.run.moved += moved
        self._stored.share_canary(self.run)
        self._committed()
        self._count()

    def finish(self, stopped: str | None) -> None:
        if stopped:
            with suppress(OutOfTime):  # So that `remaining` leaves out what others have taken.
                for source in self._pending:
                    source.select_again()
            self._count()
            return
        with self._exclusively():
            if canary.places_left(self.run.canary) and not canary.is_due(self.run.canary, has_more=False):
                self._stored.finish(self._database)

    def _catch_up(self) -> None:
        known = self.run.moved
        super()._catch_up()
        for source in self._pending if self.run.moved != known else ():
            source.check_each_batch = True

    def _count(self) -> None:
        self.counts.moved = sum(source.taken for source in self._sources)
        self.counts.remaining = sum(source.remaining for source in self._sources)
        self.counts.excluded = sum((source.excluded for source in self._sources), Counter())
