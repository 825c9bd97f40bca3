"""Which hooks are in a route's quarantine. An operator can change that at any time, so the file is what counts."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Collection, Iterator
from typing import BinaryIO, cast

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._hookd.stored_webhook import body_file, request_id
from ..plugins.module_utils._journal.formats.entry import Entry
from ..plugins.module_utils._journal.storage import quarantine
from .recent_ids import present_id

_DIRECTORY, _RECORDS = "quarantine", "records.ndjson"


class Quarantined:
    """Reads only what has been appended since the last look. Any thread may ask."""

    def __init__(self, journal: str) -> None:
        self._path = os.path.join(journal, _DIRECTORY)
        self._guard = threading.Lock()
        self._stream: BinaryIO | None = None  # Kept open, so that no later file can get its inode.
        self._ids: dict[str, str] = {}

    def ids(self) -> dict[str, str]:
        """The id of each hook that a sender can repeat, and its `present_id`. The mapping never changes."""
        with self._guard:
            if stream := self._current_stream():
                entries = filter(None, map(_entry_of, _whole_lines(stream)))
                added = {request_id(entry): known for entry in entries if (known := present_id(entry))}
                self._ids = {**self._ids, **added} if added else self._ids
            return self._ids

    def discard(self, ids: Collection[str]) -> list[str]:
        """The caller holds the journal's lock. Returns the files of their bodies."""
        bodies: list[str] = []

        def others(directory: Directory) -> Iterator[bytes]:
            for line in directory.lines(_RECORDS):
                entry = _entry_of(line)
                if entry and request_id(entry) in ids:
                    bodies.extend(filter(None, [body_file(entry)]))
                else:
                    yield line

        with Directory.make(self._path) as directory:
            directory.replace(_RECORDS, others(directory))
        return bodies

    def _current_stream(self) -> BinaryIO | None:
        directory = Directory.find(self._path)
        if directory is None:
            self._forget()
            return None
        with directory:
            info = directory.stat(_RECORDS)
            if self._stream and not (info and _has_only_grown(self._stream, info)):
                self._forget()
            if info and not self._stream:
                self._stream = directory.reader(_RECORDS)
        return self._stream

    def _forget(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream, self._ids = None, {}


def _has_only_grown(stream: BinaryIO, info: os.stat_result) -> bool:
    return os.path.samestat(os.fstat(stream.fileno()), info) and info.st_size >= stream.tell()


def _whole_lines(stream: BinaryIO) -> Iterator[bytes]:
    """One that is still being written is left for the next look."""
    for line in stream:
        if not line.endswith(b"\n"):
            stream.seek(-len(line), os.SEEK_CUR)
            return
        yield line


def _entry_of(line: bytes) -> Entry | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return quarantine.entry_of(cast(quarantine.QuarantineRecord, record)) if isinstance(record, dict) else None
