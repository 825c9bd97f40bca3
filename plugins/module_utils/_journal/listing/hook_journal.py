"""Tell the journal of the palace daemon's `clients/hook.py` from a journal of mines."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice
from typing import Any

from ..._common.directory import Directory
from ..._common.errors import RecoveryError
from ..._common.text import printable
from ..formats.entry import Entry
from ..formats.parsing import parse_line
from .files import file_lines, read_files
from .patterns import DEFAULT_PATTERNS, FilePatterns

_FILES_TO_SAMPLE = 20
_LINES_TO_SAMPLE = 20


def posts_mines(receiver: Mapping[str, Any]) -> bool:
    """Whether these options of a receiver lead to the palace daemon's `/mine`."""
    if receiver["type"] == "palace":
        return (receiver.get("endpoint") or "/mine") == "/mine"
    return str(receiver.get("secret_url") or receiver.get("url")).partition("?")[0].rstrip("/").endswith("/mine")


def refuse_hook_journal(directory: Directory, patterns: FilePatterns = DEFAULT_PATTERNS) -> None:
    """That hook notes a transcript, and works out the mines for it only when it replays."""
    for file, stream in islice(read_files(directory, patterns=patterns), _FILES_TO_SAMPLE):
        for offset, line in islice(file_lines(file, stream), _LINES_TO_SAMPLE):
            pieces = parse_line(offset, line) if isinstance(line, bytes) else []
            if any(isinstance(piece, Entry) and _is_hook_note(piece) for piece in pieces):
                raise RecoveryError(
                    f"{directory.path}: {printable(file.name)!r} is the journal of the palace daemon's hook.py. Its "
                    "entries name a transcript_path and are not mine requests, so the daemon would reject them all. "
                    "Nothing was sent or changed. hook.py replays this journal by itself, 50 entries at each session "
                    "start, once the daemon is healthy. MemPalace keeps its mine requests in ~/.mempalace/pending."
                )


def _is_hook_note(entry: Entry) -> bool:
    return not entry.envelope and "transcript_path" in entry.fields and "dir" not in entry.fields
