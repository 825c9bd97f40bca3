"""The statements that put one batch where workers can see it: moved onto a queue, or released where it is."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from ..._postgres.connection import Database
from ..jobs.changes import VISIBLE_AT, Changes
from ..jobs.remoulade import JOB
from ..server.queues import Queue, Table
from ..storage.backup import keeping
from ..storage.receipt import Sent, fingerprint
from ..upkeep.partition_capacity import PartitionCapacity

_LONGEST_SAMPLE = 10_000
_ORDER_AS_LISTED = "JOIN unnest(%(ids)s::bigint[]) WITH ORDINALITY listed (msg_id, nth) USING (msg_id) ORDER BY nth"


class Picked(NamedTuple):
    """The rows of one batch."""

    queue: Queue
    table: Table
    condition: str
    parameters: Mapping[str, object]
    in_id_order: bool = True  # Else they go in the order of the parameter `ids`.
    earlier: str = "{}"  # See `tracking.tracked`.


class Delivery(NamedTuple):
    """What is to become of them."""

    capacity: PartitionCapacity  # Of the queue that they go to.
    changes: Changes
    run_id: str | None
    backup_batch: int | None  # Keep the originals, under this number.
    list_sent: bool


class Enqueued(NamedTuple):
    messages: int = 0
    spilled: bool = False  # Whether one went to the default partition.
    sent: Sent | None = None  # On request.


def enqueue(database: Database, picked: Picked, delivery: Delivery) -> Enqueued:
    table, target, changes = picked.table, delivery.capacity.queue, delivery.changes
    archived = table.is_archive
    values = {"vt": VISIBLE_AT, "message": changes.message(other_queue=picked.queue.owner != target.number)}
    if "headers" in target.live.columns:
        values["headers"] = changes.headers(archived)
    needed = ["msg_id", "message", *([table.failed_at] if changes.track else [])]
    returned = [name for name in (needed if delivery.backup_batch is None else table.columns) if name != "headers"]
    steps = f"""WITH taken AS (
        DELETE FROM {table.sql} WHERE {picked.condition} RETURNING {", ".join(returned)}, {table.headers} AS headers)"""
    if delivery.backup_batch is not None:
        steps += f", kept AS ({keeping(table, 'taken')})"
    # Joining to the list of ids is slower, and only retries put them out of order.
    order = "ORDER BY msg_id" if picked.in_id_order else _ORDER_AS_LISTED
    put = f"INSERT INTO {target.live.sql} ({', '.join(values)}) SELECT {', '.join(values.values())} FROM taken {order}"
    if not delivery.list_sent and target.live.partitioned_by != "msg_id":
        return Enqueued(database.execute(f"{steps} {put}", _parameters(picked, delivery)))
    return _report(database, f"{steps},", put, picked, delivery)


def release(database: Database, picked: Picked, delivery: Delivery) -> Enqueued:
    """The rows must be locked, so that the backup holds what the update finds."""
    table, changes = picked.table, delivery.changes
    values = [f"vt = least(vt, {VISIBLE_AT})", f"message = {changes.message(other_queue=False)}"]
    if "headers" in table.columns:
        values.append(f"headers = {changes.headers(archived=False)}")
    steps = "WITH"
    if delivery.backup_batch is not None:
        steps += f" kept AS ({keeping(table, table.sql)} WHERE {picked.condition}),"
    update = f"UPDATE {table.sql} SET {', '.join(values)} WHERE {picked.condition}"
    return _report(database, steps, update, picked, delivery)._replace(spilled=False)


def edit_samples(database: Database, picked: Picked, changes: Changes, target: Queue) -> list[tuple[str, str]]:
    """The payloads before and after, for `--diff`."""
    changed = changes.message(other_queue=picked.queue.owner != target.number)
    rows = database.rows(
        f"""SELECT msg_id, left(message::text, {_LONGEST_SAMPLE}), left(({changed})::text, {_LONGEST_SAMPLE})
        FROM {picked.table.sql} WHERE {picked.condition} ORDER BY msg_id""",
        {**changes.parameters, **picked.parameters, "target": target.name},
    )
    return [(f"{picked.queue.name}/{nth}: {old}", f"{picked.queue.name}/{nth}: {new}") for nth, old, new in rows]


def _report(database: Database, steps: str, put: str, picked: Picked, delivery: Delivery) -> Enqueued:
    details = f"{JOB} AS job, {fingerprint('message')} AS fingerprint" if delivery.list_sent else "0 job, 0 fingerprint"
    lists = [f"json_agg({column}) FILTER (WHERE {delivery.list_sent})" for column in ("msg_id", "job", "fingerprint")]
    messages, spilled, now, *listed = database.row(
        f"""{steps} put AS ({put} RETURNING tableoid AS partition, msg_id, {details})
        SELECT count(*), bool_or(partition = %(default)s::oid), now(), {", ".join(lists)} FROM put""",
        _parameters(picked, delivery),
    )
    stamp: datetime | None = None if delivery.changes.in_place else now
    sent = Sent(delivery.capacity.queue.name, now, stamp, *listed) if delivery.list_sent and messages else None
    return Enqueued(messages, bool(spilled), sent)


def _parameters(picked: Picked, delivery: Delivery) -> dict[str, object]:
    return {
        **delivery.changes.parameters,
        **picked.parameters,
        "earlier": picked.earlier,
        "queue": picked.queue.name,
        "target": delivery.capacity.queue.name,
        "default": delivery.capacity.default_oid,
        "run_id": delivery.run_id,
        "batch": delivery.backup_batch,
    }
