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
from ..._postgres.exclusive import exclusive_transaction
from ..._queues.options import PaceOptions
from ..._queues.runs.run import Canary, Run, used_for_other_work
from ..jobs.request import Request, Resolved
from .receipt import Sent
from .schema import create_schema, may_read, schema_exists

_FIELDS = "run_id, kind, request, resolved, cutoff, operator, reason, counts, canary, backup, finished_at"
_MOST_LISTED_VALUES = 20


class Backup(TypedDict, total=False):
    state: str
    operator: str  # These three are of the restore that ended it.
    reason: str | None
    time: str


class StoredCanary(TypedDict):
    size: int
    verdict: str
    detail: str
    jobs: list[tuple[str, int, str | None]]  # Each is a queue, a msg_id and Remoulade's message_id.
    fingerprints: dict[str, list[int]]  # Of the jobs that are not Remoulade's, by queue. Format 1 may lack it.


@dataclass
class StoredRun:
    """A row of outage_recovery.runs. Without an id it lives in memory only."""

    id: str | None
    kind: str
    request: Request
    resolved: Resolved
    cutoff: datetime
    operator: str
    reason: str | None
    counts: dict[str, int] = field(default_factory=dict)
    canary: StoredCanary | None = None
    backup: Backup | None = None
    finished_at: datetime | None = None
    stored: bool = False

    @classmethod
    def find(cls, database: Database, run_id: str | None) -> StoredRun | None:
        if run_id is None or not schema_exists(database):
            return None
        rows = database.rows(f"SELECT {_FIELDS}, true FROM outage_recovery.runs WHERE run_id = %(id)s", {"id": run_id})
        return cls(*rows[0]) if rows else None

    @classmethod
    def new(
        cls, database: Database, run_id: str | None, kind: str, request: Request, resolved: Resolved, by: PaceOptions
    ) -> StoredRun:
        now = database.value("SELECT now()")
        return cls(run_id, kind, request, resolved, now, by.operator or default_operator(), by.reason)

    def require_same(self, kind: str, request: Request) -> None:
        first, second = _comparable(self.request), _comparable(request)
        other = [name for name in sorted({*first, *second}) if first.get(name) != second.get(name)]
        if self.kind != kind or other:
            difference = f"as a {self.kind}" if self.kind != kind else f"with other values for {', '.join(other)}"
            raise used_for_other_work(self.id, self.operator, f"at {format_time(self.cutoff)} {difference}")

    def count(self, *names: str) -> int:
        return sum(self.counts.get(name, 0) for name in names)

    def add(self, name: str, amount: int) -> None:
        self.counts[name] = self.count(name) + amount

    def add_to_canary(self, sent: Sent) -> None:
        if self.canary:
            self.canary["jobs"] += [(sent.queue, msg_id, job) for msg_id, job in zip(sent.msg_ids, sent.jobs)]
            self.canary.setdefault("fingerprints", {}).setdefault(sent.queue, []).extend(sent.plain_fingerprints)

    def share_canary(self, run: Run) -> None:
        """Afterwards the engine's run and this one have the same canary."""
        stored = self.canary
        theirs = Canary(stored["size"], stored["verdict"], stored["detail"], len(stored["jobs"])) if stored else None
        run.catch_up(run.moved, theirs)
        if found := run.canary:
            self.canary = stored or StoredCanary(size=0, verdict="", detail="", jobs=[], fingerprints={})
            self.canary.update({"size": found.size, "verdict": found.verdict, "detail": found.detail})

    def store(self, database: Database) -> bool:
        """False if another host stored this id first. Its cut-off is the one that counts, so open the run again."""
        if self.id is not None and not self.stored:
            with exclusive_transaction(database):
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

    def refresh(self, database: Database) -> float:
        """Learn what other hosts have done. Returns the seconds until the rate allows the next batch."""
        if not self.stored:
            return 0
        rows = database.rows(
            """SELECT counts, canary, backup, finished_at, date_part('epoch', next_turn - clock_timestamp())
            FROM outage_recovery.runs WHERE run_id = %(id)s""",
            {"id": self.id},
        )
        if not rows:
            raise RecoveryError(f"Run {self.id!r} was deleted from outage_recovery.runs while it ran. Run it again.")
        self.counts, self.canary, self.backup, self.finished_at, seconds = rows[0]
        return seconds or 0

    def save(self, database: Database, pause: float | None = None) -> None:
        """In the transaction that did what it records. No host is to start a batch for `pause` seconds."""
        if self.stored:
            database.execute(
                """UPDATE outage_recovery.runs SET counts = %(counts)s::jsonb, canary = %(canary)s::jsonb,
                    next_turn = coalesce(clock_timestamp() + make_interval(secs => %(pause)s::float8), next_turn),
                    backup = %(backup)s::jsonb, finished_at = %(finished_at)s
                WHERE run_id = %(id)s""",
                {**self._parameters(), "pause": pause},
            )

    def finish(self, database: Database) -> None:
        self.finished_at = self.finished_at or database.value("SELECT now()")
        self.save(database)

    def as_result(self, database_user: str) -> dict[str, object]:
        return {
            "run_id": self.id,
            "kind": self.kind,
            "operator": self.operator,
            "database_user": database_user,
            "reason": self.reason,
            "started": format_time(self.cutoff),
            "finished": self.finished_at and format_time(self.finished_at),
            "queues": self.resolved["queues"],
            "request": _abridged(self.request),
            "resolved_filters": _abridged(self.resolved["filters"]),
            "counts": self.counts,
            "canary": self.canary and self.canary["verdict"],
            "backup": self.backup,
        }

    def _parameters(self) -> dict[str, object]:
        return {name: json.dumps(value) if isinstance(value, dict) else value for name, value in vars(self).items()}


