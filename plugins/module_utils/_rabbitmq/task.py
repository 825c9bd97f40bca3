"""What one replay, flush or restore has in common with the others: its run, its pace and its counts."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Union

from .._common.errors import RecoveryError
from .._common.identity import default_operator
from .._delivery.pacing import Budget
from .backup import UNCERTAIN
from .broker import Broker
from .capacity import Capacity
from .connection import Blocked
from .filters import Times
from .message import Message
from .options import Params
from .peek import await_return, peek
from .runs import Run, digest
from .session import NO_RIGHTS, Record, Session, Stopped, await_turn, run_queue, state_queue
from .source_state import SourceState


class Send(NamedTuple):
    queue: str
    properties: bytes
    body: bytes


DROP = Send("", b"", b"")
NOT_SELECTED = ""
# A message is sent, dropped, or left in its queue. Text is the reason for leaving it.
Decision = Union[Send, str]


class Source(NamedTuple):
    queue: str
    decide: Callable[[Message], Decision]
    destinations: Sequence[str] = ()  # Those that are known before a message is read.
    dead: bool = False
    selective: bool = False  # Whether `decide` may leave a message.


class Preview(NamedTuple):
    selected: int
    excluded: Counter[str]


class Task:
    def __init__(self, broker: Broker, budget: Budget, params: Params, check_mode: bool) -> None:
        self.broker, self.budget, self.params, self.check_mode = broker, budget, params, check_mode
        self.session = Session(broker, budget)
        self.capacity = Capacity(broker, params.get("max_queue_depth"))
        self.run = Run("", int(time.time()), {}, params["operator"] or default_operator(), params["reason"])
        self.run_id: str | None = None
        self.resumed = False
        self.moved: Counter[str] = Counter()  # By source.
        self.selected: dict[str, int] = {}  # By source, where the messages were counted first.
        self.excluded: Counter[str] = Counter()
        self.may_repeat = self.uncertain = 0
        self.changed = False
        self.stopped: str | None = None
        self.warnings: list[str] = []
        # How many more messages may go before a check. It is told how many the task holds, and may wait or raise.
        self.gate: Callable[[int], float] = lambda holding: math.inf

    def identify(self, run_id: str | None, request: object, times: Times) -> None:
        """Wait for any other task of the same run, and go on from where the run is."""
        self.run_id, self.run.request, self.run.times = run_id, digest([run_id, request]), times
        if run_id is None or (self.check_mode and not self.broker.visible_counts(run_queue(run_id))):
            return
        self.session.open([run_queue(run_id)])
        if not self.session.has_rights:
            raise RecoveryError(f"{NO_RIGHTS}, which run_id needs. Grant that, or leave run_id out.")
        earlier = Run.resume(self._run_record(), self.run.request, run_id)
        if earlier:
            self.run, self.resumed, self.budget.spent = earlier, True, earlier.moved

    def claim(self, queues: Sequence[str]) -> None:
        """Wait for any other task that takes from these queues. A new run then covers what is in them."""
        queues = [queue for queue in queues if self.run.left.get(queue) or not self.resumed]
        in_use = {queue for queue in queues if self.broker.visible_counts(state_queue(queue))}
        # A queue can seem empty while another task looks at it.
        in_use.update(queue for queue in sorted(queues) if not await_turn(self.broker, queue, to_look=self.check_mode))
        queues = sorted(queue for queue in queues if queue in in_use or self.broker.ready(queue))
        if queues and not self.check_mode:
            self.session.open(map(state_queue, queues))
            for queue in in_use:
                self._await_killed_task(queue)
        if not self.resumed:
            self.run.left = {queue: self.broker.ready(queue) for queue in queues}
            self.run.started = int(time.time())
        if in_use and self.check_mode:
            self.warnings.append("Another task is at work on these queues, or was interrupted. Counts may be off.")

    def preview(self, source: Source, enough: float = math.inf) -> Preview | None:
        """Count by looking. None if it stopped early: at `enough`, or to leave time for the work itself."""
        selected, excluded, cut_short = 0, Counter[str](), False
        end = time.monotonic() + (math.inf if self.check_mode else self.budget.seconds_left() / 2)
        with peek(self.broker, source.queue, self.run.left.get(source.queue, 0)) as messages:
            for message in messages:
                decision = NOT_SELECTED if self.resumed and self.is_newer(source, message) else source.decide(message)
                if isinstance(decision, Send):
                    selected += 1
                elif decision:
                    excluded[decision] += 1
                cut_short = selected >= enough or time.monotonic() > end
                if cut_short:
                    break
        return None if cut_short else Preview(selected, excluded)

    def is_newer(self, source: Source, message: Message) -> bool:
        return source.dead and (message.died_at or 0) > self.run.started

    def stage_run(self) -> None:
        if self.run_id is not None:
            self.run.stage(self._run_record())

    def save_run(self) -> None:
        if self.run_id is not None and not self.check_mode:
            self.stage_run()
            self.session.commit()

    def allowance(self, holding: int, owed: int) -> int:
        """Wait until messages may move, and say how many. `owed` have moved already, and are not counted yet."""
        allowed = min(self.budget.allowed(self.params["batch_size"] + owed), self.gate(holding)) - owed
        if self.budget.delay() >= self.budget.seconds_left():
            raise Stopped("deadline" if self.budget.allowed(1) else "limit")
        self.broker.connection.sleep(self.budget.delay())
        if self.budget.rate:
            allowed = min(allowed, math.ceil(self.budget.rate / 10))
        if not self.broker.management:
            # A length limit cannot be seen, only met. No batch is larger than what has gone well so far.
            allowed = min(allowed, sum(self.moved.values()) + 1)
        return max(0, int(allowed))

    def count_moved(self, queue: str, count: int) -> None:
        self.moved[queue] += count
        self.budget.spend(count)
        self.budget.report(sum(self.moved.values()), self.remaining)

    @property
    def remaining(self) -> int:
        """Where the messages were not counted first, this includes those that the filters will leave."""
        return sum(
            max(0, min(left, self.selected[queue] - self.moved[queue])) if queue in self.selected else left
            for queue, left in self.run.left.items()
        )

    def result(self) -> dict[str, Any]:
        warnings = list(self.warnings)
        if self.may_repeat:
            warnings.append(
                f"{self.may_repeat} messages may be handled twice. Their batch was interrupted, and the broker cannot "
                "say whether they had arrived, so they were kept."
            )
        if self.uncertain:
            warnings.append(
                f"{self.uncertain} messages were set aside. Their batch was interrupted, and the broker cannot say "
                f"whether they had arrived. Decide with rabbitmq_restore and `run_id: {UNCERTAIN}`: `state: discarded` "
                "if they arrived, else `state: restored`, which puts them back where they were."
            )
        return {
            "changed": self.changed or bool(sum(self.moved.values())),
            "excluded": dict(self.excluded),
            "remaining": self.remaining,
            "stopped": self.stopped,
            "may_repeat": self.may_repeat,
            "uncertain": self.uncertain,
            "run_id": self.params["run_id"],
            "warnings": warnings,
        }

    @contextmanager
    def reporting(self, result: Callable[[], dict[str, Any]]) -> Iterator[None]:
        """Note why the block stopped early, and give any error the counts so far."""
        try:
            yield
        except Stopped as stop:
            self.stopped = str(stop)
            if not self.run.left:
                self.warnings.append("Another task had this work until the deadline. Nothing was counted or moved.")
        except RecoveryError as error:
            self.stopped = "alarm" if isinstance(error, Blocked) else self.stopped
            error.result = result()
            raise
        finally:
            if self.broker.connection.is_usable and self.session.channel.is_open:
                self.session.tidy()

    def _run_record(self) -> Record:
        return self.session.records[run_queue(self.run_id or "")]

    def _await_killed_task(self, queue: str) -> None:
        """What it held comes back a moment after its locks are free."""
        value = self.session.records[state_queue(queue)].value
        if value:
            self.broker.connection.sleep(0.05)
            state = SourceState.of(value)
            await_return(
                self.broker, queue, max(1, len(state.leftovers) + sum(len(s.fingerprints) for s in state.sent))
            )


@contextmanager
def start_task(params: Params, check_mode: bool) -> Iterator[Task]:
    with Budget.from_options(params, check_mode) as budget, Broker(params, budget.seconds_left) as broker:
        broker.use_management()
        yield Task(broker, budget, params, check_mode)
