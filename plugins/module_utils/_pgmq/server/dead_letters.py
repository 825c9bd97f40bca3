"""PGMQ has no dead-letter feature, so an application's dead-letter queues are known by their names and messages."""

from __future__ import annotations

import re
from collections.abc import Collection

from ..._postgres.connection import Database
from .queues import Queue

_WORD = r"(?:dlq|dead[._-]?letters?(?:[._-]?queue)?)"
_NAME = re.compile(rf"(.+?)[._-]{_WORD}|{_WORD}(?:[._-](.+))?")
_PAYLOAD_KEY = re.compile(r"(original_?)?(payload|message|msg|body|data)|original", re.IGNORECASE)
_FAILURE_KEY = re.compile(r"(last_?)?(err|exception|fail|dead|dlq|traceback|stack).*|original.+", re.IGNORECASE)
_HISTORY_KEY = re.compile(
    r"(source_?)?(queue.*|msg_?id)|(read|attempt|retr).*|.*_at|reason|timestamp|headers|worker.*", re.IGNORECASE
)
_MOST_LOOKED_AT = 1000


def is_dead_letter_queue(name: str) -> bool:
    return bool(_NAME.fullmatch(name.lower()))


def work_queue_of(name: str, names: Collection[str]) -> str | None:
    """The one of `names`, which are in lower case, whose failures go to the queue `name`. None if that is not plain."""
    found = _NAME.fullmatch(name.lower())
    if not found:
        return None
    if stem := found[1] or found[2]:
        return stem if stem in names else None
    others = [other for other in names if not is_dead_letter_queue(other)]
    return others[0] if len(others) == 1 else None


def may_serve(name: str, queues: Collection[str]) -> bool:
    """Whether `name` is called after one of `queues`, or is a dead-letter queue that is called after none."""
    found = _NAME.fullmatch(name.lower())
    return bool(found and queues and (found[1] or found[2]) in (None, *queues))


def wrapper_key(database: Database, queue: Queue) -> str | None:
    """Inside a transaction: the key that holds the original payload, if all else beside it tells of the failure."""
    shapes = [
        set(keys)
        for (keys,) in database.rows(
            f"""SELECT DISTINCT ARRAY(SELECT jsonb_object_keys(message)) FROM (
                SELECT message FROM {queue.live.sql} WHERE jsonb_typeof(message) = 'object' LIMIT {_MOST_LOOKED_AT}
            ) letters"""
        )
    ]
    candidates = {key for shape in shapes for key in shape if _PAYLOAD_KEY.fullmatch(key)}
    keys = [key for key in candidates if all(_tell_of_failure(shape - {key}) for shape in shapes if key in shape)]
    return keys[0] if len(keys) == 1 else None


def _tell_of_failure(keys: Collection[str]) -> bool:
    others = [key for key in keys if not _FAILURE_KEY.fullmatch(key)]
    return len(others) < len(keys) and all(map(_HISTORY_KEY.fullmatch, others))
