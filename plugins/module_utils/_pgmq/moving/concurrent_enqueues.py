"""Notice the jobs that get a new row while a run is under way, without reading whole queues for every batch.

Each look reads only the rows above a floor. The floor cannot simply follow the highest msg_id seen, because a
producer that drew a lower one may commit later. So it rises to a mark only after every transaction that could
hold such an id has ended. A transaction that never ends makes the looks slower, never wrong.

A restore puts rows back under their old ids, below any floor. So after one, the looks start from the bottom again.
For a role that may not read whether there was one, each look does.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from ..._postgres.connection import Database
from ..jobs.jobs import key_of
from ..jobs.remoulade import JOB
from ..server.queues import Queue
from ..server.scans import possibly_filled, rows_of_all
from ..storage.runs import restored_so_far
from .spool import Spool

# archived_at is when the worker's transaction began, which can be well before the row appears.
_ARCHIVING_TIME = timedelta(seconds=60)
_MOST_KEYS = 100_000

# A writer locks the table before it draws an id. Relation 0 stands for any transaction in this database.
_TRANSACTIONS = """
SELECT now(), ARRAY(
    SELECT DISTINCT ARRAY[coalesce(l.relation, 0)::text, l.virtualtransaction]
    FROM pg_locks l LEFT JOIN pg_stat_get_activity(NULL) a ON a.pid = l.pid
    WHERE l.pid IS DISTINCT FROM pg_backend_pid()
        AND coalesce(l.database, a.datid) = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND (l.mode = 'RowExclusiveLock' OR l.locktype = 'virtualxid' AND a.usesysid IS NOT NULL)
)"""


class _Mark(NamedTuple):
    msg_id: int
    time: datetime | None


@dataclass
class Watch:
    queue: Queue
    floor: _Mark = field(default_factory=lambda: _Mark(-(2**63), None))
    mark: _Mark | None = None
    highest: int = -(2**63)
    waiting_for: set[str] = field(default_factory=set)

    def scan(self) -> str:
        """Without an index on msg_id, the floor's time has to narrow the scan."""
        number, live = self.queue.number, self.queue.live
        since = f" AND enqueued_at > %(time_{number})s" if self.floor.time and not live.has_id_index else ""
        return f"""
            SELECT {number}, count(msg_id), max(msg_id),
                string_agg({key_of(JOB)}::text, ' ') FILTER (WHERE enqueued_at <> ALL(%(ours)s::timestamptz[]))
            FROM (
                SELECT msg_id, enqueued_at, message FROM {live.sql} WHERE msg_id > %(id_{number})s{since}
                UNION ALL
                SELECT NULL, enqueued_at, message FROM {self.queue.archive.sql}
                WHERE msg_id > %(id_{number})s AND archived_at BETWEEN %(archived_since)s AND statement_timestamp()
            ) arrived"""

    def advance(self, now: datetime, running: set[str], seen: int, highest: int | None) -> None:
        """After a scan that saw `seen` live rows up to `highest`. `running` was read just before it."""
        solid = self.floor.msg_id + seen if highest == self.floor.msg_id + seen else self.floor.msg_id
        if self.mark and not self.waiting_for & running:
            self.floor, self.mark = self.mark, None
        if self.mark is None:
            # The highest id of the earlier scans: whoever holds a lower one was running by now.
            self.mark, self.waiting_for = _Mark(self.highest, now), running
            if not running:
                self.floor, self.mark = self.mark, None
        # Where the ids have no gap, there is nothing to wait for.
        self.floor = self.floor._replace(msg_id=max(self.floor.msg_id, solid))
        self.highest = max(self.highest, self.highest if highest is None else highest)


class ConcurrentEnqueues:
    """`keys` holds the keys of the jobs seen on a queue, or newly archived, since the selection was made."""

    def __init__(self, database: Database, queues: list[Queue], selection: Spool, selected_at: datetime) -> None:
        self.keys: set[bytes] = set()
        self._database = database
        self._selection = selection
        self._watches = {queue.number: Watch(queue) for queue in queues}
        self._archived_since = selected_at
        self._ours: deque[datetime] = deque(maxlen=8)
        self._prune_at = _MOST_KEYS
        self._restored: int | None = 0

    def read_backlog(self) -> None:
        """Inside a transaction. The floor of a queue that has rows rises at the second look."""
        tables = {watch.queue.live: number for number, watch in self._watches.items()}
        numbers = [tables[table] for table in possibly_filled(self._database, tables)]
        self._scan(numbers)
        self._scan(numbers)

    def look(self) -> None:
        """Call it inside a transaction that is not a snapshot. The rows that this transaction enqueued do not count."""
        now = self._scan(list(self._watches))
        self._archived_since = max(self._archived_since, now - _ARCHIVING_TIME)

    def _scan(self, numbers: list[int]) -> datetime:
        """Returns the time of the transaction."""
        restored = restored_so_far(self._database)
        if restored is None or restored != self._restored:
            self._restored = restored
            self._watches = {number: Watch(watch.queue) for number, watch in self._watches.items()}
        now, locks = self._database.row(_TRANSACTIONS)
        self._ours.appendleft(now)
        parameters: dict[str, object] = {"ours": list(self._ours), "archived_since": self._archived_since}
        for number, watch in self._watches.items():
            parameters.update({f"id_{number}": watch.floor.msg_id, f"time_{number}": watch.floor.time})
        scans = [self._watches[number].scan() for number in numbers]
        # A queue that has just grown has no statistics to show how few rows are new.
        self._database.execute("SET LOCAL enable_seqscan = off; SET LOCAL max_parallel_workers_per_gather = 0")
        for number, seen, highest, keys in rows_of_all(self._database, scans, parameters):
            watch = self._watches[number]
            relation = str(watch.queue.live.oid if watch.queue.live.has_id_index else 0)
            watch.advance(now, {transaction for locked, transaction in locks if locked == relation}, seen, highest)
            self._remember(keys or "")
        return self._ours[0]

    def _remember(self, keys: str) -> None:
        """Keeps memory bounded on a busy or deep queue, by forgetting the jobs that were not selected."""
        while keys:
            some = keys.split(" ", _MOST_KEYS)
            keys = some.pop() if len(some) > _MOST_KEYS else ""
            self.keys.update(map(str.encode, some))
            if len(self.keys) > self._prune_at:
                self.keys = self.keys.intersection(self._selection.keys())
                self._prune_at = len(self.keys) + _MOST_KEYS
