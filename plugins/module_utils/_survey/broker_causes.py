"""The causes of a RabbitMQ queue's dead letters: by the first field of the entry's `group_by`, else by error."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from .._rabbitmq.summary import OTHER, Series, Summary
from .entries import Entry
from .queues import Failure, QueueReading, error_label, error_selection
from .reading import CauseDetail, Sample

NOT_LOOKED_AT = "dead letters that were not looked at"
_SELECTED = "dead letters that the entry selects"


def describe_causes(queue: QueueReading, summary: Summary, entry: Entry) -> None:
    """`summary` is of the messages that pass the entry's filters, as far as they were looked at."""
    if summary.examined > queue.backlog:  # Some died in queues that the entry does not list.
        _add(queue, _SELECTED, queue.backlog, CauseDetail())
        return
    for label, series, selects in _series(summary, entry):
        sample = None if series.body is None else Sample.of(series.sample["error"], series.body)
        _add(
            queue,
            label,
            series.count,
            CauseDetail(series.deaths.timeline(), sample, selects if queue.replayable else None),
        )
    _add(queue, NOT_LOOKED_AT, queue.backlog - summary.examined, CauseDetail())
    _add(queue, "failed with rarer errors", queue.backlog - sum(queue.causes.values()), CauseDetail())
    queue.failures = [
        Failure(one["cause"], one["count"], one["first"], one["last"])
        for one in summary.causes
        if one["cause"] and error_selection(one["cause"], entry)
    ]


def add_unmapped(queue: QueueReading, lengths: Mapping[str, int]) -> None:
    for name, count in lengths.items():
        if count:
            queue.causes[f"dead letters in {name}, which dead_letters does not name"] = count
            queue.backlog += count
            queue.unmapped.append(name)
            queue.left_out["unmapped"] = queue.left_out.get("unmapped", 0) + count
            queue.oldest = None  # Their age is not known, and the gate takes that for too old.


def _series(summary: Summary, entry: Entry) -> Iterator[tuple[str, Series, Entry | None]]:
    """Each with its label, and the options that select it alone."""
    if not entry.get("group_by"):
        for error, series in summary.by_cause.items():
            yield error_label(error), series, error_selection(error, entry)
        return
    (field, groups), *dummy = summary.groups.items()
    for value, series in groups.items():
        is_actor = field == "actor_name" and value != OTHER and value == series.sample["actor_name"]
        yield f"{field}: {value}", series, {"actor_names": [value]} if is_actor else None


def _add(queue: QueueReading, label: str, count: int, detail: CauseDetail) -> None:
    if count > 0:
        queue.causes[label], queue.details[label] = count, detail
