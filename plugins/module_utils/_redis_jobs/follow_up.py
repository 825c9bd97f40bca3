"""What has become of replayed jobs, by the ids that their run has listed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._queues.runs.follow_up import Fates
from .frameworks.installation import Replayed, number
from .layout import FRAMEWORKS
from .server import Server
from .storage import FLUSHED, ReplayedBatch, StoredRun

_MOST_IDS_IN_MEMORY = 100_000


class Receipt(NamedTuple):
    run_id: str
    task: str
    replayed: int


def follow_up(server: Server, receipt: Receipt) -> Fates:
    batches = StoredRun(server, receipt.run_id).batches()
    return fates_of(server, (one for one in batches if one and one.task == receipt.task), receipt.replayed)


def fates_of(server: Server, batches: Iterable[ReplayedBatch], total: int) -> Fates:
    counts: Counter[str] = Counter()
    for group in _merged(batches):
        owner = FRAMEWORKS[group.framework](server, group.prefix)
        replayed = Replayed(set(group.ids), set(group.queues), group.at)
        found = owner.fates(replayed)
        if missing := replayed.ids - found.keys():  # A job can move from a place that is read late to an earlier one.
            found.update(owner.fates(replayed._replace(ids=missing)))
        was_flushed = (number(server.ask("HGET", FLUSHED, group.source)) or 0) >= group.at
        without_trace = "unknown" if was_flushed or not missing else owner.fate_without_trace(replayed)
        counts.update(found.get(one, without_trace) for one in group.ids)
    return Fates.of(total, counts, "are gone, and nothing shows that a worker finished them")


def _merged(batches: Iterable[ReplayedBatch]) -> Iterator[ReplayedBatch]:
    """Looking for jobs can mean reading a whole queue, so many are looked for at once."""
    group = None
    for batch in batches:
        if group and group.source == batch.source and len(group.ids) < _MOST_IDS_IN_MEMORY:
            group.ids += batch.ids
            group.queues = sorted({*group.queues, *batch.queues})
        else:
            if group:
                yield group
            group = batch
    if group:
        yield group
