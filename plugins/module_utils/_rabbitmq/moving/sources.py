"""Getting a queue ready to be taken from, and looking at its messages."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from ..._common.errors import RecoveryError
from ..protocol.delivery import Delivery
from ..protocol.errors import Refused
from ..storage import format_1
from ..storage.names import queue_lock
from ..storage.notes import Notes
from .evidence import finish_interrupted
from .headroom import Headroom
from .readers import QueueReader, Reader
from .scan import NOT_SELECTED, Decision, Rules, Scan
from .session import Session

NewReader = Callable[[], Reader]


class CannotLook(RecoveryError):
    """A look would use up something, or give a wrong picture."""


def queue_reader(session: Session, queue: str) -> Reader:
    is_quorum = session.broker.traits(queue).type == "quorum"
    return QueueReader(session.broker, queue, goes_round=is_quorum and session.broker.may_publish())


@contextmanager
def scanning(session: Session, notes: Notes, reader: Reader, rules: Rules) -> Iterator[Scan]:
    """For a scan that sends nothing to other queues."""
    scan = Scan(session, notes, reader, rules, Headroom(session))
    scan.begin()
    try:
        yield scan
    except RecoveryError as error:
        scan.abandon(error)
        raise
    except BaseException:
        with suppress(RecoveryError):
            scan.end()
        raise
    try:
        scan.end()
    except RecoveryError as error:
        scan.abandon(error)
        raise
    for fault in scan.faults:
        raise fault.error


def finish_leftovers(
    session: Session, notes: Notes, new_reader: NewReader, request: str, only_looks: bool = False
) -> None:
    """Finish what an interrupted task has left, unless it is only a round of the same request that can go on."""
    note = notes.note
    if note.has_leftovers or (note.out_of_order and (note.request != request or not request)):
        with scanning(session, notes, new_reader(), Rules(only_looks=only_looks or note.only_looks)) as scan:
            scan.remove_leftovers()
        session.stop_at_deadline()


def looking(session: Session, queue: str, rules: Rules) -> AbstractContextManager[Scan]:
    """A scan after which the queue is as it was. The caller has its lock, or may not take any."""
    notes, reader = _prepare_look(session, queue)
    return scanning(session, notes, reader, rules._replace(only_looks=True, request=""))


def look(session: Session, queue: str, most: int) -> Generator[Delivery, None, None]:
    """The first `most` messages."""
    if most <= 0:
        return
    seen: list[Delivery] = []

    def note(message: Delivery) -> Decision:
        seen.append(message)
        return NOT_SELECTED

    # pylint: disable-next=contextmanager-generator-missing-cleanup
    with looking(session, queue, Rules(note, most)) as scan:
        while scan.has_more:
            scan.step(0)
            yield from seen
            seen.clear()


@contextmanager
def locked_for_a_look(session: Session, queue: str) -> Iterator[None]:
    """Waits for another look. A replay or flush can take hours, so that is not waited for beyond the time-out."""
    locks, lock = session.locks, queue_lock(queue)
    if not locks.acquire(lock, session.broker.connection.timeout) and locks.is_taken(lock):
        raise CannotLook(f"Another task is at work on {queue!r}. Try again when it has finished.")
    try:
        yield
    finally:
        locks.release(lock)


def _prepare_look(session: Session, queue: str) -> tuple[Notes, Reader]:
    broker, traits = session.broker, session.broker.traits(queue)
    if traits.type == "quorum":
        try:
            if alarm := broker.alarm():
                raise CannotLook(f"A look at the quorum queue {queue!r} has to publish, and the broker is {alarm}.")
        except Refused:
            pass
        if session.usable_logs:
            return _prepare_round(session, queue)
        if traits.delivery_limit is not None:
            raise CannotLook(
                f"{session.logs.missing_right}. Without that, a look at the quorum queue {queue!r} would use up "
                "its delivery limit."
            )
    return Notes(None, queue), QueueReader(broker, queue, goes_round=False)


def _prepare_round(session: Session, queue: str) -> tuple[Notes, Reader]:
    broker, notes = session.broker, Notes(session.logs, queue)
    notes.read()
    note, traits = notes.note, broker.traits(queue)
    is_unfinished = (note.has_leftovers or note.witness) and not note.only_looks
    if is_unfinished or broker.visible_counts(format_1.state_queue(queue)):
        raise CannotLook(f"A replay or flush of {queue!r} was interrupted. Run one again, which finishes its batch.")
    finish_interrupted(session, notes)
    note = notes.note
    if traits.delivery_limit is not None and note.returns >= -(-traits.delivery_limit // 2):
        raise CannotLook(f"A look at {queue!r} that was interrupted could use up its delivery limit. Raise that limit.")
    if not all(broker.may_publish(user=user) for user in note.foreign_users):
        raise CannotLook(f"{queue!r} has messages with another user's user_id. Look with the tag `impersonator`.")
    if traits.rejects_when_full and traits.max_length is not None and broker.ready(queue) > traits.max_length + 1:
        raise CannotLook(f"{queue!r} is over its length limit, so it would not take its messages back after a look.")
    finish_leftovers(session, notes, lambda: queue_reader(session, queue), "", only_looks=True)
    return notes, queue_reader(session, queue)
