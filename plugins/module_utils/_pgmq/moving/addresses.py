"""Find archive rows again by their address: `queue ctid msg_id second`.

The ctid finds a row at once even in a time-partitioned archive, which has no index on msg_id. The msg_id proves
that it is still the same row, and the second of its archived_at prunes the other partitions.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from ..._postgres.connection import Database
from ..server.queues import Queue

_OTHER_SCANS = ("seqscan", "indexscan", "bitmapscan", "nestloop")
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


@dataclass
class Rows:
    """Rows of one archive, in order, and the SQL that finds them."""

    queue: Queue
    ctids: list[bytes]
    msg_ids: list[bytes]
    seconds: list[bytes]

    @classmethod
    def by_queue(cls, addresses: Iterable[bytes], queues: Mapping[int, Queue]) -> list[Rows]:
        fields = b" ".join(addresses).split()
        numbers, columns = fields[0::4], (fields[1::4], fields[2::4], fields[3::4])
        return [
            cls(
                queues[int(number)],
                *([each for at, each in zip(numbers, column) if at == number] for column in columns),
            )
            for number in sorted(set(numbers))
        ]

    def __len__(self) -> int:
        return len(self.ctids)

    @cached_property
    def ids(self) -> list[int]:
        return list(map(int, self.msg_ids))

    @property
    def condition(self) -> str:
        """Takes `parameters`. The subquery and the coalesce spare the planner an estimate for each ctid and id."""
        bounds = _BOUNDS.get(self.queue.archive.partitioned_by or "", "")
        same_row = "coalesce(msg_id = ANY(%(ids)s::bigint[]), false)"
        return f"ctid = ANY((SELECT %(ctids)s::tid[])::tid[]) AND {same_row}{bounds}"

    @property
    def deletion(self) -> str:
        return f"DELETE FROM {self.queue.archive.sql} stored WHERE {self.condition}"

    @property
    def parameters(self) -> dict[str, object]:
        values = self.ids if self.queue.archive.partitioned_by == "msg_id" else list(map(int, set(self.seconds)))
        return {
            "ctids": '{"' + b'","'.join(self.ctids).decode() + '"}',
            "ids": "{" + b",".join(self.msg_ids).decode() + "}",
            "low": min(values),
            "high": max(values),
        }
