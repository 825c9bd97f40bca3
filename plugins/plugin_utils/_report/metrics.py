"""The report in Prometheus's text format. What is not known has no sample, and is never 0."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from ...module_utils._common.times import parse_stamp
from ...module_utils._queues.runs.follow_up import FATES
from .._text import one_line
from .model import Report, StoreReport, StoreState

Labels = Mapping[str, str]

_PREFIX = "outage_recovery_"
_LONGEST_LABEL = 200
# node_exporter drops a metric whose help differs between two files, so no help may depend on the run.
_HELP = {
    "run_unfinished": "1 if a run has started since the last finished one: it still runs, or was refused or killed.",
    "run_timestamp_seconds": "When the last finished run ended. The metrics below are that run's.",
    "run_duration_seconds": "How long it took.",
    "run_ok": "1 if its verdict was ok. A survey is ok if it could read everything.",
    "hosts_not_reached": "Hosts that a play with serial did not get to.",
    "unparsed_sources": "Inventory sources that did not parse, so that their hosts were not read.",
    "unknown": "1 if the store could not be read. Without the label store, it is about the whole host.",
    "absent": "1 if the store does not exist. It then has no counts.",
    "backlog": "Pending entries, undelivered records, or failed jobs.",
    "oldest_age_seconds": "How long the oldest of the backlog has waited.",
    "failed_jobs": "The backlog of a store of queues: jobs that failed, and dead letters.",
    "waiting": "Messages on live queues.",
    "oldest_waiting_age_seconds": "How long the oldest message on a live queue has waited.",
    "stalled": "Items that could have moved for a long time, and have not.",
    "poison": "Old messages that workers read again and again.",
    "queue_failed_jobs": "The failed jobs of one queue.",
    "expires_in_seconds": "How long until the store deletes its oldest failed job, if it will.",
    "queue_waiting": "The messages on one live queue.",
    "queue_stalled": "Those of them that no worker takes.",
    "queue_consumers": "The workers of one queue, where the store can tell.",
    "blocked": "Items whose delivery is uncertain. They block the rest until a person decides.",
    "held": "1 if the store is paused, by a person or by a recover.",
    "quarantined": "Items that were set aside, or are damaged.",
    "unrecognised_files": "Files that hold data and are not read.",
    "faults": "Things that are wrong with the store itself.",
    "items": "What recover or flush did with the items that it found, by outcome.",
    "replayed_jobs": "What had become of the replayed jobs when the run ended, by outcome.",
}


class Sample(NamedTuple):
    name: str
    value: float | None
    labels: Labels = MappingProxyType({})


def render_metrics(report: Report, run: Labels, queue_kinds: Collection[str], reads_all: bool) -> str:
    """`run` labels every sample, and keeps it apart from those of the collector's other files.

    Without `reads_all` the run looked at only a part of each store, so its counts are not the store's.
    """
    samples = list(_of_run(report))
    for labels, store in _labelled_stores(report):
        of_store = [Sample("unknown", bool(store.unknown)), *_of_work(store)]
        if reads_all and store.now and not store.unknown:
            of_store += _of_state(store.now, store.kind in queue_kinds)
        samples += [Sample(name, value, {**labels, **own}) for name, value, own in of_store]
    return _render(samples, run)


def marked_unfinished(earlier: str, run: Labels) -> str:
    """The last run's file, with its counts and its time, saying that another run has started."""
    return _render([Sample("run_unfinished", 1)], run) + re.sub(
        rf"(?m)^(# \w+ )?{_PREFIX}run_unfinished\b.*\n", "", earlier
    )


def _of_run(report: Report) -> Iterator[Sample]:
    started, finished = (parse_stamp(text).timestamp() for text in (report.started, report.finished))
    yield Sample("run_unfinished", 0)
    yield Sample("run_timestamp_seconds", finished)
    yield Sample("run_duration_seconds", finished - started)
    yield Sample("run_ok", report.ok)
    yield Sample("hosts_not_reached", len(report.not_reached))
    yield Sample("unparsed_sources", len(report.unparsed_sources))
    for row in report.hosts:
        yield Sample("unknown", bool(row.unknown), {"host": one_line(row.name), "kind": "", "store": ""})


def _labelled_stores(report: Report) -> Iterator[tuple[Labels, StoreReport]]:
    """A shared store has no host. Two entries can have one name, and the collector refuses a series given twice."""
    seen: Counter[tuple[str, str, str]] = Counter()
    places = [(one_line(row.name), row) for row in report.hosts] + [("", row) for row in report.shared_rows]
    for host, row in places:
        for store in row.stores:
            name = base = one_line(store.name)[:_LONGEST_LABEL]
            while seen[host, store.kind, name]:
                seen[host, store.kind, base] += 1
                name = f"{base} #{seen[host, store.kind, base]}"
            seen[host, store.kind, name] = 1
            yield {"host": host, "kind": store.kind, "store": name}, store


def _of_state(state: StoreState, has_queues: bool) -> Iterator[Sample]:
    yield Sample("absent", state.absent)
    if state.absent:
        return
    yield Sample("backlog", state.backlog)
    yield Sample("oldest_age_seconds", _age(state.backlog, state.age))
    yield Sample("stalled", state.stalled)
    yield Sample("blocked", state.uncertain)
    yield Sample("held", state.is_held)
    yield Sample("quarantined", state.quarantined + state.damaged)
    yield Sample("unrecognised_files", state.unrecognised)
    yield Sample("faults", len(state.faults))
    if has_queues:
        yield Sample("failed_jobs", state.backlog)
        yield Sample("waiting", state.waiting)
        yield Sample("oldest_waiting_age_seconds", _age(state.waiting, state.waiting_age))
        yield Sample("poison", state.poison)
        yield Sample("expires_in_seconds", state.expires_in)
    for name, queue in state.queues.items():
        labels = {"queue": one_line(name)}
        yield Sample("queue_failed_jobs", queue.backlog, labels)
        yield Sample("queue_waiting", queue.waiting, labels)
        yield Sample("queue_stalled", queue.stalled, labels)
        yield Sample("queue_consumers", queue.consumers, labels)


def _age(count: int, age: float | None) -> float | None:
    if not count:
        return 0
    return None if age is None else max(0, age)  # A clock that was set back makes it negative.


def _of_work(store: StoreReport) -> Iterator[Sample]:
    for outcome, count in (store.account or {}).items():
        if outcome != "found":  # It is their sum.
            yield Sample("items", count, {"outcome": outcome})
    for outcome in FATES if store.follow_up else ():
        yield Sample("replayed_jobs", getattr(store.follow_up, outcome), {"outcome": outcome})


def _render(samples: Iterable[Sample], run: Labels) -> str:
    lines: dict[str, list[str]] = {name: [] for name in _HELP}
    for name, value, labels in samples:
        if value is not None:
            pairs = ",".join(f'{key}="{_escaped(text)}"' for key, text in {**run, **labels}.items())
            lines[name].append(f"{_PREFIX}{name}{{{pairs}}} {value:.0f}\n")
    return "".join(
        f"# HELP {_PREFIX}{name} {_HELP[name]}\n# TYPE {_PREFIX}{name} gauge\n{''.join(found)}"
        for name, found in lines.items()
        if found
    )


def _escaped(label: str) -> str:
    return label.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
