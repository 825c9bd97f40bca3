"""The statement that moves a batch from an archive onto a queue, and all that it changes in a message."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._common.errors import RecoveryError
from .._postgres.connection import Database
from .addresses import Rows
from .jobs import JOB, RETRIES
from .partition_capacity import PartitionCapacity

_ORDER_AS_LISTED = "JOIN unnest(%(ids)s::bigint[]) WITH ORDINALITY listed (msg_id, nth) USING (msg_id) ORDER BY nth"


class Enqueued(NamedTuple):
    messages: int
    spilled: bool  # Whether one went to the default partition.
    jobs: list[list[Any]]  # `[queue, msg_id, message_id]` of each, on request.


def enqueue(
    database: Database, rows: Rows, capacity: PartitionCapacity, options: Mapping[str, Any], list_jobs: bool
) -> Enqueued:
    source, target = rows.queue, capacity.queue
    if "headers" in source.archive.columns and "headers" not in target.live.columns:
        raise RecoveryError(f"Queue {target.name!r} has no `headers` column, so headers would be lost. Upgrade PGMQ.")
    values = {"vt": "now() + make_interval(secs => %(delay)s)", "message": _message(options, source != target)}
    if "headers" in target.live.columns:
        values["headers"] = "CASE jsonb_typeof(headers) WHEN 'object' THEN headers - 'status' ELSE headers END"
    # Joining to the list of ids is slower, and only retries put them out of order.
    order = "ORDER BY msg_id" if rows.ids == sorted(rows.ids) else _ORDER_AS_LISTED
    taken = f"WITH taken AS ({rows.deletion} RETURNING msg_id, message, {source.archive.headers} AS headers)"
    put = f"INSERT INTO {target.live.sql} ({', '.join(values)}) SELECT {', '.join(values.values())} FROM taken {order}"
    parameters = {**rows.parameters, "delay": options["delay"], "target": target.name, "default": capacity.default_oid}
    if not list_jobs and target.live.partitioned_by != "msg_id":
        return Enqueued(database.execute(f"{taken} {put}", parameters), False, [])
    jobs = "json_agg(json_build_array(%(target)s::text, msg_id, job))" if list_jobs else "'[]'::json"
    messages, spilled, listed = database.row(
        f"""{taken}, put AS ({put} RETURNING tableoid AS partition, msg_id, {JOB if list_jobs else "NULL"} AS job)
        SELECT count(*), bool_or(partition = %(default)s::oid), {jobs} FROM put""",
        parameters,
    )
    return Enqueued(messages, bool(spilled), listed or [])


def _message(options: Mapping[str, Any], other_queue: bool) -> str:
    """Only fields that a Remoulade message already has are set. Any other payload stays exactly as it is."""
    changed, needed = "message", []
    if options["reset_retries"]:
        changed = f"CASE WHEN {RETRIES} <> '0' THEN jsonb_set(message, '{{options,retries}}', '0') ELSE message END"
        needed.append(f"{RETRIES} <> '0'")
    if options["refresh_timestamp"]:
        now = "to_jsonb((date_part('epoch', now()) * 1000)::bigint)"
        changed = f"jsonb_set({changed}, '{{message_timestamp}}', {now}, false)"
        needed.append("true")
    if other_queue:
        # A worker writes a message's status, and sends its retries, to the queue that this field names.
        changed = f"jsonb_set({changed}, '{{queue_name}}', to_jsonb(%(target)s::text), false)"
        needed.append("true")
    return (
        f"CASE WHEN ({' OR '.join(needed)}) AND {JOB} IS NOT NULL THEN {changed} ELSE message END"
        if needed
        else changed
    )
