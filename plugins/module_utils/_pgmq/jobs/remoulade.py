"""What Remoulade keeps in a message, as SQL over the column `message`."""

from __future__ import annotations

# Null for a row that is not Remoulade's, which is then a job of its own.
JOB = """CASE WHEN message ->> 'actor_name' IS NOT NULL THEN nullif(message ->> 'message_id', '') END COLLATE "C\""""
RETRIES = "message #> '{options,retries}'"

COMPOSED = "message -> 'options' ?| ARRAY['pipe_target', 'cancel_on_error', 'group_info']"
IN_GROUP = "jsonb_typeof(message #> '{options,group_info}') = 'object'"
# The steps that follow one job are enqueued together, so the first stands for them all.
NEXT_STEP = """(message #>> '{options,pipe_target,0,message_id}') COLLATE "C\""""
PIPES_ON_ERROR = "message #> '{options,pipe_on_error}' = 'true'"
CANCELS_ON_ERROR = "message #> '{options,cancel_on_error}' = 'true'"
