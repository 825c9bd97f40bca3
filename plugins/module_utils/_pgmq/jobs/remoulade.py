"""What Remoulade keeps in a message, as SQL over the column `message`. The places are the engine's."""

from __future__ import annotations

from ..._queues.frameworks.dramatiq import DRAMATIQ
from ..._queues.jobs.message import Path


def keys(path: Path | None) -> str:
    """The place in the payload, as an array for #> and jsonb_set."""
    return "'{" + ",".join((path or ())[1:]) + "}'"


(_PIPE_TARGET, _PIPE_ON_ERROR), (_CANCEL_ON_ERROR,) = DRAMATIQ.side_effects

ID = f"message ->> '{DRAMATIQ.job_id[0][-1]}'"
NAME = f"message ->> '{DRAMATIQ.job_name[0][-1]}'"
# Null for a row that is not Remoulade's, which is then a job of its own.
JOB = f"""CASE WHEN {NAME} IS NOT NULL THEN nullif({ID}, '') END COLLATE "C\""""
ERROR = f"message #>> {keys(DRAMATIQ.error[0])}"
RETRIES = f"message #> {keys(DRAMATIQ.retries[0])}"

COMPOSED = f"message -> 'options' ?| ARRAY['{_PIPE_TARGET[-1]}', '{_CANCEL_ON_ERROR[-1]}', 'group_info']"
IN_GROUP = "jsonb_typeof(message #> '{options,group_info}') = 'object'"
# The steps that follow one job are enqueued together, so the first stands for them all.
NEXT_STEP = f"""(message #>> {keys((*_PIPE_TARGET, "0", DRAMATIQ.job_id[0][-1]))}) COLLATE "C\""""
PIPES_ON_ERROR = f"message #> {keys(_PIPE_ON_ERROR)} = 'true'"
CANCELS_ON_ERROR = f"message #> {keys(_CANCEL_ON_ERROR)} = 'true'"


def renewed(reset_retries: bool, refresh_timestamp: bool, other_queue: bool) -> str:
    """Only fields that a Remoulade message already has are set. Any other payload stays exactly as it is."""
    changed, needed = "message", []
    if reset_retries:
        reset = f"jsonb_set(message, {keys(DRAMATIQ.retries[0])}, '0')"
        changed = f"CASE WHEN {RETRIES} <> '0' THEN {reset} ELSE message END"
        needed.append(f"{RETRIES} <> '0'")
    if refresh_timestamp:
        now = "to_jsonb((date_part('epoch', now()) * 1000)::bigint)"
        changed = f"jsonb_set({changed}, {keys(DRAMATIQ.created_ms)}, {now}, false)"
        needed.append("true")
    if other_queue:
        # A worker writes a message's status, and sends its retries, to the queue that this field names.
        changed = f"jsonb_set({changed}, {keys(DRAMATIQ.queue_name)}, to_jsonb(%(target)s::text), false)"
        needed.append("true")
    if not needed:
        return changed
    return f"CASE WHEN ({' OR '.join(needed)}) AND {JOB} IS NOT NULL THEN {changed} ELSE message END"
