"""The claimed entries of one run: read them, and remove or set aside each planned send once it is settled."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from ..._common.errors import explain
from ..._delivery.receiver import OutgoingRequest
from ..formats.entry import Entry, digest
from ..formats.parsing import Piece
from ..selecting.selection import Selection
from ..storage.bookmark import Bookmark
from ..storage.claim import Claim
from ..storage.quarantine import set_aside
from ..storage.workspace import Workspace
from .plan import Plan
from .planned_sends import PlannedSend
from .traversal import Traversal

AnyPiece = TypeVar("AnyPiece", bound=Piece)


def in_batches(pieces: Iterable[AnyPiece]) -> Iterator[list[AnyPiece]]:
    """Batches of about a megabyte in the quarantine, so that each shares one fsync."""
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        size += piece.length + 200
        if size > 1 << 20:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Backlog:
    def __init__(
        self,
        workspace: Workspace,
        selection: Selection,
        dedupe_by: Sequence[str] | None,
        window: float = math.inf,
        bookmark: Bookmark | None = None,
    ) -> None:
        self.workspace = workspace
        self.selection = selection
        self.plan: Plan[Claim] = Plan(selection, dedupe_by, window)
        self.traversal = Traversal(workspace, selection.files, bookmark)
        self.damaged = 0  # Pieces that were set aside, but for runs of NULs.
        self.rejected = 0
        self.changed = False
        self._complained = False

    def read(self, until: float = math.inf) -> None:
        """Claim files until the window is full or the monotonic clock reads `until`, and set their damage aside."""
        for claim, lines in self.traversal.go_on(until):
            found = self.plan.found
            for batch in in_batches(self.plan.read(claim, lines, claim.file.time)):
                claim.waiting += len(batch)
                if self._set_aside(claim, batch):
                    self.damaged += sum(damage.holds_data for damage in batch)
            claim.waiting += self.plan.found - found
            if self.plan.full:
                return

    def newest_entry(self, planned_send: PlannedSend) -> Entry:
        place = planned_send.places[-1]
        return next(self.plan.sources[place.file].entries_at(place.offsets[-1:], place.length))

    def outgoing(self, planned_send: PlannedSend) -> OutgoingRequest:
        """The key follows the newest entry, so a request that came after an attempt is not taken for its repeat."""
        entry = self.newest_entry(planned_send)
        own_key = (
            entry.id
            if not planned_send.later_copies
            else digest(b"%d %s" % (planned_send.later_copies, entry.raw)).hex()
        )
        return OutgoingRequest(entry.body, entry.caller_key or own_key)

    def remove(self, planned_send: PlannedSend) -> None:
        self.changed = True
        for place in planned_send.places:
            claim = self.plan.sources[place.file]
            if len(place.offsets) > 1:
                claim.mark_delivered(place.offsets[-1], len(place.offsets))
            else:
                claim.erase([(place.offsets[0], place.length)])

    def reject(self, planned_send: PlannedSend, reason: str) -> bool:
        """False if some of it had to stay."""
        for place in planned_send.places:
            claim = self.plan.sources[place.file]
            for batch in in_batches(claim.entries_at(place.offsets, place.length if len(place.offsets) == 1 else None)):
                if not self._set_aside(claim, batch, reason):
                    return False
                self.rejected += len(batch)
        return True

    def _set_aside(self, claim: Claim, pieces: Sequence[Piece], reason: str = "") -> bool:
        """A quarantine that cannot be written does not stop the run, which may be what frees the disk."""
        try:
            set_aside(claim, pieces, reason)
        except OSError as error:
            if not self._complained:
                self._complained = True
                self.workspace.warnings.append(
                    "Damaged or rejected entries stay in the journal, because the quarantine cannot be written: "
                    + explain(error, claim.directory.path)
                )
            return False
        self.changed = True
        return True
