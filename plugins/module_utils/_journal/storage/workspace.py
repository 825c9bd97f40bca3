"""The journal under its lock: claim files, work on them, and give them up."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..._common.directory import Directory
from ..._common.errors import RecoveryError, explain
from ..._common.locks import acquire, find_holder
from ..listing.files import JournalFile, Kind, folders_in_reach, irregular_warnings, look_at, our_claims
from ..listing.names import Name, first_name
from ..listing.patterns import FilePatterns
from ..listing.strangers import remember_strangers
from . import quarantine
from .claim import Claim


class JournalBusy(RecoveryError):
    """Another run holds the lock."""


class Workspace:
    def __init__(self, directory: Directory) -> None:
        self.directory = directory
        self.claims: list[Claim] = []
        self.warnings: list[str] = []
        self.passed_over: str | None = None  # Why a file could not be claimed.
        self.adopted = 0
        self.files_drained = 0
        self._sync_due = 0.0
        self._folders = {""}  # Where it works: the directory itself, and subdirectories.
        self._strangers: set[str] = set()

    def reach(self, folders: set[str]) -> None:
        """Work in these subdirectories too. Call it before any file is claimed."""
        new = folders - self._folders
        self._folders |= new
        self._adopt_claims(new)

    def free_files(self, patterns: FilePatterns) -> list[JournalFile]:
        """Those that it may claim, oldest first."""
        while True:
            listing = look_at(self.directory, patterns)
            if all(os.path.dirname(file.name) in self._folders for file in listing.files):
                break
            self.reach(folders_in_reach(self.directory, patterns))
        self.warnings += irregular_warnings(self.directory, listing)
        self._strangers = {first_name(file.origin) for file in listing.strangers}
        return [file for file in listing.files if file.kind is not Kind.THEIRS]

    def claim_files(self, patterns: FilePatterns) -> Iterator[Claim]:
        """Claim the files one by one, oldest first, for as long as the caller wants more."""
        return filter(None, map(self.claim, self.free_files(patterns)))

    def claim(self, file: JournalFile) -> Claim | None:
        try:
            claim = Claim.take(self.directory, file)
        except OSError as error:  # The other files need not wait for this one.
            self.passed_over = (
                f"{explain(error, self.directory.path)} That file was skipped, and its entries are not counted."
            )
            return None
        if claim:
            self.claims.append(claim)
            self.adopted += file.kind is Kind.ABANDONED
        return claim

    def recover(self) -> None:
        """Finish what a killed run left half done, and make its claims ordinary files again."""
        quarantine.undo_putting_back(self.directory)
        self._adopt_claims(self._folders)

    def _adopt_claims(self, folders: set[str]) -> None:
        claims = []
        for file in our_claims(self.directory, folders):
            self.adopted += 1
            self.directory.discard_unfinished(file.name)
            if file.info.st_nlink > 1 and self._has_its_name_back(file):
                self.directory.remove(file.name)
            else:
                claims.append(Claim(self.directory, file, file.name))
        quarantine.finish_setting_aside(self.directory, claims)
        for claim in claims:
            claim.sweep()
            claim.release()

    def _has_its_name_back(self, claim: JournalFile) -> bool:
        """The owner's replay may have claimed it since, or logrotate renamed it."""
        beside = self.directory.names(os.path.dirname(claim.name))
        others = (self.directory.stat(name) for name in beside if not Name.parse(name).claimed_by_us)
        return any(info and info.st_ino == claim.info.st_ino for info in others)

    def sync(self, now: bool = False) -> None:
        """Make erasures survive a power loss, spending at most a tenth of the run on it. A kill never undoes them."""
        started = time.monotonic()
        if now or started >= self._sync_due:
            for claim in self.claims:
                claim.sync()
            self._sync_due = started + 10 * (time.monotonic() - started)

    def release(self) -> None:
        if any(claim.spent for claim in self.claims):
            remember_strangers(self.directory, self._strangers)
        changed = {"", *(os.path.dirname(claim.name) for claim in self.claims)}
        while self.claims:
            self.files_drained += self.claims.pop(0).release()
        for folder in changed:
            self.directory.sync(folder)


@contextmanager
def locked(path: str, timeout: float) -> Iterator[Workspace]:
    """The lock is a flock on the directory itself, so it needs no file and no free space."""
    directory = Directory.find(path)
    if directory is None:
        raise RecoveryError(f"{path} does not exist.")
    with directory:
        if not acquire(directory.fd, timeout):
            raise JournalBusy(
                f"{find_holder(directory.fd) or 'Another run'} is working on {path}. Let it finish and run again, "
                "or raise lock_timeout. If that is hookd, hold its route first with hookd_route."
            )
        workspace = Workspace(directory)
        workspace.recover()
        try:
            yield workspace
        except (OSError, RecoveryError):
            # A claim may be half-way between two steps. It is left as a kill would leave it, and recovered at once.
            with suppress(OSError):
                workspace.recover()
            raise
        workspace.release()
