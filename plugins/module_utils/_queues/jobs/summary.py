"""What a look at failed jobs tells: their causes, groups and samples. It is bounded, however many there are."""

from __future__ import annotations

from collections import Counter
from typing import Any, TypedDict

from ..._common.text import MOST_GROUPS, printable, tally
from ..._common.timeline import Tally
from ..messages import json_text
from ..options import InfoOptions
from .causes import cause_of, gist
from .item import Item
from .job import Job, stamp
from .labels import cause_id, error_label, field_text, label_of

_MOST_CAUSES_TRACKED = 2000
_MOST_TEXT = 500
_MOST_BODY = 10000
_MOST_OF_AN_ITEM = 2000


class Description(TypedDict):
    message_id: str | None
    actor_name: str | None
    error: str | None
    died_at: str | None
    replays: int


class Cause(TypedDict):
    id: str
    cause: str | None
    count: int
    first: str | None
    last: str | None
    sample: Description


def describe_job(job: Job) -> Description:
    job_id, name, error = (text and printable(text, _MOST_TEXT) for text in (job.id, job.name, gist(job.error or "")))
    return Description(
        message_id=job_id, actor_name=name, error=error or None, died_at=stamp(job.failed_at), replays=job.replays
    )


class Series:
    """The jobs that have one cause. It describes the first of them."""

    def __init__(self, first: Job, payloads: bool) -> None:
        self.count = 0
        self.replayable = 0
        self.deaths = Tally()
        self.sample = describe_job(first)
        self.body = _body(first, _MOST_OF_AN_ITEM) if payloads else None


class Summary:
    def __init__(self, options: InfoOptions, queue: str, most_items: int = 0) -> None:
        self.examined = 0
        self.oldest: float | None = None
        self.samples: list[dict[str, Any]] = []
        self.items: list[Item] = []
        self.groups: dict[str, Counter[str]] = {field: Counter() for field in options.group_by or ["actor_name"]}
        self._by_error: dict[str, Series] = {}
        self._by_fields: dict[str, Series] = {}
        self._options, self._queue, self._most_items = options, queue, most_items

    def add(self, job: Job, replayable: bool) -> None:
        options, failed_at = self._options, job.failed_at
        self.examined += 1
        if failed_at is not None:
            self.oldest = min(failed_at, self.oldest or failed_at)
        if len(self.samples) < options.samples:
            content = {"body": _body(job, _MOST_BODY), "headers": job.stored.headers} if options.payloads else {}
            self.samples.append({**describe_job(job), **content})
        for field, counts in self.groups.items():
            tally(counts, field_text(job, field))
        label = label_of(job, options.group_by)
        self._count(self._by_error, printable(cause_of(job.error or "")), job, replayable)
        if options.group_by:
            self._count(self._by_fields, label, job, replayable)
        if len(self.items) < self._most_items:
            self.items.append(self._item(job, label))

    @property
    def by_label(self) -> dict[str, Series]:
        """The most frequent causes, as a survey shows them."""
        if self._options.group_by:
            return _most_frequent(self._by_fields)
        return {error_label(cause): series for cause, series in _most_frequent(self._by_error).items()}

    def as_result(self) -> dict[str, Any]:
        causes = []
        for cause, series in _most_frequent(self._by_error).items():
            timeline = series.deaths.timeline()
            first, last = (timeline["first"], timeline["last"]) if timeline else (None, None)
            found = cause_id(error_label(cause))
            causes.append(
                Cause(id=found, cause=cause or None, count=series.count, first=first, last=last, sample=series.sample)
            )
        return {
            "examined": self.examined,
            "oldest_dead": stamp(self.oldest),
            "causes": causes,
            "groups": {field: dict(counts) for field, counts in self.groups.items()},
            "samples": self.samples,
        }

    def _count(self, counted: dict[str, Series], key: str, job: Job, replayable: bool) -> None:
        if key not in counted and len(counted) < _MOST_CAUSES_TRACKED:
            counted[key] = Series(job, self._options.payloads)
        if series := counted.get(key):
            series.count += 1
            series.replayable += replayable
            if job.failed_at is not None:
                series.deaths.add(job.failed_at)

    def _item(self, job: Job, label: str) -> Item:
        described, error = describe_job(job), job.error
        return Item(
            queue=self._queue,
            id=described["message_id"],
            name=described["actor_name"],
            time=described["died_at"],
            cause=label,
            error=error and printable(_both_ends(error)),
            payload=_payload_and_wrapper(job),
            headers=printable(json_text.dumps(job.stored.headers), _MOST_OF_AN_ITEM),
        )


def _most_frequent(counted: dict[str, Series]) -> dict[str, Series]:
    return dict(sorted(counted.items(), key=lambda pair: -pair[1].count)[:MOST_GROUPS])


def _both_ends(error: str) -> str:
    """Python names its exception at the end of a trace, and Java its root cause."""
    half = _MOST_OF_AN_ITEM // 2
    return error if len(error) <= _MOST_OF_AN_ITEM else f"{error[:half]}\n...\n{error[-half:]}"


def _payload_and_wrapper(job: Job) -> str:
    """A search looks in both, and a wrapper may hold the payload in base64."""
    bodies = dict.fromkeys(one.body[: _MOST_OF_AN_ITEM * 4 + 1] for one in (job.message, job.stored))
    return printable(b"\n\n".join(bodies).decode("utf-8", "backslashreplace"), _MOST_OF_AN_ITEM)


def _body(job: Job, most: int) -> str:
    """As text, which keeps every digit and can be cut."""
    return printable(job.stored.body[: most * 4 + 1].decode("utf-8", "backslashreplace"), most)
