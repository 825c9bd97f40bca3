"""Going through a queue or a backup once, a batch at a time."""

from __future__ import annotations

import secrets
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import NamedTuple, Union

from ..._common.errors import RecoveryError, Stopped
from ..._queues.runs.transfer import NoRoom
from ..protocol.delivery import Delivery
from ..protocol.errors import Blocked, Lost, NoAnswer, QueueUnavailable
from ..storage.locks import Witness
from ..storage.names import UNCERTAIN, backup_log, run_lock
from ..storage.notes import Notes
from .headroom import Headroom
from .leftovers import Leftovers
from .readers import Reader
from .sender import Batch, Fault, Sender, Take, Target
from .session import Session
from .staying import Staying

NOT_SELECTED, NEWER = "", "newer"  # A run does not cover what has come since it began.
Decision = Union[Take, str]  # Text is the reason for leaving the message.
_LARGEST_BATCH = 1000
_PREPARED_AT_ONCE = 16


class Rules(NamedTuple):
    decide: Callable[[Delivery], Decision] = lambda message: NOT_SELECTED
    covered: int = 0  # How many messages from the head it is about.
    request: str = ""  # A scan for the same request goes on where the last one stopped.
    target: Target = Target()
    destination: str | None = None  # If all that is selected goes to one queue.
    on_take: Callable[[Take], None] = lambda take: None
    only_looks: bool = False
    prepare: Callable[[Delivery], None] | None = None  # Does the part of `decide` that changes nothing.


