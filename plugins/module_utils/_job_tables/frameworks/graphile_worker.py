"""Graphile Worker 0.16 to 0.18. Workers choose jobs by their task, so each task counts as a queue."""

from __future__ import annotations

from .layout import Layout, Schema, TableFramework, UnknownVersion, require_columns

_OLDEST, _NEWEST = 18, 20  # Its migrations.
_COLUMNS = "id job_queue_id task_id payload run_at attempts max_attempts last_error updated_at key locked_at revision"
_TASK = "((SELECT jsonb_object_agg(id, identifier) FROM _private_tasks) ->> j.task_id::text)"  # Read once for all rows.
_QUEUE = "(SELECT n.queue_name FROM _private_job_queues n WHERE n.id = j.job_queue_id)"
# A failure leaves no time but that of the next attempt, for which it adds this delay.
_LAST_FAILURE = "j.run_at - exp(least(j.attempts, 10)) * interval '1 second'"
_FAILED_BY_ITSELF = f"{_LAST_FAILURE} BETWEEN j.updated_at AND now()"
# A new job takes the key of one that is dead or running, and so does remove_job. All that shows of it is a new
# updated_at. So a replay, unlike reschedule_jobs, leaves that column as it is: no worker reads it.
_IS_STILL_WANTED = "(j.key IS NOT NULL OR j.updated_at = j.created_at)"
# A success leaves no row. But workers go by run_at, so they have not skipped a task whose jobs come later.
_HAS_ITS_TURN_STILL = """j.task_id IN (SELECT task_id FROM _private_jobs WHERE attempts < max_attempts GROUP BY task_id
    HAVING min(run_at) >= (SELECT min(run_at) FROM _private_jobs WHERE locked_at > %(since)s))"""


def _layout(schema: Schema) -> Layout:
    require_columns(schema, "_private_jobs", _COLUMNS, "Graphile Worker 0.16")
    version = schema.ask("SELECT max(id) FROM migrations")
    if not isinstance(version, int) or not _OLDEST <= version <= _NEWEST:
        raise UnknownVersion(f"has migration {version}, and this release knows {_OLDEST} to {_NEWEST}")
    return Layout(
        queue=f"coalesce({_TASK}, 'task ' || j.task_id)",
        name=_TASK,
        payload="payload",
        details=f"jsonb_build_object('key', j.key, 'queue_name', {_QUEUE}, 'attempts', j.attempts, 'flags', j.flags)",
        error="j.last_error",
        failed_at=f"CASE WHEN {_FAILED_BY_ITSELF} THEN {_LAST_FAILURE} ELSE j.updated_at END",
        dead="j.attempts >= j.max_attempts AND j.locked_at IS NULL",  # An attempt is counted when it starts.
        waiting="j.attempts < j.max_attempts AND j.locked_at IS NULL",
        running="j.locked_at IS NOT NULL",
        succeeded="false",
        due_at="j.run_at",
        started_lately=f"(j.locked_at > %(since)s OR {_HAS_ITS_TURN_STILL})",
        orphaned="j.locked_at < now() - interval '4 hours'",
        retrying="j.attempts > 0",
        rescue="A running worker unlocks such jobs, and so does the SQL function force_unlock_workers.",
        retry="attempts = 0, run_at = now()",
        known_queues="SELECT identifier FROM _private_tasks",
        when_gone="succeeded",
        is_plain=_IS_STILL_WANTED,
        obstacle=f"CASE WHEN NOT ({_IS_STILL_WANTED} OR %(include_superseded)s) THEN 'superseded' END",
        # Its clean-up deletes the tasks and queues that no job has.
        references=f"jsonb_build_object('task', {_TASK}, 'queue', {_QUEUE})",
        before_restore=(
            """INSERT INTO _private_tasks (identifier) SELECT b.refers ->> 'task' FROM batch b
            WHERE b.refers ->> 'task' IS NOT NULL EXCEPT SELECT identifier FROM _private_tasks
            ON CONFLICT DO NOTHING""",
            """INSERT INTO _private_job_queues (queue_name) SELECT b.refers ->> 'queue' FROM batch b
            WHERE b.refers ->> 'queue' IS NOT NULL EXCEPT SELECT queue_name FROM _private_job_queues
            ON CONFLICT DO NOTHING""",
        ),
        restored={
            "task_id": """coalesce((SELECT id FROM _private_tasks WHERE identifier = b.refers ->> 'task'),
                (b.content ->> 'task_id')::int)""",
            "job_queue_id": "(SELECT id FROM _private_job_queues WHERE queue_name = b.refers ->> 'queue')",
        },
    )


# Before 0.16 its table was `jobs`, as many an application's own is.
_MARKS = (
    ("_private_jobs", "task_id"),
    ("jobs", "run_at max_attempts locked_by task_id is_available"),
    ("jobs", "run_at max_attempts locked_by task_identifier queue_name"),
)
GRAPHILE_WORKER = TableFramework("graphile-worker", _MARKS, _layout)
