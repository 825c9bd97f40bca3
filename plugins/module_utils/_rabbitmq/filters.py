"""The filters on messages."""

from __future__ import annotations

from collections.abc import Callable
from fnmatch import fnmatchcase

from .._common.times import parse_window
from . import json_text
from .causes import cause_of
from .message import Message
from .options import Params

Times = dict[str, float]


def resolve_times(params: Params) -> Times:
    """Turn spans such as `2h` into times, so that a resumed run means what it meant at first."""
    return {name: moment.timestamp() for name, moment in parse_window(params, "died_after", "died_before").items()}


class Filters:
    def __init__(self, params: Params, times: Times) -> None:
        self.selects_nothing = [] in (params["actor_names"], params["message_ids"])
        self._tests: list[Callable[[Message], bool]] = []
        add = self._tests.append
        if params["actor_names"] is not None:
            actors = set(params["actor_names"])
            add(lambda message: message.actor_name in actors)
        if params["message_ids"] is not None:
            ids = set(params["message_ids"])
            add(lambda message: message.message_id in ids)
        if params["match"] is not None:
            payload = json_text.from_option(params["match"], "match")
            add(lambda message: json_text.contains(_matchable(message), payload))
        if params["header_match"] is not None:
            headers = json_text.from_option(params["header_match"], "header_match")
            add(lambda message: json_text.contains(message.properties.headers, headers))
        if params["error_match"] is not None:
            add(lambda message: _error_matches(message.error, params["error_match"]))
        # The broker records a death in whole seconds.
        if "died_after" in times:
            add(lambda message: message.died_at is not None and message.died_at >= int(times["died_after"]))
        if "died_before" in times:
            add(lambda message: message.died_at is not None and message.died_at < times["died_before"])

    def __bool__(self) -> bool:
        return bool(self._tests)

    def accept(self, message: Message) -> bool:
        return not self._tests or all(test(message) for test in self._tests)


def _matchable(message: Message) -> object:
    return message.celery_call or message.payload


def _error_matches(error: str | None, pattern: str) -> bool:
    if error is None:
        return False
    cause = cause_of(error)
    return cause == pattern or fnmatchcase(cause, pattern) or fnmatchcase(error, pattern)
