"""The selected jobs of each queue as totals, groups, causes and samples, from one pass over their tables."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import TypedDict

from ..._common.text import MOST_GROUPS
from ..._postgres.connection import Database
from ..._queues.census import SurveyRequest
from ..jobs import causes
from ..jobs.exclusions import Exclusions
from ..jobs.fields import time_text
from ..jobs.filters import FAILURE, UNKNOWN_OUTCOME
from ..jobs.jobs import prepare_for_scan
from ..jobs.labels import NO_STATUS, Labels, label
from ..jobs.remoulade import IS_JOB
from ..jobs.scope import Scope
from ..options import QUEUE, PgmqInfo
from ..server.queues import Queue

DEFAULT_GROUPS = ("actor_name", "status")


class Place(TypedDict):
    """The latest attempt of a job."""

    queue: int
    msg_id: int
    attempts: int
    label: str


class Cause(TypedDict):
    label: str
    cause: str | None
    count: int
    replayable: int  # By the cause's id.
    first: str
    last: str
    sample: Place
    error: str | None
    minutes: list[tuple[int, int]] | None  # For a survey: the start of each, with its count.


class Group(TypedDict):
    values: list[str | None]
    count: int
    oldest: str
    newest: str


@dataclass
class Findings:
    counts: Counter[str] = field(default_factory=Counter)  # By the names in `_COUNTS`.
    oldest: dict[str, str] = field(default_factory=dict)  # Likewise, for those that have a job.
    excluded: Counter[str] = field(default_factory=Counter)
    causes: list[Cause] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    samples: list[Place] = field(default_factory=list)

    def add(self, other: Findings) -> None:
        self.counts.update(other.counts)
        self.excluded.update(other.excluded)
        self.oldest.update({name: min(time, self.oldest.get(name, time)) for name, time in other.oldest.items()})
        self.causes += other.causes
        self.groups += other.groups
        self.samples += other.samples


# `counted` is selected, and has no row on a queue. `stuck` is what a survey counts.
_COUNTS = {
    "jobs": "counted",
    "on_queue": "selected AND on_queue",
    "replayable": "selected AND excluded IS NULL",
    "failed_jobs": "failed",
    "stuck": "stuck",
    "not_asked_for": "stuck AND NOT selected",
    "without_status": "counted AND without_status",
    "before_statuses": "counted AND without_status AND NOT unknown",
    "unknown_outcome": "unknown AND NOT on_queue",
}
_FLAGS = "selected, counted, failed, stuck, unknown, on_queue, without_status, excluded"


def _statement(survey: bool) -> str:
    """Rows of a queue's number, a field of `Findings`, and JSON for it."""
    counts = ", ".join(f"'{name}', coalesce(sum(count) FILTER (WHERE {test}), 0)" for name, test in _COUNTS.items())
    oldest = ", ".join(f"'{name}', {time_text(f'min(oldest) FILTER (WHERE {test})')}" for name, test in _COUNTS.items())
    minutes = """array_agg(floor(date_part('epoch', archived_at) / 60)::bigint * 60)
        FILTER (WHERE archived_at >= 'epoch' AND archived_at < '8000-01-01')"""
    place = "json_build_object('queue', queue, 'msg_id', msg_id, 'attempts', attempts, 'label', {})"
    items = f"""SELECT asked_by, 'samples', {place.format(label(causes.cause(causes.gist("error")), "plain"))}
        FROM (SELECT * FROM sorted WHERE stuck ORDER BY archived_at DESC, msg_id DESC LIMIT %(samples)s) latest"""
    samples = f"""SELECT asked_by, 'samples', {place.format("''")} FROM (SELECT DISTINCT asked_by FROM grouped) queues,
        LATERAL (SELECT queue, msg_id, attempts FROM sorted WHERE asked_by = queues.asked_by AND counted
            ORDER BY failed DESC, archived_at DESC, msg_id DESC LIMIT %(samples)s) latest"""
    return f"""
    grouped AS (
        SELECT asked_by, fields, {_FLAGS}, count(*), min(archived_at) AS oldest, max(archived_at) AS newest
        FROM sorted GROUP BY asked_by, fields, {_FLAGS}
    ),
    errors AS MATERIALIZED (
        SELECT *, {label("cause", "plain")} AS label FROM (
            SELECT *, {causes.cause("error")} AS cause FROM (
                SELECT asked_by, {causes.gist("sorted.error")} AS error, plain, count(*),
                    count(*) FILTER (WHERE excluded IS NULL OR excluded = %(lifted)s::text) AS replayable,
                    min(archived_at) AS first, max(archived_at) AS last, max(ARRAY[msg_id, queue]) AS sample,
                    {minutes if survey else "NULL::bigint[]"} AS minutes
                FROM sorted WHERE {"stuck" if survey else "failed"} GROUP BY asked_by, sorted.error, plain OFFSET 0
            ) alike OFFSET 0) folded
    ),
    by_label AS (
        SELECT asked_by, label, min(cause) AS cause, sum(count) AS count, sum(replayable) AS replayable,
            {time_text("min(first)")} AS first, {time_text("max(last)")} AS last,
            (array_agg(json_build_object('queue', sample[2], 'msg_id', sample[1], 'attempts', 1, 'label', label)
                ORDER BY last DESC, sample DESC))[1] AS sample,
            (array_agg(error ORDER BY last DESC, sample DESC))[1] AS gist,
            row_number() OVER (PARTITION BY asked_by ORDER BY sum(count) DESC, label) AS nth
        FROM errors GROUP BY 1, 2
    ),
    by_minute AS (
        SELECT asked_by, label, json_agg(ARRAY[minute, count]) AS minutes
        FROM (SELECT asked_by, label, minute, count(*) FROM errors, unnest(minutes) minute GROUP BY 1, 2, 3) counted
        GROUP BY 1, 2
    )
    SELECT asked_by, 'counts', json_build_object({counts}) FROM grouped GROUP BY 1
    UNION ALL SELECT asked_by, 'oldest', json_strip_nulls(json_build_object({oldest})) FROM grouped GROUP BY 1
    UNION ALL SELECT asked_by, 'excluded', json_build_object(excluded, sum(count))
        FROM grouped WHERE selected AND excluded IS NOT NULL GROUP BY asked_by, excluded
    UNION ALL SELECT asked_by, 'groups', found FROM (
        SELECT asked_by, row_number() OVER (PARTITION BY asked_by ORDER BY sum(count) DESC, fields) AS nth,
            json_build_object('values', fields, 'count', sum(count),
                'oldest', {time_text("min(oldest)")}, 'newest', {time_text("max(newest)")}) AS found
        FROM grouped WHERE counted GROUP BY asked_by, fields) largest WHERE nth <= {MOST_GROUPS}
    UNION ALL SELECT asked_by, 'causes', to_json(largest) FROM (
        SELECT asked_by, label, cause, count, replayable, first, last, sample, minutes,
            {causes.headline("gist")} AS error
        FROM by_label LEFT JOIN by_minute USING (asked_by, label) WHERE nth <= {MOST_GROUPS}) largest
    UNION ALL {items if survey else samples}"""


