"""Append a batch of hooks to a route's journal: each once, and within the route's cap and the disk's room."""

from __future__ import annotations

import math
import os
import time
from contextlib import suppress
from typing import NamedTuple

from ..plugins.module_utils._common.appending import append_durably
from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._common.errors import RecoveryError, explain
from ..plugins.module_utils._hookd.stored_webhook import request_id
from ..plugins.module_utils._journal.listing.files import line_groups, list_files, read_files
from ..plugins.module_utils._journal.storage import quarantine
from .bodies import Bodies
from .config import JSON, WEBHOOK, Route
from .recent_ids import id_after, is_repeatable, same_delivery
from .repeats import Repeats
from .serials import file_name, serials

# Space comes back a whole file at a time, so files stay small. But each new one costs two fsyncs.
_FILE_BYTES = {JSON: 1 << 20, WEBHOOK: 8 << 20}
# Delivery has to write its ledger before it can free anything, so hooks leave it this much of the disk.
_RESERVED_BYTES = 64 << 10


class IncomingHook(NamedTuple):
    id: str
    line: bytes
    id_in_format_2: str = ""  # By which a webhook that was stored in that format is still known.
    body_file: str | None = None  # An upload, which is the writer's to keep or delete.
    body_bytes: int = 0

    def after(self, earlier: str) -> IncomingHook:
        hook_id = id_after(self.id, earlier)
        old, new = (f'"id": "{one}"'.encode() for one in (self.id, hook_id))
        return self._replace(id=hook_id, line=self.line.replace(old, new, 1))


class StoreResult(NamedTuple):
    id: str  # For a repeat, that of the first.
    refusal: str | None = None
    is_repeat: bool = False


