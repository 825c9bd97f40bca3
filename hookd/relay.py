"""Delivery on a route that is not idempotent: one request at a time, in order, through the ledger."""

from __future__ import annotations

import logging
import math
import os

from ..plugins.module_utils._common.route_marker import LEDGER
from ..plugins.module_utils._common.text import some
from ..plugins.module_utils._delivery.outcome import Outcome
from ..plugins.module_utils._hookd.info import find_requests
from ..plugins.module_utils._hookd.state import LEDGER_PREFIX
from ..plugins.module_utils._journal.backlog import Backlog
from ..plugins.module_utils._journal.plan import Bundle
from ..plugins.module_utils._journal.selection import Selection
from ..plugins.module_utils._journal.workspace import locked
from ..plugins.module_utils._ledger.ledger import Ledger
from ..plugins.module_utils._ledger.record import CC, DELIVERED, QUEUED, UNCERTAIN, Record
from ..plugins.module_utils._ledger.sending import send
from ..plugins.module_utils._ledger.store import LedgerFile, open_ledger
from .config import Route
from .pace import Pace, Round

_LOCK_SECONDS = 2
_WINDOW = 1000  # How many requests one round reads.


class Relay:
    """These steps are durable in turn: `dispatching`, send, outcome, remove the entry, prune the record."""

    def __init__(self, route: Route, pace: Pace) -> None:
        self.journal = route.journals[0]
        self.due = math.inf  # When a round is needed even if no file has changed.
        self._route = route
        self._pace = pace
        self._pruned = False
        self._blocked_by: list[str] = []

    def deliver(self, attempts: Round) -> None:
        self.due = math.inf
        with open_ledger(os.path.join(self._route.directory, LEDGER), LEDGER_PREFIX) as file:
            with file.locked(_LOCK_SECONDS) as ledger:
                self._prune_leftovers(ledger)
                if self._is_blocked(file, ledger):
                    return
            with locked(self.journal, timeout=0) as workspace:
                backlog = Backlog(workspace, Selection(), [], _WINDOW)
                backlog.read()
                # Nothing may overtake the requests in a file that could not be claimed.
                for bundle in [] if workspace.passed_over else backlog.plan.as_written():
                    if self._pace.wait_turn() or not self._relay(file, backlog, bundle, attempts):
                        self.due = 0
                        break
        attempts.problems += filter(None, [workspace.passed_over, *workspace.warnings])
        if attempts.last and attempts.last.outcome in (Outcome.NOT_TAKEN, Outcome.MISCONFIGURED):
            self._pace.back_off()

    def _relay(self, file: LedgerFile, backlog: Backlog, bundle: Bundle, attempts: Round) -> bool:
        """True if the request is settled, and the next one may go."""
        record_id = backlog.newest_entry(bundle).id + (f"+{bundle.twin}" if bundle.twin else "")
        with file.locked(_LOCK_SECONDS) as ledger:
            if self._is_blocked(file, ledger):
                return False
            if record_id not in ledger.records:
                ledger.put(record_id, Record.new(QUEUED))
            if ledger.records[record_id].state == QUEUED:
                self._pace.spend()
                attempt = send(file, ledger, [record_id], self._route.receiver, backlog.parcel(bundle), self._pace)
                attempts.add(attempt)
                self._pace.postpone(attempt.retry_after)
            if ledger.records[record_id].state not in (DELIVERED, CC):
                return False
            backlog.remove(bundle)
            backlog.workspace.sync(now=True)
            ledger.put(record_id, None)
            file.save(ledger)
        return True

    def _is_blocked(self, file: LedgerFile, ledger: Ledger) -> bool:
        ledger.recover()
        file.save(ledger)
        doubtful = ledger.ids(UNCERTAIN)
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
