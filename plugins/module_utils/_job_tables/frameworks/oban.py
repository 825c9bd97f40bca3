"""Oban, for Elixir and for Python."""

from __future__ import annotations

from .layout import Layout, Schema, TableFramework, UnknownVersion, require_columns

_VERSIONS = [str(number) for number in range(9, 15)]  # Elixir's migrations note theirs in the table's comment.
_COLUMNS = "id state queue worker args meta tags errors attempt max_attempts attempted_by discarded_at cancelled_at"
_NOW = "timezone('UTC', now())"
_LIVE_PRODUCERS = f"FROM oban_producers p WHERE p.updated_at > {_NOW} - interval '1 minute'"
_RETRY = f"""state = 'available', max_attempts = greatest(j.max_attempts, j.attempt + 1), scheduled_at = {_NOW},
    completed_at = NULL, cancelled_at = NULL, discarded_at = NULL"""


def _layout(schema: Schema) -> Layout:
    require_columns(schema, "oban_jobs", _COLUMNS, "Oban")
    is_python = schema.tables["oban_jobs"]["errors"].type == "jsonb"
    version = schema.ask("SELECT obj_description('oban_jobs'::regclass, 'pg_class')")
    known = [*["1"] * is_python, *_VERSIONS]  # Python's has 1, or none.
    if version is not None and version not in known:
        raise UnknownVersion(f"has version {str(version)[:40]!r}, and this release knows {', '.join(known)}")
    layout = Layout(
        queue="j.queue",
        name="j.worker",
        payload="args",
        details="coalesce(j.meta, '{}') || jsonb_build_object('tags', j.tags, 'attempt', j.attempt)",
        # Elixir's errors end with a stack trace, which would tell equal causes apart.
        error=r"split_part(to_jsonb(j.errors) -> -1 ->> 'error', E'\n    (', 1)",
        failed_at="timezone('UTC', j.discarded_at)",
        dead="j.state = 'discarded'",
        waiting="j.state NOT IN ('executing', 'completed', 'cancelled', 'discarded')",
        running="j.state = 'executing'",
        succeeded="j.state = 'completed'",
        due_at="CASE WHEN j.state::text = 'suspended' THEN 'infinity' ELSE timezone('UTC', j.scheduled_at) END",
        started_lately="timezone('UTC', j.attempted_at) > %(since)s",
        orphaned=f"j.attempted_at < {_NOW} - interval '1 hour'",
        retrying="j.state = 'retryable'",
        rescue="Oban's Lifeline puts such jobs back, if it is enabled and a node runs.",
        retry=_RETRY + (", meta = jsonb_set(j.meta, '{uniq_bmp}', '[]')" if is_python else ""),
        has_workers_clock=not is_python,
        deleted_at="timezone('UTC', j.discarded_at) + interval '1 day'",
        retention=(
            "Oban's pruner deletes failed jobs after its max_age, which cannot be read from here. expires_at assumes "
            "a day, "
            + ("the default." if is_python else "which its installer sets. A Pruner without max_age waits 60 seconds.")
        ),
        unique_key="j.meta ->> 'uniq_key'",
    )
    if "oban_producers" not in schema.tables:
        return layout
    return layout._replace(
        orphaned=f"""j.attempted_at < {_NOW} - interval '5 minutes'
            AND NOT EXISTS (SELECT {_LIVE_PRODUCERS} AND p.uuid::text = ANY(j.attempted_by))""",
        workers=f"(SELECT count(*) {_LIVE_PRODUCERS} AND p.queue = q.name)",
    )


OBAN = TableFramework("oban", (("oban_jobs", "worker"),), _layout, other_tables=("oban_producers",))