def latest_runs(database: Database, most: int) -> list[tuple[StoredRun, str]]:
    """Newest first, each with the database's name for who started it."""
    if not most or not schema_exists(database):
        return []
    statement = f"SELECT database_user, {_FIELDS} FROM outage_recovery.runs ORDER BY cutoff DESC LIMIT %(most)s"
    return [(StoredRun(*fields), user) for user, *fields in database.rows(statement, {"most": most})]


def runs_with_a_backup(database: Database, ended_too: str | None = None) -> list[str]:
    """The ids of the latest. `ended_too` is one that counts even if its backup has been restored or discarded."""
    if not schema_exists(database):
        return []
    statement = """SELECT run_id FROM outage_recovery.runs
        WHERE backup ->> 'state' = 'kept' OR backup IS NOT NULL AND run_id = %(id)s::text
        ORDER BY run_id = %(id)s::text DESC, cutoff DESC LIMIT 1000"""
    return [run_id for (run_id,) in database.rows(statement, {"id": ended_too})]


def restored_so_far(database: Database) -> int | None:
    """How many messages all restores have put back. None for a role that may not read the runs."""
    if allowed := may_read(database, "runs"):
        return int(database.value("SELECT coalesce(sum((counts ->> 'restored')::bigint), 0) FROM outage_recovery.runs"))
    return 0 if allowed is None else None


def _comparable(request: Request) -> Mapping[str, object]:
    """Queue names compare without regard to letter case or order."""
    flat: dict[str, Any] = {**request, **request["filters"], "filters": None}
    for name in ("queues", "related_queues", "destination"):
        if flat.get(name) is not None:
            flat[name] = {queue.lower() for queue in (flat[name] if isinstance(flat[name], list) else [flat[name]])}
    return flat


def _abridged(value: object) -> object:
    if isinstance(value, dict):
        return {name: _abridged(item) for name, item in value.items()}
    if isinstance(value, list) and len(value) > _MOST_LISTED_VALUES:
        return [*value[:_MOST_LISTED_VALUES], f"and {len(value) - _MOST_LISTED_VALUES} more"]
    return value
