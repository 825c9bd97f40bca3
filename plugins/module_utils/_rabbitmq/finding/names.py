"""What the names of queues say. They only ever add to what bindings and messages show."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator

from ..._queues.frameworks.registry import FRAMEWORKS

# The only dead-letter queue that is replayed without being named, as a framework makes it and nobody parks jobs there.
OWN_DEAD_LETTERS = "{}.XQ"
DELAYS = tuple(dict.fromkeys(pattern for framework in FRAMEWORKS for pattern in framework.delay_queues))
_USUAL = ("{}_dlq", "{}-dlq", "{}.parking", "{}.parkingLot", "{}.error", "{}.dead", "dlq.{}")
_FAILURES = tuple(dict.fromkeys([*(name for one in FRAMEWORKS for name in one.failure_queues), *_USUAL]))
_FAILURE_WORD = re.compile(
    r"(?:^|[\W_])(?:dlq|xq|dead(?:.?letter\w*)?|errors?|fail(?:ed|ures?)|park(?:ed|ing\w*)|poison|skipped|rejected)(?:$|[\W_])",
    re.IGNORECASE,
)
_WORDS = re.compile(r"(?<![A-Za-z\d])\d+[a-z]*|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# A UUID or another generated id, Celery's control queue for one worker, or OpenStack's queue for one process's replies.
_OF_ONE_CLIENT = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?=[a-z]*\d)[a-z\d]{24}|\.pidbox$|^reply_")
_DELAY_WORD = re.compile(
    r"(?:delay|retry|retrie[sd]|defer|backoff)\w*|wait(?:ing|queue)?|schedul(?:e[dr]?|ing)|ttl|\d+(?:ms|s|secs?|m|mins?|h|days?)"
)


def guesses(queue: str) -> list[str]:
    """Where its failures may be, for a task that cannot list queues."""
    return [pattern.format(queue) for pattern in _FAILURES]


def sounds_like_failures(queue: str) -> bool:
    return _FAILURE_WORD.search(queue) is not None


def may_be_an_event(queue: str) -> bool:
    return re.search("fail|reject", queue, re.IGNORECASE) is not None


def sounds_like_a_delay(queue: str) -> bool:
    return any(_DELAY_WORD.fullmatch(word.lower()) for word in _WORDS.findall(queue))


def sounds_like_replies(queue: str) -> bool:
    return any(word.lower() in ("reply", "replies") for word in _WORDS.findall(queue))


def is_for_one_client(queue: str) -> bool:
    return _OF_ONE_CLIENT.search(queue) is not None


def parents(queue: str) -> Iterator[tuple[str, str]]:
    """The names that this one may be made from, the longest first, each with the rest of it."""
    cuts = [found.start() for found in re.finditer(r"[._:-]", queue)]
    yield from ((queue[:at], queue[at:]) for at in reversed(cuts))
    yield from ((queue[at + 1 :], queue[: at + 1]) for at in cuts[:1])


def failures_of(queue: str, others: Container[str]) -> str | None:
    """The queue whose failures this one holds, by its name."""
    return next((name for name, rest in parents(queue) if name in others and sounds_like_failures(rest)), None)


def delayed_for(queue: str) -> str | None:
    """The queue whose delayed jobs a framework would keep under this name."""
    suffixes = (pattern.removeprefix("{}") for pattern in DELAYS)
    return next((queue.removesuffix(suffix) for suffix in suffixes if queue.endswith(suffix)), None)
