"""The journal under its lock: claim files, work on them, and give them up."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .._common.directory import Directory
from .._common.errors import RecoveryError, explain
from .._common.locks import acquire, find_holder
from . import quarantine
from .claim import Claim
from .files import JournalFile, Kind, list_files, our_claims
from .names import FilePatterns, Name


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

    def claim_files(self, patterns: FilePatterns) -> Iterator[Claim]:
        """Claim the files one by one, oldest first, for as long as the caller wants more."""
        files = list_files(self.directory, self.warnings, patterns)
        return filter(None, (self.claim(file) for file in files if file.kind is not Kind.THEIRS))

    def claim(self, file: JournalFile) -> Claim | None:
        try:
            claim = Claim.take(self.directory, file)
        except OSError as error:  # The other files need not wait for this one.
            self.passed_over = f"{explain(error, self.directory.path)} That file was passed over, and not counted."
            return None
        if claim:
            self.claims.append(claim)
            self.adopted += file.kind is Kind.ABANDONED
        return claim

    def recover(self) -> None:
        """Finish what a killed run left half done, and make its claims ordinary files again."""
        quarantine.undo_putting_back(self.directory)
        claims = []
        for file in our_claims(self.directory):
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
        others = (self.directory.stat(name) for name in self.directory.names() if not Name.parse(name).claimed_by_us)
        return any(info and info.st_ino == claim.info.st_ino for info in others)

    def sync(self, now: bool = False) -> None:
        """Make erasures survive a power loss, spending at most a tenth of the run on it. A kill never undoes them."""
        started = time.monotonic()
        if now or started >= self._sync_due:
            for claim in self.claims:
                claim.sync()
            self._sync_due = started + 10 * (time.monotonic() - started)

    def release(self) -> None:
        while self.claims:
            self.files_drained += self.claims.pop(0).release()
        self.directory.sync()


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
