"""One thread for each route, so that a slow or blocked route never stalls another."""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._common.errors import RecoveryError
from ..plugins.module_utils._common.locks import acquire
from ..plugins.module_utils._common.route_marker import LEDGER
from ..plugins.module_utils._delivery.outcome import Outcome
from ..plugins.module_utils._journal.files import list_files
from .config import Route
from .pace import Backoff, Pace, RouteAttempts
from .relay import Relay
from .retrier import Retrier

# How many entries one round reads, which bounds the memory. Equal requests are merged within a round.
_WINDOW = 40_000
# While the receiver is down, a round only needs enough to find out whether it is back.
_PROBING_WINDOW = 200


class Worker(threading.Thread):
    def __init__(self, route: Route, stopping: threading.Event) -> None:
        super().__init__(name=route.name, daemon=True)
        self.route = route
        self.outcomes = Counter(dict.fromkeys(Outcome, 0))
        self.errors: dict[str, str] = {}  # By journal: why its last round could not run.
        self.wake = threading.Event()
        self._stopping = stopping
        self._pace = Pace(route, stopping)
        self._backoff = Backoff(route.backoff_max)
        self._probing = True
        self._seen: dict[str, object] = {}
        self._senders: list[Retrier | Relay] = (
            [Retrier(route, journal, self._pace) for journal in route.journals]
            if route.idempotent
            else [Relay(route, self._pace)]
        )

    def run(self) -> None:
        while not self._stopping.is_set():
            self.wake.clear()
            for sender in self._senders:
                self._serve(sender)
            if not self._stopping.wait(0.05):
                # Other programs change the files too, and tell nobody.
                self.wake.wait(0.5)
        self.route.receiver.close()

    def _serve(self, sender: Retrier | Relay) -> None:
        try:
            if not self._pace.wait_turn():
                self._round(sender)
            self.errors.pop(sender.journal, None)
        except Exception as error:  # pylint: disable=broad-except  # Whatever it is, the other routes go on.
            if self.errors.get(sender.journal) != str(error):
                logging.error("%s: %s", self.route.name, error, exc_info=not isinstance(error, RecoveryError))
            self.errors[sender.journal] = str(error)
            self._seen.pop(sender.journal, None)
            # The round may have sent something that it could not record.
            self._stopping.wait(self._backoff.next() if len(self.errors) == len(self._senders) else 1)

    def _round(self, sender: Retrier | Relay) -> None:
        journal = Directory.find(sender.journal)
        if journal is None:
            return
        with journal, Directory.make(self.route.directory) as directory:
            files = [(file.name, file.kind, file.info.st_size, file.info.st_mtime_ns) for file in list_files(journal)]
            ledger = directory.stat(LEDGER)
            state = (files, ledger and (ledger.st_ino, ledger.st_ctime_ns))
            if state == self._seen.get(sender.journal) and time.monotonic() < sender.due:
                return
            # hookd_route places its hold and then waits for this lock, so look at the holds once more under it.
            if not acquire(directory.fd, 0) or self._pace.exhausted():
                return
            self._seen[sender.journal] = state
            attempts = RouteAttempts(self.route.name, self.outcomes)
            window = _PROBING_WINDOW if self._probing else _WINDOW
            backs_off = sender.deliver(attempts, window, after_outage=self._backoff.step > 0)
        if backs_off:
            self._pace.postpone(self._backoff.next() / 1.2)
        elif attempts.last:
            self._backoff.reset()
            self.wake.set()
        if self._probing and not attempts.receiver_is_down:
            del self._seen[sender.journal]
        self._probing = attempts.receiver_is_down
