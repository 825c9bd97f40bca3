"""What has become of replayed jobs, in the same words on every store."""

from __future__ import annotations

from dataclasses import dataclass

FATES = ("succeeded", "consumed", "failed_again", "waiting", "unknown")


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
