"""The header `x-recovery`, a job's memory of its replays: `{replays, first_failed_at, run_id}`.

Remoulade's retries drop headers, so the memory of a job is spread over all of its attempts.
"""

from __future__ import annotations

import json

from ..._postgres.connection import Database
from ..moving.addresses import Rows
from .fields import time_text
from .remoulade import JOB

_TIME = "^[0-9]{4}(-[0-9]{2}){2}T[0-9]{2}(:[0-9]{2}){2}Z$"


def replays(headers: str) -> str:
    count = f"{headers} #> '{{x-recovery,replays}}'"
    return f"CASE jsonb_typeof({count}) WHEN 'number' THEN floor(({count})::numeric) ELSE 0 END"


def first_failed_at(headers: str) -> str:
    """Text, of one width and zone so that it sorts as time does. Null if the header has none."""
    text = f"{headers} #>> '{{x-recovery,first_failed_at}}'"
    return f"CASE WHEN {text} ~ '{_TIME}' THEN {text} END"


def tracked(headers: str, failed_at: str) -> str:
    """`headers` with one more replay counted. Takes `run_id`, and `EarlierAttempts.json` as `earlier`."""
    earlier = f"%(earlier)s::jsonb -> ({JOB})"
    memory = f"""jsonb_build_object('x-recovery', jsonb_build_object(
        'replays', greatest({replays("headers")}, ({earlier} ->> 0)::numeric) + 1,
        'first_failed_at', least({first_failed_at("headers")}, {earlier} ->> 1, {time_text(failed_at)}),
        'run_id', %(run_id)s::text))"""
    return f"""CASE coalesce(jsonb_typeof(headers), 'null')
        WHEN 'object' THEN ({headers}) || {memory} WHEN 'null' THEN {memory} ELSE headers END"""


class EarlierAttempts:
    """What the attempts before the latest remember, for the jobs of one batch."""

    def __init__(self) -> None:
        self._jobs: dict[str, tuple[int, str]] = {}

    @property
    def json(self) -> str:
        return json.dumps(self._jobs)

    def delete(self, database: Database, rows: Rows) -> int:
        """Returns how many rows were deleted."""
        headers, deleted = rows.queue.archive.headers, 0
        statement = f"""
            WITH taken AS (
                {rows.deletion} RETURNING {JOB} AS job, {replays(headers)} AS replays,
                    least({first_failed_at(headers)}, {time_text("archived_at")}) AS failed_at
            )
            SELECT job, count(*), max(replays), min(failed_at) FROM taken GROUP BY job"""
        for job, count, most, first in database.rows(statement, rows.parameters):
            known = self._jobs.get(job, (0, first))
            self._jobs[job] = (max(int(most), known[0]), min(first, known[1]))
            deleted += count
        return deleted
