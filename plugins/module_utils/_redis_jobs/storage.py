"""What the collection keeps on the server, in format 1. `docs/formats.md` describes it. No key has an expiry."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, TypeVar

from .._common.errors import RecoveryError
from .._common.text import printable
from .._common.times import format_seconds
from .._queues.census import PastRun
from .._queues.runs.run import Canary, Origin
from .server import Server

FORMAT = 1
OWN = "outage.recovery:"
BACKUPS = OWN + "backups"  # The ids of the runs that have one.
RUNS = OWN + "runs"  # The ids of the latest, by their start.
REPLAYS = OWN + "replays"  # The ids of the runs that have a list of replayed jobs, by when it last grew.
FLUSHED = OWN + "flushed"  # By the key of a set of failures: when it was last flushed.
_RUNS_LISTED = 20
_FOLLOWED_FOR = 7 * 86400
T = TypeVar("T")

# It begins with a write that a full server takes, after which the server takes the few bytes of the record too.
_SAVE = f"""
if (redis.call('HGET', KEYS[1], 'record') or '') ~= ARGV[1] then return 0 end
redis.call('HDEL', KEYS[1], '')
redis.call('ZADD', KEYS[2], ARGV[3], ARGV[4])
redis.call('ZREMRANGEBYRANK', KEYS[2], 0, -{_RUNS_LISTED + 1})
redis.call('HSET', KEYS[1], 'record', ARGV[2])
return 1
"""
_CLOSE_BACKUP = """
if redis.call('EXISTS', KEYS[2]) == 1 then return 0 end
local counts = redis.call('HMGET', KEYS[1], 'moved', 'taken')
local missing = (tonumber(counts[1]) or 0) - (tonumber(counts[2]) or 0)
if missing > 0 and ARGV[2] ~= 'discarded' then return missing end
redis.call('SREM', KEYS[3], ARGV[1])
if missing > 0 then redis.call('HSET', KEYS[1], 'taken', counts[1]) end
return 0
"""


@dataclass
class Record(Origin):
    kind: str = ""
    tops: dict[str, str] = field(default_factory=dict)  # By set of failures: its highest score at the start.
    has_backup: bool = False
    is_finished: bool = False
    canary: Canary | None = None
    canary_from: int = 0  # How many jobs the run had moved before its canary.
    format: int = FORMAT


@dataclass
class ReplayedBatch:
    task: str
    framework: str
    prefix: str
    source: str
    queues: list[str]
    at: float
    after: int  # How many jobs the run had moved before.
    ids: list[str] = field(default_factory=list)


@dataclass
class BackedUp:
    """A member of a backup."""

    framework: str
    prefix: str
    source: str
    member: str
    score: str
    at: float
    set_size: int
    copies: str  # With a number from 1, the name of the copy of each of the job's keys.
    kept: list[int]  # The numbers of the keys that the job had.
    expiring: list[int]  # Those of them that had an expiry.
    queue: str | None = None


class Counters(NamedTuple):
    moved: int = 0
    taken: int = 0  # Out of its backup.


class StoredRun:
    def __init__(self, server: Server, run_id: str) -> None:
        self._server, self.id = server, run_id
        self.key, self.replayed_key, self.backup_key = (f"{OWN}{one}:{run_id}" for one in ("run", "replayed", "backup"))
        self.text = ""  # The record as it is stored. Every write checks that it still is.
        self.counters = Counters()

    def load(self) -> Record | None:
        fields = self._server.ask("HMGET", self.key, "record", "moved", "taken") or ("not a hash", None, None)
        self.text = fields[0] or ""
        if not self.text:
            self.counters = Counters()
            return None
        with suppress(ValueError):
            self.counters = Counters(int(fields[1] or 0), int(fields[2] or 0))
            if record := _record(self.text):
                return record
        raise RecoveryError(
            f"The record of the run {self.id!r} at {self._server.address} is damaged, or in the format of a later "
            "version of outage.recovery. Nothing was changed. Use that version, or another run_id."
        )

    def save(self, record: Record) -> bool:
        """False if another task has changed it since it was loaded."""
        text = json.dumps(asdict(record))
        command = ("EVAL", _SAVE, 2, self.key, RUNS, self.text, text, record.started, self.id)
        if text != self.text and not self._server.ask(*command):
            return False
        self.text = text
        return True

    def batches(self, start: int = 0) -> Iterator[ReplayedBatch | None]:
        """None for one that cannot be read."""
        while page := self._server.ask("LRANGE", self.replayed_key, start, start + 19):
            yield from (parsed(ReplayedBatch, text) for text in page)
            start += len(page)

    def missing_from_backup(self) -> int:
        """Jobs that went into it, never came out, and are not there."""
        counts = [("HMGET", self.key, "moved", "taken"), ("ZCARD", self.backup_key)]
        (moved, taken), present = self._server.ask_all([("MULTI",), *counts, ("EXEC",)])[-1]
        return max(0, int(moved or 0) - int(taken or 0) - int(present))

    def close_backup(self, state: str) -> int:
        """Unlist it if it is empty. Returns how many jobs are missing from it, unless it is being discarded."""
        return int(self._server.ask("EVAL", _CLOSE_BACKUP, 3, self.key, self.backup_key, BACKUPS, self.id, state))


def latest_runs(server: Server) -> list[PastRun]:
    """Newest first. One whose record cannot be read is left out."""
    ids = server.ask("ZREVRANGE", RUNS, 0, _RUNS_LISTED - 1) or []
    records = map(_record, server.ask_all([("HGET", StoredRun(server, one).key, "record") for one in ids]))
    return [
        PastRun(printable(run_id), one.kind, format_seconds(one.started), one.operator, one.reason or "")
        for run_id, one in zip(ids, records)
        if one
    ]


def forget_old_replays(server: Server) -> None:
    """The small record of each run stays, so that its id never does the work again."""
    for run_id in server.ask("ZRANGEBYSCORE", REPLAYS, 0, server.now() - _FOLLOWED_FOR, "LIMIT", 0, 100) or ():
        server.ask_all([("UNLINK", StoredRun(server, run_id).replayed_key), ("ZREM", REPLAYS, run_id)])


def _record(text: str | None) -> Record | None:
    with suppress(ValueError, TypeError, KeyError):
        stored = json.loads(text or "")
        if stored["format"] == FORMAT:
            return Record(**{**stored, "canary": stored["canary"] and Canary(**stored["canary"])})
    return None


def parsed(kind: Callable[..., T], text: str) -> T | None:
    try:
        fields: dict[str, Any] = json.loads(text)
        return kind(**fields)
    except (ValueError, TypeError):
        return None
