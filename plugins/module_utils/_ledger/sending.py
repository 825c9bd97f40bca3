"""One attempt to send records, with each step durable before the next."""

from __future__ import annotations

import hashlib
import json
import os
import socket
import time
from collections.abc import Mapping, Sequence
from typing import Any

from .._common.errors import RecoveryError, explain
from .._common.text import some
from .._common.times import format_time, now
from .._delivery.building import build_receiver
from .._delivery.outcome import Attempt, Outcome
from .._delivery.pacing import Budget
from .._delivery.receiver import OutgoingRequest, Receiver
from .ledger import Ledger
from .record import DISPATCHING, UNCERTAIN, Record
from .store import LedgerFile


def id_receiver(options: Mapping[str, Any] | None) -> Receiver:
    if not options:
        raise RecoveryError("receiver is required to send ids. Give one of type command, http or pgmq.")
    if options["type"] == "palace":
        raise RecoveryError(
            "A ledger holds only ids, which a palace receiver cannot take. Use a receiver of type command, http "
            "or pgmq."
        )
    return build_receiver(options)


def outgoing_ids(ledger: Ledger, ids: Sequence[str]) -> OutgoingRequest:
    """Only a command gets several ids at once. Others get one, so that its key never depends on its batch."""
    key = _digest(socket.gethostname(), os.path.realpath(ledger.path), ledger.prefix, *ids)
    return OutgoingRequest(json.dumps({"id": ids[0]}).encode(), key, tuple(ids))


def send(
    file: LedgerFile, ledger: Ledger, ids: Sequence[str], receiver: Receiver, outgoing: OutgoingRequest, budget: Budget
) -> Attempt:
    """Save `dispatching`, send, and save the outcome. The caller holds the lock throughout."""
    started = time.monotonic()
    # Before `dispatching` is saved, so that a kill while the receiver is unwell leaves nothing in doubt.
    trouble = receiver.check(min(receiver.timeout, budget.seconds_left() / 2))
    if trouble:
        return trouble
    before = {record_id: ledger.records[record_id] for record_id in ids}
    stamp = format_time(now())
    sent = {name: Record(DISPATCHING, stamp, (f"attempt={record.next_attempt}",)) for name, record in before.items()}
    try:
        file.commit(ledger, sent)
    except OSError as error:
        raise RecoveryError(f"{explain(error, file.directory.path)} Not sent: {some(ids)}.") from error

    attempt = receiver.send(
        outgoing._replace(tag=command_tag(ledger, stamp)), min(receiver.timeout, budget.seconds_left())
    )
    budget.expect(time.monotonic() - started)
    if attempt.outcome is Outcome.ACCEPTED:
        after = {name: record.delivered() for name, record in sent.items()}
    elif attempt.outcome in (Outcome.NOT_TAKEN, Outcome.MISCONFIGURED):
        after = before
    else:
        after = {name: Record.new(UNCERTAIN, attempt=record.attempt, rc=attempt.code) for name, record in sent.items()}
    try:
        file.commit(ledger, after)
    except OSError as error:
        raise RecoveryError(
            f"{explain(error, file.directory.path)} The outcome of {some(ids)} was {attempt.outcome.value!r} and "
            "could not be saved, so they will show as uncertain. Settle them with ledger_resolve."
        ) from error
    return attempt


def command_tag(ledger: Ledger, stamp: str) -> str:
    """An interrupted record keeps the stamp of its `dispatching`, so nothing more has to be stored."""
    return _digest(os.path.realpath(ledger.path), stamp)


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
