"""Wait for receivers before anything is sent, and afterwards for stores that drain and for jobs that were replayed."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ...module_utils._common.errors import RecoveryError
from ...module_utils._survey.entries import Entry
from ...module_utils._survey.queues import FollowUp
from ...module_utils._survey.reading import Reading
from .._kinds.queues import QueueKind
from .._run.run_state import digest
from .._run.settings import as_list
from .._run.state import HOLDER, OrderedStore, QueueStore
from .._text import span
from .playbook import Playbook
from .reading import read_host

_POLL_SECONDS = 1
_SAY_SECONDS = 5


def await_receivers(playbook: Playbook) -> None:
    """Check mode asks once, and only says the answer."""
    step = playbook.step
    end = step.deadline("recovery_health_timeout")
    for check in {digest(check): check for check in _health_checks(playbook)}.values():
        while True:
            tries = 1 if step.check_mode else max(1, min(4, int(end - time.monotonic())))
            result = step.modules.call("receiver_health", {**check, "max_consecutive_failures": tries}).require()
            if result["healthy"]:
                break
            cause = step.secrets.mask(result["cause"])
            if step.check_mode:
                step.say_for_all(f"the real run would wait for a receiver: {cause}", about=cause)
                break
            if time.monotonic() >= end:
                raise RecoveryError(
                    f"A receiver is not healthy: {cause}. Nothing was sent. "
                    "Run again when it is up, or raise recovery_health_timeout."
                )
            step.say_for_all(f"waiting up to {end - time.monotonic():.0f} s more for a receiver: {cause}", about=cause)


def _health_checks(playbook: Playbook) -> Iterator[Entry]:
    working = [store for store in playbook.step.state.stores if store.has_work]
    for url in as_list(playbook.step.settings.get("recovery_health_urls")) if working else ():
        playbook.step.secrets.add(url, ())
        yield {"url": url}
    yield from filter(None, (playbook.kinds[store.kind].health_check(store) for store in working))


def await_drain(playbook: Playbook) -> None:
    """Waits for what was there at the release. Work keeps arriving, so the backlog need never be 0."""
    step = playbook.step
    # A store without work of its own has collected some while it was paused.
    stores = [one for one in step.state.ordered_stores if one.sends_by_itself and (one.has_work or one.paused)]
    if step.state.stopped_by or step.settings.switch("recovery_resolve_only"):
        return
    if step.check_mode:
        for store in stores:
            _plan_drain(store)
        return
    end = step.deadline("recovery_drain_timeout")
    start = said = time.monotonic()
    first: dict[str | None, Reading] = {}
    while stores:
        readings = {
            store.path: store.before for store in read_host(playbook, {(one.kind, one.index) for one in stores})
        }
        first = first or readings
        stores = [store for store in stores if _is_draining(playbook, store, readings.get(store.path), first)]
        left = sum(readings[store.path].backlog for store in stores)
        if stores and time.monotonic() >= end:
            raise RecoveryError(
                f"{', '.join(store.name for store in stores)} did not drain in time: {left} left. Delivery goes on. "
                "Look at the receiver, and run again or raise recovery_drain_timeout."
            )
        if stores and time.monotonic() - said >= _SAY_SECONDS:
            said, done = time.monotonic(), max(0, sum(first[store.path].backlog for store in stores) - left)
            step.say(f"draining: {done} done, {left} left, {done / (said - start):.1f}/s")
        time.sleep(_POLL_SECONDS if stores else 0)


def _is_draining(
    playbook: Playbook, store: OrderedStore[Reading], reading: Reading | None, first: dict[str | None, Reading]
) -> bool:
    """False if it has drained, or if waiting would not help. The last survey then says why."""
    if reading is None or store.path not in first or reading.error or reading.held_by:
        return False
    return playbook.resolving_kinds[store.kind].is_draining(store, reading) and not reading.caught_up(first[store.path])


def _plan_drain(store: OrderedStore[Reading]) -> None:
    reading = store.before
    if store.settled >= reading.uncertain and set(reading.held_by) <= {HOLDER}:
        store.done.delivered = reading.backlog + (store.found or 0) - store.done.excluded


def follow_up(playbook: Playbook) -> None:
    """Look once at what has become of the replayed jobs, or for as long as recovery_verify allows."""
    step = playbook.step
    end, patience = step.deadline("recovery_verify"), step.settings.seconds("recovery_verify")
    for store in (store for store in step.state.queue_stores if store.receipt):
        try:
            while (waiting := _look_at_jobs(playbook, store)) and time.monotonic() < end:
                left = end - time.monotonic()
                step.say_for_all(f"waiting up to {left:.0f} s more for {waiting} replayed jobs", about=store.name)
                time.sleep(max(0, min(_POLL_SECONDS, left)))
        except RecoveryError as error:
            store.follow_up = FollowUp(unknown=store.done.delivered)
            (store.actions if patience is None else store.errors).append(
                f"The replayed jobs cannot be followed: {error}"
            )
            continue
        jobs = store.follow_up
        if patience is not None and jobs:
            doubts = {
                "failed again": jobs.failed_again,
                f"still wait after {span(patience)} (recovery_verify)": jobs.waiting,
                "left the queue with nothing to say how they ended": jobs.unknown,
            }
            store.errors += [f"{count} replayed jobs {what}" for what, count in doubts.items() if count]
    for store in step.state.queue_stores if patience is not None and not step.check_mode else ():
        kind = playbook.queue_kinds[store.kind]
        try:
            if not (store.errors or store.unknown) and kind.is_run_again(store):
                store.errors += _doubts_about_earlier_jobs(kind, store, end)
        except RecoveryError as error:
            store.errors.append(f"The replayed jobs cannot be followed: {error}")


def _doubts_about_earlier_jobs(kind: QueueKind, store: QueueStore, end: float) -> list[str]:
    """Only the playbook that replayed them could follow them one by one. They are done once no job is left."""
    while kind.read_again(store, scan_limit=0).waiting and time.monotonic() < end:
        time.sleep(_POLL_SECONDS)
    reading, earlier = kind.read_again(store), "Jobs that were replayed earlier under this recovery_run_id may be among"
    if reading.waiting:
        advice = "If these queues are never empty, run again without recovery_verify"
        return [f"{earlier} the {reading.waiting} that still wait or run. {advice}"]
    failed = (reading.replayable or 0) - ((store.found or 0) - store.done.total)
    return [f"{earlier} the {failed} that have failed meanwhile"] if failed > 0 else []


def _look_at_jobs(playbook: Playbook, store: QueueStore) -> int:
    """Returns how many still wait, for a worker or for a retry."""
    playbook.queue_kinds[store.kind].follow_up(store)
    jobs = store.follow_up
    if jobs is None:
        return 0
    rate = (jobs.succeeded + jobs.consumed + jobs.failed_again + jobs.unknown) / max(
        time.time() - (store.replay_started or 0), 0.1
    )
    jobs.rate, jobs.seconds_left = round(rate, 2), round(jobs.waiting / rate) if rate else None
    return jobs.waiting + jobs.retrying
