"""What version 1.1 kept in classic queues: runs, notes and backups."""

from __future__ import annotations

import json
import struct
from contextlib import suppress
from typing import Any, NamedTuple

from ..._common.errors import RecoveryError
from ..._queues.runs.run import Canary
from ..protocol.delivery import Delivery
from ..protocol.properties import parse_properties
from ..server.broker import Broker
from .backup import Stored
from .names import own_name
from .notes import Intent, Note, Part
from .run_log import RunLog, RunRecord

_BACKUP = b"outage.recovery backup 1\n"
_LENGTHS = struct.Struct(">BI")


class Found(NamedTuple):
    record: dict[str, Any]
    broker_restarted: bool  # Beside the record lay an empty message that is not persistent.


def backup_queue(run_id: str) -> str:
    return own_name("backup", run_id)


def run_queue(run_id: str) -> str:
    return own_name("run", run_id)


def state_queue(queue: str) -> str:
    return own_name("state", queue)


def read_record(broker: Broker, queue: str) -> Found | None:
    counts = broker.visible_counts(queue)
    if counts and counts.consumers:
        raise RecoveryError(f"A task of version 1.1 is using {queue}. Run again when it has ended.")
    if not counts or not counts.ready:
        return None
    channel = broker.connection.channel()
    bodies = [message.body for message in channel.get(queue, counts.ready)]
    channel.close()
    while broker.ready(queue) < len(bodies):
        broker.connection.sleep(0.01)
    versions = list(filter(None, bodies))
    with suppress(ValueError):
        record = json.loads(versions[-1]) if versions else None
        if record is None or (isinstance(record, dict) and record.pop("format", None) == 1):
            return Found(record, len(versions) == len(bodies)) if record else None
    raise RecoveryError(f"The queue {queue} holds a record that this version cannot read.")


def convert_run(stored: dict[str, Any], into: RunLog) -> None:
    into.record = RunRecord(
        **{name: stored[name] for name in ("request", "started", "times", "operator", "reason")},
        covered=stored["left"],
        lengths={name: length - stored["moved"] for name, length in stored["dead_at_start"].items()},
        moved_before=stored["moved"],
    )
    into.run.moved = stored["moved"]
    if stored["canary"]:
        size = stored["canary_size"]
        into.run.canary = Canary(size, stored["canary"], stored["canary_detail"], min(size, stored["moved"]))


def convert_note(stored: dict[str, Any], run_id: str | None) -> Note:
    """`run_id` is of the run that the note belongs to, if this task is going on with that."""
    note = Note(returns=stored["returns"], returned=stored["returned"])
    for fingerprint, fates in stored["leftovers"].items():
        for fate in fates:
            (note.in_doubt if fate == "doubtful" else note.done).append(fingerprint)
    intent = Intent("format-1", run_id, 0, [], [], [], [], [], committed=True)
    for queue, fate, ready, consumers, may_refuse, fingerprints in stored["sent"]:
        members = list(range(len(intent.leaving), len(intent.leaving) + len(fingerprints)))
        intent.parts.append(Part(queue, members, ready, consumers, True, may_refuse))
        intent.leaving += fingerprints
        intent.duplicates += [] if fate == "moved" else members
    note.intent = intent if intent.parts else None
    return note


def unwrap(wrapper: Delivery) -> Stored | None:
    body, start = wrapper.body, len(_BACKUP) + _LENGTHS.size
    with suppress(struct.error, UnicodeError, RecoveryError):
        name_length, properties_length = _LENGTHS.unpack_from(body, len(_BACKUP))
        middle, end = start + name_length, start + name_length + properties_length
        if body.startswith(_BACKUP) and end <= len(body):
            queue = body[start:middle]
            return queue.decode(), Delivery(parse_properties(body[middle:end]), body[end:], b"", queue)
    return None
