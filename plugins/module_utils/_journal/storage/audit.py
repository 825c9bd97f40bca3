"""`.audit` in a journal's directory: who replayed, set aside or put back how many entries, when and why.

A replay is what frees a full disk, so no run depends on this file: one that cannot write it warns, and goes on.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from ..._common.directory import Directory
from ..._common.errors import RecoveryError
from ..._common.identity import default_operator
from ..._common.text import MOST_GROUPS, printable
from ..._common.times import format_time, now
from ..listing.names import AUDIT

FORMAT = 1
_MOST_BYTES = 1 << 18  # Past this, the older half is dropped.
_LONGEST_TEXT = 500


class AuditedRun(NamedTuple):
    when: str
    who: str
    why: str
    what: str
    counts: dict[str, int] | None  # None if it has not ended: it was killed, or it still runs.


class Audit:
    """Of one run. It writes a line before its first change, and one at its end."""

    def __init__(self, path: str, what: str, operator: str | None, reason: str | None) -> None:
        self._path = path
        self._began = False
        self._facts = {
            "format": FORMAT,
            "run": os.urandom(6).hex(),
            "when": format_time(now()),
            "who": printable(operator or default_operator(), _LONGEST_TEXT),
            "why": printable(reason or "", _LONGEST_TEXT),
            "what": what,
        }

    def begin(self) -> None:
        """Call it with the journal's lock held."""
        if not self._began:
            self._began = True
            with suppress(RecoveryError), Directory.make(self._path) as directory:  # The last line says it all again.
                _append(directory, self._facts)
                info = directory.stat(AUDIT)
                if info and info.st_size > _MOST_BYTES:
                    directory.replace(AUDIT, _last_lines(directory, _MOST_BYTES // 2))

    def end(self, **counts: int) -> list[str]:
        """Call it once the emptied files are deleted, and return its warnings. An idle run leaves no line."""
        if self._began or any(counts.values()):
            try:
                with Directory.make(self._path) as directory:
                    _append(directory, {**self._facts, "counts": counts})
            except RecoveryError as error:
                return [f"The run did its work, but it could not be recorded in the journal's {AUDIT}. {error}"]
        return []


def _append(directory: Directory, line: Mapping[str, Any]) -> None:
    directory.append(AUDIT, json.dumps(line).encode() + b"\n", directory.access_beside())


def audited_runs(directory: Directory) -> Iterator[AuditedRun]:
    """Newest first."""
    runs: dict[str, AuditedRun] = {}
    for line in _last_lines(directory, _MOST_BYTES):
        with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):  # A torn line.
            facts = json.loads(line)
            if facts["format"] == FORMAT:
                when, who, why, what = (printable(facts[key], _LONGEST_TEXT) for key in ("when", "who", "why", "what"))
                counts = _checked(facts["counts"]) if "counts" in facts else None
                runs[facts["run"]] = AuditedRun(when, who, why, what, counts)
    return reversed(runs.values())


def _checked(counts: Mapping[str, int]) -> dict[str, int]:
    if not all(isinstance(count, int) and 0 <= count < 1 << 63 for count in counts.values()):
        raise ValueError(counts)
    return {printable(name, _LONGEST_TEXT): count for name, count in islice(counts.items(), MOST_GROUPS)}


def _last_lines(directory: Directory, most_bytes: int) -> list[bytes]:
    with suppress(FileNotFoundError), directory.reader(AUDIT) as stream:
        start = max(0, stream.seek(0, os.SEEK_END) - most_bytes)
        stream.seek(start)
        return stream.read(most_bytes).splitlines(keepends=True)[1 if start else 0 :]
    return []
