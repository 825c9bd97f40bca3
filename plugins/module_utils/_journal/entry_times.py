"""When a journal's entries were queued and set aside, for the playbooks' report. `describe_journal` fills it in."""

from __future__ import annotations

from collections import defaultdict

from .._common.timeline import Tally
from .formats.entry import Entry, stamp_seconds
from .formats.scan import LineGroup, Minutes
from .storage.quarantine import QuarantineRecord


class EntryTimes:
    def __init__(self, most_kept: int = 0) -> None:
        """It keeps up to `most_kept` of the waiting entries, and as many records of the quarantine."""
        self.kept_waiting: list[Entry] = []
        self.kept_set_aside: list[tuple[str, QuarantineRecord]] = []
        self.most_kept = most_kept
        self.waiting = Tally()
        self.repeats: defaultdict[str, Minutes] = defaultdict(lambda: defaultdict(int))  # Of one file, by time zone.
        self.waiting_sample: Entry | None = None
        self.set_aside: defaultdict[str, Tally] = defaultdict(Tally)  # By cause.
        self.set_aside_samples: dict[str, QuarantineRecord] = {}

    def add_waiting(self, line_group: LineGroup, file_time: float) -> None:
        """Only the line group's last line is counted here. `scan` counts the others, in `repeats`."""
        if len(line_group.offsets) == 1:
            self.waiting.add(line_group.oldest or file_time)
        else:
            self.waiting.add(line_group.entry.time or file_time)
            self.waiting.reach(line_group.oldest or file_time)
            self.waiting.reach(line_group.newest or file_time)
        self.waiting_sample = line_group.entry
        if len(self.kept_waiting) < self.most_kept:
            self.kept_waiting.append(line_group.entry)

    def end_file(self, file_time: float) -> None:
        while self.repeats:
            zone, minutes = self.repeats.popitem()
            for minute, count in minutes.items():
                self.waiting.count(stamp_seconds(f"{minute.decode()}:00{zone}") or file_time, count)

    def add_set_aside(self, cause: str, record: QuarantineRecord) -> None:
        tally, seconds = self.set_aside[cause], stamp_seconds(record.get("when"))
        if seconds:
            tally.add(seconds)
        self.set_aside_samples[cause] = record
        if len(self.kept_set_aside) < self.most_kept:
            self.kept_set_aside.append((cause, record))
