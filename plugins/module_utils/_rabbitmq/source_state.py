"""What a task notes about the queue that it takes from, and what the next one makes of an interrupted batch.

A batch is two commits. The first publishes the copies and notes the originals' fingerprints. The second acknowledges
the originals and removes the note. A task that ends in between leaves the originals in their queue, and the note says
which they are. It does not say that the copies arrived: a commit goes through even where a queue refuses them.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .broker import Broker

# What became of an original's copy.
MOVED, KEPT, SET_ASIDE, DOUBTFUL = "moved", "kept", "set aside", "doubtful"


class Sent(NamedTuple):
    """The part of a batch that went to one queue, and that queue as it was before."""

    queue: str
    fate: str
    ready: int
    consumers: int
    may_refuse: bool
    fingerprints: list[str]


@dataclass
class SourceState:
    owner: str = ""  # The request that `sent` belongs to.
    sent: list[Sent] = field(default_factory=list)
    # Originals that are still in the queue, and must not be sent again: the fates of all that have one fingerprint.
    leftovers: dict[str, list[str]] = field(default_factory=dict)
    # At most how often a message that is still there has been put back, if this task should be killed now.
    returns: int = 0
    # At most how many messages that is true of. A queue hands those out before any other.
    returned: int = 0

    @classmethod
    def of(cls, value: dict[str, Any] | None) -> SourceState:
        return cls(**{**value, "sent": [Sent(*part) for part in value["sent"]]}) if value else cls()

    def as_record(self) -> dict[str, Any]:
        return {**vars(self), "leftovers": dict(self.leftovers)}

    def count(self, *fates: str) -> int:
        return sum(fate in fates for found in self.leftovers.values() for fate in found)

    def claim(self, fingerprint: str) -> str | None:
        """The fate of the copy, if this message is a leftover. It is one no longer."""
        fates = self.leftovers.pop(fingerprint, None)
        if fates and fates[1:]:
            self.leftovers[fingerprint] = fates[1:]
        return fates[0] if fates else None

    def add(self, fingerprints: list[str], fate: str) -> None:
        for fingerprint in fingerprints:
            self.leftovers[fingerprint] = [*self.leftovers.get(fingerprint, ()), fate]

    def judge(self, broker: Broker, restarted: bool, refused: bool, can_set_aside: bool) -> int:
        """Turn `sent` into leftovers. Returns how many messages will be sent again although they may have arrived.

        `refused` says that this task has just seen the broker refuse a part of the batch.
        """
        may_repeat, alone = 0, sum(len(part.fingerprints) for part in self.sent) == 1
        for part in self.sent:
            now, count = broker.counts(part.queue), len(part.fingerprints)
            if now is None or (refused and alone):
                continue
            unread = not (part.consumers or now.consumers)
            growth = now.ready - part.ready
            if restarted:
                may_repeat += count
            elif not (refused or part.may_refuse or broker.traits(part.queue).may_refuse) or (
                unread and growth == count
            ):
                self.add(part.fingerprints, part.fate)
            else:
                # A queue that nobody reads has taken no more than it has grown by.
                suspects = part.fingerprints[: max(0, growth)] if refused and unread else part.fingerprints
                if can_set_aside and (unread or not refused):
                    self.add(suspects, DOUBTFUL)
                else:
                    may_repeat += len(suspects)
        self.sent = []
        return may_repeat
