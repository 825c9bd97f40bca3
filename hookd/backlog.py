"""A route's backlog, whose entries are JSON requests or webhooks, in any mix."""

from __future__ import annotations

import logging
import math
import time
from contextlib import suppress
from urllib.parse import urlsplit

from ..plugins.module_utils._common.errors import RecoveryError, explain
from ..plugins.module_utils._common.text import some
from ..plugins.module_utils._delivery.receiver import OutgoingRequest
from ..plugins.module_utils._delivery.webhook import Webhook
from ..plugins.module_utils._hookd.stored_webhook import (
    DamagedWebhook,
    body_file,
    idempotency_key,
    read_webhook,
    request_id,
)
from ..plugins.module_utils._journal.formats.entry import Entry
from ..plugins.module_utils._journal.sending.backlog import Backlog
from ..plugins.module_utils._journal.sending.planned_sends import PlannedSend
from ..plugins.module_utils._journal.storage.workspace import Workspace
from .config import Route
from .intake import Intake
from .pace import Pace
from .precedence import WORK_SLICE_SECONDS
from .progress import Progress
from .recent_ids import present_id
from .serials import serials


class RouteBacklog(Backlog):
    def __init__(self, workspace: Workspace, route: Route, intake: Intake, progress: Progress, window: int) -> None:
        self._is_own = workspace.directory.path != route.journal
        selection = route.selection(workspace.directory.path)
        super().__init__(workspace, selection, route.dedupe_by if route.idempotent else [], window)
        self._route = route
        self._intake = intake
        self._progress = progress

    def read_window(self, pace: Pace) -> None:
        """In short slices. Another program's journal is read at once, as only then are its repeats recognised."""
        self.read(time.monotonic() + WORK_SLICE_SECONDS if self._is_own else math.inf)
        while not (self.plan.full or self.traversal.finished):
            pace.wait_until_allowed()
            self.read(time.monotonic() + WORK_SLICE_SECONDS)
        if self._route.dedupe_for:
            # Where a repeat does no harm, a full disk must not stop the delivery that frees it.
            with suppress(*([RecoveryError] if self._route.idempotent else [])):
                self._intake.save_ids()
            if self._is_own:
                self._discard_replaced()

    def is_replaced(self, planned_send: PlannedSend) -> bool:
        """Whether it was put back from the quarantine after its sender had sent it again."""
        if not (self._is_own and self._route.dedupe_for) or planned_send.entries > 1:
            return False
        if serials([self.plan.sources[planned_send.places[0].file].file.origin]):
            return False
        hook_id = present_id(self.newest_entry(planned_send))
        return hook_id is not None and self._intake.repeats.is_replaced(hook_id)

    def _discard_replaced(self) -> None:
        repeats = self._intake.repeats
        try:
            replaced = {one for one, present in repeats.quarantined.ids().items() if repeats.is_replaced(present)}
            for name in repeats.quarantined.discard(replaced) if replaced else ():
                self._intake.bodies.remove(name)
        except (OSError, RecoveryError) as error:  # Delivery goes on, since it may be what frees the disk.
            self.workspace.warnings.append(explain(error, self.workspace.directory.path))
            return
        if replaced:
            name, ids = self._route.name, some(sorted(replaced))
            logging.info("%s: took %s out of the quarantine, since the sender has sent a new copy", name, ids)

    def outgoing(self, planned_send: PlannedSend) -> OutgoingRequest:
        entry, route = self.newest_entry(planned_send), self._route
        if not entry.is_webhook:
            return super().outgoing(planned_send)
        if route.receiver_options["type"] == "palace":
            return OutgoingRequest(b"", entry.id, fault="a palace receiver takes no webhooks")
        try:
            webhook = read_webhook(entry, route.directory)
        except DamagedWebhook as error:
            return OutgoingRequest(b"", entry.id, fault=str(error))
        return OutgoingRequest(b"", idempotency_key(webhook), webhook=self._with_proof(webhook, entry))

    def _with_proof(self, webhook: Webhook, entry: Entry) -> Webhook:
        """Never for one that was stored while the route verified nothing, or verified in another way."""
        scheme, receiver = self._route.verify, self._route.receiver_options
        if not scheme or entry.fields.get("verified") != scheme.name:
            return webhook
        if self._route.resign:
            return scheme.signed_now(webhook)
        if receiver["type"] == "pgmq":  # A queue would store the secret.
            return webhook
        query = urlsplit(receiver.get("secret_url") or receiver.get("url") or "").query
        return scheme.with_secret(webhook, entry.fields.get("secret_hint"), query)

    def note_dismissal(self, planned_send: PlannedSend) -> None:
        """Call it before `remove`, so that the sender can send it again whenever hookd is killed."""
        if self._route.dedupe_for:
            self._intake.dismiss(request_id(self.newest_entry(planned_send)))

    def remove(self, planned_send: PlannedSend) -> None:
        name = body_file(self.newest_entry(planned_send)) if self._intake.bodies.in_use else None
        super().remove(planned_send)
        if name and not planned_send.later_copies:
            self.workspace.sync(now=True)  # Else a power loss could bring back the line without its body.
            self._intake.bodies.remove(name)
        self._progress.note()

    def reject(self, planned_send: PlannedSend, reason: str) -> bool:
        done = super().reject(planned_send, reason)
        if done:
            logging.warning("%s: moved a request to the quarantine: %s", self._route.name, reason)
            self._progress.note()
        return done
