"""Read a journal for the survey."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._common.errors import RecoveryError
from .._journal.info import describe_journal
from .._journal.selection import Selection, journal_options
from .entries import MUST_EXIST, Entry, refuse_absent, validated
from .reading import Reading


@dataclass
class JournalReading(Reading):
    held_back: int = 0  # The part of the backlog that a replay does not send.
    stranger_files: list[str] = field(default_factory=list)


def read(entry: Entry) -> list[Reading]:
    params = validated(entry, {**journal_options(), **MUST_EXIST})
    info = describe_journal(params["path"], Selection(params))
    if not info["parent_exists"]:
        raise RecoveryError(info["warnings"][0])
    if not info["exists"]:
        refuse_absent(params)
        if info["similar_directory"] and params["must_exist"] is None:
            raise RecoveryError(
                f"{params['path']} does not exist, but {info['similar_directory']} does, and holds journal files. "
                "Correct the path. If it is right, give the entry `must_exist: false`."
            )
        return [JournalReading(absent=True)]
    reading = JournalReading(held_back=info["held_back"], stranger_files=info["stranger_files"], notes=info["warnings"])
    reading.unrecognised, reading.unrecognised_files = info["unrecognised"], info["unrecognised_files"]
    count_entries(reading, info)
    return [reading]


def count_entries(reading: Reading, info: Mapping[str, Any]) -> None:
    """From the keys that `journal_info` and a route of `hookd_info` have in common."""
    reading.backlog, reading.oldest, reading.newest = info["pending"], info["oldest"], info["newest"]
    reading.quarantined, reading.damaged = info["quarantined"], info["damaged"]
    causes: Counter[str] = Counter()
    for cause in info["causes"]:
        causes[f"quarantined: {cause['cause']}"] += cause["count"]
    reading.causes.update(causes)
