"""What an entry of recovery_databases selects. The survey and recover both go by this, so their numbers agree."""

from __future__ import annotations

from dataclasses import dataclass, field

from .entries import Entry, without
from .queues import QueuesReading
from .records import Record

_ARCHIVE_ONLY = ("status", "assume_status", "per", "related_queues", "msg_ids", "all_queues", "destination")
# A dead letter was enqueued when it failed.
_DEAD_LETTER_NAMES = {"archived_after": "enqueued_after", "archived_before": "enqueued_before"}


@dataclass
class Repair(Record):
    queue: str
    kind: str


@dataclass
class DeadLetterQueue(Record):
    serves: str | None  # None if neither the entry nor the queue's name says.
    mapped: bool  # Whether the entry names it. One that was only found is counted, and left alone.
    replayable: int = 0
    unwrap: str | None = None  # Of one that was found: where its messages have the original payload.

    def naming(self, name: str) -> Entry:
        """The options with which recover moves its messages back."""
        return {"dead_letters": {name: self.serves}, **({"unwrap": self.unwrap} if self.unwrap else {})}


@dataclass
class DatabaseReading(QueuesReading):
    dead_letters: dict[str, DeadLetterQueue] = field(default_factory=dict)
    unnamed: dict[str, int] = field(default_factory=dict)  # In a flush: the messages of found ones that it leaves.
    repairs: list[Repair] = field(default_factory=list)


def archive_options(entry: Entry) -> Entry:
    """For the entry's own queues. If it does not ask for their archives, one without statuses has no failed jobs."""
    options = {**entry, "assume_status": True} if entry.get("may_be_plain") else entry
    return options if entry.get("source") == "queue" else without(options, "unwrap", "include_in_flight")


def dead_letter_options(entry: Entry, dead: str, destination: str | None) -> Entry:
    options = {_DEAD_LETTER_NAMES.get(key, key): value for key, value in without(entry, *_ARCHIVE_ONLY).items()}
    options.update(source="queue", queues=[dead])
    return {**options, "destination": destination} if destination else without(options, "unwrap", "patch")
