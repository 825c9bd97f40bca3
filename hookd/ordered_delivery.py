"""Delivery on a route that is not idempotent: one request at a time, in order, through the ledger."""

from __future__ import annotations

import logging
import math
import os

from ..plugins.module_utils._common.route_marker import LEDGER
from ..plugins.module_utils._common.text import some
from ..plugins.module_utils._delivery.outcome import Attempt, Outcome
from ..plugins.module_utils._delivery.receiver import OutgoingRequest
from ..plugins.module_utils._hookd.info import find_requests
from ..plugins.module_utils._hookd.state import LEDGER_PREFIX, is_refused, refused
from ..plugins.module_utils._hookd.stored_webhook import request_id
from ..plugins.module_utils._journal.sending.planned_sends import PlannedSend
from ..plugins.module_utils._journal.storage.workspace import locked
from ..plugins.module_utils._ledger.ledger import Ledger
from ..plugins.module_utils._ledger.record import CC, DELIVERED, QUEUED, UNCERTAIN, Record
from ..plugins.module_utils._ledger.sending import send
from ..plugins.module_utils._ledger.store import LedgerFile, open_ledger
from .backlog import RouteBacklog
from .config import QUARANTINE, Route
from .intake import Intake
from .pace import Pace, Round
from .progress import Progress
from .receiver_wrappers import RejectionsStayQueued, damaged

_LOCK_SECONDS = 2
_WINDOW = 1000  # How many requests one round reads.
_SMALL_WINDOW = 20  # Enough to find out whether a receiver is back.
_REFUSALS_THAT_BLOCK = 3


