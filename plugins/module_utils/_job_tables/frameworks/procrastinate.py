"""Procrastinate 3.4 and later releases of 3. It stores no errors, and keeps its times as events."""

from __future__ import annotations

from .layout import Dependants, Layout, Schema, TableFramework, UnknownVersion, require_columns

_COLUMNS = "id queue_name task_name lock queueing_lock args status scheduled_at attempts abort_requested worker_id"
_RETRY_FUNCTION, _NEXT_RETRY_FUNCTION = "procrastinate_retry_job_v2", "procrastinate_retry_job_v3"
_LIVE_WORKERS = "FROM procrastinate_workers w WHERE w.last_heartbeat > now() - interval '1 minute'"


def _last(event: str) -> str:
    return f"(SELECT max(e.at) FROM procrastinate_events e WHERE e.job_id = j.id AND e.type = '{event}')"


def _layout(schema: Schema) -> Layout:
    require_columns(schema, "procrastinate_jobs", _COLUMNS, "Procrastinate 3.4")
    if schema.functions != {_RETRY_FUNCTION}:  # It records no version, but numbers its functions.
        raise UnknownVersion(f"is not retried by {_RETRY_FUNCTION}, as in Procrastinate 3.4 to 3.10")
    return Layout(
        queue="j.queue_name::text",
        name="j.task_name",
        payload="args",
        details="jsonb_build_object('lock', j.lock, 'queueing_lock', j.queueing_lock, 'attempts', j.attempts)",
        error="NULL",
        failed_at=_last("failed"),
        dead="j.status = 'failed'",
        waiting="j.status = 'todo'",
        running="j.status IN ('doing', 'aborting')",
        succeeded="j.status = 'succeeded'",
        due_at=f"coalesce(j.scheduled_at, {_last('deferred')}, '-infinity')",
        started_lately="j.id IN (SELECT job_id FROM procrastinate_events WHERE type = 'started' AND at > %(since)s)",
        orphaned=f"NOT EXISTS (SELECT {_LIVE_WORKERS} AND w.id = j.worker_id)",
        retrying=f"{_last('deferred_for_retry')} > replayed_at",
        rescue="A worker that is shutting down looks the same until its jobs end, so first see that it is gone. "
        "Procrastinate leaves such jobs until the application retries what get_stalled_jobs() returns.",
        retry="status = 'todo', attempts = j.attempts + 1, scheduled_at = now()",
        workers=f"(SELECT 0 WHERE NOT EXISTS (SELECT {_LIVE_WORKERS}))",  # Which queues one serves is not stored.
        when_gone="consumed",  # A worker with delete_jobs deletes what has succeeded, and perhaps what has failed.
        unique_key="j.queueing_lock",
        obstacle="CASE WHEN j.abort_requested THEN 'aborted' END",
        is_plain="NOT j.abort_requested",
        dependants=Dependants("procrastinate_events", "d.job_id = j.id"),
        restored={"worker_id": "(SELECT id FROM procrastinate_workers WHERE id = (b.content ->> 'worker_id')::bigint)"},
        also_inserts=("procrastinate_events",),
    )


PROCRASTINATE = TableFramework(
    "procrastinate",
    (("procrastinate_jobs", "task_name"),),
    _layout,
    other_tables=("procrastinate_events",),
    functions=(_RETRY_FUNCTION, _NEXT_RETRY_FUNCTION),
)
