"""What must hold of the small files beside a journal's entries, and of file names, for any bytes at all."""

import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from ansible_collections.outage.recovery.plugins.module_utils._common.directory import Directory
from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._journal.entry_times import EntryTimes
from ansible_collections.outage.recovery.plugins.module_utils._journal.info import describe_journal
from ansible_collections.outage.recovery.plugins.module_utils._journal.listing import names
from ansible_collections.outage.recovery.plugins.module_utils._journal.listing.patterns import FilePatterns
from ansible_collections.outage.recovery.plugins.module_utils._journal.storage.audit import audited_runs
from ansible_collections.outage.recovery.plugins.module_utils._journal.storage.bookmark import load_bookmark
from ansible_collections.outage.recovery.plugins.module_utils._journal.storage.failures import Failures

NOTE_WORDS = [
    *(b"\n", b"\r", b" ", b"\0", b"\xff", b"{", b"}", b"[", b"]", b":", b",", b'"', b"-", b"1", b"NaN", b"1e999"),
    b'{"format": 1, "run": "r", "when": "2026-12-24T03:00:00Z", "who": "w", "why": "", "what": "replay"',
    *(b', "counts": {', b', "counts": {"\\ud800": 1}}', b'"sent": ', b'"\\ud800"', b', "who": ', b', "format": '),
    *(b'{"file": "a.jsonl", "inode": 1, "offset": ', b"00ff00ff00ff00ff ", b"nan", b'{"reason": ', b', "when": '),
    b', "entry": "{\\"ts\\": 1}"',
]
NAME_WORDS = [
    *(b"a", b".", b"-", b"1", b"\n", b"\xff", b"\xd9\xa3", b"2026-12-24", b".jsonl", b".json", b".gz", b".2"),
    *(b".kept-1", b".replay-1", b".claim-0123456789ab", b".writing", b".new-"),
]


def notes(content):
    """None of these files can hide an entry, or put in a result what Ansible cannot return."""
    with tempfile.TemporaryDirectory() as path:
        Path(path, "quarantine").mkdir()
        Path(path, "a.jsonl").write_bytes(b"{}\n")
        for name in (names.AUDIT, names.BOOKMARK, names.FAILURES, "quarantine/records.ndjson"):
            Path(path, name).write_bytes(content)
        with Directory.find(path) as directory:
            results = list(audited_runs(directory))
            assert all(0 <= count < 1 << 63 for run in results for count in (run.counts or {}).values())
            load_bookmark(directory, "")
            assert Failures(directory).last(bytes.fromhex("00ff" * 4)) >= 0
        try:
            results.append(describe_journal(path, entry_times=EntryTimes()))
            assert (results[-1]["pending"], results[-1]["unrecognised"]) == (1, 0)
        except RecoveryError as error:
            assert "newer release" in str(error)
        json.dumps(results, ensure_ascii=False, allow_nan=False).encode()


def file_name(content):
    """Whatever a run renames a file to, the next run finds it with the same patterns and reads it the same way."""
    origin = os.fsdecode(content)
    if not origin or names.Name.parse(origin).origin != origin or names.first_name(origin) != origin:
        return  # No writer's name, but one that a run gives.
    claim, kept = names.Name.parse(names.claim_name(origin)), names.kept_name(names.kept_name(origin))
    assert claim == (origin, None, True)
    assert names.kept_since(kept) and names.holds_lines(kept) == names.holds_lines(origin)
    assert names.Name.parse(kept) == (kept, None, False) and names.age_order(kept)
    for pattern in ("*.jsonl", "*.jsonl.*", "*.json", "*.gz", "*", origin):
        with suppress(RecoveryError):
            patterns = FilePatterns([pattern])
            assert patterns.selects(kept) or not patterns.selects(origin)
