"""Find archive rows again by their address: `queue ctid msg_id second`.

The ctid finds a row at once even in a time-partitioned archive, which has no index on msg_id. The msg_id proves
that it is still the same row, and the second of its archived_at prunes the other partitions.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from ..._postgres.connection import Database
from ..server.queues import Queue
from .enqueue import Picked

_OTHER_SCANS = ("seqscan", "indexscan", "bitmapscan", "nestloop")
# The subquery and the coalesce spare the planner an estimate for each ctid and id.
_SAME_ROWS = "ctid = ANY((SELECT %(ctids)s::tid[])::tid[]) AND coalesce(msg_id = ANY(%(ids)s::bigint[]), false)"
_BOUNDS = {
    "msg_id": " AND msg_id BETWEEN %(low)s AND %(high)s",
    "archived_at": " AND archived_at BETWEEN to_timestamp(%(low)s - 1) AND to_timestamp(%(high)s + 1)",
}


def address_column(queue: Queue) -> dict[str, str]:
    by_time = queue.archive.partitioned_by == "archived_at"
    second = "' ' || date_part('epoch', archived_at)::bigint::text" if by_time else "' 0'"
    return {"address": f"'{queue.number} ' || ctid::text || ' ' || msg_id::text || {second}"}


@contextmanager
def by_address(database: Database) -> Iterator[None]:
    """Leave the planner only the ctid. With stale statistics it would scan the archive once for every batch."""
    scans_off = "; ".join(f"SET LOCAL enable_{scan} = off" for scan in _OTHER_SCANS)
    database.execute(f"{scans_off}; SET LOCAL work_mem = '64MB'")  # So that a batch is sorted in memory.
    yield
    database.execute("; ".join(f"SET LOCAL enable_{scan} TO DEFAULT" for scan in _OTHER_SCANS))


def pick(queue: Queue, fields: list[bytes], width: int) -> Picked:
    """Rows of one archive, in order. Each has `width` fields, and those end with its address."""
    ctids, ids, seconds = (fields[at::width] for at in range(width - 3, width))
    key = queue.archive.partitioned_by or ""
    parameters: dict[str, object] = {
        "ctids": '{"' + b'","'.join(ctids).decode() + '"}',
        "ids": "{" + b",".join(ids).decode() + "}",
    }
    if key:
        values = list(map(int, ids if key == "msg_id" else set(seconds)))
        parameters.update(low=min(values), high=max(values))
    return Picked(queue, queue.archive, _SAME_ROWS + _BOUNDS.get(key, ""), parameters, len(ids))


def pick_by_queue(addresses: Iterable[bytes], queues: Mapping[int, Queue]) -> list[Picked]:
    fields = b" ".join(addresses).split()
    by_number: dict[bytes, list[bytes]] = defaultdict(list)
    for at in range(0, len(fields), 4):
        by_number[fields[at]] += fields[at : at + 4]
    return [pick(queues[int(number)], by_number[number], 4) for number in sorted(by_number)]
