"""What came of one attempt to deliver, and of a run's attempts together."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from enum import Enum
from typing import TypedDict

from .._common.errors import RecoveryError
from .._common.text import tally

# A receiver that asks for a longer pause than this ends the run instead of parking it.
LONGEST_PAUSE = 120.0
TIMED_OUT = 124  # As timeout(1) exits.


class Outcome(Enum):
    ACCEPTED = "accepted"
    NOT_TAKEN = "not_taken"
    REJECTED = "rejected"
    UNKNOWN = "unknown"
    MISCONFIGURED = "misconfigured"


@dataclass(frozen=True)
class Attempt:
    outcome: Outcome
    cause: str  # Short, and the same for like failures: results are grouped by it.
    detail: str = ""
    code: int = 1  # The exit code or HTTP status, where there was one.
    retry_after: float = 0.0
    reached: bool = True  # False if the receiver never saw the entry, which then is not to blame.
    crashed: bool = False  # A command ended with a traceback, so its exit code is no answer.

    def __str__(self) -> str:
        return f"{self.cause} ({self.detail})" if self.detail else self.cause


class AttemptCause(TypedDict):
    cause: str
    outcome: str
    count: int
    detail: str


class Attempts:
    """Counts a run's attempts, and says when the receiver is a reason to stop."""

    def __init__(self, max_consecutive_failures: int) -> None:
        if max_consecutive_failures < 1:
            raise RecoveryError(f"max_consecutive_failures is {max_consecutive_failures}. Give 1 or more.")
        self.total = 0
        self.streak = 0
        self.fatal: str | None = None
        self._most = max_consecutive_failures
        self._causes: Counter[str] = Counter()
        self._examples: dict[str, Attempt] = {}

    @property
    def failures(self) -> int:
        return sum(self._causes.values())

    def add(self, attempt: Attempt) -> None:
        self.total += 1
        if attempt.outcome is Outcome.ACCEPTED:
            self.streak = 0
            return
        self.streak += 1
        tally(self._causes, attempt.cause)
        self._examples.setdefault(attempt.cause if attempt.cause in self._causes else "other", attempt)
        if self.fatal:
            return
        if attempt.outcome is Outcome.MISCONFIGURED:
            self.fatal = f"The receiver is misconfigured: {attempt}. Correct the `receiver` option and run again."
        elif attempt.retry_after > LONGEST_PAUSE:
            self.fatal = f"The receiver asks for a pause of {attempt.retry_after:.0f} s: {attempt}. Run again then."
        elif self.streak >= self._most:
            self.fatal = (
                f"The receiver did not accept {self.streak} attempts in a row, the last with: {attempt}. "
                "Run again when it is healthy."
            )

    def causes(self) -> list[AttemptCause]:
        return [
            {
                "cause": cause,
                "outcome": self._examples[cause].outcome.value,
                "count": count,
                "detail": self._examples[cause].detail,
            }
            for cause, count in self._causes.most_common()
        ]

    def warnings(self) -> list[str]:
        if not self._causes:
            return []
        causes = ", ".join(f"{count} x {cause}" for cause, count in self._causes.most_common(5))
        return [f"{self.failures} of {self.total} attempts were not accepted: {causes}."]
