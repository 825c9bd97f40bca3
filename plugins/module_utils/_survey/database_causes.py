"""The causes of a PGMQ queue's failed jobs: by the entry's `group_by`, else by error if any has one, else by actor."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from .._pgmq.jobs.causes import WITHOUT_ERROR
from .._pgmq.jobs.timeline import Series
from .entries import Entry
from .queues import NO_ERROR, QueueReading, error_label, error_selection, joined
from .reading import CauseDetail, Sample

Facts = Mapping[str, Any]  # A part of the result of `pgmq_info`.
NO_STATUS = "archived with no status"


def count_causes(facts: Facts, entry: Entry, params: Entry) -> dict[str, int]:
    causes: Counter[str] = Counter()
    if "group_by" not in entry and any(one["cause"] for one in facts["causes"]):
        for one in facts["causes"]:
            causes[error_label(one["cause"])] += one["count"]
    else:
        for group in facts["groups"]:
            if label := _group_label(group["key"], entry, params):
                causes[label] += group["count"]
    return dict(causes)


def describe_causes(queue: QueueReading, facts: Facts, entry: Entry, params: Entry) -> dict[str, CauseDetail]:
    """Each `selects` holds for this queue alone. On another, the same options can select another cause."""

    def details() -> Iterator[dict[str, CauseDetail]]:
        for series in facts["timelines"]:
            label, detail = _described(series, entry, params)
            if label in queue.causes:
                detail.selects = detail.selects if queue.replayable or label == NO_STATUS else None
                yield {str(label): detail}

    return joined(details())


def _described(series: Series, entry: Entry, params: Entry) -> tuple[str | None, CauseDetail]:
    detail = CauseDetail(series.timeline, None if series.payload is None else Sample.of(series.error, series.payload))
    if series.basis == "unknown":
        detail.selects = {"status": ["unknown_outcome"]}
        detail.caution = "If the workers' log says that these jobs did not run"
        return NO_STATUS, detail
    if series.basis == "error":
        (error,) = series.key
        detail.selects = error_selection(error or WITHOUT_ERROR, entry)
        return error_label(error), detail
    key = dict(zip(params["group_by"], series.key))
    if "group_by" not in entry:
        if entry.get("source") == "queue":
            detail.selects = error_selection(WITHOUT_ERROR, entry)
        elif key["status"]:
            status = {} if params["status"] == [key["status"]] else {"status": [key["status"]]}
            detail.selects = {"actor_names": [key["actor_name"]], **status} if key["actor_name"] else None
    return _group_label(key, entry, params), detail


def _group_label(key: Facts, entry: Entry, params: Entry) -> str | None:
    """None for jobs that are not stuck."""
    if "group_by" in entry:
        return ", ".join(f"{name}: {'none' if value is None else value}" for name, value in key.items())
    if entry.get("source") == "queue":
        return NO_ERROR
    if params["status"] or key["status"] == "Failure":
        return f"job {key['actor_name'] or 'without an actor'}: {key['status']}"
    return None
