"""What has become of a batch, and recording that. It is the same for the task that sent it and for one that follows."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from ..protocol.errors import QueueUnavailable
from ..storage import format_1
from ..storage.locks import only_the_task_ended
from ..storage.names import UNCERTAIN
from ..storage.notes import Intent, Notes, Part
from ..storage.replayed_jobs import ReplayedJobs
from ..storage.run_log import Outcome
from .head_copies import HeadCopies
from .session import Session


@dataclass
class Finding:
    """Places in the batch. All others have arrived, or needed no copy."""

    stayed: set[int] = field(default_factory=set)
    in_doubt: set[int] = field(default_factory=set)
    went_round: list[str] = field(default_factory=list)  # Fingerprints.


def record(session: Session, notes: Notes, finding: Finding, jobs: ReplayedJobs | None = None) -> Outcome:
    """Turn the note's intent into an outcome. From then on, its originals are only leftovers."""
    note, intent = notes.note, notes.note.intent
    assert intent
    gone = [at for at in range(len(intent.leaving)) if at not in finding.stayed and at not in finding.in_doubt]
    outcome = Outcome(intent.id, notes.queue, len(gone) + len(finding.in_doubt), backup_bytes=intent.backup_bytes)
    outcome.moved = len(set(gone).difference(intent.duplicates))
    outcome.in_backup = f"{sum(1 << at for at in gone) if intent.backup_bytes else 0:x}"
    outcome.sent = {part.queue: len(set(part.members).intersection(gone)) for part in intent.parts}
    note.done = note.done + [intent.leaving[at] for at in gone] + finding.went_round
    set_aside = Counter(intent.leaving[at] for at in gone) if intent.run_id == UNCERTAIN else Counter()
    note.in_doubt = [*(Counter(note.in_doubt) - set_aside).elements(), *(intent.leaving[at] for at in finding.in_doubt)]
    note.intent, note.outcome, note.run_id = None, outcome, intent.run_id
    notes.recently_done.append(note.done)
    if logs := session.usable_logs:
        keys = [key for at in (gone if intent.job_keys else ()) if (key := intent.job_keys[at]) is not None]
        (jobs or ReplayedJobs(logs, notes.queue)).add(keys, intent.at, intent.tracked)
        if intent.run_id is not None:
            session.run_log(intent.run_id).add(outcome)
        notes.save()
    return outcome


def finish_interrupted(session: Session, notes: Notes) -> None:
    """Find out what an earlier task has left undone. The caller has the queue's lock."""
    notes.read()
    note = notes.note
    if not note.witness:
        return
    only_killed = only_the_task_ended(session.broker, note.witness)
    witness = note.witness
    notes.read()  # Its last commit may have come meanwhile.
    note = notes.note
    note.witness, note.after_fault = "", note.after_fault or not only_killed
    if note.intent:
        _conclude(session, notes, note.intent, only_killed)
    else:
        if note.outcome and note.run_id is not None:  # A node that dies can keep one half of a commit.
            session.run_log(note.run_id).add(note.outcome)
        notes.save()
    session.broker.ask("exchange_delete", witness)
    # What that task held comes back a moment after its locks are free.
    session.broker.connection.sleep(0.05)


def take_over_format_1(session: Session, notes: Notes, run_id: str | None, request: str) -> None:
    queue = format_1.state_queue(notes.queue)
    if session.broker.visible_counts(queue) is None:
        return
    found = format_1.read_record(session.broker, queue)
    if found and not notes.is_stored:
        notes.note = format_1.convert_note(found.record, run_id if found.record["owner"] == request else None)
        if notes.note.intent:
            _conclude(session, notes, notes.note.intent, not found.broker_restarted)
        notes.save()
    session.broker.ask("queue_delete", queue)


def _conclude(session: Session, notes: Notes, intent: Intent, only_killed: bool) -> None:
    finding = Finding(stayed=set(range(len(intent.leaving))))
    for part in intent.parts:
        arrived = _has_arrived(session, part, intent, only_killed)
        finding.stayed.difference_update(() if arrived is False else part.members)
        finding.in_doubt.update(part.members if arrived is None else ())
    if intent.going_round:
        notes.note.abandoned.append(intent.id)
    record(session, notes, finding)


def _has_arrived(session: Session, part: Part, intent: Intent, only_killed: bool) -> bool | None:
    """None if nothing can tell."""
    if not only_killed:
        return None
    if part.in_transaction and not intent.committed:
        return False
    try:
        now = session.broker.sure_counts(part.queue)
    except QueueUnavailable:
        return None
    if now is None:
        return False
    if part.in_transaction and not part.may_refuse:
        return True
    if part.consumers or now.consumers:
        return None
    growth = now.ready - part.ready
    if part.guarded and part.ready and 0 <= growth < len(part.members):
        head = HeadCopies(session, part.queue)
        if head.load() and head.head_has_gone():
            head.set_aside(len(part.members) - growth)
            return True
    return True if growth == len(part.members) else None
