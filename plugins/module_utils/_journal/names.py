"""What the name of a file in a journal's directory means, and the patterns that choose among the names."""

from __future__ import annotations

import fnmatch
import os
import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from .._common.errors import RecoveryError
from .._common.times import now

DEFAULT_FILES = ("*.jsonl",)
AUDIT = ".audit"  # Not `.jsonl`, which the journal's owner would count.
FAILURES = ".failed-before"
BOOKMARK = ".resume-at"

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
    return _LINES.search(origin) is not None


def age_order(origin: str) -> tuple[str, int]:
    """Sorts dated names oldest first, and `x.2.gz` before `x.1` before `x`."""
    found = _ROTATED.fullmatch(origin if origin.endswith(".jsonl") else first_name(origin))
    return (found[1], -int(found[2]) if found[2] else 1) if found else (origin, 1)


class FilePatterns:
    """The options `files` and `ignore_files`."""

    def __init__(self, files: Sequence[str] | None = None, ignore_files: Sequence[str] | None = None) -> None:
        self.files = _checked("files", DEFAULT_FILES if files is None else files)
        self._ignored = _checked("ignore_files", ignore_files or ())
        for pattern in self.files:
            if "/" in pattern:
                raise RecoveryError(
                    f"files: {pattern!r} leads out of the journal's own directory. Give only a file's name or a "
                    "pattern for it, and list any other directory as a journal of its own."
                )

    def selects(self, origin: str) -> bool:
        patterns = self.files
        if origin.startswith(".") and not origin.endswith(".jsonl"):
            # As in a shell. These are drafts that a writer has yet to rename, and our own notes.
            ours = origin.endswith(".writing") or origin in (AUDIT, FAILURES, BOOKMARK) or ".new-" in origin
            patterns = [] if ours else [pattern for pattern in patterns if pattern.startswith(".")]
        return _any_matches(origin, patterns) and not self.ignores(origin)

    def ignores(self, origin: str) -> bool:
        return _any_matches(origin, self._ignored)

    def spells_out(self, origin: str) -> bool:
        """Whether the file is asked for by more than a pattern that starts with a wildcard."""
        return _any_matches(origin, [pattern for pattern in self.files if not pattern.startswith("*")])


def _checked(option: str, patterns: Sequence[str]) -> list[str]:
    if isinstance(patterns, str) or not all(isinstance(pattern, str) and pattern.strip() for pattern in patterns):
        raise RecoveryError(f"{option} must be a list of patterns such as '*.jsonl.*', none of them empty.")
    return [pattern.strip().removeprefix("./").rstrip("/") for pattern in patterns]


def _any_matches(origin: str, patterns: Sequence[str]) -> bool:
    names = {origin, first_name(origin)}
    # Equality first, so that a name with brackets in it matches itself.
    return any(name == pattern or fnmatch.fnmatchcase(name, pattern) for pattern in patterns for name in names)


DEFAULT_PATTERNS = FilePatterns()
