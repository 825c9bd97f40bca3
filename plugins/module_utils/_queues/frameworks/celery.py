"""Celery, for Python. It acknowledges a task that raises, so only what is rejected or expires is a dead letter."""

from __future__ import annotations

from .framework import Framework, body, has_header, has_keys, header

CELERY = Framework(
    "Celery",
    has_header("task"),
    job_id=(header("id"),),
    job_name=(header("task"),),
    parts=("args", "kwargs", "embed"),
    retries=(header("retries"),),
    expires=header("expires"),
)

CELERY_PROTOCOL_1 = Framework(
    "Celery",
    has_keys("task", "id", "args", "kwargs"),
    job_id=(body("id"),),
    job_name=(body("task"),),
    content=(body("args"), body("kwargs")),
    retries=(body("retries"),),
    expires=body("expires"),
)
