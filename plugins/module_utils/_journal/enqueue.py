"""`journal_enqueue`: append requests that are not waiting already."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

from .._common.appending import append_lines
from .._common.directory import Directory
from .._common.errors import RecoveryError
from .._common.locks import find_holder
from .._common.times import now
from .formats.entry import TARGET_FIELDS, Entry, to_line
from .formats.lines import LINE_LIMIT
from .formats.parsing import parse_line
from .listing.files import JournalFile, Kind, being_sent, line_groups, list_files, look_at, read_files
from .listing.names import holds_lines, kept_name, todays_name
from .listing.patterns import FilePatterns
from .listing.strangers import find_strangers
from .selecting.selection import JournalParams
from .sending.report import pending_diff


class EnqueueParams(JournalParams):
    requests: list[dict[str, Any]]
    required_fields: list[str]
    dedupe_by: list[str] | None


def enqueue(params: EnqueueParams, check_mode: bool) -> dict[str, Any]:
    patterns = FilePatterns(params["files"], params["ignore_files"])
    if not patterns.selects(todays_name()):
        raise RecoveryError(
            f"Requests go into {todays_name()}, which `files` and `ignore_files` leave out, so no replay would send "
            "them. Add '*.jsonl' to `files`. Nothing was enqueued."
        )
    stamp = now().isoformat()
    entries = [_checked(number, request, params, stamp) for number, request in enumerate(params["requests"], 1)]
    pending, fresh = _not_waiting(params["path"], patterns, entries, params["dedupe_by"])
    if fresh and not check_mode:
        with Directory.make(params["path"]) as directory:
            _append(directory, patterns, b"".join(entry.raw + b"\n" for entry in fresh))
    return {
        "changed": bool(fresh),
        "enqueued": len(fresh),
        "already_waiting": len(entries) - len(fresh),
        "diff": pending_diff(params["path"], pending, pending + len(fresh)),
    }


def _checked(number: int, request: dict[str, Any], params: EnqueueParams, stamp: str) -> Entry:
    problem = f"requests: number {number} %s. Nothing was enqueued."
    for name in params["required_fields"]:
        if request.get(name) in (None, ""):
            raise RecoveryError(problem % f"has no {name!r}. {_about_required_fields(params['required_fields'])}")
    try:
        line = to_line({"ts": stamp, **request})
    except (ValueError, TypeError, RecursionError) as error:
        raise RecoveryError(problem % f"cannot be written as JSON in UTF-8: {type(error).__name__}") from error
    if len(line) > LINE_LIMIT:
        raise RecoveryError(problem % f"is over the limit of {LINE_LIMIT >> 20} MiB")
    (entry,) = parse_line(0, line)
    if not isinstance(entry, Entry):
        raise RecoveryError(problem % f"is {entry.reason}")
    return entry


def _about_required_fields(required: Sequence[str]) -> str:
    whose = ", which are those of a MemPalace mine" if tuple(required) == TARGET_FIELDS else ""
    return (
        f"Every request needs the fields in required_fields ({', '.join(required)}){whose}. "
        "To enqueue any JSON object, set `required_fields: []`"
    )


def _not_waiting(
    path: str, patterns: FilePatterns, entries: list[Entry], dedupe_by: Sequence[str] | None
) -> tuple[int, list[Entry]]:
    """The number of entries in the journal, and those of `entries` that have to be added to it."""
    keys = [entry.merge_key(dedupe_by) or entry.content_key() for entry in entries]
    waiting = Counter(dict.fromkeys(keys, 0))
    pending = 0
    directory = Directory.find(path)
    if directory:
        with directory:
            for file, stream in read_files(directory, patterns=patterns):
                # A send that has begun may have missed whatever this request is about.
                counts = not being_sent(file, file.kind is Kind.OURS and find_holder(directory.fd) is not None)
                for line_group in line_groups(file, stream, grouped="ts" not in (dedupe_by or ())):
                    pending += len(line_group.offsets)
                    key = line_group.entry.merge_key(dedupe_by) or line_group.entry.content_key()
                    if counts and key in waiting:
                        waiting[key] += len(line_group.offsets)
    if dedupe_by is not None and not dedupe_by:
        return pending, entries
    fresh = []
    for key, entry in zip(keys, entries):
        if not waiting[key]:
            fresh.append(entry)
        # One entry stands for all that would be merged with it. Others are matched one for one.
        waiting[key] = 1 if entry.is_mergeable(dedupe_by) else max(0, waiting[key] - 1)
    return pending, fresh


def _name_to_write(files: Sequence[JournalFile], patterns: FilePatterns) -> str:
    """Today's, unless that name would make strangers of the files that are there. Then it is named after the last."""
    origins = [file.origin for file in files if holds_lines(file.origin)]
    return kept_name(origins[-1]) if find_strangers([*origins, todays_name()], patterns) else todays_name()


def _append(directory: Directory, patterns: FilePatterns, lines: bytes) -> None:
    while True:
        files = list_files(directory, patterns=patterns)
        access = directory.access_beside(files[-1].name if files else None)
        with directory.opened(_name_to_write(files, patterns), os.O_RDWR | os.O_APPEND, access) as fd:
            append_lines(fd, lines)
            # The owner's replay may have claimed and read the file just before the write, and would then delete
            # these lines unseen. Ours does not delete a file that is open.
            inode = os.fstat(fd).st_ino
            listing = look_at(directory, patterns)
            present = (*listing.files, *listing.strangers, *listing.doubled)
            if any(file.info.st_ino == inode and file.kind is not Kind.THEIRS for file in present):
                return
