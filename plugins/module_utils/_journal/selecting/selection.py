"""The filters that choose entries."""

from __future__ import annotations

import fnmatch
import json
import math
import os
from collections.abc import Mapping
from typing import Any, TypedDict

from ..._common.errors import RecoveryError
from ..._common.times import parse_time
from ..formats.entry import Entry, digest
from ..listing.patterns import DEFAULT_FILES, FilePatterns
from .held_back import Reason, is_project_mine
from .search import entry_has_text

_TIMES = ("queued_after", "queued_before")
FILTERS = ("match", *_TIMES, "search")
FILE_OPTIONS = ("files", "ignore_files")
_MISSING = object()


class JournalParams(TypedDict):
    """The options of every journal module. `Selection` reads the filters."""

    path: str
    files: list[str]
    ignore_files: list[str]


def journal_options(filters: bool = True, held_back: bool = True) -> dict[str, Any]:
    """The argument spec of the documentation fragments `journal`, `journal.filters` and `journal.held_back`."""
    options: dict[str, Any] = {
        "path": {"type": "path", "default": "~/.mempalace/pending"},
        "files": {"type": "list", "elements": "str", "default": list(DEFAULT_FILES)},
        "ignore_files": {"type": "list", "elements": "str", "default": []},
    }
    if filters:
        options.update(match={"type": "dict"}, queued_after={"type": "raw"}, queued_before={"type": "raw"})
        options.update(search={"type": "str"})
    if filters and held_back:
        options.update(include_project_mines={"type": "bool", "default": False})
    return options


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)


class Selection:
    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        """Without `params` it is hookd's, which can send webhooks."""
        self._sends_webhooks = params is None
        params = params or {}
        self.files = FilePatterns(*(params.get(option) for option in FILE_OPTIONS))
        choices = [params.get(option) for option in ("match", *_TIMES, *FILE_OPTIONS, "include_project_mines")]
        choices += [params["search"]] if params.get("search") else []  # So that a bookmark without it stays valid.
        self.digest = digest(ascii(choices).encode()).hex()  # The same for runs that select the same entries.
        self._sends_project_mines = bool(params.get("include_project_mines"))
        self._held_back_only = bool(params.get("held_back_only"))
        self.cause: str | None = params.get("cause")  # It judges only what is in the quarantine.
        self._match: dict[str, list[str]] = {}
        for name, wanted in (params.get("match") or {}).items():
            values = wanted if isinstance(wanted, list) else [wanted]
            if any(value is None or value == "" for value in values):
                raise RecoveryError(
                    f"match.{name} is null or an empty string, which is what a failed lookup looks like. "
                    "Give it a value, or leave it out."
                )
            self._match[str(name)] = [as_text(value) for value in values]
        after, before = (parse_time(params.get(option), option) for option in _TIMES)
        self._after = after.timestamp() if after else -math.inf
        self._before = before.timestamp() if before else math.inf
        self.tells_times_apart = bool(after or before) or "ts" in self._match
        self.takes_all = not (self._match or self.tells_times_apart or self._held_back_only)
        self._search, self._path = "", ""
        self.search_for(params.get("search"), params.get("path") or "")

    def search_for(self, text: str | None, journal_path: str) -> None:
        if text:
            self._search, self._path, self.takes_all = text.lower(), os.path.normpath(journal_path), False

    def takes(self, entry: Entry, time: float, reason: str = "") -> bool:
        """`reason` is why it is in the quarantine."""
        if self._search and self._search not in reason.lower() and not entry_has_text(entry, self._search, self._path):
            return False
        if self._held_back_only and not self.holds_back(entry):
            return False
        return self._after <= time < self._before and all(
            _matches(entry.fields.get(name, _MISSING), patterns) for name, patterns in self._match.items()
        )

    def holds_back(self, entry: Entry) -> Reason | None:
        """Why a replay leaves the entry in the journal, even though the filters take it."""
        if not self._sends_project_mines and is_project_mine(entry):
            return Reason.PROJECT_MINE
        return Reason.WEBHOOK if not self._sends_webhooks and entry.is_webhook else None


def _matches(value: object, patterns: list[str]) -> bool:
    if value is _MISSING:
        return False
    text = as_text(value)
    # Equality first, so that a path with brackets in it matches itself.
    return text in patterns or any(fnmatch.fnmatchcase(text, pattern) for pattern in patterns)
