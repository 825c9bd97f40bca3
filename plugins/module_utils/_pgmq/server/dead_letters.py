"""PGMQ has no dead-letter feature, so an application's dead-letter queues are known by their names and messages."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import TypedDict

from ..._postgres.connection import Database
from .queues import Catalog, Queue

_WORD = r"(?:dlq|dead[._-]?letters?(?:[._-]?queue)?)"
_NAME = re.compile(rf"(.+?)[._-]{_WORD}|{_WORD}(?:[._-](.+))?")
_PAYLOAD_KEY = re.compile(r"(original_?)?(payload|message|msg|body|data)|original", re.IGNORECASE)
_FAILURE_KEY = re.compile(r"(last_?)?(err|exception|fail|dead|dlq|traceback|stack).*|original.+", re.IGNORECASE)
_HISTORY_KEY = re.compile(
    r"(source_?)?(queue.*|msg_?id)|(read|attempt|retr).*|.*_at|reason|timestamp|headers|worker.*", re.IGNORECASE
)
_MOST_LOOKED_AT = 1000


class DeadLetters(TypedDict):
    """A dead-letter queue, as a run stores it."""

    queue: str
    work_queues: list[str]  # Empty if neither the task nor the queue's name says.
    mapped: bool  # Whether `dead_letters` names it.
    taken: bool  # Otherwise its messages are only counted.
    wrapper: str | None  # Of one that was found: the key that holds the original payload.


def find_dead_letters(
    catalog: Catalog, queues: Iterable[Queue], mapping: Mapping[str, Iterable[str]]
) -> list[DeadLetters]:
    """Those that are mapped, and those of `queues` that their names give away."""
    listed, names = ({queue.name.lower() for queue in some} for some in (queues, catalog.queues))
    served: dict[Queue, Iterable[str]] = {
        catalog.find(name): filter(None, [work_queue_of(name, names)])
        for name in sorted(names)
        if (name in listed and is_dead_letter_queue(name)) or may_serve(name, listed)
    }
    mapped = {catalog.find(name): owners for name, owners in mapping.items()}
    return [
        DeadLetters(
            queue=queue.name,
            work_queues=[owner.name for owner in catalog.find_all(owners)],
            mapped=queue in mapped,
            taken=False,
            wrapper=None,
        )
        for queue, owners in {**served, **mapped}.items()
    ]


def is_dead_letter_queue(name: str) -> bool:
    return bool(_NAME.fullmatch(name.lower()))


def is_for_parking(name: str) -> bool:
    return is_dead_letter_queue(name) or bool(re.search(r"(?:^|[\W_])park(?:ed|ing)", name.lower()))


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


def wrapper_key(database: Database, queue: Queue, work_queue: Queue) -> str | None:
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
    if len(keys) != 1:
        return None
    # If the work queue's own messages have that key, it is a part of the payload.
    own = [f"(SELECT message FROM {table.sql} LIMIT 100)" for table in (work_queue.live, work_queue.archive)]
    statement = f"SELECT bool_and(message ? %(key)s) FROM ({' UNION ALL '.join(own)}) own"
    return None if database.value(statement, {"key": keys[0]}) else str(keys[0])


def _tell_of_failure(keys: Collection[str]) -> bool:
    others = [key for key in keys if not _FAILURE_KEY.fullmatch(key)]
    return len(others) < len(keys) and all(map(_HISTORY_KEY.fullmatch, others))
