"""Celery, for Python. It acknowledges a task that raises, so only what is rejected or expires is a dead letter."""

from __future__ import annotations

from ..messages.message import Message
from .framework import Framework, body, has_keys, header

_PARTS = ("args", "kwargs", "embed")


def _recognises(message: Message) -> bool:
    """Any application may call its headers `task` and `id`. Celery's clients in other languages send few others."""
    headers = message.headers
    if "task" not in headers or "id" not in headers:
        return False
    if not headers.keys().isdisjoint(("lang", "root_id", "argsrepr")):
        return True
    payload = message.payload
    return isinstance(payload, list) and len(payload) == len(_PARTS) and isinstance(payload[1], dict)


CELERY = Framework(
    "Celery",
    _recognises,
    job_id=(header("id"),),
    job_name=(header("task"),),
    parts=_PARTS,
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
