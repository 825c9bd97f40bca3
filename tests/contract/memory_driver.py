"""A whole driver, for a store that is a list in memory. It is the example to follow for a new one."""

from __future__ import annotations

import threading
from collections import Counter
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from time import time

from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._queues.census import Census, QueueCount
from ansible_collections.outage.recovery.plugins.module_utils._queues.export import Exported
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.changes import Changes
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.exclusions import Exclusions
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.filters import Filters, resolve_times
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.job import Job
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.summary import Summary
from ansible_collections.outage.recovery.plugins.module_utils._queues.messages.message import Message
from ansible_collections.outage.recovery.plugins.module_utils._queues.runs.follow_up import Fates
from ansible_collections.outage.recovery.plugins.module_utils._queues.runs.run import (
    Origin,
    Run,
    identity_of,
    new_run_id,
)
from ansible_collections.outage.recovery.plugins.module_utils._queues.runs.transfer import NoRoom, Transfer

LIVE, FAILED, SUCCEEDED, FLUSHED = "live", "failed", "succeeded", "flushed"


@dataclass
class Row:
    queue: str
    message: Message
    state: str
    failed_at: float | None = None

    @property
    def job(self):
        return StoredJob(self)


class StoredJob(Job):
    """The engine reads the message. A driver adds what only its server knows."""

    failed_at = None

    def __init__(self, row):
        super().__init__(row.message)
        self.failed_at = row.failed_at


@dataclass
class StoredRun:
    run: Run
    origin: Origin
    left: list[int] | None = None  # Rows. They are chosen once, so that a later failure is no part of the run.
    moved: list[int] = field(default_factory=list)
    backup: dict[int, Row] = field(default_factory=dict)


class Store:
    """The server."""

    def __init__(self, queues):
        self.queues = queues
        self.rows: list[Row] = []
        self.runs: dict[str, StoredRun] = {}
        self.lock = threading.Lock()  # One task at a time.
        self.on_step = lambda: None

    @contextmanager
    def transaction(self):
        self.on_step()
        yield
        self.on_step()

    def find(self, queues, *states):
        return {key: row for key, row in enumerate(self.rows) if row.queue in queues and row.state in states}

    def named(self, options):
        return self.queues if options.queues is None else options.queues

    def fates(self, keys):
        states = Counter(self.rows[key].state for key in keys)
        return Fates(states[SUCCEEDED], failed_again=states[FAILED], waiting=states[LIVE], unknown=states[FLUSHED])


class MemoryDriver:
    def __init__(self, store):
        self.unsupported = {"dead_letters": "failed jobs stay in their own queue"}
        self._store = store
        store.lock.acquire()

    def close(self):
        self._store.lock.release()

    def census(self, options, look):
        store, filters, exclusions = self._store, Filters(options), Exclusions(options)
        census = Census(backups={run_id: None for run_id, stored in store.runs.items() if stored.backup})
        for queue in store.named(options):
            failed = [row.job for row in store.find([queue], FAILED).values()]
            count = QueueCount(Summary(options, queue, look.items), len(store.find([queue], LIVE)), dead=len(failed))
            for job in filter(filters.accept, failed):
                reason = exclusions.reason(job)
                count.summary.add(job, replayable=not reason)
                count.failed_jobs += 1
                count.replayable += not reason
                count.excluded.update([reason] if reason else [])
            census.queues[queue] = count
        return census

    def failures(self, options):
        for row in self._store.find(self._store.named(options), FAILED).values():
            yield Exported(row.job, row.queue, row.queue)

    def replay(self, options, check_mode):
        return Replay(self._store, options, options.run_id)

    def flush(self, options, check_mode):
        return Flush(self._store, options, options.run_id or (new_run_id("flush") if options.backup else None))

    def restore(self, options, check_mode):
        return Restore(self._store, options, None)

    def follow_up(self, receipt):
        return self._store.fates(receipt["rows"])


