"""The result of `journal_replay`."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..._delivery.outcome import AttemptCause
from ..listing.unrecognised import FileReview
from ..selecting.held_back import Reason, held_back_result, held_back_warnings
from .plan import Plan, Source


@dataclass
class Report:
    path: str
    changed: bool = False
    found: int = 0
    attempted: int = 0
    succeeded: int = 0
    failures: int = 0
    merged: int = 0
    rejected: int = 0
    damaged: int = 0
    excluded: int = 0
    unread: int = 0
    files_drained: int = 0
    stopped: str | None = None
    causes: list[AttemptCause] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    held_back: Counter[Reason] = field(default_factory=Counter)
    review: FileReview = field(default_factory=FileReview)
    problem: str | None = None  # Why the task fails.

    def add_plan(self, plan: Plan[Source]) -> None:
        self.found += plan.found
        self.excluded, self.held_back = plan.excluded, plan.held_back

    def result(self) -> dict[str, Any]:
        remaining = self.found - self.succeeded - self.merged - self.rejected
        notes = [*self.review.warnings(self.path), *held_back_warnings(self.path, self.held_back)]
        return {
            **{name: value for name, value in vars(self).items() if name not in ("path", "review", "problem")},
            **self.review.result(),
            **held_back_result(self.held_back),
            "quarantined": self.rejected + self.damaged,
            "remaining": remaining,
            "diff": pending_diff(self.path, self.found, remaining),
            "warnings": self.warnings + notes,
        }


def pending_diff(path: str, before: int, after: int) -> dict[str, Any]:
    return {"before_header": path, "after_header": path, "before": {"pending": before}, "after": {"pending": after}}
