"""Dramatiq and its fork Remoulade, for Python. Their messages cannot be told apart.

An actor can have a `max_age` that no message shows. Remoulade dead-letters such a job and retries it as well, so one
job can have several dead letters.
"""

from __future__ import annotations

from .framework import Framework, body, has_keys

DRAMATIQ = Framework(
    "Dramatiq or Remoulade",
    has_keys("actor_name", "options"),
    job_id=(body("message_id"),),
    job_name=(body("actor_name"),),
    content=(body("args"), body("kwargs"), body("message_timestamp")),
    queue_name=body("queue_name"),
    tracking=body("options", "x-recovery"),
    failure_queues=("{}.XQ",),
    delay_queues=("{}.DQ",),
    error=(body("options", "traceback"),),
    keeps_failures=True,
    retries=(body("options", "retries"),),
    created_ms=body("message_timestamp"),
    max_age_ms=body("options", "max_age"),
    side_effects=(
        (body("options", "pipe_target"), body("options", "pipe_on_error")),  # The next step has run already.
        (body("options", "cancel_on_error"),),
    ),
)
