"""What a task asks for, in the form that a run stores."""

from __future__ import annotations

from typing import TypedDict, cast

from ..._common.errors import RecoveryError
from ..._common.json_options import plain_json
from ..._postgres.connection import Database
from ..options import QUEUE, PgmqFlush, PgmqReplay, Planning, Selecting, Taking
from ..server.dead_letters import DeadLetters, find_dead_letters, wrapper_key
from ..server.queues import Catalog, Queue
from .filters import ARCHIVE_FILTERS, FAILURE, UNKNOWN_OUTCOME, Filters, filters_as_typed, names_outcomes, resolve_times


class Request(TypedDict, total=False):
    """An option that is newer than format 1 is left out at its default, so that a run stored without it compares."""

    queues: list[str] | None
    related_queues: list[str] | None
    filters: Filters
    per: str
    source: str
    dead_letters: dict[str, list[str]]
    # Of a replay.
    destination: str | None
    keep_order: bool
    include_in_flight: bool
    include_side_effects: bool
    include_successes: bool
    max_replays: int
    unwrap: str
    patch: dict[str, object]
    header_patch: dict[str, object]
    # Of a flush.
    target: str
    keep_in_flight: bool
    backup: bool
    # Of an import.
    content: str
    queue: str | None
    originals: str


class Resolved(Request, total=False):
    """With all that depends on when a request is read, so that a resumed run means what it meant at first."""

    statuses_since: dict[str, str]
    dead_letter_queues: list[DeadLetters]
    src: str
    lines: int


def means_failures(options: Selecting) -> bool:
    """Whether it asks for what the survey counts, and so needs no `status`."""
    if names_outcomes(vars(options)) or (isinstance(options, Taking) and options.source == QUEUE):
        return False
    implied = (options.cause_ids, options.died_after, options.died_before) != (None, None, None)
    if isinstance(options, PgmqFlush):
        return options.target == "dead-only" and (implied or options.only_failures)
    everything = isinstance(options, Planning) and options.include_successes
    return implied or (bool(options.only_failures or options.dead_letters) and not everything)


def statuses_of(options: Selecting) -> list[str] | None:
    """Those that the options select, whether or not they say so in `status`. None if they select by no status."""
    if means_failures(options):
        asked = options.cause_ids is not None or isinstance(options, PgmqFlush)
        return [FAILURE, UNKNOWN_OUTCOME] if asked else [FAILURE]
    if options.cause_ids is not None and options.status and FAILURE in options.status:
        return sorted({*options.status, UNKNOWN_OUTCOME})  # Those pass only by their own cause's id.
    return None if options.status is None else sorted(set(options.status))


def request_of(options: Selecting) -> Request:
    filters = filters_as_typed(options)
    if (statuses := statuses_of(options)) is not None:
        filters["status"] = statuses
    request = Request(queues=options.queues, related_queues=options.related_queues, filters=filters, per=options.per)
    if options.mapping:
        mapping = options.mapping.items()
        request["dead_letters"] = {dead.lower(): sorted(map(str.lower, served)) for dead, served in mapping}
    if isinstance(options, Taking) and options.source == QUEUE:
        if not filters.keys().isdisjoint(ARCHIVE_FILTERS):
            raise RecoveryError(
                "archived_after and archived_before mean nothing with `source: queue`. "
                "Use enqueued_after and enqueued_before."
            )
        request["source"] = QUEUE
    if isinstance(options, PgmqFlush):
        request.update({"target": options.target, "keep_in_flight": options.keep_in_flight, "backup": options.backup})
    if isinstance(options, Planning):
        names = ["include_in_flight", "include_side_effects", "include_successes", "max_replays", "unwrap", "patch"]
        names += ["header_patch"] if isinstance(options, PgmqReplay) else []
        for name in filter(vars(options).get, names):
            request.update(plain_json({name: getattr(options, name)}, name))
        request["destination"] = options.destination
        if not options.keep_order:
            request["keep_order"] = False
    return request


def resolve(
    options: Selecting, catalog: Catalog, database: Database, count_found: bool = False, all_queues: bool = False
) -> Resolved:
    """Inside a transaction. `count_found` also lists the dead-letter queues from which nothing is to be taken."""
    request = request_of(options)
    queues = catalog.find_all(options.queues)
    if options.queues is None and options.mapping and not getattr(options, "all_queues", all_queues):
        queues = catalog.find_all(name for served in options.mapping.values() for name in served)
    resolved = cast(Resolved, request.copy())
    resolved.update({"queues": [queue.name for queue in queues], "filters": resolve_times(request["filters"])})
    found = [one for one in _dead_letters(options, catalog, queues) if one["taken"] or count_found]
    for one in found:
        if (
            isinstance(options, Planning)
            and one["work_queues"]
            and not options.unwrap
            and (options.find_wrapper or not one["mapped"])
        ):
            one["wrapper"] = wrapper_key(database, catalog.find(one["queue"]), catalog.find(one["work_queues"][0]))
    if found:
        resolved["dead_letter_queues"] = found
    return resolved


def _dead_letters(options: Selecting, catalog: Catalog, queues: list[Queue]) -> list[DeadLetters]:
    """Messages may have been parked on a queue on purpose, so one that was only found is taken only when asked for."""
    names, is_flush = {queue.name for queue in queues}, isinstance(options, PgmqFlush)
    if options.msg_ids is not None and options.mapping and not is_flush:
        raise RecoveryError("msg_ids cannot be used with dead_letters, because each queue has ids of its own.")
    if options.status is not None and (not options.status or (is_flush and FAILURE not in options.status)):
        return []
    selected = []
    for one in find_dead_letters(catalog, queues, options.mapping):
        listed = one["queue"] in names
        if listed and isinstance(options, Taking) and options.source == QUEUE:
            continue  # Its messages are selected as those of any other queue.
        if is_flush:
            wanted = (listed and (one["mapped"] or options.only_failures)) or (
                one["mapped"] and names.issuperset(one["work_queues"])
            )
        else:
            wanted = one["mapped"] or (listed and not isinstance(options, Planning))
        one["taken"] = wanted or (options.cause_ids is not None and not one["mapped"])
        if listed or options.msg_ids is None:
            selected.append(one)
    return selected
