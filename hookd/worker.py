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
from .intake import Intake
from .pace import Backoff, Pace, Round
from .precedence import Precedence
from .progress import Progress
from .relay import Relay
from .retrier import Retrier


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
        senders: list[Retrier | Relay] = (
            [Retrier(route, journal, intake, self._pace, progress) for journal in route.journals]
            if route.idempotent
            else [Relay(route, intake, self._pace, progress)]
        )
        self._watches = [_Watch(sender, route.backoff_max) for sender in senders]

    @property
    def failing(self) -> bool:
        return any(watch.problems for watch in self._watches)

    @property
    def refused(self) -> bool:
        """Whether the request that it is trying keeps being refused, and holds up the others."""
        return any(isinstance(watch.sender, Relay) and watch.sender.refused for watch in self._watches)

    def run(self) -> None:
        while not self._stopping.is_set():
            self.wake.clear()
            for watch in self._watches:
                if time.monotonic() >= watch.resting_until:
                    self._serve(watch)
            if not self._stopping.wait(0.05):
                self.wake.wait(0.5)  # Other programs change the files too, and tell nobody.
        self.route.receiver.close()

    def _serve(self, watch: _Watch) -> None:
        try:
            problems = None if self._pace.wait_turn() else self._round(watch)
        except RecoveryError as error:
            problems = [str(error)]
        except Exception:  # pylint: disable=broad-except  # Even after a bug here, hooks must still be accepted.
            problems = [traceback.format_exc()]
        if problems is not None:
            for problem in set(problems) - set(watch.problems):
                logging.error("%s: %s", self.route.name, problem)
            watch.note(problems)

    def _round(self, watch: _Watch) -> list[str] | None:
        """What went wrong, or None if no round was needed."""
        journal = Directory.find(watch.sender.journal)
        if journal is None:
            return missing_parent(watch.sender.journal)
        with journal, Directory.make(self.route.directory) as directory:
            listed = list_files(journal, patterns=self.route.selection(watch.sender.journal).files)
            files = [(file.name, file.kind, file.info.st_size, file.info.st_mtime_ns) for file in listed]
            ledger = directory.stat(LEDGER)
            state = (files, ledger and (ledger.st_ino, ledger.st_ctime_ns))
            if state == watch.seen and time.monotonic() < watch.sender.due and not watch.problems:
                return None
            # hookd_route places its hold and then waits for this lock, so look at the holds once more under it.
            if not acquire(directory.fd, 0) or self._pace.exhausted():
                return None
            self.intake.bodies.sweep()
            watch.seen = state
            attempts = Round(self.route.name, self.outcomes, self._pace)
            watch.sender.deliver(attempts)
        if attempts.last:
            self.wake.set()
        return attempts.problems


class _Watch:
    """What a worker remembers of one journal between rounds."""

    def __init__(self, sender: Retrier | Relay, backoff_max: float) -> None:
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
