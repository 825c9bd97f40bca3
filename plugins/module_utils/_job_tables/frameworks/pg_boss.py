"""pg-boss 10 to 12."""

from __future__ import annotations

from .layout import Alike, Archive, Dependants, Layout, Schema, TableFramework, UnknownVersion, require_columns

_OLDEST, _LAST_WITH_PLAIN_RETRY, _NEWEST = 21, 26, 48  # Versions of its schema.
_COLUMNS = "id name data state retry_limit start_after singleton_key completed_on keep_until output dead_letter policy"
_RENEWAL = """completed_on = NULL, start_after = greatest(j.start_after, now()),
    keep_until = greatest(j.start_after, now()) + date_part('epoch', j.keep_until - j.start_after) * interval '1s'"""
_HAS_NO_COPY = "coalesce(j.dead_letter, j.name) = j.name"
# Deleting a queue deletes its jobs, but not those in the archive. An application can use an id again.
_MATTERS = """(j.state = 'failed' OR j.state = 'completed' AND j.policy IN ('short', 'stately'))
    AND j.name IN (SELECT name FROM queue) AND NOT EXISTS (SELECT FROM job n WHERE (n.name, n.id) = (j.name, j.id))"""


def _layout(schema: Schema) -> Layout:
    require_columns(schema, "job", _COLUMNS, "pg-boss 10")
    require_columns(schema, "version", "version", "pg-boss")
    version = schema.ask("SELECT max(version) FROM version")
    if not isinstance(version, int) or not _OLDEST <= version <= _NEWEST:
        raise UnknownVersion(f"has schema version {version}, and this release knows {_OLDEST} to {_NEWEST}")
    columns = schema.tables["job"]
    limit = "j.expire_in" if "expire_in" in columns else "j.expire_seconds * interval '1s'"
    silent = " OR j.heartbeat_on + j.heartbeat_seconds * interval '1s' < now()" if "heartbeat_on" in columns else ""
    layout = Layout(
        queue="j.name",
        name="j.name",
        payload="data",
        details="jsonb_build_object('singleton_key', j.singleton_key, 'retry_count', j.retry_count)",
        error="""coalesce(j.output ->> 'message', j.output #>> '{value,message}', j.output ->> 'value',
            j.output #>> '{}')""",
        failed_at="j.completed_on",
        dead="j.state = 'failed'",
        waiting="j.state < 'active'",
        running="j.state = 'active'",
        succeeded="j.state = 'completed'",
        due_at="CASE WHEN j.blocked THEN 'infinity' ELSE j.start_after END"
        if "blocked" in columns
        else "j.start_after",
        started_lately="j.started_on > %(since)s",
        orphaned=f"j.started_on + {limit} < now(){silent}",
        retrying="j.started_on > replayed_at",
        rescue="A running pg-boss with `supervise` retries or fails such jobs.",
        retry="state = 'retry', retry_limit = j.retry_limit + 1",
        order="j.created_on",
        ids_are_per_queue=True,
        known_queues="SELECT name FROM queue",
        own_queues=("__pgboss__",),
        # Under its other policies, jobs with one key are different work that waits in line.
        unique_key="""CASE WHEN j.policy IN ('short', 'stately', 'exclusive')
            THEN ARRAY[j.name, coalesce(j.singleton_key, '')] END""",
    )
    if "deletion_seconds" in columns:
        removed_at = "j.completed_on + nullif(j.deletion_seconds, 0) * interval '1s'"
        layout = layout._replace(deleted_at=removed_at)
    else:
        require_columns(schema, "archive", _COLUMNS, "pg-boss 10")
        removed_at = "j.completed_on + interval '12 hours'"
        layout = layout._replace(
            deleted_at=f"{removed_at} + interval '7 days'",
            retention="When pg-boss archives and deletes failed jobs cannot be read from here. expires_at assumes the "
            "defaults: 12 hours, and then 7 days in the archive.",
            archive=Archive("archive", _MATTERS),
        )
    if version > _LAST_WITH_PLAIN_RETRY:
        layout = layout._replace(retry=f"{layout.retry}, {_RENEWAL}")
    else:
        layout = layout._replace(expires_at=f"least(j.keep_until, {removed_at})", renewal=_RENEWAL)
    return _with_dead_letters(layout, "source_id" in columns, "source_root_id" in columns)


def _with_dead_letters(layout: Layout, names_source: bool, names_root: bool) -> Layout:
    """A failure in a queue with a dead-letter queue exists twice: as its own row, and as a new job there."""
    if names_source:
        of_copy, of_job = "d.name, d.source_name, d.source_id", "j.dead_letter, j.name, j.id"
    else:  # Both were written in one transaction.
        of_copy = "d.name, d.created_on, coalesce(d.data, 'null')"
        of_job = "j.dead_letter, j.completed_on, coalesce(j.data, 'null')"
    # Jobs with equal data can fail together. If one of their copies is gone, any of them may have run.
    failures = " UNION ALL ".join(
        f"SELECT {of_job}, -1 FROM {table} j WHERE j.state = 'failed' AND NOT {_HAS_NO_COPY}"
        for table in (("job", layout.archive.table) if layout.archive else ("job",))
    )
    joins = f"""LEFT JOIN (
            SELECT a, b, c FROM (
                SELECT {of_copy}, 1 FROM job d WHERE d.state = 'created' UNION ALL {failures}
            ) stored (a, b, c, spare) GROUP BY a, b, c HAVING sum(spare) >= 0
        ) copied ON (copied.a, copied.b, copied.c) = ({of_job})"""
    redriven = """EXISTS (SELECT FROM job d WHERE d.source_root_id = coalesce(j.source_root_id, j.id)
        AND d.source_id IS NULL AND d.created_on > j.created_on)"""
    return layout._replace(
        is_plain=_HAS_NO_COPY,
        obstacle=f"""CASE WHEN {_HAS_NO_COPY} THEN NULL WHEN {redriven if names_root else "false"} THEN 'redriven'
            WHEN copied.a IS NULL AND NOT %(include_superseded)s THEN 'dead_letter_taken' END""",
        obstacle_joins=joins,
        dependants=Dependants(
            "job",
            f"d.state = 'created' AND ({of_copy}) = ({of_job})",
            True,
            None if names_source else Alike("d.state = 'created'", of_copy, of_job),
        ),
    )


_MARKS = (("job", "singleton_on"), ("job", "singletonon"))
PG_BOSS = TableFramework("pg-boss", _MARKS, _layout, other_tables=("version", "archive"))
