"""A run: one operation, which with a `run_id` outlives the task and is shared by all who give that id."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypedDict

from ..._common.errors import RecoveryError
from ..._common.identity import default_operator
from ..._common.times import format_time
from ..._postgres.connection import Database
from ..jobs.scope import resolve
from ..server.queues import Catalog
from .schema import create_schema, may_read, schema_exists, turn

_FIELDS = "run_id, kind, request, resolved, cutoff, operator, reason, counts, next_turn, canary, backup, finished_at"
_MOST_LISTED_VALUES = 20


class _Fingerprints(TypedDict, total=False):
    fingerprints: dict[str, list[int]]  # Of the jobs that are not Remoulade's, by queue.


class Canary(_Fingerprints):
    size: int
    jobs: list[list[Any]]  # Each is [queue, msg_id, message_id].
    verdict: str
    detail: str


@dataclass
class Run:
    """Without an id it lives in memory only, and `store`, `refresh` and `save` do nothing."""

    id: str | None
    kind: str
    request: dict[str, Any]
    resolved: dict[str, Any]
    cutoff: datetime
    operator: str
    reason: str | None
    counts: dict[str, int] = field(default_factory=dict)
    next_turn: datetime | None = None  # When the rate allows the next batch, by the server's clock.
    canary: Canary | None = None
    backup: dict[str, Any] | None = None
    finished_at: datetime | None = None
    stored: bool = False

    @classmethod
    def find(cls, database: Database, run_id: str | None) -> Run | None:
        if run_id is None or not schema_exists(database):
            return None
        rows = database.rows(f"SELECT {_FIELDS}, true FROM outage_recovery.runs WHERE run_id = %(id)s", {"id": run_id})
        return cls(*rows[0]) if rows else None

    @classmethod
    def open(
        cls, database: Database, catalog: Catalog, kind: str, request: dict[str, Any], params: Mapping[str, Any]
    ) -> Run:
        """The stored run of that id, else a new one that starts now and is not stored yet."""
        run = cls.find(database, params["run_id"])
        if run is None:
            now, operator = database.value("SELECT now()"), params["operator"] or default_operator()
            resolved = resolve(request, catalog, database)
            return cls(params["run_id"], kind, request, resolved, now, operator, params["reason"])
        first, second = _comparable(run.request), _comparable(request)
        other = [name for name in sorted({*first, *second}) if first.get(name) != second.get(name)]
        if run.kind != kind or other:
            difference = f"as a {run.kind}" if run.kind != kind else f"with other values for {', '.join(other)}"
            raise RecoveryError(
                f"run_id {run.id!r} was started {difference}, by {run.operator} at {format_time(run.cutoff)}. "
                "Give the same options to go on with it (pgmq_info lists them), or choose a new run_id."
            )
        return run

    def count(self, *names: str) -> int:
        return sum(self.counts.get(name, 0) for name in names)

    def add(self, name: str, amount: int) -> None:
        self.counts = {**self.counts, name: self.count(name) + amount}

    def store(self, database: Database) -> bool:
        """False if another host stored this id first. Its cut-off is the one that counts, so open the run again."""
        if self.id is not None and not self.stored:
            with turn(database):
                create_schema(database)
                inserted = database.execute(
                    """INSERT INTO outage_recovery.runs
                        (run_id, kind, request, resolved, cutoff, operator, reason, canary, backup)
                    VALUES (%(id)s, %(kind)s, %(request)s::jsonb, %(resolved)s::jsonb, %(cutoff)s, %(operator)s,
                        %(reason)s, %(canary)s::jsonb, %(backup)s::jsonb)
                    ON CONFLICT DO NOTHING""",
                    self._parameters(),
                )
            self.stored = bool(inserted)
        return self.stored or self.id is None

    def refresh(self, database: Database) -> None:
        """First thing in a turn: learn what other hosts have done."""
        if self.stored:
            rows = database.rows(
                "SELECT counts, next_turn, canary, backup, finished_at FROM outage_recovery.runs WHERE run_id = %(id)s",
                {"id": self.id},
            )
            if not rows:
                raise RecoveryError(
                    f"Run {self.id!r} was deleted from outage_recovery.runs while it ran. Run it again."
                )
            self.counts, self.next_turn, self.canary, self.backup, self.finished_at = rows[0]

    def save(self, database: Database) -> None:
        """In the turn that did what it records, after `refresh`."""
        if self.stored:
            database.execute(
                """UPDATE outage_recovery.runs SET counts = %(counts)s::jsonb, next_turn = %(next_turn)s,
                    canary = %(canary)s::jsonb, backup = %(backup)s::jsonb, finished_at = %(finished_at)s
                WHERE run_id = %(id)s""",
                self._parameters(),
            )

    def finish(self, database: Database) -> None:
        """Inside a turn, after `refresh`."""
        self.finished_at = self.finished_at or database.value("SELECT now()")
        self.save(database)

    def _parameters(self) -> dict[str, Any]:
        return {name: json.dumps(value) if isinstance(value, dict) else value for name, value in vars(self).items()}


def list_runs(database: Database, most: int) -> list[dict[str, Any]]:
    """The latest runs, newest first, as results show them."""
    if not most or not schema_exists(database):
        return []
    listed = []
    statement = f"SELECT database_user, {_FIELDS} FROM outage_recovery.runs ORDER BY cutoff DESC LIMIT %(most)s"
    for database_user, *fields in database.rows(statement, {"most": most}):
        run = Run(*fields)
        listed.append(
            {
                "run_id": run.id,
                "kind": run.kind,
                "operator": run.operator,
                "database_user": database_user,
                "reason": run.reason,
                "started": format_time(run.cutoff),
                "finished": run.finished_at and format_time(run.finished_at),
                "queues": run.resolved["queues"],
                "request": _abridged(run.request),
                "resolved_filters": _abridged(run.resolved["filters"]),
                "counts": run.counts,
                "canary": run.canary and run.canary["verdict"],
                "backup": run.backup,
            }
        )
    return listed


def restored_so_far(database: Database) -> int | None:
    """How many messages all restores have put back. None for a role that may not read the runs."""
    if may_read(database, "runs"):
        return int(database.value("SELECT coalesce(sum((counts ->> 'restored')::bigint), 0) FROM outage_recovery.runs"))
    exists = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'outage_recovery' AND tablename = 'runs')"
    return None if database.value(exists) else 0


def _comparable(request: Mapping[str, Any]) -> dict[str, Any]:
    """Queue names compare without regard to letter case or order."""
    flat = {**request, **request["filters"], "filters": None}
    for name in ("queues", "related_queues", "destination"):
        if flat.get(name) is not None:
            flat[name] = {queue.lower() for queue in (flat[name] if isinstance(flat[name], list) else [flat[name]])}
    return flat


def _abridged(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _abridged(item) for name, item in value.items()}
    if isinstance(value, list) and len(value) > _MOST_LISTED_VALUES:
        return [*value[:_MOST_LISTED_VALUES], f"and {len(value) - _MOST_LISTED_VALUES} more"]
    return value
