"""What a replay does with each dead letter of one queue, and the copy that it sends."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from .._queues.jobs.changes import Changes
from .._queues.jobs.filters import Filters
from .._queues.jobs.repeats import SeenJobs, job_key
from .._queues.messages import json_text
from .._queues.options import ReplayOptions
from .._queues.runs.transfer import Transfer
from .finding.layout import FailureQueue, Layout
from .moving.scan import NEWER, NOT_SELECTED, Decision
from .moving.sender import FRAME_OVERHEAD, Copy, Take
from .moving.session import Session
from .protocol.dead_letter import DEATH_HEADERS, DeadLetter, Death
from .protocol.delivery import Delivery
from .selection import Choice, Selection
from .storage.replayed_jobs import ReplayedJobs

_PREPARED_SECONDS = 5  # After a longer wait, a job may have become too old to run.


class Copier:
    def __init__(self, session: Session, options: ReplayOptions, run_id: str, transfer: Transfer) -> None:
        """`transfer` gets the samples of a patch."""
        self._session, self._options, self._transfer = session, options, transfer
        self._changes = Changes(options, run_id)
        self._most_bytes = session.broker.connection.frame_max - FRAME_OVERHEAD

    def copy(self, letter: DeadLetter, choice: Choice, sends: bool) -> Copy | str | None:
        """Text is the reason why there can be none."""
        route, fields = self._session.routes.find(*choice), letter.message.properties
        if route is None:
            return "no_rights"
        if isinstance(user := fields.get("user_id"), str) and not self._session.broker.may_publish(user=user):
            return "user_id"
        shows_patch = self._options.patch is not None and self._transfer.wants_edit_sample
        if not sends and not shows_patch:
            return None
        resets = self._options.reset_retries
        history: dict[str, Any] = {"deaths": _in_words(letter.deaths)} if resets and letter.deaths else {}
        if choice.route and choice.route.exchange != route.exchange:
            history["exchange"] = choice.route.exchange.decode("utf-8", "replace")
        # The broker takes it from a dead letter too. It could run out before a worker comes.
        if "expiration" in fields:
            history["expiration"] = fields["expiration"]
            fields = {name: value for name, value in fields.items() if name != "expiration"}
        fresh = self._changes.apply(letter, choice.queue, history, DEATH_HEADERS if resets else ())
        if shows_patch:
            self._transfer.add_edit_sample(json_text.dumps(letter.message.payload), json_text.dumps(fresh.payload))
        properties = letter.stored.wire.changed(fresh.headers, fields)
        return "too_large" if len(properties) > self._most_bytes else Copy(choice.queue, route, properties, fresh.body)


class Wanted(NamedTuple):
    """Which dead letters a run is about."""

    layout: Layout
    filters: Filters
    selection: Selection
    run_id: str
    started: float
    is_resumed: bool


class _Examined(NamedTuple):
    decision: Decision
    letter: DeadLetter
    job_key: int | None


class Decider:
    def __init__(
        self,
        session: Session,
        source: FailureQueue,
        wanted: Wanted,
        copy: Callable[[DeadLetter, Choice], Copy | str | None],
    ) -> None:
        self._session, self._source, self._wanted, self._copy = session, source, wanted, copy
        self._has_priorities = session.broker.traits(source.name).has_priorities
        self._prepared: dict[Delivery, tuple[float, _Examined]] = {}
        self._seen = SeenJobs()
        if session.usable_logs:
            ReplayedJobs(session.logs, source.name).load(self._seen, writing=False)

    def prepare(self, message: Delivery) -> None:
        self._prepared[message] = time.monotonic() + _PREPARED_SECONDS, self._examine(message)

    def decide(self, message: Delivery) -> Decision:
        until, examined = self._prepared.pop(message, (0, None))
        decision, letter, key = examined if examined and time.monotonic() < until else self._examine(message)
        return Take(is_duplicate=True) if key is not None and self._seen.has(key, letter) else decision

    def note_taken(self, take: Take) -> None:
        if take.job_key is not None:
            self._seen.add([take.job_key])

    def _examine(self, message: Delivery) -> _Examined:
        """It does not depend on the messages before it."""
        letter, source, wanted = self._session.read(message), self._source, self._wanted
        # A priority lets a job that has just failed overtake those that the run covers.
        may_be_newer = wanted.is_resumed or (self._has_priorities and message.wire.priority)
        if letter.tracking.get("run_id") == wanted.run_id or (
            may_be_newer and (letter.failed_at or 0) >= wanted.started + 1
        ):
            return _Examined(NEWER, letter, None)
        origin = wanted.layout.origin(letter, source)
        key = job_key(letter, origin.queue)
        choice = wanted.selection.choose(letter, origin, source) if wanted.filters.accept(letter) else NOT_SELECTED
        copy = choice if isinstance(choice, str) else self._copy(letter, choice)
        return _Examined(copy if isinstance(copy, str) else Take(copy, key, False, letter), letter, key)


@lru_cache(maxsize=64)
def _in_words(deaths: tuple[Death, ...]) -> list[str]:
    return [f"{one.queue}: {one.reason} x {one.times}" for one in deaths[:5]]
