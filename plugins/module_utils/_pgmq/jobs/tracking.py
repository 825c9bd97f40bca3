"""The header `x-recovery`, a job's memory of its replays: `{replays, first_failed_at, run_id}`.

Remoulade's retries drop headers, so the memory of a job is spread over all of its attempts.
"""

from __future__ import annotations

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
    """`headers` with one more replay counted. Takes `run_id`, and `earlier`: by job, what its other attempts have."""
    earlier = f"%(earlier)s::jsonb -> ({JOB})"
    memory = f"""jsonb_build_object('x-recovery', jsonb_build_object(
        'replays', greatest({replays("headers")}, ({earlier} ->> 0)::numeric) + 1,
        'first_failed_at', least({first_failed_at("headers")}, {earlier} ->> 1, {time_text(failed_at)}),
        'run_id', %(run_id)s::text))"""
    return f"""CASE coalesce(jsonb_typeof(headers), 'null')
        WHEN 'object' THEN ({headers}) || {memory} WHEN 'null' THEN {memory} ELSE headers END"""
