"""What the name of a file in a journal's directory means. That of a file in a subdirectory starts with its path."""

from __future__ import annotations

import os
import re
import time
from typing import NamedTuple

from ..._common.times import now
from ..formats.entry import stamp_seconds

AUDIT = ".audit"  # Not `.jsonl`, which the journal's owner would count.
FAILURES = ".failed-before"
BOOKMARK = ".resume-at"
STRANGER = ".stranger-"
QUARANTINE = "quarantine"
DATE = re.compile(r"(?<![0-9])((?:19|20)[0-9][0-9])[-/]?(0[1-9]|1[0-2])[-/]?(0[1-9]|[12][0-9]|3[01])")

_CLAIMED = re.compile(r"(.+?)(?:\.replay-(\d{1,9})|\.(claim-[0-9a-f]{12}))?", re.DOTALL)
_KEPT = re.compile(r"\.kept-(\d+)(?=(?:\.jsonl)?$)")
_ROTATED = re.compile(r"(.*?)(?:\.(\d{1,4}))?(?:\.gz)?", re.DOTALL)
_LINES = re.compile(r"\.(?:jsonl|ndjson)(?![a-z])", re.IGNORECASE)


class Name(NamedTuple):
    origin: str  # The name before the file was claimed.
    claimed_by_pid: int | None  # For a claim of the journal's owner.
    claimed_by_us: bool

    @classmethod
    def parse(cls, name: str) -> Name:
        found = _CLAIMED.fullmatch(name)
        return cls(found[1], int(found[2]) if found[2] else None, bool(found[3])) if found else cls(name, None, False)


def todays_name() -> str:
    return f"{now():%Y-%m-%d}.jsonl"


def claim_name(origin: str) -> str:
    return f"{origin}.claim-{os.urandom(6).hex()}"


def kept_name(origin: str) -> str:
    """A free name that the same patterns select, and that no writer opens."""
    first = first_name(origin)
    stem = first.removesuffix(".jsonl")
    return f"{stem}.kept-{time.time_ns()}{first[len(stem) :]}"


def kept_since(origin: str) -> float:
    """When the file got its `kept_name`, or 0."""
    found = _KEPT.search(origin)
    return int(found[1]) / 1e9 if found else 0


def first_name(origin: str) -> str:
    """The name that its writer gave the file."""
    return _KEPT.sub("", origin)


def holds_lines(origin: str) -> bool:
    """Whether the name promises one entry a line. Any other file is read as JSON of any layout."""
    return _LINES.search(origin, origin.rfind("/") + 1) is not None


def day_of(origin: str) -> float | None:
    """The date that the file's name starts with, or else the one that its path spells."""
    folder, name = os.path.split(origin)
    found = DATE.search(first_name(origin)) if folder else None
    return stamp_seconds(name[:10]) or stamp_seconds(found and "-".join(found.groups()))


def age_order(origin: str) -> tuple[str, int]:
    """Sorts dated names oldest first, and `x.2.gz` before `x.1` before `x`."""
    found = _ROTATED.fullmatch(origin if origin.endswith(".jsonl") else first_name(origin))
    return (found[1], -int(found[2]) if found[2] else 1) if found else (origin, 1)
