"""One thread for each route, so that a slow or blocked route never stalls another."""

from __future__ import annotations

import logging
import threading
import time
import traceback
from collections import Counter

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._common.errors import RecoveryError
from ..plugins.module_utils._common.locks import acquire
from ..plugins.module_utils._common.route_marker import LEDGER
from ..plugins.module_utils._delivery.outcome import Outcome
from ..plugins.module_utils._journal.listing.absence import missing_parent
from ..plugins.module_utils._journal.listing.files import list_files
from .config import Route
from .idempotent_delivery import IdempotentDelivery
from .intake import Intake
from .ordered_delivery import OrderedDelivery
from .pace import Backoff, Pace, Round
from .precedence import Precedence
from .progress import Progress


class Worker(threading.Thread):
    def __init__(self, route: Route, intake: Intake, precedence: Precedence, stopping: threading.Event) -> None:
        super().__init__(name=route.name, daemon=True)
        self.route = route
        self.outcomes = Counter(dict.fromkeys(Outcome, 0))
        self.intake = intake
        self.wake = intake.stored
        self._stopping = stopping
        self._pace = Pace(route, precedence, stopping)
        progress = Progress(route)
        senders: list[IdempotentDelivery | OrderedDelivery] = (
            [IdempotentDelivery(route, journal, intake, self._pace, progress) for journal in route.journals]
            if route.idempotent
            else [OrderedDelivery(route, intake, self._pace, progress)]
        )
        self._journal_states = [_JournalState(sender, route.backoff_max) for sender in senders]

    @property
    def failing(self) -> bool:
        return any(journal_state.problems for journal_state in self._journal_states)

    @property
    def refused(self) -> bool:
        """Whether the request that it is trying keeps being refused, and holds up the others."""
        return any(
            isinstance(journal_state.sender, OrderedDelivery) and journal_state.sender.refused
            for journal_state in self._journal_states
        )

    def run(self) -> None:
        while not self._stopping.is_set():
            self.wake.clear()
            for journal_state in self._journal_states:
                if time.monotonic() >= journal_state.resting_until:
                    self._serve(journal_state)
            if not self._stopping.wait(0.05):
                self.wake.wait(0.5)  # Other programs change the files too, and tell nobody.
        self.route.receiver.close()

    def _serve(self, journal_state: _JournalState) -> None:
        try:
            problems = None if self._pace.wait_until_allowed() else self._round(journal_state)
        except RecoveryError as error:
            problems = [str(error)]
        except Exception:  # pylint: disable=broad-except  # Even after a bug here, hooks must still be accepted.
            problems = [traceback.format_exc()]
        if problems is not None:
            for problem in set(problems) - set(journal_state.problems):
                logging.error("%s: %s", self.route.name, problem)
            journal_state.note(problems)

    def _round(self, journal_state: _JournalState) -> list[str] | None:
        """What went wrong, or None if no round was needed."""
        journal = Directory.find(journal_state.sender.journal)
        if journal is None:
            return missing_parent(journal_state.sender.journal)
        with journal, Directory.make(self.route.directory) as directory:
            listed = list_files(journal, patterns=self.route.selection(journal_state.sender.journal).files)
            files = [(file.name, file.kind, file.info.st_size, file.info.st_mtime_ns) for file in listed]
            ledger = directory.stat(LEDGER)
            state = (files, ledger and (ledger.st_ino, ledger.st_ctime_ns))
            if (
                state == journal_state.seen
                and time.monotonic() < journal_state.sender.due
                and not journal_state.problems
            ):
                return None
            # hookd_route places its hold and then waits for this lock, so look at the holds once more under it.
            if not acquire(directory.fd, 0) or self._pace.exhausted():
                return None
            self.intake.bodies.sweep()
            journal_state.seen = state
            attempts = Round(self.route.name, self.outcomes, self._pace)
            journal_state.sender.deliver(attempts)
        if attempts.last:
            self.wake.set()
        return attempts.problems


class _JournalState:
    """What a worker remembers of one journal between rounds."""

    def __init__(self, sender: IdempotentDelivery | OrderedDelivery, backoff_max: float) -> None:
        self.sender = sender
        self.seen: object = None  # Its files before the last round.
        self.problems: list[str] = []
        self.resting_until = 0.0
        self._rests = Backoff(min(backoff_max, 10))

    def note(self, problems: list[str]) -> None:
        """A round that failed may have sent something that it could not record, so the next must not come at once."""
        self.problems = problems
        if problems:
            self.resting_until = time.monotonic() + self._rests.next()
        else:
            self._rests.reset()
