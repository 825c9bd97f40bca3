"""How the messages that stay in a queue keep their order and use up nothing.

On a classic queue they are held until the end. A quorum queue drops a message that is put back too often, so there
each goes round to the tail as a copy, until the first is at the head again.
"""

from __future__ import annotations

import pickle
import secrets
import tempfile
from collections.abc import Iterator
from typing import IO

from ..._common.errors import RecoveryError
from ..protocol.delivery import Delivery
from ..protocol.properties import parse_properties
from ..storage.notes import Note
from .readers import Reader
from .session import Session

_NORMAL_PRIORITY = 4  # A quorum queue hands out higher ones first, so their copies would come again at once.
_MOST_BYTES = 8 << 20


class Staying:
    def __init__(self, session: Session, reader: Reader, note: Note) -> None:
        self._session, self._reader, self._note = session, reader, note
        self.round = secrets.token_hex(4)
        self.held = 0  # Until the reader closes.
        self.high_priority = 0  # Until the round is complete. Then they go round too.
        self._high_priority_file: IO[bytes] | None = None
        self._foreign_users: set[str] = set()
        self._earlier_returns = note.returns  # Of messages that have not been taken yet.
        self._earlier_returned = note.returned
        self._held_returns = self._unsorted_returns = 0

    def begin(self) -> None:
        limit, note = self._reader.delivery_limit, self._note
        if limit is None:
            note.returns = 0
            return
        if note.returns >= limit and not self._session.use_last_delivery:
            known = self._session.broker.traits(self._reader.queue).known
            raise RecoveryError(
                f"Messages of {self._reader.queue!r} have been put back up to {note.returns} times, and "
                f"{'its delivery limit is' if known else 'without management_url its delivery limit counts as'} "
                f"{limit}. If this task were interrupted, the broker would drop them, so it took none. Raise the "
                "limit, or pass `use_last_delivery: true` and let the task run to its end."
            )
        note.returns, note.returned = note.returns + 1, max(note.returned, self._reader.next_size)

    def note_taken(self, messages: list[Delivery], are_the_last: bool) -> None:
        """The broker's own count is only an upper bound, since it includes the returns in the queue before this."""
        if self._reader.delivery_limit is None or not messages:
            return
        self._unsorted_returns = min(self._earlier_returns, max(message.wire.returns for message in messages))
        self._earlier_returned -= len(messages)
        if are_the_last or self._earlier_returned <= 0 or not messages[-1].redelivered:
            self._earlier_returns = self._earlier_returned = 0
        self._note.returns = max(self._earlier_returns, self._held_returns, self._unsorted_returns) + 1
        self._note.returned = (
            max(self._earlier_returned, self._reader.next_size) + len(messages) + self.held + self.high_priority
        )

    def has_come_round(self, message: Delivery) -> bool:
        return message.wire.marker.startswith(self.round)

    def keep(self, message: Delivery) -> bool:
        """True if the caller is to send it round now."""
        wire = message.wire
        if not self._reader.goes_round:
            self.hold(message)
        elif wire.user_id is not None and not self._session.broker.may_publish(user=wire.user_id):
            self._foreign_users.add(wire.user_id)
            self.hold(message)
        elif wire.priority > _NORMAL_PRIORITY or (wire.priority and self.has_come_round(message)):
            self._high_priority_file = self._high_priority_file or tempfile.TemporaryFile()  # noqa: SIM115
            stored = (
                wire.marked(wire.marker) if wire.marker else wire.raw,
                message.body,
                message.exchange,
                message.key,
            )
            pickle.dump((*stored, message.tag), self._high_priority_file)
            self.high_priority += 1
            self._note_held(message)
        else:
            return True
        return False

    def hold(self, message: Delivery) -> None:
        self.held += 1
        self._note_held(message)

    def high_priority_batches(self, most: int) -> Iterator[list[Delivery]]:
        if not self._high_priority_file:
            return
        with self._high_priority_file as stored:
            stored.seek(0)
            while self.high_priority:
                batch, size = list[Delivery](), 0
                while self.high_priority and len(batch) < most and size < _MOST_BYTES:
                    properties, *rest = pickle.load(stored)
                    batch.append(Delivery(parse_properties(properties), *rest))
                    self.high_priority, size = self.high_priority - 1, size + batch[-1].size
                yield batch

    def end(self, saw_all: bool) -> None:
        note = self._note
        if self._reader.delivery_limit is not None:
            note.returns = max(self._earlier_returns, self._held_returns + 1 if self.held else 0)
            note.returned = self._earlier_returned + self.held
        note.foreign_users = sorted(self._foreign_users.union(() if saw_all else note.foreign_users))

    def _note_held(self, message: Delivery) -> None:
        self._reader.hold()
        self._held_returns = max(self._held_returns, min(self._unsorted_returns, message.wire.returns))
        self._note.request = ""  # After a kill they would be at the head again, so the round cannot be resumed.
