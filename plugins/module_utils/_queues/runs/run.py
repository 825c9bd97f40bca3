"""A run: one replay or flush, however many tasks and hosts take part in it."""

from __future__ import annotations

import hashlib
import json
import secrets
from dataclasses import dataclass, replace
from typing import TypeVar

from ..._common.errors import RecoveryError
from ..._common.identity import default_operator
from ..._common.times import now
from ..options import FlushOptions, PaceOptions, ReplayOptions

PENDING, PASSED, FAILED, WAIVED = "pending", "passed", "failed", "waived"


@dataclass
class Canary:
    size: int
    verdict: str = PENDING
    detail: str = ""
    sent: int = 0


@dataclass
class Run:
    """The part that the engine goes by. A driver stores it, along with its own."""

    id: str | None
    moved: int = 0
    canary: Canary | None = None
    seconds_to_wait: float = 0  # Until the rate allows a batch, on a store where the hosts of a run share the rate.

    def add(self, moved: int) -> None:
        self.moved += moved
        if self.canary and self.canary.verdict == PENDING:
            self.canary.sent += moved

    def catch_up(self, moved: int, canary: Canary | None) -> None:
        """Take in the run as it is stored. The first verdict on the same jobs stands, and only a waiver lifts it."""
        self.moved, ours = moved, self.canary
        if canary and ours and ours.verdict == WAIVED and canary.verdict != PASSED:
            self.canary = replace(canary, verdict=WAIVED)
        elif canary and not (ours and (canary.verdict, canary.sent) == (PENDING, ours.sent)):
            self.canary = canary


Stored = TypeVar("Stored", bound="Origin")


@dataclass
class Origin:
    """What the first task of a run settles for all later ones. A driver's record of a run extends it."""

    request: str  # A digest of what says which work the run is.
    started: float
    times: dict[str, float]  # The filters on time, as they were meant at the start.
    operator: str
    reason: str | None

    @classmethod
    def of(cls: type[Stored], identity: object, started: float, times: dict[str, float], by: PaceOptions) -> Stored:
        return cls(digest(identity), started, times, by.operator or default_operator(), by.reason)

    def or_stored(self: Stored, run_id: str | None, stored: Stored | None) -> Stored:
        """The record to go by. Raises if the id is that of other work."""
        if stored and stored.request != self.request:
            raise used_for_other_work(run_id, stored.operator)
        return stored or self


def digest(request: object) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True, default=str).encode()).hexdigest()[:20]


def identity_of(options: ReplayOptions | FlushOptions) -> list[object]:
    """What says which work a run is. Options that were added later count only if given, so that stored runs resume."""
    common = [sorted(options.queues or ()), options.given_filters, options.all_queues, options.dead_letters]
    if isinstance(options, FlushOptions):
        return ["flush", *common, options.target, options.backup]
    first = (options.destination, options.patch, options.reset_retries, options.max_replays)
    names = ("unwrap", "header_patch", "refresh_timestamp", "include_side_effects")
    later = {name: getattr(options, name) for name in names if getattr(options, name)}
    return ["replay", *common, *first, *([later] if later else [])]


def new_run_id(operation: str) -> str:
    return f"{operation}-{now():%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"


def used_for_other_work(run_id: str | None, operator: str, difference: str = "") -> RecoveryError:
    difference = difference or "for another operation, or with other queues, filters or changes"
    return RecoveryError(
        f"run_id {run_id!r} was used by {operator} {difference}. "
        "Repeat those options to go on with it, or choose a new run_id."
    )
