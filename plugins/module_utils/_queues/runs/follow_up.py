"""What has become of replayed jobs, in the same words on every store."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

FATES = ("succeeded", "consumed", "failed_again", "waiting", "unknown")
RETRYING = "retrying"


@dataclass
class Fates:
    """The first five add up to the number that was replayed."""

    succeeded: int = 0  # There is evidence of that.
    consumed: int = 0  # A worker took them, and they have not come back. The store cannot tell more.
    failed_again: int = 0
    waiting: int = 0
    unknown: int = 0  # They are gone, and nothing shows that a worker took them.
    retrying: int = 0  # The part of `failed_again` that waits for an automatic retry.
    why_failed: str = ""
    why_unknown: str = ""

    @classmethod
    def of(cls, replayed: int, seen: Counter[str], why_unknown: str, why_failed: str = "") -> Fates:
        """`seen` counts each job once, under a fate or under RETRYING. All that it does not explain is unknown."""
        known = (seen["succeeded"], seen["consumed"], seen["failed_again"] + seen[RETRYING], seen["waiting"])
        return cls(*known, max(seen["unknown"], replayed - sum(known)), seen[RETRYING], why_failed, why_unknown)
