"""Read a journal for the survey."""

from __future__ import annotations

import base64
import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from .._common.directory import Directory
from .._common.errors import RecoveryError
from .._common.text import printable
from .._common.times import format_seconds
from .._journal.entry_times import EntryTimes
from .._journal.formats.entry import Entry as JournalEntry
from .._journal.info import describe_journal
from .._journal.selecting.selection import Selection, journal_options
from .._journal.storage import quarantine
from .._journal.storage.audit import AuditedRun, audited_runs
from .._queues.jobs.item import Item
from .decisions import MOST_DECISIONS
from .entries import MUST_EXIST, SHOW_PAYLOADS, Entry, items_wanted, refuse_absent, validated
from .file_readings import JournalReading
from .reading import CauseDetail, Decision, Reading, Sample


def read(entry: Entry) -> list[Reading]:
    params = validated(entry, {**journal_options(), **MUST_EXIST})
    entry_times = EntryTimes(items_wanted(entry))
    info = describe_journal(params["path"], Selection(params), entry_times=entry_times)
    if not info["parent_exists"]:
        raise RecoveryError(info["warnings"][0])
    if not info["exists"]:
        refuse_absent(params)
        if info["similar_directory"] and params["must_exist"] is None:
            raise RecoveryError(
                f"{params['path']} does not exist, but {info['similar_directory']} does, and holds journal files. "
                "Correct the path. If it is right, give the entry `must_exist: false`."
            )
        return [JournalReading(absent=True)]
    reading = JournalReading(held_back=info["held_back"], stranger_files=info["stranger_files"], notes=info["warnings"])
    count_entries(reading, info)
    date_entries(reading, entry_times, entry, "journal")
    add_audit(reading, params["path"])
    return [reading]


def count_entries(reading: Reading, info: Mapping[str, Any]) -> None:
    """From the keys that `journal_info` and a route of `hookd_info` have in common."""
    reading.backlog, reading.oldest, reading.newest = info["pending"], info["oldest"], info["newest"]
    reading.quarantined, reading.damaged = info["quarantined"], info["damaged"]
    reading.unrecognised, reading.unrecognised_files = info["unrecognised"], info["unrecognised_files"]
    causes: Counter[str] = Counter()
    for cause in info["causes"]:
        causes[f"quarantined: {cause['cause']}"] += cause["count"]
    reading.causes.update(causes)


def date_entries(reading: Reading, entry_times: EntryTimes, entry: Entry, kind: str) -> None:
    shows, waiting = SHOW_PAYLOADS in entry, entry_times.waiting_sample
    sample = Sample.of(None, _payload_of(waiting)) if waiting and shows else None
    reading.queued = CauseDetail(entry_times.waiting.timeline(), sample)
    for cause, record in entry_times.set_aside_samples.items():
        aside = quarantine.entry_of(record)  # Damaged bytes are never put back.
        reading.details[f"quarantined: {cause}"] = CauseDetail(
            timeline=entry_times.set_aside[cause].timeline(),
            sample=Sample.of(str(record.get("reason")), _payload_of(aside) if aside else None) if shows else None,
            can_replay=bool(aside) and cause == quarantine.cause_of(record),
            reason=cause,
        )
    items = [_item(one, "journal", f"waiting in a {kind}", None) for one in entry_times.kept_waiting]
    for cause, record in entry_times.kept_set_aside:
        if aside := quarantine.entry_of(record):
            items.append(_item(aside, "quarantine", f"quarantined: {cause}", str(record.get("reason"))))
    reading.show(items, entry)


def _item(entry: JournalEntry, place: str, cause: str, error: str | None) -> Item:
    sample, name = Sample.of(error, _payload_of(entry)), entry.fields.get("event") if entry.is_webhook else None
    own_id = entry.fields.get("id", entry.id) if not entry.envelope else entry.id
    return {
        "queue": place,
        "id": printable(str(own_id), 200),
        "name": printable(str(name), 200) if name else None,
        "time": format_seconds(entry.time) if entry.time else None,
        "cause": cause,
        "error": sample.error,
        "payload": sample.payload or "",
        "headers": "{}",
    }


def _payload_of(entry: JournalEntry) -> str:
    """A webhook's headers and query can hold its sender's secret, so they are left out."""
    if not entry.is_webhook:
        return entry.body.decode("utf-8", "backslashreplace")
    shown: dict[str, object] = {name: entry.fields[name] for name in ("id", "event", "bytes") if name in entry.fields}
    with suppress(KeyError, TypeError, ValueError):  # A large body is in a file of its own.
        shown["body"] = base64.b64decode(entry.fields["base64"]).decode("utf-8", "backslashreplace")
    return json.dumps(shown)


def add_audit(reading: Reading, path: str) -> None:
    """A trail that cannot be read says nothing about the entries, so it is only noted."""
    directory = Directory.find(path)
    if directory is None:
        return
    try:
        with directory:
            runs = list(islice(audited_runs(directory), MOST_DECISIONS))
    except RecoveryError as error:
        reading.notes.append(f"its audit trail cannot be read: {error}")
        return
    reading.decisions += [
        Decision(run.when, run.who, run.why, _what(run), [], sum((run.counts or {}).values())) for run in runs
    ]


def _what(run: AuditedRun) -> str:
    if run.counts is None:
        return f"{run.what}, which has not ended"
    return f"{run.what}: " + (", ".join(f"{count} {name}" for name, count in run.counts.items() if count) or "nothing")
