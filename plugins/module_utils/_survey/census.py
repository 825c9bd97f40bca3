"""Reading a store of queues for the survey, through its driver."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TypeVar

from .._common.errors import NotInstalled, RecoveryError
from .._queues.census import Census, QueueCount, SurveyRequest
from .._queues.jobs.job import stamp
from .._queues.operations import Connect, connected
from .._queues.options import InfoOptions
from .entries import SHOW_PAYLOADS, Entry, items_wanted, validated
from .queues import NOT_LOOKED_AT, FollowUp, QueueReading, QueuesReading, Repair
from .reading import CauseDetail, Decision, Reading, Sample

_BACKUPS_SHOWN = 3
Info = TypeVar("Info", bound=InfoOptions)


def options_of(entry: Entry, kind: type[Info]) -> Info:
    return replace(kind.of(validated(entry, kind.spec())), payloads=SHOW_PAYLOADS in entry)


def read_queues(connect: Connect, options: InfoOptions, entry: Entry, address: str) -> list[Reading]:
    """An entry with `receipts` asks what has become of replayed jobs."""
    reading = QueuesReading(address=address)
    all_queues = bool(validated(entry, {"all_queues": {"type": "bool"}})["all_queues"])
    look = SurveyRequest(True, all_queues, items_wanted(entry), entry.get("backup_of"))
    try:
        with connected(connect, options) as driver:
            if "receipts" in entry:
                reading.follow_up = FollowUp()
                for receipt in entry["receipts"]:
                    reading.follow_up.add(driver.follow_up(receipt))
            else:
                _fill(reading, driver.census(options, look), entry)
    except RecoveryError as error:
        return [QueuesReading(error=str(error), address=address, absent=isinstance(error, NotInstalled))]
    return [reading]


def _fill(reading: QueuesReading, census: Census, entry: Entry) -> None:
    reading.instance, reading.unknown = census.instance, census.unknown
    if not census.is_instance_unique:
        reading.instance = f"{census.instance} {reading.address}"
    reading.backups, reading.set_aside = sorted(census.backups), census.set_aside
    reading.time = stamp(census.time) or reading.time
    reading.decisions = [Decision(run.started, run.operator, run.reason, run.kind, [run.id], 1) for run in census.runs]
    reading.repairs = [Repair(one.queue, one.kind) for one in census.problems if one.repairable]
    reading.dead_letter_queues, reading.served_by = census.dead_letter_queues, census.found_queues
    reading.queues = {name: _queue(found) for name, found in census.queues.items()}
    reading.show([item for found in census.queues.values() for item in found.summary.items], entry)
    reading.add_up(reading.queues)
    reading.faults = [problem.detail for problem in census.problems if problem.closes_gate]
    latest = sorted(census.backups.items(), key=lambda pair: -(pair[1] or math.inf))[:_BACKUPS_SHOWN]
    reading.notes = [
        *dict.fromkeys(census.warnings + census.unseen),
        *(problem.detail for problem in census.problems if not problem.closes_gate),
        *(f"the backup {name} is kept until {stamp(end) or 'it is restored or discarded'}" for name, end in latest),
    ]
    if len(census.backups) > len(latest):
        reading.notes.append(f"{len(census.backups)} backups are kept in all, and the _info module lists them")


def _queue(found: QueueCount) -> QueueReading:
    summary = found.summary
    queue = QueueReading(
        backlog=found.failed_jobs,
        oldest=stamp(summary.oldest) if summary.examined == found.failed_jobs else None,
        expires_at=stamp(found.expires_at),
        replayable=found.replayable,
        waiting=found.active + found.delayed + (found.held or 0),
        oldest_waiting=stamp(found.oldest_waiting),
        stalled=found.stalled,
        poison=found.poison,
        consumers=found.consumers,
        left_out=dict(+found.excluded),
        unmapped=found.unmapped,
        active=found.active + found.delayed,
        archived=found.flushable,
    )

    def add(label: str, count: int, detail: CauseDetail) -> None:
        if count > 0:
            queue.causes[label], queue.details[label] = count, detail

    for label, series in summary.by_label.items():
        sample = None if series.body is None else Sample.of(series.sample["error"], series.body)
        add(
            label,
            series.count,
            CauseDetail(series.deaths.timeline(), sample, bool(series.replayable), found.cautions.get(label)),
        )
    for label, count in found.other_causes.items():
        add(label, count, CauseDetail())
    add(NOT_LOOKED_AT, queue.backlog - sum(found.other_causes.values()) - summary.examined, CauseDetail())
    add("failed with rarer errors", queue.backlog - sum(queue.causes.values()), CauseDetail())
    return queue
