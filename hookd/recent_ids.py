"""The ids of the hooks that a route has stored lately, by which it knows a sender's repeat.

The id of a hook that can be repeated is a digest of the sender's delivery id, followed by the second of its arrival.
So the journal's line, which holds the id, is what first makes this memory durable, in the same write as the hook.
`save` copies ids to a file of their own. It must be called before a line can leave the journal, and before a new
journal file is begun: then only the newest file can hold ids that are not saved.
"""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Iterable

from ..plugins.module_utils._common.directory import Directory

_NEWER, _OLDER = "recent-ids", "recent-ids.older"
_ID = re.compile(r"[0-9a-f]{32}")
_DIGEST = 24  # Characters.


def repeatable_id(delivery_id: str) -> str:
    digest = hashlib.blake2b(delivery_id.encode("utf-8", "surrogatepass"), digest_size=_DIGEST // 2).hexdigest()
    return f"{digest}{int(time.time()):08x}"


def is_repeatable(hook_id: str) -> bool:
    return len(hook_id) > _DIGEST


class RecentIds:
    """Two generations of `most` ids each, so the last `most` are always known. Use it from one thread."""

    def __init__(self, directory: str, seconds: float, most: int) -> None:
        self._directory = directory
        self._seconds = seconds
        self._most = most
        self._newer: dict[int, int] = {}
        self._older: dict[int, int] = {}
        self._saved = 0
        self._unsaved: list[str] = []

    def load(self, in_newest_file: Iterable[str]) -> None:
        with Directory.make(self._directory) as route:
            self._older, self._newer = (_read(route, name) for name in (_OLDER, _NEWER))
            info = route.stat(_NEWER)
        self._saved = info.st_size // 33 if info else 0
        self.add([found for found in in_newest_file if _ID.fullmatch(found) and not self.first(found)])

    def first(self, hook_id: str) -> str | None:
        """The id of the stored hook that this one repeats."""
        digest = int(hook_id[:_DIGEST], 16)
        arrived = self._newer.get(digest) or self._older.get(digest)
        if arrived is None or int(hook_id[_DIGEST:], 16) - arrived > self._seconds:
            return None
        return f"{hook_id[:_DIGEST]}{arrived:08x}"

    def add(self, hook_ids: list[str]) -> None:
        self._newer.update(map(_split, hook_ids))
        self._unsaved += hook_ids

    def save(self) -> None:
        if not self._unsaved:
            return
        with Directory.make(self._directory) as route:
            route.append(_NEWER, "\n".join([*self._unsaved, ""]).encode(), route.access_beside())
            self._saved += len(self._unsaved)
            self._unsaved = []
            if self._saved >= self._most:
                route.rename(_NEWER, _OLDER)
                self._older, self._newer, self._saved = self._newer, {}, 0


def same_delivery(hook_id: str) -> str:
    """Equal for a hook and its repeats."""
    return hook_id[:_DIGEST]


def _split(hook_id: str) -> tuple[int, int]:
    return int(hook_id[:_DIGEST], 16), int(hook_id[_DIGEST:], 16)


def _read(route: Directory, name: str) -> dict[int, int]:
    """A torn line is passed over. Its id is still in the journal."""
    lines = (line.strip().decode("latin-1") for line in route.lines(name))
    return dict(_split(line) for line in lines if _ID.fullmatch(line))
