"""One pass through a queue, in batches that lose nothing and repeat nothing. `source_state` explains a batch.

A message that is to stay goes to the tail of its queue, as a copy like any other. Where that would not work, it is held
unacknowledged until the pass ends.
"""

from __future__ import annotations

import pickle
import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import IO

from .._common.errors import RecoveryError
from .backup import UNCERTAIN, backup_queue, make_backup, wrap
from .broker import Counts
from .copies import CommitRefused, Copier, Part, full_error
from .message import Message
from .peek import BatchSizes, await_return
from .properties import PERSISTENT, parse_properties
from .session import Stopped, state_queue
from .source_state import DOUBTFUL, KEPT, MOVED, SET_ASIDE, Sent, SourceState
from .task import DROP, NOT_SELECTED, Send, Source, Task


@dataclass
class _Batch:
    # By queue and fate: each original with its copy.
    copies: dict[tuple[str, str], list[tuple[Message, Send]]] = field(default_factory=dict)
    # Originals that need no copy, or have one from an earlier task, with their fates.
    finished: list[tuple[Message, str]] = field(default_factory=list)
    leftovers: list[tuple[str, str]] = field(default_factory=list)
    selected: int = 0

    def add(self, message: Message, copy: Send, fate: str) -> None:
        if copy is DROP:
            self.finished.append((message, fate))
        else:
            self.copies.setdefault((copy.queue, fate), []).append((message, copy))

    def __len__(self) -> int:
        return len(self.finished) + sum(map(len, self.copies.values()))


def move(task: Task, source: Source) -> None:
    """Raises Stopped or RecoveryError unless it gets through all that the run covers."""
    try:
        _Pass(task, source).run()
    except CommitRefused as refusal:
        # The broker has closed the channel. What arrived can be told best right now.
        task.session.open()
        await_return(task.broker, source.queue, task.run.left[source.queue])
        _Pass(task, source, only_leftovers=True).run(after_refusal=True)
        raise full_error(task.broker, str(refusal)) from None


def finish_interrupted_batch(task: Task, queue: str) -> None:
    """Remove the originals whose copies an interrupted task has sent, and move nothing else."""
    state = SourceState.of(task.session.records[state_queue(queue)].value)
    if state.sent or state.leftovers:
        _Pass(task, Source(queue, lambda message: NOT_SELECTED), only_leftovers=True).run()


def _death_key(message: Message, body: bytes, more: int) -> int:
    return hash((body, message.message_id, sum(death.times for death in message.deaths) + more))