class MemoryTransfer(Transfer):
    """What the three operations share. Each says which rows it takes, and what it does to one."""

    def __init__(self, store, options, run_id):
        ours = Origin.of(run_id and identity_of(options), time(), resolve_times(options), options)
        self.stored = deepcopy(store.runs.get(run_id)) or StoredRun(Run(run_id), ours)
        origin = ours.or_stored(run_id, self.stored.origin)
        super().__init__(self.stored.run)
        self.store, self.options, self.filters = store, options, Filters(options, origin.times)

    def plan(self, exactly):
        if self.stored.left is None:
            self.stored.left = self.select()
        self.counts.remaining = len(self.stored.left)

    def count_as_moved(self, count):
        self._count(self.stored.left[:count])

    def save_run(self):
        with self.store.transaction():
            self._write_run()

    def has_more(self):
        return bool(self.stored.left)

    def move(self, allowed):
        batch = self.stored.left[: allowed()]
        with self.store.transaction():  # The rows and the run change together, so a kill repeats nothing.
            self._count(batch)
            for key in batch:
                self.change(key, self.store.rows[key])
            self._write_run()

    def finish(self, stopped):
        pass

    def _count(self, batch):
        self.stored.left = self.stored.left[len(batch) :]
        self.stored.moved += batch
        self.run.add(len(batch))
        self.counts.moved += len(batch)
        self.counts.moved_active += sum(self.store.rows[key].state == LIVE for key in batch)
        self.counts.remaining -= len(batch)

    def _write_run(self):
        if self.run.id:
            self.store.runs[self.run.id] = deepcopy(self.stored)


class Replay(MemoryTransfer):
    def select(self):
        rows, exclusions = self.store.find(self.store.named(self.options), FAILED), Exclusions(self.options)
        reasons = {key: exclusions.reason(row.job) for key, row in rows.items() if self.filters.accept(row.job)}
        self.counts.excluded.update(filter(None, reasons.values()))
        selected = [key for key, reason in reasons.items() if not reason]
        for row in map(rows.get, selected[:3] if self.options.patch else ()):
            self.edit_samples.append((row.message.body.decode(), self._fresh(row).body.decode()))
        return selected

    def move(self, allowed):
        queue = self.options.destination or self.store.rows[self.stored.left[0]].queue
        room = (self.options.max_queue_depth or float("inf")) - len(self.store.find([queue], LIVE))
        if room <= 0:
            raise NoRoom
        super().move(lambda: min(room, allowed()))

    def change(self, key, row):
        row.queue = self.options.destination or row.queue
        row.message, row.state = self._fresh(row), LIVE

    def canary_fates(self):
        return self.store.fates(self.stored.moved)

    def receipt(self):
        return {"rows": self.stored.moved[-self.counts.moved :]}

    def _fresh(self, row):
        return Changes(self.options, self.run.id).apply(row.job, row.queue, {})


class Flush(MemoryTransfer):
    def select(self):
        states = {"active-only": [LIVE], "dead-only": [FAILED], "all": [LIVE, FAILED]}[self.options.target]
        rows = self.store.find(self.store.named(self.options), *states)
        return [key for key, row in rows.items() if self.filters.accept(row.job)]

    def change(self, key, row):
        if self.options.backup:
            self.stored.backup[key] = replace(row)
        row.state = FLUSHED

    @property
    def backup(self):
        return "kept" if self.stored.backup else None


class Restore(MemoryTransfer):
    def select(self):
        if self.options.run_id not in self.store.runs:
            raise RecoveryError(f"There is no backup {self.options.run_id!r}. Check the run_id.")
        return [key for key, row in self.store.runs[self.options.run_id].backup.items() if self.filters.accept(row.job)]

    def change(self, key, row):
        before = self.store.runs[self.options.run_id].backup.pop(key)
        if self.options.state == "restored":
            row.state = before.state
