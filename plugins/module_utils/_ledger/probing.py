"""Ask a probe about a ledger's ids, and believe its "no" only if it can also say "yes"."""

from __future__ import annotations

from .._common.text import some
from .._delivery.pacing import Budget
from .._delivery.probe import Probe
from .ledger import Ledger
from .record import DELIVERED

_MOST_CONTROLS = 3


class CheckedProbe:
    """A wrong URL answers 404 about every id, and a script that reads the wrong log exits with 1.

    So before an id is sent again on its word, the probe is asked about the ids that were delivered last.
    """

    def __init__(self, probe: Probe, budget: Budget) -> None:
        self._probe = probe
        self._budget = budget
        self._denied: list[str] | None = None  # The delivered ids that it does not know. None until it was tried.

    def ask(self, ledger: Ledger, record_id: str) -> tuple[bool | None, str]:
        """As `Probe.ask`."""
        arrived, answer = self._ask(record_id)
        if arrived:
            self._denied = []
        elif arrived is False:
            if self._denied is None:
                controls = ledger.latest_ids(DELIVERED, _MOST_CONTROLS)
                self._denied = [] if any(self._ask(control)[0] for control in controls) else controls
            if self._denied:
                return None, (
                    f"{answer}, but it also fails to confirm {some(self._denied)}, which did arrive, so its answer "
                    "cannot be trusted. Correct the probe, or find out in another way and use `resolution: requeue`"
                )
        return arrived, answer

    def _ask(self, record_id: str) -> tuple[bool | None, str]:
        return self._probe.ask(record_id, min(self._probe.timeout, self._budget.seconds_left()))