class Scan:
    def __init__(self, session: Session, notes: Notes, reader: Reader, rules: Rules, headroom: Headroom) -> None:
        self._session, self._notes, self._note, self._reader, self._rules = session, notes, notes.note, reader, rules
        self._headroom, self._sender = headroom, Sender(session, notes, headroom)
        self._leftovers, self._staying = Leftovers(notes), Staying(session, reader, notes.note)
        self._unsorted: deque[Delivery] = deque()  # Taken, and not sorted yet.
        self._unprepared: deque[Delivery] = deque()  # Those of them that were read ahead, and not looked at yet.
        self._witness: Witness | None = None
        self._untaken = 0
        self._in_a_batch = False
        self._may_read_ahead = reader.is_free_to_put_back
        self.unseen = rules.covered
        self.counts_only = rules.only_looks  # What is selected is counted, and stays.
        self.selected = self.duplicates = 0
        self.excluded: Counter[str] = Counter()
        self.not_taken: Counter[str] = Counter()  # Selected, but refused by their queue. By the fault's reason.
        self.faults: list[Fault] = []

    @property
    def has_more(self) -> bool:
        return self.unseen > 0 and (self._untaken > 0 or bool(self._unsorted))

    @property
    def holding(self) -> int:
        """Messages that are in no queue's length for now."""
        return len(self._unsorted) + self._staying.held + self._staying.high_priority

    @property
    def holding_since(self) -> float | None:
        return self._reader.holding_since

    def begin(self) -> None:
        note, staying = self._note, self._staying
        self._untaken = self._reader.length()
        staying.begin()
        if note.out_of_order and note.request == self._rules.request != "":
            self.unseen, staying.round = min(self.unseen, note.unseen), note.round
        note.request, note.round, note.unseen = self._rules.request, staying.round, self.unseen
        note.only_looks = self._rules.only_looks
        if self._notes.can_store:
            self._witness = Witness(self._session.broker, self._session.logs.channel)
            note.witness = self._witness.name
            self._notes.save()

    def step(self, most: int, reads_ahead: bool = False) -> None:
        """Sort one batch, from which at most `most` selected messages leave. Raises NoRoom."""
        self._session.locks.require_all()
        self._headroom.next_batch()
        with self._session.broker.connection.meanwhile(self._prepare_some):
            if not self._unsorted:
                self._take(self._wanted(most))
            waiting = len(self._unsorted)
            if reads_ahead and self._rules.prepare and waiting == most:
                self._read_ahead(most)
            before, self._unprepared = len(self._unsorted), deque(islice(self._unsorted, waiting, None))
            full = self._sort_and_send(min(waiting, before), most)
        if full and len(self._unsorted) == before:
            raise NoRoom(full if self._headroom.is_at_own_limit(full) else None)

    def remove_leftovers(self) -> None:
        leftovers = self._leftovers
        while (leftovers.expected or leftovers.may_be_anywhere) and self._untaken > 0:
            self._session.stop_at_deadline()
            self._take(_LARGEST_BATCH if leftovers.may_be_anywhere or self.holding else leftovers.expected)
            self._sort_and_send(len(self._unsorted))
        if not (self._note.only_looks or self._note.after_fault):
            # Something else has taken these originals, although their copies were sent or may have been.
            self._session.may_repeat += leftovers.expected
        leftovers.give_up(may_come_back=self._note.after_fault and self._reader.goes_round)

    def end(self, restores_order: bool = True) -> None:
        saw_all = self._untaken <= 0
        if self._reader.goes_round:
            self._complete_round(restores_order)
        for message in self._unsorted:
            self._staying.hold(message)
        self._unsorted.clear()
        self._reader.close()
        self._sender.close()
        self._staying.end(saw_all)
        self._leftovers.update_note()
        self._note.after_fault |= self._reader.may_have_restarted and bool(self._notes.recently_done)
        self._notes.close()
        if self._witness:
            self._session.logs.close()
            self._witness.withdraw()

    def abandon(self, error: RecoveryError) -> None:
        """In the middle of a batch, or if the broker fails, the note is left as a kill would leave it."""
        if not self._in_a_batch and not isinstance(error, (Blocked, Lost, NoAnswer, QueueUnavailable)):
            with suppress(RecoveryError):
                return self.end(restores_order=False)
        # A connection that is cut or blocked says nothing against the broker.
        is_cut = isinstance(error, Blocked) or (isinstance(error, Lost) and error.code is None)
        return self._witness.withdraw() if self._witness and not is_cut else None

    def _wanted(self, most: int) -> int:
        """A quorum queue gets a surplus back only by a whole round, so none is taken unless that is due anyway."""
        if self.counts_only or self._staying.held or self._note.out_of_order:
            return min(self.unseen, max(most, _LARGEST_BATCH))
        queue = self._rules.destination
        places = most if queue is None else self._headroom.places(queue)
        if queue is not None and not places:
            raise NoRoom(queue if self._headroom.is_at_own_limit(queue) else None)
        return max(1, min(most, places, self.unseen))

    def _read_ahead(self, size: int) -> None:
        """Take the batch after this one, so that it can be examined while the broker stores this one."""
        more = min(size, self.unseen - size, self._untaken)
        if more > 0 and self._may_read_ahead and not self._staying.held and self._take(more):
            # The queue may have both batches again, and would hand them out a second time. So none is sent now.
            self._may_read_ahead = False
            self._unsorted.clear()
            self._reader.close()
            self._untaken = self._reader.length()

    def _prepare_some(self) -> bool:
        if not (self._unprepared and self._rules.prepare):
            return False
        for dummy in range(min(_PREPARED_AT_ONCE, len(self._unprepared))):
            self._rules.prepare(self._unprepared.popleft())
        return True

    def _take(self, most: int) -> bool:
        """True if the queue's node may have restarted."""
        messages = self._reader.take(min(most, self._untaken))
        self._untaken = self._untaken - len(messages) if messages else 0
        self._untaken += sum(map(self._staying.has_come_round, messages)) if self._staying.high_priority else 0
        self._unsorted.extend(messages)
        self._staying.note_taken(messages, are_the_last=self._untaken <= 0)
        may_have_restarted, self._reader.may_have_restarted = self._reader.may_have_restarted, False
        if may_have_restarted:
            self._leftovers.suspect_recent()
        return may_have_restarted

    def _sort_and_send(self, count: int, most: int | None = None) -> str | None:
        """The next `count`. Without `most`, none is selected. Returns the queue that had no room, if any."""
        batch, done, doubtful = self._new_batch(), list[Delivery](), list[Delivery]()
        full, left = None, len(self._unsorted) - count
        while len(self._unsorted) > left:
            message = self._unsorted[0]
            if self._leftovers.is_done(message):
                done.append(message)
            elif self._leftovers.is_in_doubt(message):
                doubtful.append(message)
            elif most is None or self.unseen <= 0 or self._staying.has_come_round(message):
                self._keep(batch, message)
            else:
                decision = self._rules.decide(message)
                if isinstance(decision, Take) and not self.counts_only:
                    if most <= 0 and not decision.is_duplicate:
                        break
                    if decision.copy and not self._headroom.claim(decision.copy.queue, len(decision.copy.body)):
                        full = decision.copy.queue
                        break
                    most -= not decision.is_duplicate
                self._follow(decision, message, batch)
            self._unsorted.popleft()
        with self._batch_under_way():
            self._send(batch, done + self._set_aside(doubtful, batch), count + left - len(self._unsorted))
        return full

    def _follow(self, decision: Decision, message: Delivery, batch: Batch) -> None:
        self.unseen -= decision != NEWER
        self._untaken += decision == NEWER and message.wire.priority > 0  # It has overtaken one that is covered.
        if isinstance(decision, str):
            self.excluded[decision] += decision not in (NOT_SELECTED, NEWER)
            return self._keep(batch, message)
        self._rules.on_take(decision)
        if self.counts_only:
            self.selected += not decision.is_duplicate
            self.duplicates += decision.is_duplicate
            return self._keep(batch, message)
        batch.leaving.append((message, decision))
        return batch.stored.append((self._reader.home(message), message))

    def _keep(self, batch: Batch, message: Delivery) -> None:
        if self._staying.keep(message):
            batch.going_round.append(message)

    def _send(self, batch: Batch, done: list[Delivery], sorted_count: int) -> None:
        note, again = self._note, list[Delivery]()
        if sorted_count and (batch.going_round or self._staying.high_priority) and not note.out_of_order:
            note.out_of_order = self._reader.length() + len(self._unsorted) + sorted_count
        if batch.leaving or batch.going_round:
            sent = self._sender.send(batch, self._rules.target)
            reasons = {fault.queue: fault.reason for fault in sent.faults}
            for at, (message, take) in enumerate(batch.leaving):
                if at in sent.finding.in_doubt:
                    self._leftovers.add_doubt(message)
                elif at not in sent.finding.stayed:
                    done.append(message)
                    self.duplicates += take.is_duplicate
                    continue
                elif take.copy:
                    self.not_taken[reasons[take.copy.queue]] += 1
                again.append(message)
            done += [one for one in batch.going_round if one not in sent.not_round]
            self.faults += sent.faults
            for message in sent.not_round:
                self._staying.hold(message)
        note.unseen, note.out_of_order = self.unseen, max(0, note.out_of_order - sorted_count + len(again))
        if again:
            note.request = ""
            self._reader.hold()
        if done:
            self._leftovers.update_note()
            self._reader.remove(done, self._notes.stage)
        if again:
            self._unsorted.extendleft(reversed(again))
            self._sort_and_send(len(again))

    def _set_aside(self, messages: list[Delivery], batch: Batch) -> list[Delivery]:
        """Returns those that may be removed now."""
        session = self._session
        if not messages:
            return []
        if not self._notes.can_store or self._reader.queue == backup_log(UNCERTAIN):
            session.may_repeat += len(messages)
            for message in messages:
                self._keep(batch, message)
            return []
        aside = self._new_batch()
        aside.leaving = [(message, Take()) for message in messages]
        aside.stored = [(self._reader.home(message), message) for message in messages]
        session.locks.acquire(run_lock(UNCERTAIN))
        self._sender.send(aside, Target(session.run_log(UNCERTAIN), keeps_backup=True))
        session.locks.release(run_lock(UNCERTAIN))
        session.set_aside += len(messages)
        return messages

    def _complete_round(self, restores_order: bool) -> None:
        """At the deadline the rest of it is left to the next task."""
        note, staying = self._note, self._staying
        if self._unsorted or (restores_order and note.out_of_order):
            note.request, staying.round = "", secrets.token_hex(4)
        self._sort_and_send(len(self._unsorted))
        with suppress(Stopped):
            while (
                restores_order and note.out_of_order and not any(one.queue == self._reader.queue for one in self.faults)
            ):
                self._session.stop_at_deadline()
                self._untaken = note.out_of_order
                self._take(_LARGEST_BATCH)
                note.out_of_order = note.out_of_order if self._unsorted else 0
                self._sort_and_send(len(self._unsorted))
        for messages in staying.high_priority_batches(_LARGEST_BATCH):
            batch = self._new_batch()
            batch.going_round = messages
            with self._batch_under_way():
                self._send(batch, [], 0)

    def _new_batch(self) -> Batch:
        return Batch(self._staying.round + secrets.token_hex(4))

    @contextmanager
    def _batch_under_way(self) -> Iterator[None]:
        self._in_a_batch = True
        yield
        self._in_a_batch = False
