"""When a journal's entries were queued and set aside, for the playbooks' report. `describe_journal` fills it in."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from .._common.timeline import Tally
from .formats.entry import Entry, stamp_seconds
from .formats.scan import Minutes, Stack


class EntryTimes:
    def __init__(self) -> None:
        self.waiting = Tally()
        self.repeats: defaultdict[str, Minutes] = defaultdict(lambda: defaultdict(int))  # Of one file, by time zone.
        self.waiting_sample: Entry | None = None
        self.set_aside: defaultdict[str, Tally] = defaultdict(Tally)  # By cause.
        self.set_aside_samples: dict[str, dict[str, Any]] = {}

    def add_waiting(self, stack: Stack, file_time: float) -> None:
        """Only the stack's last line is counted here. `scan` counts the others, in `repeats`."""
        if len(stack.offsets) == 1:
            self.waiting.add(stack.oldest or file_time)
        else:
            self.waiting.add(stack.entry.time or file_time)
            self.waiting.reach(stack.oldest or file_time)
            self.waiting.reach(stack.newest or file_time)
        self.waiting_sample = stack.entry

    def end_file(self, file_time: float) -> None:
        while self.repeats:
            zone, minutes = self.repeats.popitem()
            for minute, count in minutes.items():
                self.waiting.count(stamp_seconds(f"{minute.decode()}:00{zone}") or file_time, count)

    def add_set_aside(self, cause: str, record: dict[str, Any]) -> None:
        tally, seconds = self.set_aside[cause], stamp_seconds(record.get("when"))
        if seconds:
            tally.add(seconds)
        self.set_aside_samples[cause] = record
