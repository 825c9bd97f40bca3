"""The statements that put one batch where workers can see it: moved onto a queue, or released where it is."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from ..._postgres.connection import Database, Params
from ..jobs.changes import VISIBLE_AT, Changes
from ..jobs.remoulade import JOB
from ..server.queues import Queue, Table
from ..storage.backup import keeping
from ..storage.receipt import Sent, fingerprint
from ..upkeep.partition_capacity import NoCapacity, PartitionCapacity

_LONGEST_SAMPLE = 10_000
_ORDER_AS_LISTED = "JOIN unnest(%(ids)s::bigint[]) WITH ORDINALITY listed (msg_id, nth) USING (msg_id) ORDER BY nth"


class Picked(NamedTuple):
    """The rows of one batch."""

    queue: Queue
    table: Table
    condition: str
    parameters: Mapping[str, object]
    size: int

    @property
    def deletion(self) -> str:
        return f"DELETE FROM {self.table.sql} stored WHERE {self.condition}"


class Delivery(NamedTuple):
    """What is to become of them."""

    capacity: PartitionCapacity  # Of the queue that they go to.
    changes: Changes
    run_id: str | None = None
    backup_batch: int | None = None  # Keep the originals, under this number.
    list_sent: bool = False


class Enqueued(NamedTuple):
    messages: int = 0
    sent: Sent | None = None  # On request.


def enqueue(
    database: Database, picked: Picked, delivery: Delivery, earlier: str = "{}", is_sorted: bool = True
) -> Enqueued:
    """For `earlier`, see `tracking.tracked`. Rows that are not sorted go in the order of the parameter `ids`."""
    table, changes = picked.table, delivery.changes
    needed = ["msg_id", "message", *([table.failed_at] if changes.track else [])]
    returned = [name for name in (needed if delivery.backup_batch is None else table.columns) if name != "headers"]
    steps = [f"taken AS ({picked.deletion} RETURNING {', '.join(returned)}, {table.headers} AS headers)"]
    steps += [] if delivery.backup_batch is None else [f"kept AS ({keeping(table, 'taken')})"]
    values = changes.message(picked.queue.owner != delivery.capacity.queue.number), changes.headers(table.is_archive)
    order = "ORDER BY msg_id" if is_sorted else _ORDER_AS_LISTED
    parameters = {**picked.parameters, "queue": picked.queue.name, "earlier": earlier}
    return insert(database, steps, *values, order, parameters, delivery)


def insert(
    database: Database, steps: list[str], message: str, headers: str, order: str, parameters: Params, delivery: Delivery
) -> Enqueued:
    """A message for each row of `taken`, which is one of the `steps`. Raises NoCapacity."""
    live = delivery.capacity.queue.live
    values = {"vt": VISIBLE_AT, "message": message, **({"headers": headers} if "headers" in live.columns else {})}
    put = f"INSERT INTO {live.sql} ({', '.join(values)}) SELECT {', '.join(values.values())} FROM taken {order}"
    if not delivery.list_sent and live.partitioned_by != "msg_id":
        return Enqueued(database.execute(f"WITH {', '.join(steps)} {put}", _parameters(parameters, delivery)))
    return _report(database, steps, put, parameters, delivery)


def release(database: Database, picked: Picked, delivery: Delivery) -> Enqueued:
    """The rows must be locked, so that the backup holds what the update finds."""
    table, changes = picked.table, delivery.changes
    values = [f"vt = least(vt, {VISIBLE_AT})", f"message = {changes.message(other_queue=False)}"]
    if "headers" in table.columns:
        values.append(f"headers = {changes.headers(archived=False)}")
    kept = f"kept AS ({keeping(table, table.sql)} WHERE {picked.condition})"
    update = f"UPDATE {table.sql} SET {', '.join(values)} WHERE {picked.condition}"
    parameters = {**picked.parameters, "queue": picked.queue.name, "earlier": "{}"}
    return _report(database, [] if delivery.backup_batch is None else [kept], update, parameters, delivery)


def edit_samples(database: Database, picked: Picked, changes: Changes, target: Queue) -> list[tuple[str, str]]:
    """The payloads before and after, for `--diff`."""
    changed = changes.message(other_queue=picked.queue.owner != target.number)
    rows = database.rows(
        f"""SELECT msg_id, left(message::text, {_LONGEST_SAMPLE}), left(({changed})::text, {_LONGEST_SAMPLE})
        FROM {picked.table.sql} WHERE {picked.condition} ORDER BY msg_id""",
        {**changes.parameters, **picked.parameters, "target": target.name},
    )
    return [(f"{picked.queue.name}/{nth}: {old}", f"{picked.queue.name}/{nth}: {new}") for nth, old, new in rows]


def _report(database: Database, steps: list[str], put: str, parameters: Params, delivery: Delivery) -> Enqueued:
    details = f"{JOB} AS job, {fingerprint('message')} AS fingerprint" if delivery.list_sent else "0 job, 0 fingerprint"
    lists = [f"json_agg({column}) FILTER (WHERE {delivery.list_sent})" for column in ("msg_id", "job", "fingerprint")]
    steps = [*steps, f"put AS ({put} RETURNING tableoid AS partition, msg_id, {details})"]
    messages, spilled, now, *listed = database.row(
        f"""WITH {", ".join(steps)}
        SELECT count(*), bool_or(partition = %(default)s::oid), now(), {", ".join(lists)} FROM put""",
        _parameters(parameters, delivery),
    )
    if spilled and not delivery.changes.in_place:  # Producers drew more ids than were left for them.
        raise NoCapacity(delivery.capacity, messages)
    stamp: datetime | None = None if delivery.changes.in_place else now
    sent = Sent(delivery.capacity.queue.name, now, stamp, *listed) if delivery.list_sent and messages else None
    return Enqueued(messages, sent)


def _parameters(own: Params, delivery: Delivery) -> dict[str, object]:
    return {
        **delivery.changes.parameters,
        **own,
        "target": delivery.capacity.queue.name,
        "default": delivery.capacity.queue.live.default_oid,
        "run_id": delivery.run_id,
        "batch": delivery.backup_batch,
    }
