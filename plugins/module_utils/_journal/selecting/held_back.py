"""Entries that a replay leaves in the journal, and why."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import TypedDict

from ..formats.entry import Entry


class Reason(Enum):
    PROJECT_MINE = (
        "A convos mine of a whole directory under .claude/projects can hold the palace's write lock for hours, so "
        "MemPalace never replays one. Set them aside with journal_quarantine and `held_back_only: true`. Or send them "
        "with `include_project_mines: true`, and then enqueue a session mine to rewrite the manifests that they erase."
    )
    WEBHOOK = "Only hookd can send a webhook that it has stored. Add this route to hookd's configuration again."


class Cause(TypedDict):
    cause: str
    count: int


class HeldBack(TypedDict):
    held_back: int
    held_back_causes: list[Cause]


def is_project_mine(entry: Entry) -> bool:
    """A request that hookd took from a running hook is none: only a replay of an old journal refuses these."""
    target = entry.fields.get("dir")
    if entry.envelope or not isinstance(target, str) or entry.fields.get("mode", "convos") != "convos":
        return False
    return "/.claude/projects/" in target.replace("\\", "/") and not target.lower().endswith(".jsonl")


def held_back_result(counts: Mapping[Reason, int]) -> HeldBack:
    causes = [Cause(cause=reason.value, count=count) for reason, count in counts.items()]
    return {"held_back": sum(counts.values()), "held_back_causes": causes}


def held_back_warnings(path: str, counts: Mapping[Reason, int]) -> list[str]:
    return [
        f"{path}: {'1 entry is' if count == 1 else f'{count} entries are'} held back. {reason.value}"
        for reason, count in counts.items()
    ]
