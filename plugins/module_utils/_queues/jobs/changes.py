"""All that a replay changes in a job: its wrapper, its history, its age, the patches, and the header `x-recovery`."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ..._common.text import printable
from ..messages import json_text
from ..messages.message import BODY, HEADERS, Message, Path, keys_of, value_at
from ..options import ChangeOptions
from .causes import gist
from .job import TRACKING, Job, stamp

_REMOVED = object()
_COUNT = re.compile("[0-9]{1,9}")
_Edit = tuple[Path, Any]
_stamp = lru_cache(maxsize=16)(stamp)


def unwrapped(job: Job, keys: tuple[str, ...]) -> Job | None:
    """The job that is at these keys of the payload. Text there is the body itself."""
    inner = value_at(job.payload, keys)
    if inner is None:
        return None
    text = inner if isinstance(inner, str) else json_text.dumps(inner)
    return Job(Message(text.encode("utf-8", "replace"), job.message.headers, job.message.properties))


class Changes:
    def __init__(self, options: ChangeOptions, run_id: str | None) -> None:
        self._options, self._run_id = options, run_id
        self._unwrap = keys_of(options.unwrap, "unwrap") if options.unwrap else None
        self._patch = None if options.patch is None else json_text.from_option(options.patch, "patch")
        self._header_patch = json_text.from_option(options.header_patch or {}, "header_patch")
        self._tracks_in_body = options.tracks

    def apply(self, job: Job, queue: str, history: dict[str, Any], obsolete: tuple[str, ...] = ()) -> Message:
        """The job as it is to arrive at `queue`. What need not change stays the very object, or bytes, that it was.

        `history` goes into `x-recovery`. `obsolete` has the starts of the names of further headers to remove.
        """
        first = job.tracking.get("first_failed_at")
        if not (first and isinstance(first, str) and first.isascii()):
            first = _stamp(int(job.failed_at or time.time()))
        tracking = {"replays": job.replays + 1, "first_failed_at": first, "run_id": self._run_id}
        error = job.recorded_error
        history = {**history, "error": printable(gist(error), 200)} if error else dict(history)
        obsolete += job.framework.failure_headers

        job = (self._unwrap and unwrapped(job, self._unwrap)) or job
        edits = list(self._edits(job, queue, tracking, history))
        headers = {name: value for name, value in job.message.headers.items() if not name.startswith(obsolete)}
        for path, value in edits:
            if path[0] == HEADERS:
                headers = _edited(headers, path[1:], value)
        headers[TRACKING] = {**tracking, "before": history} if history else tracking
        if self._header_patch:
            headers = json_text.merge_patch(headers, self._header_patch)
        return Message(self._body(job, [edit for edit in edits if edit[0][0] == BODY]), headers, job.message.properties)

    def _edits(self, job: Job, queue: str, tracking: dict[str, Any], history: dict[str, Any]) -> Iterator[_Edit]:
        framework, at = job.framework, job.message.at
        if self._options.reset_retries:
            for path in framework.retries + framework.retry_marks:
                count = at(path)
                if count is not None and (count or path in framework.retry_marks):
                    if isinstance(count, int) or (isinstance(count, str) and _COUNT.fullmatch(count)):
                        history.setdefault("retries", int(count))
                    yield path, _REMOVED if path in framework.retry_marks else 0
        if self._options.refresh_timestamp:
            # A new end could pass too while the job waits, and the worker would then discard it without a trace.
            if framework.expires and at(framework.expires) is not None:
                history["expires"] = stamp(job.expires_at)
                yield framework.expires, None
            if framework.created_ms and at(framework.created_ms) is not None:
                yield framework.created_ms, int(time.time() * 1000)
        if framework.queue_name and at(framework.queue_name) not in (None, queue):
            yield framework.queue_name, queue
        if framework.tracking and (self._tracks_in_body or at(framework.tracking) is not None):
            yield framework.tracking, tracking

    def _body(self, job: Job, edits: list[_Edit]) -> bytes:
        body, payload = job.message.body, job.payload
        if self._patch is None and not edits:
            return body
        if self._patch is None and len(edits) == 1 and edits[0][1] == 0:
            # A counter alone is set in place, so that every other byte stays.
            key = edits[0][0][-1].encode()
            found = _counter(key).search(body)
            if found and body.count(b'"%s"' % key) == 1:
                return body[: found.end(1)] + b"0" + body[found.end() :]
        after = payload
        for path, value in edits:
            after = _edited(after, path[1:], value)
        after = json_text.merge_patch(after, self._patch or {})
        if not edits and json_text.dumps(after) == json_text.dumps(payload):
            return body
        return json_text.dumps(list(after.values()) if isinstance(job.message.payload, list) else after).encode()


def _edited(value: Any, keys: tuple[str, ...], new: Any) -> Any:
    """A copy. What is no object on the way there stays as it is."""
    if not isinstance(value, dict):
        return value
    if keys[1:]:
        return {**value, keys[0]: _edited(value.get(keys[0]), keys[1:], new)}
    return {key: old for key, old in value.items() if key != keys[0]} if new is _REMOVED else {**value, keys[0]: new}


@lru_cache(maxsize=8)
def _counter(key: bytes) -> re.Pattern[bytes]:
    return re.compile(rb'("%s"\s*:\s*)\d+(?=\s*[,}])' % re.escape(key))
