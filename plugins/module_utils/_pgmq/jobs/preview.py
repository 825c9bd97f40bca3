"""What `unwrap` and `patch` make of a few payloads, for `--diff`."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..._postgres.connection import Database
from ..moving.enqueue import Picked
from ..server.queues import Queue
from .changes import Changes

SAMPLES = 3
_LONGEST = 10_000


class Preview(NamedTuple):
    """Payloads by `queue/msg_id`."""

    before: dict[str, Any]
    after: dict[str, Any]


def preview(database: Database, picked: Picked, changes: Changes, target: Queue) -> Preview:
    changed = changes.message(other_queue=picked.queue.owner != target.number)
    rows = database.rows(
        f"""SELECT msg_id, {_shown("message")}, {_shown("changed")}
        FROM (SELECT msg_id, message, {changed} AS changed FROM {picked.table.sql} WHERE {picked.condition}) sample
        ORDER BY msg_id""",
        {**changes.parameters, **picked.parameters, "target": target.name},
    )
    name = picked.queue.name
    return Preview({f"{name}/{row[0]}": row[1] for row in rows}, {f"{name}/{row[0]}": row[2] for row in rows})


def _shown(payload: str) -> str:
    start = f"to_jsonb(left({payload}::text, {_LONGEST}) || '...')"
    return f"CASE WHEN length({payload}::text) > {_LONGEST} THEN {start} ELSE {payload} END"
