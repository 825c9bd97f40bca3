"""When the jobs of each cause failed, for the playbooks' report. It is part of the one pass of `summary`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from ..._common.text import MOST_GROUPS
from ..._common.timeline import MOST_STEPS, STEPS, Timeline
from ..._postgres.connection import Database
from .fields import Field, time_text
from .scope import QUEUE, Scope

_LONGEST_PAYLOAD = 2000

# It reads `sorted` and `errors`. A queue goes by error if the caller prefers that and any of its jobs has one.
TABLES = """,
    by_error AS (SELECT DISTINCT asked_by FROM errors WHERE cause IS NOT NULL AND %(timelines)s = 'error'),
    stamped AS (
        SELECT asked_by, 'error' AS basis, ARRAY[cause] AS key, unnest(times) AS at, sample
        FROM errors WHERE asked_by IN (TABLE by_error)
        UNION ALL SELECT asked_by, 'group', labels, archived_at, ARRAY[msg_id, queue]
        FROM sorted WHERE counted AND asked_by NOT IN (TABLE by_error)
        UNION ALL SELECT asked_by, 'unknown', ARRAY[]::text[], archived_at, ARRAY[msg_id, queue]
        FROM sorted WHERE unknown AND NOT on_queue
    ),
    by_minute AS (
        SELECT asked_by, basis, key, floor(date_part('epoch', at) / 60)::bigint * 60 AS minute,
            count(*), min(at) AS first, max(at) AS last, max(sample) AS sample
        FROM stamped WHERE at >= 'epoch' AND at < '8000-01-01' GROUP BY 1, 2, 3, 4
    ),
    series AS MATERIALIZED (
        SELECT asked_by, basis, key, array_agg(minute) AS minutes, array_agg(count) AS counts,
            min(first) AS first, max(last) AS last, max(sample) AS sample,
            row_number() OVER (PARTITION BY asked_by, basis ORDER BY sum(count) DESC, key) AS place
        FROM by_minute GROUP BY 1, 2, 3
    )"""
# For the queue `number`.
COLUMN = f"""(
    SELECT json_agg(json_build_object('basis', basis, 'key', key, 'sample', sample, 'timeline', json_build_object(
        'first', {time_text("first")}, 'last', {time_text("last")}, 'step', step, 'counts', (
            SELECT json_agg(json_build_array(start, count) ORDER BY start) FROM (
                SELECT minute / step * step AS start, sum(count) AS count
                FROM unnest(minutes, counts) each_minute (minute, count) GROUP BY 1) steps))) ORDER BY place)
    FROM series, LATERAL (
        SELECT step FROM unnest(ARRAY{list(STEPS)}::bigint[]) WITH ORDINALITY ladder (step, rung)
        WHERE (SELECT count(DISTINCT minute / step) FROM unnest(minutes) minute) <= {MOST_STEPS}
        ORDER BY rung LIMIT 1) shortest
    WHERE asked_by = number AND place <= {MOST_GROUPS})"""


class Series(NamedTuple):
    basis: Literal["error", "group", "unknown"]
    key: list[str | None]  # The cause, the values of `group_by`, or nothing.
    timeline: Timeline
    error: str | None  # These two are of one of its jobs, and only with `payloads`.
    payload: str | None


def read_series(database: Database, scope: Scope, found: Mapping[str, Any], field: Field, payloads: bool) -> Series:
    """From an element of COLUMN. `field` is where a job has its error."""
    error = payload = None
    if payloads:
        msg_id, number = found["sample"]
        table = scope.table(scope.by_number[number])
        time = "enqueued_at" if scope.source == QUEUE else "archived_at"
        error, payload = database.row(
            f"""SELECT right({field.sql(table, "keys")}, {_LONGEST_PAYLOAD}), left(message::text, {_LONGEST_PAYLOAD})
            FROM {table.sql} WHERE msg_id = %(msg_id)s AND {time} >= %(first)s::timestamptz LIMIT 1""",
            {"keys": field.keys, "msg_id": msg_id, "first": found["timeline"]["first"]},
        )
    return Series(found["basis"], found["key"], found["timeline"], error, payload)
