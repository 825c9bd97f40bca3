"""Copies of the oldest messages of a queue that nobody reads and whose limits cannot be seen.

Such a queue may drop its oldest to make room for a replay. Its length shows that, and the copies are then set aside.
"""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Sequence

from ..protocol.delivery import Delivery
from ..storage.backup import pack, unpack
from ..storage.index import Index, Listed
from ..storage.names import UNCERTAIN, own_name, queue_lock, run_lock
from ..storage.run_log import Outcome
from .readers import QueueReader
from .session import Session

_MOST, _MOST_LOOKED_AT, _MOST_BYTES = 1000, 100, 1 << 20
_PART_BYTES = 1 << 18
_FORGET = b"-"  # A record that voids all before it.
_FRESH_SECONDS = 600  # For that long, a task that goes on after another trusts its copies, and takes none again.


class HeadCopies:
    def __init__(self, session: Session, queue: str) -> None:
        self._session, self._queue = session, queue
        self._log = own_name("log.head", queue)
        self.copies: list[Delivery] = []

    def load(self, ready: int | None = None) -> bool:
        """What an earlier task has stored. With the queue's length, only if that can still be its head."""
        logs, parts, last = self._session.usable_logs, [], None
        for record in logs.read(self._log) if logs else ():
            if record.startswith(b"+"):
                parts.append(record[1:])
            elif record == _FORGET:
                parts, last = [], None
            else:
                last = json.loads(record)
        if not last or (ready is not None and (ready < last["ready"] or time.time() > last["at"] + _FRESH_SECONDS)):
            return False
        self.copies = [message for dummy, message in unpack(b"".join(parts))][:ready]
        return True

    def begin(self, ready: int) -> None:
        if not self.load(ready):
            self.copies = self._look(min(ready, _MOST_LOOKED_AT))
        if logs := self._session.usable_logs:
            Index(logs).add(Listed(self._log, queue_lock(self._queue), time.time() + 86400))
            logs.append(self._log, _FORGET)
            self._stage(self.copies, ready)
            logs.commit()

    def stage(self, coming: Sequence[Delivery], ready: int) -> None:
        """With the next commit, which comes before `coming` are sent to a queue of this length."""
        has_room = len(self.copies) < _MOST and self.size < _MOST_BYTES
        new = list(coming) if has_room and len(self.copies) == ready else []
        self.copies += new
        self._stage(new, ready)

    @property
    def size(self) -> int:
        return sum(len(message.body) for message in self.copies)

    def head_has_gone(self) -> bool:
        return bool(self.copies) and [message.body for message in self._look(1)] != [self.copies[0].body]

    def set_aside(self, count: int) -> int:
        """Keep the first `count`, which the queue has dropped. Returns how many that were."""
        session, lost = self._session, self.copies[:count]
        run_log = session.run_log(UNCERTAIN)
        if not (lost and session.usable_logs and run_log.backup):
            return 0
        session.locks.acquire(run_lock(UNCERTAIN))
        batch = secrets.token_hex(8)
        run_log.backup.add(batch, [(self._queue, message) for message in lost])
        session.logs.commit()
        run_log.add(Outcome(batch, self._queue, in_backup=f"{(1 << len(lost)) - 1:x}"))
        session.logs.commit()
        session.locks.release(run_lock(UNCERTAIN))
        session.set_aside += len(lost)
        self.forget()
        return len(lost)

    def forget(self) -> None:
        if logs := self._session.usable_logs:
            logs.append(self._log, _FORGET)
            logs.commit()

    def delete(self) -> None:
        if self._session.usable_logs:
            self._session.logs.delete(self._log)

    def _stage(self, new: Sequence[Delivery], ready: int) -> None:
        if logs := self._session.usable_logs:
            packed = pack((self._queue, message) for message in new)
            for at in range(0, len(packed), _PART_BYTES):
                logs.append(self._log, b"+" + packed[at : at + _PART_BYTES])
            logs.append(self._log, {"ready": ready, "at": time.time()})

    def _look(self, most: int) -> list[Delivery]:
        if not most:
            return []
        reader, found = QueueReader(self._session.broker, self._queue, goes_round=False), list[Delivery]()
        while sum(message.size for message in found) < _MOST_BYTES and (more := reader.take(most - len(found))):
            found += more
        reader.close()
        return found
