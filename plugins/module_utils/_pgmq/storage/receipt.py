"""Which messages a replay put on the queues, in a form that is small enough for a result. `follow_up` reads it.

Producers draw ids between ours, so a batch is known by its range of ids together with the `enqueued_at` that all its
rows share. A consumer may delete a message and put a copy on a dead-letter queue, so payloads leave a fingerprint.
"""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from ..._postgres.connection import Database
from ..server.queues import Queue

MOST_SPANS = MOST_FINGERPRINTS = 50_000


def fingerprint(payload: str) -> str:
    """SQL. Applications note the latest error in the payload itself, so that key is no part of it."""
    bare = f"CASE jsonb_typeof({payload}) WHEN 'object' THEN ({payload}) - 'error' ELSE {payload} END"
    return f"coalesce(jsonb_hash_extended({bare}, 0) >> 16, 0)"


class Sent(NamedTuple):
    """One batch. The lists have an item for each message."""

    queue: str
    time: datetime
    enqueued_at: datetime | None  # None for a release, which leaves it as it was.
    msg_ids: list[int]
    jobs: list[str | None]  # Remoulade's message_id.
    fingerprints: list[int]

    @property
    def plain_fingerprints(self) -> list[int]:
        return [each for each, job in zip(self.fingerprints, self.jobs) if job is None]


class Span(NamedTuple):
    low: int
    high: int
    enqueued_at: str | None  # None if every id in the range is ours.


@dataclass
class Trail:
    """What went to one queue."""

    spans: list[Span] = field(default_factory=list)
    remoulade: int = 0
    plain: int = 0
    fingerprints: list[int] = field(default_factory=list)  # Of the plain ones, as many as there was room for.
    jobs: dict[int, str] = field(default_factory=dict)  # By msg_id. Only a canary is small enough to have them.


@dataclass
class Receipt:
    related: list[str]  # Where Remoulade's retries may go.
    dead_letters: list[str]  # The queues that the messages were redriven from.
    unwrap: list[str]
    since: datetime | None = None
    trails: dict[str, Trail] = field(default_factory=dict)
    unlisted: int = 0  # Messages for which there was no room.
    files: dict[str, int | None] = field(default_factory=dict)  # By queue. pgmq.purge_queue gives a table a new file.

    def note_storage(self, database: Database, queue: Queue) -> None:
        self.files[queue.name] = _file_of(database, queue)

    def was_purged(self, database: Database, queue: Queue) -> bool:
        return queue.name in self.files and self.files[queue.name] != _file_of(database, queue)

    def add(self, sent: Sent) -> None:
        self.since = self.since or sent.time
        spans, trails = list(_spans(sent)), self.trails.values()
        if sum(len(trail.spans) for trail in trails) + len(spans) > MOST_SPANS:
            self.unlisted += len(sent.msg_ids)
            return
        room = MOST_FINGERPRINTS - sum(len(trail.fingerprints) for trail in trails)
        trail, plain = self.trails.setdefault(sent.queue, Trail()), sent.plain_fingerprints
        trail.spans += spans
        trail.plain += len(plain)
        trail.remoulade += len(sent.msg_ids) - len(plain)
        trail.fingerprints += plain[:room]

    def of_canary(
        self, since: datetime, jobs: Iterable[tuple[str, int, str | None]], fingerprints: Mapping[str, list[int]]
    ) -> Receipt:
        """One that looks in the same places, for the jobs that a run's canary has stored."""
        trails: dict[str, Trail] = {}
        for name, msg_id, job in jobs:
            trail = trails.setdefault(name, Trail(fingerprints=fingerprints.get(name, [])))
            trail.spans.append(Span(msg_id, msg_id, None))
            if job:
                trail.remoulade += 1
                trail.jobs[msg_id] = job
            else:
                trail.plain += 1
        return replace(self, since=since, trails=trails, unlisted=0)

    def as_result(self) -> dict[str, str] | None:
        if self.since is None:
            return None
        text = json.dumps({**vars(self), "since": self.since.isoformat()}, default=vars, separators=(",", ":"))
        # In base 32, which has one letter case, Ansible is unlikely to find a password to mask.
        return {"packed": base64.b32encode(zlib.compress(text.encode())).decode()}

    @classmethod
    def from_result(cls, result: Mapping[str, str]) -> Receipt:
        fields = json.loads(zlib.decompress(base64.b32decode(result["packed"])))
        trails = {
            name: Trail(**{**trail, "spans": [Span(*span) for span in trail["spans"]]})
            for name, trail in fields["trails"].items()
        }
        return cls(**{**fields, "since": datetime.fromisoformat(fields["since"]), "trails": trails})


def _file_of(database: Database, queue: Queue) -> int | None:
    """Of a partitioned queue it takes the default partition, since the others come and go."""
    oid = queue.live.default_oid or queue.live.oid
    file: int | None = database.value("SELECT pg_relation_filenode(%(oid)s::oid)::bigint", {"oid": oid})
    return file


def _spans(sent: Sent) -> Iterator[Span]:
    ids = sorted(sent.msg_ids)
    if sent.enqueued_at:
        yield Span(ids[0], ids[-1], sent.enqueued_at.isoformat())
        return
    low = ids[0]
    for msg_id, following in zip(ids, [*ids[1:], None]):
        if following != msg_id + 1:
            yield Span(low, msg_id, None)
            low = following or 0
