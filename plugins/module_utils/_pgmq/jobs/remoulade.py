"""What Remoulade keeps in a message, as SQL over the column `message`. The places are the engine's."""

from __future__ import annotations

from ..._queues.frameworks.dramatiq import DRAMATIQ
from ..._queues.messages.message import Path


def keys(path: Path | None) -> str:
    """The place in the payload, as an array for #> and jsonb_set."""
    return "'{" + ",".join((path or ())[1:]) + "}'"


def job_in(payload: str) -> str:
    """Its id. Null for a payload that is not Remoulade's, which is then a job of its own."""
    job_id, name = (f"{payload} ->> '{paths[0][-1]}'" for paths in (DRAMATIQ.job_id, DRAMATIQ.job_name))
    return f"""CASE WHEN {name} IS NOT NULL THEN nullif({job_id}, '') END COLLATE "C\""""


(_PIPE_TARGET, _PIPE_ON_ERROR), (_CANCEL_ON_ERROR,) = DRAMATIQ.side_effects

ID = f"message ->> '{DRAMATIQ.job_id[0][-1]}'"
NAME = f"message ->> '{DRAMATIQ.job_name[0][-1]}'"
JOB = job_in("message")
IS_JOB = f"{JOB} IS NOT NULL"
ERROR = f"message #>> {keys(DRAMATIQ.error[0])}"
RETRIES = f"message #> {keys(DRAMATIQ.retries[0])}"
# Equal for the attempts of one job, since an application can choose one id for different jobs.
CONTENT = f"""CASE WHEN message ?& '{{args,kwargs}}' THEN jsonb_build_array(
    {NAME}, {", ".join(f"message #> {keys(path)}" for path in DRAMATIQ.content)}) ELSE message END"""

COMPOSED = f"message -> 'options' ?| ARRAY['{_PIPE_TARGET[-1]}', '{_CANCEL_ON_ERROR[-1]}', 'group_info']"
IN_GROUP = "jsonb_typeof(message #> '{options,group_info}') = 'object'"
# The steps that follow one job are enqueued together, so the first stands for them all.
NEXT_STEP = f"""(message #>> {keys((*_PIPE_TARGET, "0", DRAMATIQ.job_id[0][-1]))}) COLLATE "C\""""
PIPES_ON_ERROR = f"message #> {keys(_PIPE_ON_ERROR)} = 'true'"
CANCELS_ON_ERROR = f"message #> {keys(_CANCEL_ON_ERROR)} = 'true'"


def renewed(reset_retries: bool, refresh_timestamp: bool, other_queue: bool) -> str:
    """Only fields that a Remoulade message already has are set. Any other payload stays exactly as it is."""
    changed = "message"
    if reset_retries:
        changed = (
            f"CASE WHEN {RETRIES} <> '0' THEN jsonb_set(message, {keys(DRAMATIQ.retries[0])}, '0') ELSE message END"
        )
    if refresh_timestamp:
        now = "to_jsonb((date_part('epoch', now()) * 1000)::bigint)"
        changed = f"jsonb_set({changed}, {keys(DRAMATIQ.created_ms)}, {now}, false)"
    if other_queue:
        # A worker writes a message's status, and sends its retries, to the queue that this field names.
        changed = f"jsonb_set({changed}, {keys(DRAMATIQ.queue_name)}, to_jsonb(%(target)s::text), false)"
    is_needed = "true" if refresh_timestamp or other_queue else f"{RETRIES} <> '0'"
    return changed if changed == "message" else f"CASE WHEN {is_needed} AND {IS_JOB} THEN {changed} ELSE message END"