class OrderedDelivery:
    """These steps are durable in turn: `dispatching`, send, outcome, remove the entry, prune the record.

    An answer such as 404 can be about the route or about one request, and only sending out of order would tell. So a
    request that keeps getting one shows as blocking, and can be resolved, while it is still tried again.
    """

    def __init__(self, route: Route, intake: Intake, pace: Pace, progress: Progress) -> None:
        self.journal = route.journals[0]
        self.due = math.inf  # When a round is needed even if no file has changed.
        self._route = route
        self._intake = intake
        self._pace = pace
        self._progress = progress
        self._window = _WINDOW
        self._pruned = False
        self._blocked_by: list[str] = []
        self._refusals = 0  # Of the first request.

    @property
    def refused(self) -> bool:
        return self._refusals >= _REFUSALS_THAT_BLOCK

    def deliver(self, attempts: Round) -> None:
        self.due = math.inf
        with open_ledger(os.path.join(self._route.directory, LEDGER), LEDGER_PREFIX) as file:
            with file.locked(_LOCK_SECONDS) as ledger:
                self._prune_leftovers(ledger)
                if self._is_blocked(file, ledger):
                    return
                was_refused = bool(ledger.ids(UNCERTAIN))
            with locked(self.journal, timeout=0) as workspace:
                backlog = RouteBacklog(workspace, self._route, self._intake, self._progress, self._window)
                backlog.read_window(self._pace)
                # Nothing may overtake the requests in a file that could not be claimed.
                planned_sends = [] if workspace.passed_over else backlog.plan.as_written()
                if was_refused and not workspace.passed_over:
                    self._keep_refusal_of(file, _record_id(backlog, planned_sends[0]) if planned_sends else None)
                for planned_send in planned_sends:
                    if self._pace.wait_until_allowed() or not self._deliver_one(file, backlog, planned_send, attempts):
                        self.due = 0
                        break
                    self._refusals = 0
        attempts.problems += filter(None, [workspace.passed_over, *workspace.warnings])
        self._window = _WINDOW
        if attempts.last and attempts.last.outcome in (Outcome.NOT_TAKEN, Outcome.MISCONFIGURED):
            self._window = _SMALL_WINDOW
            self._pace.back_off()

    def _deliver_one(self, file: LedgerFile, backlog: RouteBacklog, planned_send: PlannedSend, attempts: Round) -> bool:
        """True if the request is settled, and the next one may go."""
        record_id = _record_id(backlog, planned_send)
        with file.locked(_LOCK_SECONDS) as ledger:
            if self._is_blocked(file, ledger):
                return False
            if record_id not in ledger.records:
                ledger.put(record_id, Record.new(QUEUED))
            replaced = backlog.is_replaced(planned_send)
            if not replaced and ledger.records[record_id].state in (QUEUED, UNCERTAIN):
                outgoing = backlog.outgoing(planned_send)
                attempt = damaged(outgoing) if outgoing.fault else self._send(file, ledger, record_id, outgoing)
                attempts.add(attempt)
                self._pace.postpone(attempt.retry_after)
                if attempt.outcome is Outcome.REJECTED and (outgoing.fault or self._route.on_rejected == QUARANTINE):
                    # It was not processed, so a kill between these two steps only has it rejected once more.
                    ledger.put(record_id, None)
                    file.save(ledger)
                    return backlog.reject(planned_send, f"rejected: {attempt}")
                if attempt.outcome is Outcome.MISCONFIGURED:
                    self._count_refusal(file, ledger, record_id, attempt)
            if ledger.records[record_id].state == CC:
                backlog.note_dismissal(planned_send)
            elif not replaced and ledger.records[record_id].state != DELIVERED:
                return False
            backlog.remove(planned_send)
            backlog.workspace.sync(now=True)
            ledger.put(record_id, None)
            file.save(ledger)
        return True

    def _send(self, file: LedgerFile, ledger: Ledger, record_id: str, outgoing: OutgoingRequest) -> Attempt:
        self._pace.spend()
        if self._route.on_rejected != QUARANTINE:
            return send(file, ledger, [record_id], self._route.receiver, outgoing, self._pace)
        receiver = RejectionsStayQueued(self._route.receiver)
        attempt = send(file, ledger, [record_id], receiver, outgoing, self._pace)
        return receiver.rejection or attempt

    def _count_refusal(self, file: LedgerFile, ledger: Ledger, record_id: str, attempt: Attempt) -> None:
        self._refusals += 1
        record = ledger.records[record_id]
        if self.refused and record.state == QUEUED:
            file.commit(ledger, {record_id: refused(record, attempt.code)})
            logging.error(
                "%s: blocked, because the request %r keeps being refused: %s. It is still being tried. "
                "Repair the receiver, or dismiss the request with ledger_resolve on %s",
                *(self._route.name, record_id, attempt, file.path),
            )

    def _keep_refusal_of(self, file: LedgerFile, first: str | None) -> None:
        """A refused request that someone has moved to the quarantine blocks no more."""
        with file.locked(_LOCK_SECONDS) as ledger:
            for record_id in ledger.ids(UNCERTAIN):
                if record_id != first and is_refused(ledger.records[record_id]):
                    ledger.put(record_id, None)
            self._refusals = _REFUSALS_THAT_BLOCK if ledger.ids(UNCERTAIN) else 0
            file.save(ledger)

    def _is_blocked(self, file: LedgerFile, ledger: Ledger) -> bool:
        ledger.recover()
        file.save(ledger)
        doubtful = [record_id for record_id in ledger.ids(UNCERTAIN) if not is_refused(ledger.records[record_id])]
        if doubtful and doubtful != self._blocked_by:
            logging.error(
                "%s: blocked by the uncertain request %s. "
                "See the request with ledger_info, and settle it with ledger_resolve, on %s",
                *(self._route.name, some(doubtful), file.path),
            )
        self._blocked_by = doubtful
        return bool(doubtful)

    def _prune_leftovers(self, ledger: Ledger) -> None:
        """A kill between the last two steps leaves a record without its entry. So once a start is enough."""
        if not self._pruned:
            settled = ledger.ids(DELIVERED, CC)
            for record_id in set(settled) - set(find_requests(self._route.directory, settled)):
                ledger.put(record_id, None)
            self._pruned = True


def _record_id(backlog: RouteBacklog, planned_send: PlannedSend) -> str:
    return request_id(backlog.newest_entry(planned_send)) + (
        f"+{planned_send.later_copies}" if planned_send.later_copies else ""
    )
