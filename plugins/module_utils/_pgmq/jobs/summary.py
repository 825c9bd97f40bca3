"""The selected jobs of each queue as totals, groups, causes and a few samples, from one pass over their tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._common.text import MOST_GROUPS
from ..._postgres.connection import Database
from ..server.queues import Queue
from . import causes, timeline
from .exclusions import Exclusions
from .fields import Field, time_text
from .filters import UNKNOWN_OUTCOME
from .jobs import prepare_for_scan
from .remoulade import JOB
from .scope import QUEUE, Scope

_LONGEST_LABEL = 200


# `counted` is a job of `jobs`: selected, and with no row on a queue.
def _summary(timelines: bool) -> str:
    return f"""
    grouped AS (
        SELECT asked_by, labels, excluded,
            count(*) FILTER (WHERE selected) AS selected, count(*) FILTER (WHERE counted) AS jobs,
            count(*) FILTER (WHERE failed) AS failed,
            count(*) FILTER (WHERE counted AND without_status) AS without_status,
            count(*) FILTER (WHERE counted AND without_status AND NOT unknown) AS before_statuses,
            count(*) FILTER (WHERE unknown AND NOT on_queue) AS unknown,
            min(archived_at) FILTER (WHERE counted) AS oldest, max(archived_at) FILTER (WHERE counted) AS newest,
            min(archived_at) FILTER (WHERE failed) AS oldest_failed,
            min(archived_at) FILTER (WHERE unknown AND NOT on_queue) AS oldest_unknown
        FROM sorted GROUP BY 1, 2, 3
    ),
    errors AS MATERIALIZED (
        SELECT *, {causes.cause("error")} AS cause FROM (
            SELECT asked_by, {causes.gist("sorted.error")} AS error, count(*),
                min(archived_at) AS first, max(archived_at) AS last, max(ARRAY[msg_id, queue]) AS sample
                {", array_agg(archived_at) AS times" if timelines else ""}
            FROM sorted WHERE failed GROUP BY asked_by, sorted.error OFFSET 0) alike
    ) {timeline.TABLES if timelines else ""}
    SELECT number, totals, excluded, groups, causes, samples, {timeline.COLUMN if timelines else "NULL"}
    FROM unnest(%(numbers)s::int[]) number,
        LATERAL (SELECT to_json(totals) AS totals FROM (
            SELECT coalesce(sum(jobs), 0) AS jobs, coalesce(sum(selected - jobs), 0) AS on_queue,
                coalesce(sum(selected) FILTER (WHERE excluded IS NULL), 0) AS replayable,
                coalesce(sum(failed), 0) AS failed_jobs, coalesce(sum(without_status), 0) AS without_status,
                coalesce(sum(before_statuses), 0) AS before_statuses, coalesce(sum(unknown), 0) AS unknown_outcome,
                {time_text("min(oldest)")} AS oldest, {time_text("min(oldest_failed)")} AS oldest_failed,
                {time_text("min(oldest_unknown)")} AS oldest_unknown_outcome
            FROM grouped WHERE asked_by = number) totals) t,
        LATERAL (SELECT json_object_agg(excluded, count) AS excluded FROM (
            SELECT excluded, sum(selected) AS count FROM grouped
            WHERE asked_by = number AND excluded IS NOT NULL AND selected > 0 GROUP BY 1) reasons) e,
        LATERAL (SELECT json_agg(largest) AS groups FROM (
            SELECT labels, sum(jobs) AS count,
                {time_text("min(oldest)")} AS oldest, {time_text("max(newest)")} AS newest
            FROM grouped WHERE asked_by = number AND jobs > 0
            GROUP BY labels ORDER BY 2 DESC, labels LIMIT {MOST_GROUPS}) largest) g,
        LATERAL (SELECT json_agg(largest) AS causes FROM (
            SELECT cause, sum(count) AS count,
                {time_text("min(first)")} AS first, {time_text("max(last)")} AS last,
                (SELECT json_build_array(latest -> 0, latest -> 1, {causes.headline("(latest ->> 2)")})
                    FROM (SELECT (array_agg(json_build_array(sample[2], sample[1], error)
                        ORDER BY last DESC, sample DESC))[1] AS latest) one) AS sample
            FROM errors WHERE asked_by = number GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {MOST_GROUPS}) largest) c,
        LATERAL (SELECT json_agg(latest) AS samples FROM (
            SELECT queue, msg_id, archived_at, attempts FROM sorted WHERE asked_by = number AND counted
            ORDER BY failed IS TRUE DESC, archived_at DESC, msg_id DESC LIMIT %(samples)s) latest) s"""


def summarise_jobs(database: Database, scope: Scope, params: Mapping[str, Any]) -> dict[Queue, dict[str, Any]]:
    """A job counts for the queue of its latest attempt, or, if that was not asked for, for the one that was.

    The survey adds `timelines` to the module's `params`: "error" or "group", for what it prefers to go by.
    """
    if not scope.queues:
        return {}
    fields = [Field.parse(text, "group_by") for text in params["group_by"]]
    error, exclusions = Field.of_error(params["error_path"]), Exclusions.of(params)
    live, selected = scope.source == QUEUE, "true"
    if UNKNOWN_OUTCOME not in scope.filters.get("status", [UNKNOWN_OUTCOME]):
        # They are counted whatever `status` says, or the usual filter would hide them.
        scope = replace(scope, filters={**scope.filters, "status": [*scope.filters["status"], UNKNOWN_OUTCOME]})
        selected = f"(NOT unknown AND status IS DISTINCT FROM '{UNKNOWN_OUTCOME}')"

    def columns(queue: Queue) -> dict[str, str]:
        table = scope.table(queue)
        labels = [f"left({field.sql(table, f'path_{n}')}, {_LONGEST_LABEL})" for n, field in enumerate(fields)]
        return {
            "labels": f"ARRAY[{', '.join(labels)}]::text[]",
            "remoulade": "false" if live else f"{JOB} IS NOT NULL",
            "unknown": scope.unknown_outcome(table),
            "error": error.sql(table, "cause_path"),
        }

    statement = f"""{exclusions.sql(database, scope, columns)},
        sorted AS MATERIALIZED (
            SELECT asked_by, queue, msg_id, archived_at, attempts, labels, excluded, on_queue, unknown, error,
                remoulade AND status IS NULL AS without_status, {selected} AS selected,
                {selected} AND NOT on_queue AS counted,
                {selected} AND NOT on_queue AND ({live} OR status = 'Failure') AS failed
            FROM judged
        ), {_summary("timelines" in params)}"""
    parameters = {
        **scope.parameters,
        **exclusions.parameters,
        **causes.PARAMETERS,
        **{f"path_{n}": field.keys for n, field in enumerate(fields)},
        "cause_path": error.keys,
        "numbers": [queue.number for queue in scope.queues],
        "samples": params["samples"],
        "timelines": params.get("timelines"),
    }

    def timelines(found: list[dict[str, Any]] | None) -> dict[str, list[timeline.Series]]:
        return {
            "timelines": [timeline.read_series(database, scope, one, error, params["payloads"]) for one in found or []]
        }

    prepare_for_scan(database)
    queues = scope.by_number
    return {
        queues[number]: {
            **totals,
            "excluded": excluded or {},
            "groups": [
                {"key": dict(zip(params["group_by"], group.pop("labels"))), **group}
                for group in (groups if fields else None) or []
            ],
            "causes": [{**each, "sample": _error_sample(queues, *each["sample"])} for each in by_cause or []],
            "samples": [_sample(database, scope, each, params["payloads"]) for each in samples or []],
            **(timelines(series) if "timelines" in params else {}),
        }
        for number, totals, excluded, groups, by_cause, samples, series in database.rows(statement, parameters)
    }


def _error_sample(queues: Mapping[int, Queue], number: int, msg_id: int, error: str | None) -> dict[str, Any]:
    return {"queue": queues[number].name, "msg_id": msg_id, "error": error}


def _sample(database: Database, scope: Scope, job: Mapping[str, Any], payloads: bool) -> dict[str, Any]:
    queue = scope.by_number[job["queue"]]
    table, live = scope.table(queue), scope.source == QUEUE
    sample: dict[str, Any] = database.value(
        f"""SELECT to_json(sample) FROM (
            SELECT msg_id, read_ct, {time_text("enqueued_at")} AS enqueued_at,
                {"NULL" if live else time_text("archived_at")} AS archived_at,
                left(message ->> 'message_id', {_LONGEST_LABEL}) AS message_id,
                left(message ->> 'actor_name', {_LONGEST_LABEL}) AS actor_name,
                left({table.headers} ->> 'status', {_LONGEST_LABEL}) AS status
                {f", message, {table.headers} AS headers" if payloads else ""}
            FROM {table.sql}
            WHERE msg_id = %(msg_id)s AND {"enqueued_at" if live else "archived_at"} = %(archived_at)s::timestamptz
        ) sample""",
        job,
    )
    return {"queue": queue.name, "attempts": job["attempts"], **sample}
