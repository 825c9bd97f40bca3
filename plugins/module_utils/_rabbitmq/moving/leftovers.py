"""Messages that an interrupted batch has left in its queue."""

from __future__ import annotations

from collections import Counter

from ..protocol.delivery import Delivery
from ..storage.notes import Notes


class Leftovers:
    """Each fingerprint stands for one message, so of several that are alike, only as many count as were noted."""

    def __init__(self, notes: Notes) -> None:
        self._notes, self._note = notes, notes.note
        self._done, self._in_doubt = Counter(notes.note.done), Counter(notes.note.in_doubt)
        self._missing = Counter(notes.note.missing)
        self._suspects: Counter[str] = Counter()
        if notes.note.after_fault:
            self.suspect_recent()

    @property
    def expected(self) -> int:
        return sum(self._done.values()) + sum(self._in_doubt.values())

    @property
    def may_be_anywhere(self) -> bool:
        return bool(self._note.abandoned or self._note.after_fault)

    def suspect_recent(self) -> None:
        """A node that crashes can forget its last removals."""
        self._suspects = Counter(one for batch in self._notes.recently_done for one in batch) - self._done

    def add_doubt(self, message: Delivery) -> None:
        message.redelivered = True
        self._in_doubt[message.fingerprint()] += 1

    def is_done(self, message: Delivery) -> bool:
        return message.wire.marker in self._note.abandoned or _claim(self._done, message)

    def is_in_doubt(self, message: Delivery) -> bool:
        return any(_claim(known, message) for known in (self._in_doubt, self._missing, self._suspects) if known)

    def update_note(self) -> None:
        """For the commit that removes those that were met."""
        note = self._note
        note.done, note.in_doubt, note.outcome = list(self._done.elements()), list(self._in_doubt.elements()), None
        note.missing = list(self._missing.elements())

    def give_up(self, may_come_back: bool) -> None:
        """The whole queue has been gone through."""
        self._missing += self._done + self._in_doubt if may_come_back else Counter()
        self._done.clear()
        self._in_doubt.clear()
        self.update_note()
        self._note.abandoned, self._note.after_fault = [], False


def _claim(fingerprints: Counter[str], message: Delivery) -> bool:
    if not (fingerprints and message.redelivered) or (fingerprint := message.fingerprint()) not in fingerprints:
        return False
    fingerprints[fingerprint] -= 1
    if not fingerprints[fingerprint]:
        del fingerprints[fingerprint]
    return True