class Writer:
    """For one thread at a time. Every system call waits for the busy server's GIL, so a batch makes only two."""

    def __init__(self, route: Route, bodies: Bodies, repeats: Repeats) -> None:
        self.repeats = 0
        self._route = route
        self._bodies = bodies
        self._repeats = repeats
        self._recent = repeats.recent
        self._has_recent_ids = not route.dedupe_for
        self._fd: int | None = None
        self._file = ""
        self._serial = 0
        self._file_bytes = self._full_at = min(_FILE_BYTES[route.mode], max(1 << 20, route.max_bytes // 16))
        self._below_cap = self._free = 0
        self._counted = -math.inf

    def write(self, incoming_hooks: list[IncomingHook]) -> list[StoreResult]:
        new: dict[str, IncomingHook] = {}
        try:
            self._load_recent_ids()
            self._repeats.begin_batch()
            store_results = [self._admit(incoming, new) for incoming in incoming_hooks]
            self._append(list(new.values()))
        except (OSError, RecoveryError) as error:
            self._file_bytes = self._full_at  # Go on in a new file.
            store_results, new = [StoreResult("", explain(error, self._route.journals[0]))] * len(incoming_hooks), {}
        self.repeats += sum(not store_result.refusal for store_result in store_results) - len(new)
        for incoming in incoming_hooks:
            if incoming.body_file and all(incoming.body_file != stored.body_file for stored in new.values()):
                self._bodies.remove(incoming.body_file)
        return store_results

    def save_ids(self) -> None:
        self._load_recent_ids()
        self._recent.save()

    def dismiss(self, hook_id: str) -> None:
        self._load_recent_ids()
        self._recent.dismiss(hook_id)
        self._recent.save()

    def try_saving_ids(self) -> None:
        with suppress(RecoveryError):  # The next save tries again, and that one is not optional.
            self._recent.save()

    def _admit(self, incoming: IncomingHook, new: dict[str, IncomingHook]) -> StoreResult:
        """Add it to `new`, unless it is a repeat or there is no room."""
        delivery = same_delivery(incoming.id)
        if is_repeatable(incoming.id):
            if delivery in new:
                return StoreResult(new[delivery].id, is_repeat=True)
            latest = self._recent.latest
            if earlier := latest(incoming.id) or (incoming.id_in_format_2 and latest(incoming.id_in_format_2)):
                try:
                    if self._repeats.is_repeat(incoming.id, earlier):
                        return StoreResult(earlier, is_repeat=True)
                except (OSError, RecoveryError) as error:  # The other hooks of the batch need not suffer.
                    return StoreResult("", explain(error, self._route.directory))
                incoming = incoming.after(earlier)
        if not new and (self._fd is None or self._file_bytes >= self._full_at):
            self._reopen(incoming)
        refusal = self._lack_of_room(incoming)
        if not refusal:
            self._below_cap -= len(incoming.line) + incoming.body_bytes
            self._free -= len(incoming.line)
            new[delivery] = incoming
        return StoreResult(incoming.id, refusal)

    def _lack_of_room(self, incoming: IncomingHook) -> str | None:
        if len(incoming.line) > self._free:
            return "the disk is full"
        if len(incoming.line) + incoming.body_bytes > self._below_cap:
            return "the route's backlog and quarantine have reached max_bytes"
        return None

    def _append(self, incoming_hooks: list[IncomingHook]) -> None:
        if incoming_hooks and self._fd is not None:
            for incoming in incoming_hooks:
                if incoming.body_file:
                    self._bodies.keep(incoming.body_file)
            lines = b"".join([incoming.line for incoming in incoming_hooks])
            self._file_bytes += len(lines)
            append_durably(self._fd, lines)
            self._recent.add([incoming.id for incoming in incoming_hooks if is_repeatable(incoming.id)])

    def _load_recent_ids(self) -> None:
        """Once: read the saved ids, and those that only the newest journal file has."""
        if self._has_recent_ids:
            return
        ids: list[str] = []
        with Directory.make(self._route.journals[0]) as journal:
            serial = f".{_last_serial(journal)}."
            for file, stream in read_files(journal):
                if serial in file.name:
                    os.fsync(stream.fileno())  # A kill may have come before that, and a repeat will now be told yes.
                    ids += (request_id(line_group.entry) for line_group in line_groups(file, stream, grouped=False))
        self._recent.load(ids)
        self._has_recent_ids = True

    def close(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            with suppress(OSError):  # All that was acknowledged has been fsynced.
                os.close(fd)

    def _reopen(self, first: IncomingHook) -> None:
        self.close()
        with Directory.make(self._route.journals[0]) as journal:
            self._measure(journal)
            if not self._lack_of_room(first):
                self._fd = self._open(journal)

    def _measure(self, journal: Directory) -> None:
        # A count of the files is slow with a large backlog, and is only needed once the cap is near.
        near_cap = self._below_cap < (8 << 20) + self._route.max_body_bytes
        if time.monotonic() - self._counted > (0.5 if near_cap else 30):
            stored = [*(file.info for file in list_files(journal)), quarantine.stat(journal)]
            used = sum(info.st_size for info in stored if info) + sum(self._bodies.sizes().values())
            self._below_cap = self._route.max_bytes - used
            self._counted = time.monotonic()
        disk = os.fstatvfs(journal.fd)
        self._free = disk.f_bavail * disk.f_frsize - _RESERVED_BYTES if disk.f_blocks else self._route.max_bytes

    def _open(self, journal: Directory) -> int:
        if self._file_bytes < self._full_at:
            with suppress(FileNotFoundError):  # Delivery has claimed it.
                return journal.open(self._file, os.O_WRONLY | os.O_APPEND)
        self._recent.save()
        # Names give the order of delivery, so they go on rising when the clock is set back.
        self._serial = max(time.time_ns(), (self._serial or _last_serial(journal)) + 1)
        self._file = file_name(self._serial)
        self._file_bytes = 0
        return journal.open(self._file, os.O_WRONLY | os.O_APPEND, journal.access_beside())


def _last_serial(journal: Directory) -> int:
    return max(serials(journal.names()), default=0)
