"""No message may overtake an earlier one of its FIFO group that a worker holds."""

from __future__ import annotations

from ..server.queues import Table


def fifo_group(table: Table) -> str:
    """As PGMQ's FIFO reads have it. Null in a version that is too old for them."""
    return "coalesce(headers ->> 'x-pgmq-group', '_default_fifo_group')" if "headers" in table.columns else "NULL::text"


class HeldGroups:
    def __init__(self) -> None:
        self._first_held: dict[tuple[int, str], int] = {}

    def must_wait(self, table: Table, group: str | None, msg_id: int, is_held: bool) -> bool:
        """Ask for each message, in the order of their ids."""
        if is_held and group is not None:
            self._first_held.setdefault((table.oid, group), msg_id)
        return not is_held and group is not None and self._first_held.get((table.oid, group), msg_id) < msg_id
