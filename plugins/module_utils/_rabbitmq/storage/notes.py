"""What a task notes about the queue that it takes from, so that the next one can finish after it."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from ..protocol.channel import Channel
from .logs import Logs
from .names import own_name
from .run_log import Outcome

_BATCHES_THAT_A_CRASH_CAN_UNDO = 20


@dataclass
class Part:
    """The copies of a batch that go to one queue, and that queue before them."""

    queue: str
    members: list[int]  # Their places in the batch.
    ready: int
    consumers: int
    in_transaction: bool  # Else they go with publisher confirms.
    may_refuse: bool
    guarded: bool = False  # The head of the queue has been copied, in case these push it out.


@dataclass
class Intent:
    """A batch, as it is noted before any of it is sent."""

    id: str
    run_id: str | None  # Of the run whose log is to have the outcome.
    backup_bytes: int  # 0 if it has no backup.
    leaving: list[str]  # The fingerprints of the messages that are to leave the queue.
    duplicates: list[int]  # The places of those that only repeat another.
    job_keys: list[int | None]
    parts: list[Part]
    going_round: list[str]  # The fingerprints of those that are copied to the tail.
    at: int = 0  # When it was sent.
    tracked: bool = False
    committed: bool = False  # The broker has begun the transaction that has the copies.


@dataclass
class Note:
    witness: str = ""  # Of the task that is at work, or was interrupted.
    only_looks: bool = False
    intent: Intent | None = None
    outcome: Outcome | None = None  # Of the last batch, for as long as it may be missing from the run's log.
    run_id: str | None = None  # Of that run.
    # Fingerprints of messages that are still in the queue: those to remove, as they have been dealt with,
    done: list[str] = field(default_factory=list)
    # and those to set aside, as nothing can tell whether their copies arrived.
    in_doubt: list[str] = field(default_factory=list)
    # Batches whose copies to the tail are to be removed, since their originals have stayed.
    abandoned: list[str] = field(default_factory=list)
    # Leftovers that were not found after a node had died. A quorum queue can hand them out again much later.
    missing: list[str] = field(default_factory=list)
    after_fault: bool = False  # The broker may have brought back messages that had been removed.

    # A quorum queue is read by sending each message round to its tail.
    round: str = ""  # The start of the ids of that round's batches.
    request: str = ""  # Of the run that the round is for.
    unseen: int = 0  # Messages that the run has yet to see in this round.
    out_of_order: int = 0  # How many more must go round until the first is at the head again.
    returns: int = 0  # At most how often a message has been put back, if this task should be killed now.
    returned: int = 0  # At most how many messages that is true of. A queue hands those out before any other.
    foreign_users: list[str] = field(default_factory=list)  # Whose messages could not go round.

    @property
    def has_leftovers(self) -> bool:
        return bool(self.intent or self.done or self.in_doubt or self.abandoned or self.after_fault)

    @property
    def is_blank(self) -> bool:
        return not (self.has_leftovers or self.missing or self.out_of_order or self.returns or self.foreign_users)


class Notes:
    """Without `logs`, the note lasts as long as the task."""

    def __init__(self, logs: Logs | None, queue: str) -> None:
        self._logs, self.queue = logs, queue
        self.log = own_name("log.notes", queue)
        self.note = Note()
        self.recently_done: deque[list[str]] = deque(maxlen=_BATCHES_THAT_A_CRASH_CAN_UNDO)
        self.can_store = logs is not None
        self.is_stored = False

    def read(self, writing: bool = True) -> None:
        self.recently_done.clear()
        for record in self._logs.records(self.log, writing) if self._logs else ():
            self.is_stored = True
            if "committed" not in record:
                self.note = parse_note(record)
                if self.note.outcome:
                    self.recently_done.append(self.note.done)
            elif self.note.intent and self.note.intent.id == record["committed"]:
                self.note.intent.committed = True

    def stage(self, channel: Channel | None = None) -> None:
        """Store the note with the next commit."""
        if self._logs:
            self.is_stored = True
            self._logs.append(self.log, _plain(self.note), channel)

    def stage_committed(self, batch: str) -> None:
        if self._logs:
            self._logs.append(self.log, {"committed": batch})

    def save(self) -> None:
        if self._logs:
            self.stage()
            self._logs.commit()

    def close(self) -> None:
        """At the end of a task."""
        self.note.witness = ""
        if not self.note.is_blank:
            self.save()
        elif self._logs and self.is_stored:
            self._logs.delete(self.log)
            self.is_stored = False


def parse_note(record: dict[str, Any]) -> Note:
    intent, outcome = record["intent"], record["outcome"]
    intent = intent and Intent(**{**intent, "parts": [Part(**part) for part in intent["parts"]]})
    return Note(**{**record, "intent": intent, "outcome": outcome and Outcome(**outcome)})


def _plain(note: Note) -> dict[str, Any]:
    """As `asdict`, which would copy every fingerprint."""
    intent = note.intent and {**vars(note.intent), "parts": list(map(vars, note.intent.parts))}
    return {**vars(note), "intent": intent, "outcome": note.outcome and vars(note.outcome)}
