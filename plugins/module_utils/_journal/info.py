"""`journal_info`: count what is in a journal, without locking or changing it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from heapq import nsmallest
from typing import Any

from .._common.directory import Directory
from .._common.locks import find_holder
from .._common.text import MOST_GROUPS, printable, tally
from .._common.timeline import STEPS, Timeline
from .._common.times import format_seconds
from .entry_times import EntryTimes
from .file_counts import FileCount, FileVersion
from .formats.entry import Entry
from .formats.lines import Line
from .formats.parsing import Damage
from .formats.scan import Minutes, scan
from .listing.absence import missing_parent, probably_mistyped, similar_journal
from .listing.files import JournalFile, Kind, being_sent, file_lines, folders_in_reach, our_claims, read_files
from .listing.unrecognised import FileReview, review_files
from .selecting.held_back import Reason, held_back_result, held_back_warnings
from .selecting.selection import Selection, as_text
from .sending.line_group_table import DistinctKeys
from .storage import quarantine


def describe_journal(
    path: str,
    selection: Selection | None = None,
    group_by: Sequence[str] = (),
    entry_times: EntryTimes | None = None,
    counted: Mapping[FileVersion, FileCount] | None = None,
) -> dict[str, Any]:
    """Files that are in `counted` are not read. They pass any filter, and add only to pending, damaged and times."""
    selection = selection or Selection()
    census, review = _Census(selection, group_by, entry_times), FileReview()

    def add_if_counted(file: JournalFile) -> bool:
        count = counted.get(FileVersion.of(file)) if counted else None
        if count:
            census.add_count(count)
        return count is not None

    directory = Directory.find(path)
    warnings = missing_parent(path)
    result: dict[str, Any] = {"exists": directory is not None, "parent_exists": not warnings, "locked_by": None}
    similar = None if directory else similar_journal(path, selection.files)
    if directory:
        broken: dict[str, str] = {}
        with directory:
            claims = our_claims(directory, folders_in_reach(directory, selection.files))
            holder = find_holder(directory.fd) if claims else None
            for file, stream in read_files(directory, warnings, selection.files, broken, add_if_counted):
                census.add_file(file, file_lines(file, stream), being_sent(file, replay_runs=holder is not None))
            for record in filter(quarantine.holds_data, quarantine.records(directory)):
                census.add_quarantined(record)
            review = review_files(directory, selection.files, list(broken))
        result["locked_by"] = holder and holder._asdict()
        warnings += [*broken.values(), *review.warnings(path), *held_back_warnings(path, census.held_back)]
    warnings += probably_mistyped(path, similar)
    return {**result, **census.result(), **review.result(), "similar_directory": similar, "warnings": warnings}


def count_file(file: JournalFile, lines: Iterable[Line]) -> FileCount:
    times = EntryTimes()
    census = _Census(Selection(), (), times)
    census.add_file(file, lines, claimed=False)
    return census.as_count(times.waiting.timeline())


def _stamp_if_any(seconds: float) -> str | None:
    return None if math.isinf(seconds) else format_seconds(seconds)


class _Census:
    def __init__(self, selection: Selection, group_by: Sequence[str], entry_times: EntryTimes | None) -> None:
        self._entry_times = entry_times
        self._selection = selection
        self._group_by = group_by
        self._counts = dict.fromkeys(("pending", "distinct", "stranded", "claimed", "damaged", "quarantined"), 0)
        self.held_back: Counter[Reason] = Counter()
        self._oldest, self._newest = math.inf, -math.inf
        self._merge_keys = DistinctKeys()
        self._groups: Counter[tuple[str | None, ...]] = Counter()
        self._group_oldest: dict[tuple[str | None, ...], float] = {}
        self._reasons: Counter[str] = Counter()

    def add_file(self, file: JournalFile, lines: Iterable[Line], claimed: bool) -> None:
        pending, file_time = self._counts["pending"], file.time
        for item in scan(lines, lambda entry: not self._selection.tells_times_apart, count_in=self._repeats):
            if isinstance(item, Damage):
                self._counts["damaged"] += item.holds_data
            elif self._selection.takes(item.entry, item.oldest or file_time):
                self._add(item.entry, len(item.offsets), item.oldest or file_time)
                self._newest = max(self._newest, item.newest or file_time)
                if self._entry_times:
                    self._entry_times.add_waiting(item, file_time)
        if self._entry_times:
            self._entry_times.end_file(file_time)
        if file.kind is not Kind.LIVE:
            self._counts["claimed" if claimed else "stranded"] += self._counts["pending"] - pending

    def add_count(self, count: FileCount) -> None:
        self._counts["pending"] += count.pending
        self._counts["damaged"] += count.damaged
        if count.pending:
            self._oldest, self._newest = min(self._oldest, count.oldest), max(self._newest, count.newest)
            if self._entry_times:
                self._entry_times.waiting.add_counts(count.oldest, count.newest, count.step, count.counts)

    def as_count(self, timeline: Timeline | None) -> FileCount:
        pending, damaged = self._counts["pending"], self._counts["damaged"]
        if timeline is None:
            return FileCount(pending, damaged, 0, 0, STEPS[0], [])
        return FileCount(pending, damaged, self._oldest, self._newest, timeline["step"], timeline["counts"])

    def _repeats(self, entry: Entry, zone: str) -> Minutes | None:
        """Lines are grouped only if no filter goes by their time."""
        return self._entry_times.repeats[zone] if self._entry_times and self._selection.takes(entry, 0) else None

    def _add(self, entry: Entry, count: int, oldest: float) -> None:
        self._counts["pending"] += count
        self._oldest = min(self._oldest, oldest)
        key = entry.merge_key(None)
        if reason := self._selection.holds_back(entry):
            self.held_back[reason] += count
        elif key is None:
            self._counts["distinct"] += count
        else:
            self._merge_keys.add(key)
        if self._group_by:
            fields = entry.fields
            group = tuple(printable(as_text(fields[name]), 200) if name in fields else None for name in self._group_by)
            self._groups[group] += count
            self._group_oldest[group] = min(self._group_oldest.get(group, oldest), oldest)

    def add_quarantined(self, record: quarantine.QuarantineRecord) -> None:
        if self._selection.takes_all or quarantine.selected_entry(record, self._selection):
            self._counts["quarantined"] += 1
            cause = quarantine.cause_of(record)
            tally(self._reasons, cause)
            if self._entry_times:
                self._entry_times.add_set_aside(cause if cause in self._reasons else "other", record)

    def result(self) -> dict[str, Any]:
        largest = nsmallest(MOST_GROUPS, self._groups.items(), key=lambda item: (-item[1], self._group_oldest[item[0]]))
        return {
            **self._counts,
            "distinct": self._counts["distinct"] + len(self._merge_keys),
            **held_back_result(self.held_back),
            "oldest": _stamp_if_any(self._oldest),
            "newest": _stamp_if_any(self._newest),
            "groups": [
                {
                    "key": dict(zip(self._group_by, group)),
                    "count": count,
                    "oldest": _stamp_if_any(self._group_oldest[group]),
                }
                for group, count in largest
            ],
            "causes": [{"cause": reason, "count": count} for reason, count in self._reasons.most_common()],
        }
