"""`ledger_dispatch`: send the queued ids in order, and stop at the first that is in doubt."""

from __future__ import annotations

from collections import deque
from contextlib import closing
from typing import Any

from .._common.errors import RecoveryError
from .._common.route_marker import refuse_route
from .._common.text import some
from .._delivery.options import DeliveryParams
from .._delivery.outcome import Attempts, Outcome
from .._delivery.pacing import Budget, LongRunParams
from .._delivery.receiver import Receiver
from .ledger import Ledger
from .record import QUEUED, UNCERTAIN
from .sending import id_receiver, outgoing_ids, send
from .store import LedgerFile, WriterParams, edit


class DispatchParams(WriterParams, LongRunParams, DeliveryParams):
    batch_size: int
    idempotent: bool


def dispatch(params: DispatchParams, check_mode: bool) -> dict[str, Any]:
    refuse_route(params["path"])
    if not 1 <= params["batch_size"] <= 1000:
        raise RecoveryError(f"batch_size is {params['batch_size']}. Give 1 to 1000.")
    with closing(id_receiver(params["receiver"])) as receiver, Budget.from_options(params, check_mode) as budget:
        return edit(
            params,
            check_mode,
            lambda ledger: _Dispatch(params, receiver, budget, ledger).dry_run(),
            lambda file, ledger: _Dispatch(params, receiver, budget, ledger).perform(file),
            params["deadline"],
        )


class _Dispatch:
    def __init__(self, params: DispatchParams, receiver: Receiver, budget: Budget, ledger: Ledger) -> None:
        self._receiver = receiver
        self._budget = budget
        self._ledger = ledger
        self._attempts = Attempts(params["max_consecutive_failures"])
        self._delivered = 0
        # A batch is sent at one instant, so it is no larger than a second's worth of the rate.
        size = params["batch_size"] if receiver.takes_id_batches else 1
        self._batch_size = min(size, max(1, int(budget.rate or size)))

        doubtful = ledger.ids(UNCERTAIN)
        retry = params["idempotent"] and all(self._interrupted_once(record_id) for record_id in doubtful)
        self._blocked = bool(doubtful) and not retry
        most = (
            None if budget.limit is None else budget.limit + 1
        )  # One more shows that it was the limit that stopped it.
        self._waiting = deque([] if self._blocked else doubtful + ledger.ids(QUEUED, most=most))

    def _interrupted_once(self, record_id: str) -> bool:
        record = self._ledger.records[record_id]
        return record.attempt == 1 and record.number("rc") is None

    def dry_run(self) -> dict[str, Any]:
        for dummy in range(self._budget.allowed(len(self._waiting))):
            record_id = self._waiting.popleft()
            self._ledger.put(record_id, self._ledger.records[record_id].delivered())
            self._delivered += 1
        return self._result("blocked" if self._blocked else "limit" if self._waiting else None)

    def perform(self, file: LedgerFile) -> dict[str, Any]:
        try:
            with file.committing_one_by_one(self._ledger, list(self._waiting)):
                stopped = self._send_all(file)
        except RecoveryError as error:
            raise RecoveryError(str(error), self._result(None)) from error
        if stopped == "receiver":
            raise RecoveryError(f"{file.path}: {self._attempts.fatal}", self._result(stopped))
        return self._result(stopped)

    def _send_all(self, file: LedgerFile) -> str | None:
        while self._waiting:
            self._budget.report(self._delivered, len(self._waiting))
            stopped = self._budget.wait_until_allowed()
            if stopped:
                return stopped
            batch = self._next_batch()
            attempt = send(file, self._ledger, batch, self._receiver, outgoing_ids(self._ledger, batch), self._budget)
            self._attempts.add(attempt)
            if self._attempts.fatal:
                return "receiver"
            if attempt.outcome is Outcome.ACCEPTED:
                self._budget.spend(len(batch))
                self._delivered += len(batch)
            elif attempt.outcome is Outcome.NOT_TAKEN:
                # Later ids must not overtake these, so the same batch is offered again.
                self._waiting.extendleft(reversed(batch))
                pause = min(0.05 * 2 ** min(self._attempts.streak, 7), 5)
                self._budget.postpone(max(attempt.retry_after, pause, len(batch) / (self._budget.rate or 1e9)))
            else:
                return "blocked" if self._budget.seconds_left() else "deadline"
        return "blocked" if self._blocked else None

    def _next_batch(self) -> list[str]:
        """Retries go in batches of their own: their failure must not put fresh ids in doubt."""
        room = self._budget.allowed(self._batch_size)
        records = self._ledger.records
        batch = [self._waiting.popleft()]
        while self._waiting and len(batch) < room and records[self._waiting[0]].state == records[batch[0]].state:
            batch.append(self._waiting.popleft())
        return batch

    def _result(self, stopped: str | None) -> dict[str, Any]:
        doubtful = self._ledger.ids(UNCERTAIN)
        warnings = self._attempts.warnings()
        if doubtful:
            warnings.append(
                f"{self._ledger.path} is blocked: nobody knows whether {some(doubtful)} arrived. "
                "Find out, and record the answer with outage.recovery.ledger_resolve."
            )
        return {
            "delivered": self._delivered,
            "uncertain": len(doubtful),
            "causes": self._attempts.causes(),
            "stopped": stopped,
            "warnings": warnings,
        }
