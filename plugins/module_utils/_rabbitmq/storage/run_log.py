"""A run as the broker keeps it: which messages it covers, and what has become of each of its batches."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass, field

from ..._queues.runs.run import Canary, Origin, Run
from ..protocol.channel import Channel
from .backup import Backup
from .index import Index, Listed
from .logs import Logs
from .names import backup_log, run_lock, run_log

RUN_LIFETIME = 30 * 86400


@dataclass
class Outcome:
    """Of one batch. A later record of the same batch replaces an earlier one."""

    batch: str
    queue: str  # That it was taken from.
    removed: int = 0  # Messages that leave that queue.
    moved: int = 0  # Those of them that the run is about, and not duplicates or set aside.
    in_backup: str = "0"  # Which of the batch's messages the backup stands for: one bit each, in hexadecimal.
    backup_bytes: int = 0
    sent: dict[str, int] = field(default_factory=dict)  # By the queue that took them.


@dataclass
class RunRecord(Origin):
    covered: dict[str, int] = field(default_factory=dict)  # For each queue, how many messages it had at the start.
    finished: list[str] = field(default_factory=list)
    # The lengths, at the start, of the queues in which a job that fails again can turn up.
    lengths: dict[str, int] = field(default_factory=dict)
    replays: bool = False  # Else it flushes.
    moved_before: int = 0  # By version 1.1.


class RunLog:
    """Without `logs` it lasts as long as the task."""

    def __init__(self, logs: Logs | None, run: Run) -> None:
        self._logs, self.run = logs, run
        self.record: RunRecord | None = None
        self.outcomes: dict[str, Outcome] = {}
        self._restored: dict[str, int] = {}
        self._canary_after: int | None = None  # How many the run had moved before its canary.
        self.log = run_log(run.id or "")
        self.backup = Backup(logs, backup_log(run.id or "")) if logs else None

    def read(self, writing: bool) -> None:
        canary = None
        for record in self._logs.records(self.log, writing) if self._logs else ():
            if "outcome" in record:
                self.outcomes[record["outcome"]["batch"]] = Outcome(**record["outcome"])
            elif "restored" in record:
                self._note_restored(record["restored"])
            else:
                self.record, canary = RunRecord(**record["run"]), record["canary"]
        self.run.moved = sum(one.moved for one in self.outcomes.values())
        self.run.moved += self.record.moved_before if self.record else 0
        if canary:
            self.run.canary = Canary(canary["size"], canary["verdict"], canary["detail"])
            self.run.canary.sent = min(canary["size"], self.run.moved - canary["after"])
            self._canary_after = canary["after"]
        if self.backup:
            self.backup.size = sum(one.backup_bytes for one in self.outcomes.values())

    def save(self) -> None:
        canary = self.run.canary
        if canary and self._canary_after is None:
            self._canary_after = self.run.moved - canary.sent
        if self._logs and self.record:
            stored = canary and {**asdict(canary), "after": self._canary_after}
            self._logs.append(self.log, {"run": asdict(self.record), "canary": stored})
            self._logs.commit()

    def keep(self, backup_seconds: float | None, has_backup: bool) -> None:
        """With the next commit. None keeps the backup until it is restored or discarded."""
        if self._logs:
            index, lock, now = Index(self._logs), run_lock(self.run.id or ""), time.time()
            until = None if backup_seconds is None else now + backup_seconds
            record_until = now + RUN_LIFETIME if not has_backup else until and max(until, now + RUN_LIFETIME)
            index.add(Listed(self.log, lock, record_until))
            if has_backup:
                index.add(Listed(backup_log(self.run.id or ""), lock, until, self.run.id))

    def add(self, outcome: Outcome) -> None:
        """With the next commit."""
        earlier, canary = self.outcomes.get(outcome.batch), self.run.canary
        more = outcome.moved - (earlier.moved if earlier else 0)
        self.outcomes[outcome.batch] = outcome
        self.run.moved += more
        if canary:
            canary.sent = min(canary.size, canary.sent + more)
        if self._logs:
            self._logs.append(self.log, {"outcome": vars(outcome)})

    def add_restored(self, places: dict[str, int], channel: Channel) -> None:
        record = {batch: f"{bits:x}" for batch, bits in places.items()}
        self._note_restored(record)
        if self._logs:
            self._logs.append(self.log, {"restored": record}, channel)

    def left(self, queue: str) -> int:
        """How many of the messages that it covers are still in this queue, unless it has gone through them all."""
        if not self.record or queue in self.record.finished:
            return 0
        removed = sum(one.removed for one in self.outcomes.values() if one.queue == queue)
        return max(0, self.record.covered.get(queue, 0) - removed)

    @property
    def in_backup(self) -> dict[str, int]:
        """By batch, one bit for each message that is still in the backup."""
        found = {batch: int(one.in_backup, 16) & ~self._restored.get(batch, 0) for batch, one in self.outcomes.items()}
        return {batch: bits for batch, bits in found.items() if bits}

    @property
    def backup_count(self) -> int:
        return sum(bin(bits).count("1") for bits in self.in_backup.values())

    def _note_restored(self, record: dict[str, str]) -> None:
        for batch, bits in record.items():
            self._restored[batch] = self._restored.get(batch, 0) | int(bits, 16)