class _Pass:
    def __init__(self, task: Task, source: Source, only_leftovers: bool = False) -> None:
        self.task, self.source, self.queue = task, source, source.queue
        self.broker, self.session, self.channel = task.broker, task.session, task.session.channel
        self.traits = self.broker.traits(self.queue)
        self.record = self.session.records[state_queue(self.queue)]
        self.state = SourceState.of(self.record.value)
        self.only_leftovers = only_leftovers
        self.sizes = BatchSizes(16, task.params["batch_size"])
        self.unseen = task.run.left[self.queue]
        self.hand: deque[Message] = deque()  # Taken, and not decided yet.
        self.held: list[int] = []
        self.held_newer = 0
        self.spool: IO[bytes] | None = None  # Held messages that go to the tail in the end, to spare a delivery limit.
        self.spooled = 0
        self.examined = 0
        self.in_batch = False
        self.earlier_returns = self.state.returns
        self.earlier_returned = self.state.returned
        self.copier = Copier(self.broker, self.session)
        self.next_deaths: set[int] = set()
        self.full_since: float | None = None
        counts = self.broker.counts(self.queue)
        self.has_workers = bool(counts and counts.consumers) and self.traits.type == "classic"

    def run(self, after_refusal: bool = False) -> None:
        self._begin(after_refusal)
        try:
            while (self.unseen > 0 or self.hand) and (self.state.leftovers or not self.only_leftovers):
                self._step()
        except (Stopped, RecoveryError):
            # In the middle of a batch, the record is left as a kill would leave it.
            if not self.in_batch and self.channel.is_open and self.broker.connection.is_usable:
                self._end(complete=False)
            raise
        self._end(complete=self.unseen <= 0 and not self.hand)

    def _begin(self, after_refusal: bool) -> None:
        task, state, limit = self.task, self.state, self.traits.delivery_limit
        if limit is not None and state.returns >= limit and not task.params.get("use_last_delivery"):
            how = (
                "its delivery limit is" if self.traits.known else "without management_url its delivery limit counts as"
            )
            raise RecoveryError(
                f"Interrupted tasks have put messages of {self.queue!r} back up to {state.returns} times, and {how} "
                f"{limit}. If this task were interrupted too, the broker would drop them, so it took none. Raise the "
                "limit, or pass `use_last_delivery: true` and let the task run to its end."
            )
        if state.owner != task.run.request:
            state.sent = [part._replace(fate=KEPT) if part.fate == MOVED else part for part in state.sent]
            state.leftovers = {
                key: [KEPT if f == MOVED else f for f in fates] for key, fates in state.leftovers.items()
            }
        state.owner = task.run.request
        restarted = self.record.broker_restarted
        task.may_repeat += state.judge(self.broker, restarted, after_refusal, self.session.has_rights)
        if restarted:
            task.warnings.append(
                f"The broker has restarted since a task on {self.queue!r} was interrupted. If it crashed, messages "
                "that moved in its last moments may be there again, and are handled twice."
            )
        state.returns = 0 if limit is None else state.returns + 1
        state.returned = max(state.returned, self.sizes.size)
        # A pass that only drops messages publishes nothing, and so works under an alarm.
        if state.returns or self.record.value or self.source.destinations:
            self.record.stage(state.as_record())
            self.session.commit()

    def _step(self) -> None:
        task = self.task
        allowance = 0 if self.only_leftovers else task.allowance(self._holding(), self.state.count(MOVED))
        # With nothing more to move, the rest still goes round, which restores the order.
        only_the_rest = task.moved[self.queue] >= task.selected.get(self.queue, float("inf"))
        if not (allowance or self.state.leftovers or only_the_rest):
            raise Stopped("limit")
        task.capacity.next_batch()
        if not self.hand:
            wanted = self._wanted(allowance, only_the_rest)
            if not wanted:
                self._wait_for_room()
                return
            self._receive(self._order(wanted))
        # The next batch travels while this one is committed, where a surplus goes back unharmed.
        at_full_speed = len(self.hand) <= allowance == task.params["batch_size"]
        harmless = self.traits.type == "classic" and not self.source.selective
        next_batch = self._order(allowance) if at_full_speed and harmless and self.unseen > 0 else None
        examined = self.examined
        self.in_batch = True
        batch = self._decide(allowance)
        if batch:
            self._commit(batch)
        self.in_batch = False
        if next_batch:
            self._receive(next_batch)
        if self.examined > examined:
            self.full_since = None
        elif self.hand and allowance:
            self._wait_for_room()
        elif self.hand:
            raise Stopped("limit")

    def _holding(self) -> int:
        return len(self.hand) + len(self.held) + self.spooled

    def _wanted(self, allowance: int, only_the_rest: bool) -> int:
        if self.state.leftovers and not allowance:
            return self.state.count(MOVED, KEPT, SET_ASIDE, DOUBTFUL)
        if only_the_rest:
            return self.sizes.size
        wanted = min([allowance, *map(self.task.capacity.places, self.source.destinations)])
        if self.traits.type == "classic":
            # A classic queue takes a surplus back unharmed, so this takes as many as it expects to need.
            wanted *= max(1, self.examined // (self.task.moved[self.queue] + 1))
        return wanted

    def _order(self, wanted: int) -> Callable[[], list[Message]]:
        return self.broker.order(self.channel, self.queue, min(wanted, self.sizes.size, self.unseen))

    def _receive(self, order: Callable[[], list[Message]]) -> None:
        messages = order()
        self.unseen = self.unseen - len(messages) if messages else 0
        self.sizes.learn(messages)
        self.hand.extend(messages)

    def _decide(self, allowance: int) -> _Batch:
        batch, task, hand = _Batch(), self.task, self.hand
        while hand:
            message = hand[0]
            if not (self.state.leftovers and message.redelivered and self._add_leftover(batch, message)):
                # A priority lets a job that has failed again overtake those that the run covers.
                overtakes = message.properties.priority > 0 and self.traits.has_priorities
                newer = (overtakes or task.resumed) and task.is_newer(self.source, message)
                newer = newer or (overtakes and _death_key(message, message.body, 0) in self.next_deaths)
                decision = NOT_SELECTED if newer else self.source.decide(message)
                if isinstance(decision, str):
                    task.excluded.update([decision] if decision else [])
                    self._leave(batch, message, overtakes)
                    self.unseen += newer and overtakes
                    self.held_newer += newer and overtakes
                elif batch.selected < allowance and (
                    decision is DROP or task.capacity.claim(decision.queue, len(decision.body))
                ):
                    if overtakes and self.source.dead:
                        # Deaths are in whole seconds, and the next one must be seen to be later than the start.
                        self.broker.connection.sleep(min(1.0, task.run.started + 1 - time.time()))
                        # Before 3.13, a second death in the same queue is counted, and keeps the time of the first.
                        if self.broker.version < (3, 13):
                            self.next_deaths.add(_death_key(message, decision.body, 1))
                    batch.add(message, decision, MOVED)
                    batch.selected += 1
                else:
                    break
            hand.popleft()
            self.examined += 1
        return batch

    def _add_leftover(self, batch: _Batch, message: Message) -> bool:
        fingerprint = message.fingerprint()
        fate = self.state.claim(fingerprint)
        if fate == DOUBTFUL:
            if (backup_queue(UNCERTAIN), SET_ASIDE) not in batch.copies:
                make_backup(self.broker, backup_queue(UNCERTAIN))
            # What a restore is in doubt about is wrapped already.
            wrapped = message.body if self.queue.startswith(backup_queue("")) else wrap(message, self.queue)
            batch.add(message, Send(backup_queue(UNCERTAIN), PERSISTENT, wrapped), SET_ASIDE)
        elif fate:
            batch.add(message, DROP, fate)
            batch.leftovers.append((fingerprint, fate))
        return fate is not None

    def _leave(self, batch: _Batch, message: Message, overtakes: bool) -> None:
        user = message.properties.user_id
        # Workers would get both the original and the copy of an interrupted batch.
        if self.has_workers or (user is not None and not self.broker.may_publish_as(user)):
            self.held.append(message.tag)
        elif not overtakes:
            batch.add(message, Send(self.queue, message.properties.raw, message.body), KEPT)
        elif self.traits.delivery_limit is None:
            self.held.append(message.tag)
        else:
            self.spool = self.spool or tempfile.TemporaryFile()  # noqa: SIM115
            pickle.dump((message.tag, message.properties.raw, message.body), self.spool)
            self.spooled += 1

    def _wait_for_room(self) -> None:
        task = self.task
        self.full_since = self.full_since or time.monotonic()
        if time.monotonic() - self.full_since < task.params.get("backlog_timeout", 30):
            self.broker.connection.sleep(min(0.05, task.budget.seconds_left()))
        elif task.capacity.full:
            task.stopped = "backlog"
            raise RecoveryError(
                f"The queue {task.capacity.full!r} is at its length limit, and no room was made. The rest is still in "
                f"{self.queue!r}. Start its workers or raise the limit, and run again."
            )
        else:
            raise Stopped("backlog")

    def _commit(self, batch: _Batch) -> None:
        counts_of = {MOVED: self.task.capacity.counts}
        parts = [
            Part(queue, fate, counts_of.get(fate, self.broker.counts)(queue) or Counts(0, 0), pairs)
            for (queue, fate), pairs in batch.copies.items()
        ]
        if not parts:
            self._acknowledge(batch.finished)
            return
        self.copier.publish(parts)
        self.record.stage(self._note(batch, parts).as_record())
        arrival = self.copier.finish(parts)
        originals = [(message, part.fate) for part in parts for message, dummy in part.pairs]
        self.hand.extend(message for message, dummy in originals if message.tag in arrival.not_arrived)
        self.task.may_repeat += arrival.may_repeat
        self._acknowledge(batch.finished + [pair for pair in originals if pair[0].tag not in arrival.not_arrived])
        self.in_batch = False
        if arrival.error:
            raise arrival.error

    def _note(self, batch: _Batch, parts: list[Part]) -> SourceState:
        """The state for a task that finds this batch half done. By then, all that this one holds is back."""
        note = replace(self.state, sent=[], leftovers=dict(self.state.leftovers))
        for part in parts:
            ready = part.before.ready + (self._holding() + len(batch) if part.queue == self.queue else 0)
            fingerprints = [message.fingerprint() for message, dummy in part.pairs]
            may_refuse = self.broker.traits(part.queue).may_refuse
            note.sent.append(Sent(part.queue, part.fate, ready, part.before.consumers, may_refuse, fingerprints))
        for fingerprint, fate in batch.leftovers:
            note.add([fingerprint], fate)
        return note

    def _acknowledge(self, settled: list[tuple[Message, str]]) -> None:
        task, run = self.task, self.task.run
        fates = Counter(fate for dummy, fate in settled)
        self.session.acknowledge([message.tag for message, dummy in settled])
        self.earlier_returned = max(0, self.earlier_returned - len(settled))
        if self.state.returns and not self.earlier_returned and not self._holding():
            self.earlier_returns, self.state.returns = 0, 1
        self.state.returned = max(self.earlier_returned, self.sizes.size) + self._holding()
        run.left[self.queue] = self.unseen + self._holding() - self.held_newer
        run.moved += fates[MOVED]
        run.destinations = sorted({*run.destinations, *task.capacity.used})
        # The copies are safe, so these count even if the next commit fails.
        task.count_moved(self.queue, fates[MOVED])
        task.uncertain += fates[SET_ASIDE]
        task.changed = task.changed or fates[SET_ASIDE] > 0
        if self.record.value:
            self.record.stage(self.state.as_record())
        task.stage_run()
        self.session.commit()

    def _end(self, complete: bool) -> None:
        task, state = self.task, self.state
        left = 0 if complete else self.unseen + self._holding() - self.held_newer
        self._send_spool_to_tail()
        returned = [*self.held, *(message.tag for message in self.hand)]
        self.channel.put_back(sorted(returned))
        if complete:
            # Something else took these originals, although their copies had been sent.
            task.may_repeat += state.count(MOVED, KEPT, SET_ASIDE, DOUBTFUL)
            state.leftovers = {}
        if state.returns and not returned:
            state.returns = 0 if complete else self.earlier_returns
        task.run.left[self.queue] = left
        if self.record.value:
            self.record.stage(state.as_record())
        task.stage_run()
        self.session.commit()
        if not (state.leftovers or state.returns):
            self.session.delete(state_queue(self.queue))

    def _send_spool_to_tail(self) -> None:
        if not self.spool:
            return
        with self.spool as spool:
            spool.seek(0)
            while self.spooled:
                batch = _Batch()
                for dummy in range(min(self.spooled, self.sizes.size)):
                    tag, properties, body = pickle.load(spool)
                    batch.add(
                        Message(tag, False, parse_properties(properties), body),
                        Send(self.queue, properties, body),
                        KEPT,
                    )
                # They keep their place in the run, since their priority may put them first again.
                self.spooled, self.unseen = self.spooled - len(batch), self.unseen + len(batch)
                self._commit(batch)
