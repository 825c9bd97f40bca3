"""The filters on jobs."""

from __future__ import annotations

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import lru_cache

from ..._common.times import parse_window
from ..messages import json_text
from ..options import FilterOptions
from .causes import cause_of, plain_cause_of
from .job import Job
from .labels import cause_id, label_of
from .search import body_has_text, has_text

Times = dict[str, float]


def resolve_times(options: FilterOptions) -> Times:
    """Turn spans such as `2h` into times, so that a resumed run means what it meant at first."""
    window = parse_window(vars(options), "died_after", "died_before")
    return {name: moment.timestamp() for name, moment in window.items()}


class Filters:
    def __init__(self, options: FilterOptions, times: Times | None = None) -> None:
        self.times = times = resolve_times(options) if times is None else times
        self.selects_nothing = [] in (options.actor_names, options.message_ids, options.cause_ids)
        self._tests: list[Callable[[Job], bool]] = []
        add = self._tests.append
        if options.actor_names is not None:
            actors = set(options.actor_names)
            add(lambda job: job.name in actors)
        if options.message_ids is not None:
            ids = set(options.message_ids)
            add(lambda job: job.id in ids)
        if options.match is not None:
            payload = json_text.from_option(options.match, "match")
            add(lambda job: json_text.contains(job.payload, payload))
        if options.header_match is not None:
            headers = json_text.from_option(options.header_match, "header_match")
            add(lambda job: json_text.contains(job.stored.headers, headers))
        if (pattern := options.error_match) is not None:
            add(lambda job: _error_matches(job, pattern))
        if options.search is not None:
            text = options.search.lower()
            add(lambda job: _has_text(job, text))
        if options.cause_ids is not None:
            causes, id_of = {one.strip().lower() for one in options.cause_ids}, lru_cache(maxsize=1024)(cause_id)
            groupings = [None, options.group_by] if options.group_by else [None]
            add(lambda job: any(id_of(label_of(job, fields)) in causes for fields in groupings))
        if "died_after" in times:
            # RabbitMQ records a death in whole seconds.
            add(lambda job: job.failed_at is not None and job.failed_at >= int(times["died_after"]))
        if "died_before" in times:
            add(lambda job: job.failed_at is not None and job.failed_at < times["died_before"])

    def __bool__(self) -> bool:
        return bool(self._tests)

    def accept(self, job: Job) -> bool:
        return not self._tests or all(test(job) for test in self._tests)


def _has_text(job: Job, text: str) -> bool:
    stored = job.stored
    bodies = [stored.body] if job.message.body is stored.body else [stored.body, job.message.body]
    return any(body_has_text(body, text) for body in bodies) or has_text([stored.headers, job.error, job.id], text)


def _error_matches(job: Job, pattern: str) -> bool:
    """The whole error or its message alone, as it is or as a cause, with its frame or without."""
    for error in filter(None, dict.fromkeys((job.error, job.error_message))):
        causes = {cause_of(error), plain_cause_of(error)}
        if pattern in causes or any(fnmatchcase(text, pattern) for text in (*causes, error)):
            return True
    return False
