"""The ids of the hooks that a route has stored lately, by which it knows a sender's repeat.

The id of a hook that can be repeated is a digest of the sender's delivery id, followed by the second of its arrival.
So the journal's line, which holds the id, is what first makes this memory durable, in the same write as the hook.
`save` copies ids to a file of their own. It must be called before a line can leave the journal, and before a new
journal file is begun: then only the newest file can hold ids that are not saved.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from hashlib import blake2b

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._hookd.stored_webhook import request_id
from ..plugins.module_utils._journal.formats.entry import Entry

_NEWER, _OLDER = "recent-ids", "recent-ids.older"
_ID = re.compile(r"[0-9a-f]{32}")
_DISMISSED = "-"  # In front of an id in the file. In memory, its second is negative.
_DIGEST = 24  # Characters.
_new_hash = blake2b(digest_size=_DIGEST // 2).copy  # Quicker than making one with that option.


def repeatable_id(delivery_id: str) -> str:
    digest = _new_hash()
    digest.update(delivery_id.encode("utf-8", "surrogatepass"))
    return digest.hexdigest() + int(time.time()).to_bytes(4, "big").hex()


def addressed_id(hook_id: str, path: str, query: str) -> str:
    """A webhook's id, which differs when one event is sent to two addresses. Format 2 stored `hook_id` itself."""
    digest = _new_hash()
    digest.update(f"{hook_id[:_DIGEST]}{path}?{query}".encode("utf-8", "surrogatepass"))
    return digest.hexdigest() + hook_id[_DIGEST:]


def present_id(entry: Entry) -> str | None:
    """The id that a stored hook would have in the present format. None if no sender can repeat it."""
    hook_id = request_id(entry)
    if not (_ID.fullmatch(hook_id) and (entry.envelope or entry.is_webhook)):
        return None
    is_of_format_2 = entry.is_webhook and "path" not in entry.fields
    return addressed_id(hook_id, "", str(entry.fields.get("query"))) if is_of_format_2 else hook_id


def is_repeatable(hook_id: str) -> bool:
    return len(hook_id) > _DIGEST


def same_delivery(hook_id: str) -> str:
    """Equal for a hook and its repeats."""
    return hook_id[:_DIGEST]


def arrival_second(hook_id: str) -> int:
    return int(hook_id[_DIGEST:], 16)


def id_after(hook_id: str, earlier: str) -> str:
    """Two copies must differ in their ids, even if they came in one second or the clock was set back."""
    return f"{hook_id[:_DIGEST]}{max(arrival_second(hook_id), arrival_second(earlier) + 1):08x}"


class RecentIds:
    """Two generations of `most` ids each, so the last `most` are always known. One thread at a time may change it."""

    def __init__(self, directory: str, most: int) -> None:
        self._directory = directory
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
        self.add([found for found in in_newest_file if _ID.fullmatch(found) and found > (self.latest(found) or "")])

    def latest(self, hook_id: str) -> str | None:
        """The id of the last copy of this hook that was stored."""
        digest = int(hook_id[:_DIGEST], 16)
        arrived = self._newer.get(digest) or self._older.get(digest)
        return f"{hook_id[:_DIGEST]}{abs(arrived):08x}" if arrived else None

    def is_dismissed(self, hook_id: str) -> bool:
        digest, arrived = _split(hook_id)
        return (self._newer.get(digest) or self._older.get(digest)) == -arrived

    def add(self, hook_ids: list[str]) -> None:
        self._newer.update(map(_split, hook_ids))
        self._unsaved += hook_ids

    def dismiss(self, hook_id: str) -> None:
        """Note that it will never be delivered, unless a later copy has come already."""
        if _ID.fullmatch(hook_id) and self.latest(hook_id) == hook_id:
            self._newer.update([_parse(_DISMISSED + hook_id)])
            self._unsaved.append(_DISMISSED + hook_id)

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


def _split(hook_id: str) -> tuple[int, int]:
    return int(hook_id[:_DIGEST], 16), int(hook_id[_DIGEST:], 16)


def _parse(line: str) -> tuple[int, int]:
    digest, arrived = _split(line.removeprefix(_DISMISSED))
    return digest, -arrived if line.startswith(_DISMISSED) else arrived


def _read(route: Directory, name: str) -> dict[int, int]:
    """A torn line is passed over. Its id is still in the journal."""
    lines = (line.strip().decode("latin-1") for line in route.lines(name))
    return dict(_parse(line) for line in lines if _ID.fullmatch(line.removeprefix(_DISMISSED)))