def summarise_jobs(database: Database, scope: Scope, options: PgmqInfo, look: SurveyRequest) -> dict[Queue, Findings]:
    """A job counts for the queue of its latest attempt, or, if that was not asked for, for the one that was."""
    found: dict[Queue, Findings] = defaultdict(Findings)
    if not scope.queues:
        return found
    survey, live = look.by_default, scope.source == QUEUE
    labels = Labels(options.error_path, DEFAULT_GROUPS if options.group_by is None else options.group_by, "summary")
    by_fields, exclusions = survey and bool(options.group_by), Exclusions.of(options, scope)
    statuses, selected = scope.filters.get("status"), "true"
    if statuses and UNKNOWN_OUTCOME not in statuses:
        # They are counted whatever `status` says, or the usual filter would hide them.
        scope = replace(scope, filters={**scope.filters, "status": [*statuses, UNKNOWN_OUTCOME]})
        selected = f"(NOT unknown AND status IS DISTINCT FROM '{UNKNOWN_OUTCOME}')"
    failed = f"({live} OR status IS NOT DISTINCT FROM '{FAILURE}')"
    # A status filter says what counts as stuck. Without one, the selection also holds jobs that succeeded.
    stuck = f"{selected} OR unknown AND {FAILURE in statuses}" if statuses else f"{failed} OR unknown"

    def columns(queue: Queue) -> dict[str, str]:
        table = scope.table(queue)
        return {
            "fields": f"ARRAY[{', '.join([] if survey else labels.values(table))}]::text[]",
            "without_status": "false" if live else f"({table.status} IS NULL AND {IS_JOB})",
            "unknown": scope.unknown_outcome(table),
            "error": "NULL::text" if by_fields else labels.error(table),
            "plain": labels.by_fields(table) if by_fields else labels.without_error(table),
        }

    statement = f"""{exclusions.sql(database, scope, columns)},
        sorted AS MATERIALIZED (
            SELECT asked_by, queue, msg_id, archived_at, attempts, fields, excluded, on_queue, unknown,
                CASE WHEN NOT unknown THEN error END AS error,
                CASE WHEN unknown THEN '{NO_STATUS}' ELSE plain END AS plain,
                without_status, {selected} AS selected,
                {selected} AND NOT on_queue AS counted, {selected} AND NOT on_queue AND {failed} AS failed,
                ({stuck}) AND NOT on_queue AS stuck
            FROM judged
        ), {_statement(survey)}"""
    own = {"samples": look.items if survey else options.samples, "lifted": "unmapped" if scope.destination else None}
    prepare_for_scan(database)
    for number, name, value in database.rows(
        statement, {**scope.parameters, **exclusions.parameters, **labels.parameters, **own}
    ):
        part = getattr(found[scope.by_number[number]], name)
        if isinstance(part, list):
            part.append(value)
        else:
            part.update(value)
    return found
