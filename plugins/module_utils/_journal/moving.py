"""`journal_quarantine`: set entries aside, or put them back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from .._common.directory import Directory
from .._common.errors import RecoveryError
from .._common.locks import find_holder
from .formats.entry import Entry
from .formats.lines import Line
from .formats.parsing import Piece, parse_line
from .listing.absence import absence_warnings
from .listing.files import JournalFile, Kind, file_lines, folders_in_reach, our_claims, read_files
from .listing.unrecognised import review_files
from .selecting.selection import JournalParams, Selection
from .sending.backlog import in_batches
from .storage import quarantine
from .storage.audit import Audit
from .storage.claim import Claim
from .storage.workspace import Workspace, locked

DEFAULT_REASON = "set aside by an operator"


class MoveParams(JournalParams):
    state: str
    reason: str
    operator: str | None
    lock_timeout: float


def move(params: MoveParams, check_mode: bool) -> dict[str, Any]:
    selection = Selection(params)
    mover = _Mover(params["path"], selection)
    aside = params["state"] == "present"
    if aside and selection.cause is not None:
        raise RecoveryError("`cause` selects among what is in the quarantine, so it needs `state: absent`.")
    directory = Directory.find(mover.path)
    if directory is None:
        return {**mover.result(0, aside), "warnings": absence_warnings(mover.path, selection.files)}
    with directory:
        planned = mover.count_waiting(directory) if aside else mover.count_quarantined(directory)
        # A killed run may have moved everything, and still left its claims.
        claims = our_claims(directory, folders_in_reach(directory, selection.files))
        mover.adopts = bool(claims) and find_holder(directory.fd) is None
    if check_mode or not (planned or mover.adopts):
        return mover.result(planned, aside)
    try:
        if aside:
            mover.set_aside(params)
        else:
            mover.put_back(params)
    except RecoveryError as error:
        raise RecoveryError(str(error), mover.result(mover.moved, aside)) from error
    return mover.result(mover.moved, aside)


class _Mover:
    def __init__(self, path: str, selection: Selection) -> None:
        self.path = path
        self.moved = 0
        self.adopts = False
        self._selection = selection
        self._warnings: list[str] = []

    def count_waiting(self, directory: Directory) -> int:
        total = 0
        broken: dict[str, str] = {}
        for file, stream in read_files(directory, self._warnings, self._selection.files, broken):
            count = sum(1 for entry in self._chosen(file, _pieces(file_lines(file, stream))))
            if file.kind is not Kind.THEIRS:
                total += count
            elif count:
                self._warnings.append(
                    f"{count} entries stay in {file.name!r}, because another replay is working on that file."
                )
        self._warnings += broken.values()
        self._warnings += review_files(directory, self._selection.files).warnings(self.path)
        return total

    def count_quarantined(self, directory: Directory) -> int:
        records = quarantine.records(directory)
        return sum(bool(quarantine.selected_entry(record, self._selection)) for record in records)

    def set_aside(self, params: MoveParams) -> None:
        with self._audited("set aside", params, params["reason"]) as (workspace, audit):
            for claim in workspace.claim_files(self._selection.files):
                for batch in in_batches(self._chosen(claim.file, _counted(claim))):
                    audit.begin()
                    quarantine.set_aside(claim, batch, params["reason"])
                    self.moved += len(batch)
        if workspace.passed_over:
            raise RecoveryError(workspace.passed_over)

    def put_back(self, params: MoveParams) -> None:
        reason = None if params["reason"] == DEFAULT_REASON else params["reason"]
        with self._audited("put back", params, reason) as (workspace, audit):
            directory = workspace.directory
            workspace.reach(folders_in_reach(directory, self._selection.files) | quarantine.folders(directory))
            count = self.count_quarantined(directory)
            if count:
                audit.begin()
                quarantine.put_back(directory, self._selection)
                self.moved = count
                workspace.recover()

    @contextmanager
    def _audited(self, what: str, params: MoveParams, reason: str | None) -> Iterator[tuple[Workspace, Audit]]:
        # pylint: disable=contextmanager-generator-missing-cleanup
        audit = Audit(self.path, what, params["operator"], reason)
        try:
            with locked(self.path, params["lock_timeout"]) as workspace:
                yield workspace, audit
        finally:
            self._warnings += audit.end(moved=self.moved)

    def _chosen(self, file: JournalFile, pieces: Iterable[Piece]) -> Iterator[Entry]:
        entries, file_time = (piece for piece in pieces if isinstance(piece, Entry)), file.time
        return (entry for entry in entries if self._selection.takes(entry, entry.time or file_time))

    def result(self, moved: int, aside: bool) -> dict[str, Any]:
        before, after = {"journal": moved, "quarantine": 0}, {"journal": 0, "quarantine": moved}
        if not aside:
            before, after = after, before
        diff = {"before_header": self.path, "after_header": self.path, "before": before, "after": after}
        return {"changed": moved > 0 or self.adopts, "moved": moved, "diff": diff, "warnings": self._warnings}


def _pieces(lines: Iterable[Line]) -> Iterator[Piece]:
    for offset, line in lines:
        yield from parse_line(offset, line) if isinstance(line, bytes) else [line]


def _counted(claim: Claim) -> Iterator[Piece]:
    for piece in _pieces(claim.lines()):
        claim.waiting += 1
        yield piece
