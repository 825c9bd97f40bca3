"""pgmq_repair: find each problem, see whether it can be mended, and mend it unless in check mode."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..._common.errors import RecoveryError
from ..._delivery.pacing import Budget
from ..._postgres.connection import Database
from ..._postgres.exclusive import exclusive_transaction
from ..._queues.census import Problem
from ..options import PgmqRepair
from ..server.queues import Catalog, Queue
from ..server.rights import check_rights
from . import bloat, ids
from .problems import (
    BLOAT,
    DEFAULT_PARTITION,
    KINDS,
    SEQUENCE_BEHIND,
    UNLISTED,
    find_problems,
    unchecked_warnings,
)
from .spill import Spill

_LONG_TRANSACTION = 60.0  # Seconds. A younger one is taken for a worker's, which will have ended.


class _Remedy(NamedTuple):
    obstacle: Callable[[Queue], str | None]  # Inside a transaction: why `mend` cannot work, and what to do.
    mend: Callable[[Queue], None]


def repair(options: PgmqRepair, check_mode: bool) -> dict[str, object]:
    if (options.queues is None) != options.all_queues:
        raise RecoveryError("Give either `queues`, or `all_queues: true` to mean every queue.")
    if not 0 < options.max_pause <= 86400:
        raise RecoveryError(f"max_pause is {options.max_pause}. Give a number of seconds above 0, up to 86400.")
    budget = Budget(deadline=options.deadline)
    with options.connect() as database:
        operation = _Repair(database, options, check_mode, budget)
        try:
            operation.execute()
        except RecoveryError as error:
            error.result = operation.result()
            raise
        return operation.result()


def _shown(problems: Iterable[Problem]) -> list[dict[str, str]]:
    return [{"queue": one.queue, "kind": one.kind, "detail": one.detail} for one in problems]


class _Repair:
    def __init__(self, database: Database, options: PgmqRepair, check_mode: bool, budget: Budget) -> None:
        self._database = database
        self._options = options
        self._check_mode = check_mode
        self._budget = budget  # Counts the steps that moved rows.
        self._repaired: list[Problem] = []
        self._stopped: str | None = None
        self._remedies = {
            UNLISTED: _Remedy(self._unlisted_obstacle, self._list),
            SEQUENCE_BEHIND: _Remedy(self._sequence_obstacle, self._move_sequence),
            DEFAULT_PARTITION: _Remedy(self._spill_obstacle, self._empty_default_partitions),
            BLOAT: _Remedy(self._bloat_obstacle, self._vacuum),
        }
        with database.transaction():
            self._catalog = Catalog(database)
            self._queues = self._catalog.find_all(options.queues)
            self._found = find_problems(database, self._catalog, ids.ids_in_use(database, self._queues))
            self._warnings = unchecked_warnings(self._queues)

    def execute(self) -> None:
        kinds = KINDS if self._options.kinds is None else self._options.kinds
        names = {queue.name for queue in self._queues}
        asked = [problem for problem in self._found if problem.kind in kinds and problem.queue in names]
        if asked:
            with self._database.transaction():
                self._warnings += check_rights(self._database, [], self._check_mode)
        failures = []
        for problem in asked:
            try:
                self._attend_to(problem)
            except RecoveryError as error:
                if self._database.closed:
                    raise
                failures.append(f"{problem.kind} of queue {problem.queue!r} is not mended. {error}")
        if self._check_mode:
            self._warnings += [f"The real run would fail. {failure}" for failure in failures]
        elif failures:
            more = [f"{len(failures) - 5} more are not mended: see `problems`."] if len(failures) > 5 else []
            raise RecoveryError(" ".join(failures[:5] + more))

    def result(self) -> dict[str, object]:
        left = _shown(problem for problem in self._found if problem not in self._repaired)
        return {
            "changed": bool(self._repaired or self._budget.spent),
            "repaired": _shown(self._repaired),
            "problems": left,
            "stopped": self._stopped,
            "warnings": self._warnings,
            "diff": {"before": {"problems": _shown(self._found)}, "after": {"problems": left}},
        }

    def _attend_to(self, problem: Problem) -> None:
        self._stopped = self._stopped or self._budget.exhausted()
        if self._stopped:
            return
        queue, remedy = self._catalog.find(problem.queue), self._remedies[problem.kind]
        with self._database.transaction():
            obstacle = remedy.obstacle(queue)
        if obstacle:
            raise RecoveryError(obstacle)
        if not self._check_mode:
            remedy.mend(queue)
        if not self._stopped:
            self._repaired.append(problem)

    def _unlisted_obstacle(self, queue: Queue) -> str | None:
        allowed = self._database.value("SELECT has_table_privilege('pgmq.meta', 'INSERT')")
        return None if allowed else "Grant this role INSERT on pgmq.meta."

    def _list(self, queue: Queue) -> None:
        with exclusive_transaction(self._database):
            self._database.execute(
                """INSERT INTO pgmq.meta (queue_name, is_partitioned, is_unlogged)
                SELECT %(name)s::text, %(partitioned)s, %(unlogged)s
                WHERE NOT EXISTS (SELECT FROM pgmq.meta WHERE lower(queue_name) = %(name)s::text)
                ON CONFLICT DO NOTHING""",
                {"name": queue.name, "partitioned": bool(queue.live.partitioned_by), "unlogged": queue.live.unlogged},
            )

    def _sequence_obstacle(self, queue: Queue) -> str | None:
        may_set = "SELECT has_sequence_privilege(%(name)s::text, 'UPDATE')"
        if not (queue.live.may_read_sequence and self._database.value(may_set, {"name": queue.live.sequence})):
            return f"Grant this role SELECT and UPDATE on the sequence {queue.live.sequence}."
        statement = "SELECT has_table_privilege(%(oid)s::oid, 'UPDATE')"
        if ids.count_reused(self._database, queue) and not self._database.value(statement, {"oid": queue.archive.oid}):
            return f"Grant this role UPDATE on {queue.archive}."
        return None

    def _move_sequence(self, queue: Queue) -> None:
        ids.move_sequence(self._database, queue)
        ids.renumber_reused(self._database, queue)

    def _spills(self, queue: Queue) -> list[Spill]:
        """The archive first, so that it has room for what workers take from the mended queue."""
        tables = [table for table in (queue.archive, queue.live) if table.default_oid]
        return [Spill(self._database, queue, table, self._options.max_pause) for table in tables]

    def _spill_obstacle(self, queue: Queue) -> str | None:
        spills = self._spills(queue)
        obstacle = next(filter(None, (spill.obstacle(self._options.allow_expiry) for spill in spills)), None)
        if not obstacle and (expired := sum(spill.past_retention() for spill in spills)):
            self._warnings.append(
                f"{expired} rows of queue {queue.name!r} are past its retention, and pg_partman's next maintenance "
                "drops them."
            )
        return obstacle

    def _empty_default_partitions(self, queue: Queue) -> None:
        with self._database.transaction():
            spills = self._spills(queue)
        if not all(spill.mend(self._budget) for spill in spills):
            self._stopped = "deadline"

    def _bloat_obstacle(self, queue: Queue) -> str | None:
        if not bloat.may_vacuum(self._database, queue.live):
            return f"Log in as the owner of {queue.live}, or of the database. VACUUM cannot use session_role."
        if self._check_mode and (holder := bloat.oldest_holder(self._database, _LONG_TRANSACTION)):
            self._warnings.append(f"VACUUM may leave the dead tuples of {queue.live}, because {holder} can see them.")
        return None

    def _vacuum(self, queue: Queue) -> None:
        bloat.vacuum(self._database, queue.live)
        # Before PostgreSQL 15, the statistics lag behind a VACUUM by half a second or more.
        for dummy in range(15):
            with self._database.transaction():
                if not bloat.describe_bloat(self._database, [queue.live])[0]:
                    return
                holder = bloat.oldest_holder(self._database, 0)
            time.sleep(0.2)
        raise RecoveryError(
            f"VACUUM left the dead tuples, because {holder} can still see them. End it, and run again."
            if holder
            else "Another VACUUM or a change of the table is under way. Run again when it has ended."
        )
