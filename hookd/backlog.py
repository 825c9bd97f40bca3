"""A route's backlog, whose entries are JSON requests (format 1) or webhooks (format 2), in any mix."""

from __future__ import annotations

import logging
import math
import time
from contextlib import suppress

from ..plugins.module_utils._common.errors import RecoveryError
from ..plugins.module_utils._delivery.receiver import Parcel
from ..plugins.module_utils._hookd.stored_webhook import (
    DamagedWebhook,
    body_file,
    idempotency_key,
    read_webhook,
)
from ..plugins.module_utils._journal.backlog import Backlog
from ..plugins.module_utils._journal.bundles import Bundle
from ..plugins.module_utils._journal.selection import Selection
from ..plugins.module_utils._journal.workspace import Workspace
from .config import Route
from .intake import Intake
from .pace import Pace
from .precedence import TURN_SECONDS
from .progress import Progress


class RouteBacklog(Backlog):
    def __init__(self, workspace: Workspace, route: Route, intake: Intake, progress: Progress, window: int) -> None:
        self._is_own = workspace.directory.path != route.journal
        # Only what hookd itself has stored may choose a method and headers, so another's journal sends no webhook.
        selection = Selection() if self._is_own else Selection({"include_project_mines": route.include_project_mines})
        super().__init__(workspace, selection, route.dedupe_by if route.idempotent else [], window)
        self._route = route
        self._intake = intake
        self._progress = progress

    def read_window(self, pace: Pace) -> None:
        """In turns, but for another program's journal: its repeats are only recognised within one reading."""
        self.read(time.monotonic() + TURN_SECONDS if self._is_own else math.inf)
        while not (self.plan.full or self.traversal.finished):
            pace.wait_turn()
            self.read(time.monotonic() + TURN_SECONDS)
        if self._route.dedupe_for:
            # Where a repeat does no harm, a full disk must not stop the delivery that frees it.
            with suppress(*([RecoveryError] if self._route.idempotent else [])):
                self._intake.save_ids()

    def parcel(self, bundle: Bundle) -> Parcel:
        entry, route = self.newest_entry(bundle), self._route
        if not entry.is_webhook:
            return super().parcel(bundle)
        if route.receiver_options["type"] == "palace":
            return Parcel(b"", entry.id, fault="a palace receiver takes no webhooks")
        try:
            webhook = read_webhook(entry, route.directory)
        except DamagedWebhook as error:
            return Parcel(b"", entry.id, fault=str(error))
        # Never one that was stored while the route verified nothing, or verified in another way.
        if route.resign and route.verify and entry.fields.get("verified") == route.verify.name:
            webhook = route.verify.signed_now(webhook)
        return Parcel(b"", idempotency_key(webhook), webhook=webhook)

    def remove(self, bundle: Bundle) -> None:
        name = body_file(self.newest_entry(bundle)) if self._intake.bodies.in_use else None
        super().remove(bundle)
        if name and not bundle.twin:
            self.workspace.sync(now=True)  # Else a power loss could bring back the line without its body.
            self._intake.bodies.remove(name)
        self._progress.note()

    def reject(self, bundle: Bundle, reason: str) -> bool:
        done = super().reject(bundle, reason)
        if done:
            logging.warning("%s: moved a request to the quarantine: %s", self._route.name, reason)
            self._progress.note()
        return done
