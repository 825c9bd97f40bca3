"""One attempt to send records, with each step durable before the next."""

from __future__ import annotations

import hashlib
import json
import socket
import time
from collections.abc import Mapping, Sequence
from typing import Any

from .._common.directory import explain
from .._common.errors import RecoveryError
from .._common.text import some
from .._delivery.options import build_receiver
from .._delivery.outcome import Attempt, Outcome
from .._delivery.pacing import Budget
from .._delivery.receiver import Parcel, Receiver
from .ledger import Ledger
from .record import DISPATCHING, UNCERTAIN, Record
from .store import LedgerFile


def id_receiver(options: Mapping[str, Any] | None) -> Receiver:
    if not options:
        raise RecoveryError("receiver is required to send ids. Give one of type command, http or pgmq.")
    if options["type"] == "palace":
        raise RecoveryError(
            "A palace receiver takes mine requests, and a ledger holds only ids. Use type command, http or pgmq."
        )
    return build_receiver(options)


def id_parcel(ledger: Ledger, ids: Sequence[str]) -> Parcel:
    """Only a command gets several ids at once. Others get one, so that its key never depends on its batch."""
    identity = json.dumps([socket.gethostname(), ledger.path, ledger.prefix, *ids])
    return Parcel(json.dumps({"id": ids[0]}).encode(), hashlib.sha256(identity.encode()).hexdigest()[:32], tuple(ids))


def send(
    file: LedgerFile, ledger: Ledger, ids: Sequence[str], receiver: Receiver, parcel: Parcel, budget: Budget
) -> Attempt:
    """Save `dispatching`, send, and save the outcome. The caller holds the lock throughout."""
    before = {record_id: ledger.records[record_id] for record_id in ids}
    for record_id, record in before.items():
        ledger.put(record_id, Record.new(DISPATCHING, attempt=record.next_attempt))
    try:
        file.save(ledger)
    except OSError as error:
        for record_id, record in before.items():
            ledger.put(record_id, record)
        raise RecoveryError(f"{explain(error, file.directory.path)} {some(ids)} were not sent.") from error

    started = time.monotonic()
    attempt = receiver.send(parcel, min(receiver.timeout, budget.seconds_left()))
    budget.expect(time.monotonic() - started)
    for record_id, record in before.items():
        sent = ledger.records[record_id]
        if attempt.outcome is Outcome.ACCEPTED:
            ledger.put(record_id, sent.delivered())
        elif attempt.outcome in (Outcome.NOT_TAKEN, Outcome.MISCONFIGURED):
            ledger.put(record_id, record)
        else:
            ledger.put(record_id, Record.new(UNCERTAIN, attempt=sent.attempt, rc=attempt.code))
    try:
        file.save(ledger)
    except OSError as error:
        raise RecoveryError(
            f"{explain(error, file.directory.path)} The outcome of {some(ids)} was {attempt.outcome.value!r} and "
            "could not be saved, so they will show as uncertain. Settle them with ledger_resolve."
        ) from error
    return attempt
