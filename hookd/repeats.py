"""What a second copy of a hook means, which depends on what became of the first.

While the first waits, or once it is delivered, the second is a repeat and is not stored. If the first is in the
quarantine or was dismissed, the second is stored and replaces it. So the receiver accepts only one of them.
"""

from __future__ import annotations

import math
import os
from collections.abc import Collection
from typing import NamedTuple

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._common.route_marker import LEDGER
from ..plugins.module_utils._hookd.state import LEDGER_PREFIX
from ..plugins.module_utils._ledger.record import CC
from ..plugins.module_utils._ledger.store import open_ledger
from .config import WEBHOOK, Route
from .quarantined import Quarantined
from .recent_ids import RecentIds, arrival_second
from .serials import serials

_SECONDS_TO_STORE = 5  # A journal file is begun just after its first hook has got its id.


class _KnownIds(NamedTuple):
    quarantined: Collection[str]
    dismissed: Collection[str]  # In the ledger, where delivery has yet to find them.
    backlog_since: float


class Repeats:
    def __init__(self, route: Route) -> None:
        self.recent = RecentIds(route.directory, route.dedupe_max_ids)
        self.quarantined = Quarantined(route.journals[0])
        self._route = route
        # A sender never gives its id to another event. A header of the operator's choice may, after dedupe_for.
        self._ids_are_unique = route.mode == WEBHOOK and not route.dedupe_header
        self._known_ids: _KnownIds | None = None

    def begin_batch(self) -> None:
        """The files are read at most once for a batch, and only if it has a second copy."""
        self._known_ids = None

    def is_repeat(self, hook_id: str, earlier: str) -> bool:
        fates = self._known_ids = self._known_ids or self._read_known_ids()
        if earlier in fates.quarantined or earlier in fates.dismissed or self.recent.is_dismissed(earlier):
            return False
        may_be_waiting = self._ids_are_unique and arrival_second(earlier) >= fates.backlog_since
        return may_be_waiting or self._are_close(earlier, hook_id)

    def is_replaced(self, hook_id: str) -> bool:
        """Whether a later copy was stored. Ask only about a hook that is, or has been, in the quarantine."""
        latest = self.recent.latest(hook_id)
        if latest is None or latest <= hook_id or self.recent.is_dismissed(latest):
            return False
        return self._ids_are_unique or self._are_close(hook_id, latest)

    def _are_close(self, earlier: str, later: str) -> bool:
        return arrival_second(later) - arrival_second(earlier) <= self._route.dedupe_for

    def _read_known_ids(self) -> _KnownIds:
        with open_ledger(os.path.join(self._route.directory, LEDGER), LEDGER_PREFIX) as file:
            dismissed = file.load().ids(CC)
        with Directory.make(self._route.journals[0]) as journal:
            oldest = min(serials(journal.names()), default=math.inf) / 1e9
        return _KnownIds(self.quarantined.ids(), dismissed, oldest - _SECONDS_TO_STORE)
