"""The archived jobs of each queue as totals, groups and a few samples, from one pass over the archives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._common.errors import RecoveryError
from .._common.text import MOST_GROUPS
from .._postgres.connection import Database
from .jobs import jobs_sql, prepare_for_scan
from .queues import Queue
from .scope import Scope

_LONGEST_LABEL = 200
_FAILED = "status = 'Failure' AND NOT on_queue"


def summarise_jobs(database: Database, scope: Scope, params: Mapping[str, Any]) -> dict[Queue, dict[str, Any]]:
    """A job counts for the queue of its latest attempt, or, if that was not asked for, for the one that was."""
    if not scope.queues:
        return {}
    paths = [_path(field) for field in params["group_by"]]

    def columns(queue: Queue) -> dict[str, str]:
        sources = {"message": "message", "headers": queue.archive.headers}
        labels = {
            f"label_{n}": f"left({sources[path[0]]} #>> %(path_{n})s::text[], {_LONGEST_LABEL})"
            for n, path in enumerate(paths)
        }
        return {**labels, "remoulade": "message ->> 'actor_name' IS NOT NULL AND message ->> 'message_id' IS NOT NULL"}

    labels = [f"label_{n}" for n in range(len(paths))]
    statement = f"""{jobs_sql(scope, columns)},
        grouped AS (
            SELECT asked_by, ARRAY[{", ".join(labels)}]::text[] AS labels,
                count(*) FILTER (WHERE NOT on_queue) AS jobs, count(*) FILTER (WHERE on_queue) AS on_queue,
                count(*) FILTER (WHERE {_FAILED}) AS failed,
                count(*) FILTER (WHERE remoulade AND status IS NULL AND NOT on_queue) AS without_status,
                min(archived_at) FILTER (WHERE NOT on_queue) AS oldest,
                max(archived_at) FILTER (WHERE NOT on_queue) AS newest,
                min(archived_at) FILTER (WHERE {_FAILED}) AS oldest_failed
            FROM job GROUP BY {", ".join(["asked_by", *labels])}
        )
        SELECT number, totals, groups, samples FROM unnest(%(numbers)s::int[]) number,
            LATERAL (SELECT to_json(totals) AS totals FROM (
                SELECT coalesce(sum(jobs), 0) AS jobs, coalesce(sum(on_queue), 0) AS on_queue,
                    coalesce(sum(failed), 0) AS failed_jobs, coalesce(sum(without_status), 0) AS without_status,
                    {_text("min(oldest)")} AS oldest, {_text("min(oldest_failed)")} AS oldest_failed
                FROM grouped WHERE asked_by = number) totals) t,
            LATERAL (SELECT json_agg(largest) AS groups FROM (
                SELECT labels, jobs AS count, {_text("oldest")} AS oldest, {_text("newest")} AS newest
                FROM grouped WHERE asked_by = number AND jobs > 0
                ORDER BY jobs DESC, labels LIMIT {MOST_GROUPS}) largest) g,
            LATERAL (SELECT json_agg(latest) AS samples FROM (
                SELECT queue, msg_id, archived_at, attempts FROM job WHERE asked_by = number AND NOT on_queue
                ORDER BY ({_FAILED}) IS TRUE DESC, archived_at DESC, msg_id DESC LIMIT %(samples)s) latest) s"""
    parameters = {
        **scope.parameters,
        **{f"path_{n}": path[1:] for n, path in enumerate(paths)},
        "numbers": [queue.number for queue in scope.queues],
        "samples": params["samples"],
    }
    prepare_for_scan(database)
    queues = {queue.number: queue for queue in scope.related}
    return {
        queues[number]: {
            **totals,
            "groups": [
                {"key": dict(zip(params["group_by"], group.pop("labels"))), **group}
                for group in (groups if paths else None) or []
            ],
            "samples": [_sample(database, queues[each["queue"]], each, params["payloads"]) for each in samples or []],
        }
        for number, totals, groups, samples in database.rows(statement, parameters)
    }


def _path(field: str) -> list[str]:
    """The column that a `group_by` field is in, then the keys that lead to it."""
    keys = ["headers", "status"] if field == "status" else field.split(".")
    if not all(keys):
        raise RecoveryError(
            f"group_by: {field!r} is not a field. Give one such as status, actor_name or kwargs.tenant."
        )
    return keys if len(keys) > 1 and keys[0] in ("message", "headers") else ["message", *keys]


def _sample(database: Database, queue: Queue, job: Mapping[str, Any], payloads: bool) -> dict[str, Any]:
    headers = queue.archive.headers
    sample: dict[str, Any] = database.value(
        f"""SELECT to_json(sample) FROM (
            SELECT msg_id, read_ct, {_text("enqueued_at")} AS enqueued_at, {_text("archived_at")} AS archived_at,
                left(message ->> 'message_id', {_LONGEST_LABEL}) AS message_id,
                left(message ->> 'actor_name', {_LONGEST_LABEL}) AS actor_name,
                left({headers} ->> 'status', {_LONGEST_LABEL}) AS status
                {f", message, {headers} AS headers" if payloads else ""}
            FROM {queue.archive.sql} WHERE msg_id = %(msg_id)s AND archived_at = %(archived_at)s::timestamptz
        ) sample""",
        job,
    )
    return {"queue": queue.name, "attempts": job["attempts"], **sample}


def _text(time: str) -> str:
    """SQL that writes a time as `format_time` does."""
    return f"""to_char({time} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')"""
